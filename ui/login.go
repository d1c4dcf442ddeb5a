package ui

import (
	"net/http"

	"github.com/skeg-sh/skeg/internal/auth"
)

type loginPage struct {
	auth.Offers
	Next, User string
}

func (c *call) next() string { return localOr(c.r.FormValue("next"), "/dashboard") }

func showLogin(c *call) error {
	if _, err := c.auth.Authenticate(c.r); err == nil {
		return c.redirect(c.next())
	}
	return c.renderLogin()
}

func (c *call) renderLogin() error {
	return render(c, "login", frame{Title: "Log in"}, loginPage{c.auth.Offers(), c.next(), c.r.PostFormValue("user")})
}

// enter goes on to a page after a login, or shows why that failed.
func (c *call) enter(next string, err error) error {
	if err != nil {
		c.refuse("Not logged in", err)
		return c.renderLogin()
	}
	return c.redirect(localOr(next, "/dashboard"))
}

func logIn(c *call) error {
	form := c.r.PostForm
	if form.Has("token") {
		return c.enter(c.next(), c.auth.LoginToken(c.w, c.r, form.Get("token")))
	}
	return c.enter(c.next(), c.auth.LoginPassword(c.w, c.r, form.Get("user"), form.Get("password")))
}

// beginOIDC is reached by a link, as the content policy keeps forms on this site.
func beginOIDC(c *call) error {
	provider, err := c.auth.BeginOIDC(c.w, c.r, c.next())
	if err != nil {
		return c.enter("", err)
	}
	http.Redirect(c.w, c.r, provider, http.StatusSeeOther)
	return nil
}

func finishOIDC(c *call) error { return c.enter(c.auth.FinishOIDC(c.w, c.r)) }

func logOut(c *call) error {
	if err := c.auth.Logout(c.w, c.r); err != nil {
		return err
	}
	return c.done("/user/login", "You have logged out.")
}
