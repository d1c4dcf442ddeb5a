package auth

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// jar is a browser's cookies.
type jar []*http.Cookie

func cookies(answer *httptest.ResponseRecorder) jar {
	result := answer.Result()
	defer result.Body.Close()
	return result.Cookies()
}

func (j jar) send(r *http.Request) *http.Request {
	for _, cookie := range j {
		r.AddCookie(cookie)
	}
	return r
}

func (r *rig) login(req *http.Request) jar {
	answer := httptest.NewRecorder()
	check(r.t, r.LoginPassword(answer, req, "boss", password))
	return cookies(answer)
}

func TestAChangeFromASessionNeedsItsOwnCSRFToken(t *testing.T) {
	r := newRig(t, withAdmin())
	browser, other := r.login(request("POST")), r.login(request("POST"))
	token := r.want(200, "a read", browser.send(request("GET"))).CSRF
	r.want(200, "in the header", browser.send(request("PUT", CSRFHeader, token)))
	form := httptest.NewRequest(http.MethodPost, "/", strings.NewReader("comment=fine&csrf="+token))
	form.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	if r.want(200, "in a form", browser.send(form)); form.FormValue("comment") != "fine" {
		t.Error("the check used the form up")
	}
	r.want(403, "without it", browser.send(request("POST")))
	r.want(403, "another session's", other.send(request("POST", CSRFHeader, token)))
	r.want(403, "from another origin", browser.send(request("POST", CSRFHeader, token, "Origin", "https://other.example")))
	if err := r.LoginPassword(httptest.NewRecorder(), request("POST", "Sec-Fetch-Site", "same-site"), "boss", password); status(err) != 403 {
		t.Errorf("a login from another origin: %v", err)
	}
}

func TestHowSessionsEnd(t *testing.T) {
	for name, end := range map[string]func(*rig, jar){
		"logout":       func(r *rig, j jar) { check(t, r.Logout(httptest.NewRecorder(), j.send(request("POST")))) },
		"time":         func(r *rig, _ jar) { r.clock = r.clock.Add(Lifetime) },
		"new password": func(r *rig, _ jar) { r.restart(Config{User: "boss", Password: "another"}) },
		"many more": func(r *rig, _ jar) {
			for range sessionsPerUser {
				r.clock = r.clock.Add(time.Second)
				r.login(request("POST"))
			}
		},
	} {
		r := newRig(t, withAdmin())
		browser := r.login(request("POST"))
		r.restart(withAdmin())
		r.want(200, "after a restart", browser.send(request("GET")))
		end(r, browser)
		r.want(401, "after "+name, browser.send(request("GET")))
	}
}

func TestCookiesStayUnderThePrefixAndOutOfBackups(t *testing.T) {
	config := withAdmin()
	config.PublicURL = "https://example.com/skeg/"
	r := newRig(t, config)
	browser := r.login(request("POST"))
	var backup bytes.Buffer
	check(t, r.store.Backup(&backup))
	for _, c := range browser {
		if c.Path != "/skeg/" || !c.HttpOnly || !c.Secure || c.SameSite != http.SameSiteLaxMode || strings.Contains(backup.String(), c.Value) {
			t.Errorf("the cookie is %s, or it is in the backup", c)
		}
	}
	forwarded := request("POST")
	forwarded.Host = "localhost:9300"
	if c := r.login(forwarded)[0]; c.Secure || len(browser) != 2 {
		t.Errorf("through a port-forward, the cookie is %s", c)
	}
}
