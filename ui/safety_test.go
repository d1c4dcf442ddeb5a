package ui

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gorilla/mux"
	"golang.org/x/net/html"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

const (
	cart     = "deployment/shop/cart"
	cartPage = "/targets/" + cart
	markup   = `"'></textarea><marquee onstart=x>`
	script   = "javascript:alert(1)"
)

// furnish puts a text into every place that users, annotations or registries write to, and returns the pages that show it.
func (s *site) furnish(text, link string) (pages []string) {
	status := target.Status{State: target.Blocked, Reason: text, Error: text, Running: text, Candidate: text}
	t := s.add(cart, status, "policy=minor", "approvals=2", "releaseNotes="+link, "pollSchedule=@every 1m", "trigger="+text)
	s.views[0].Status.Update = &target.Update{ID: "u", Stage: target.Failed, Moves: []target.Move{moveOf(t, text, "")}, Detail: text, Link: link}
	s.hosts, s.source = []registry.HostStatus{{Host: "registry.example.com", LastError: text, LastErrorAt: time.Now()}}, link
	r := s.ask(t, "")
	must(s.approvals.Vote(approvals.Ballot{ID: r.ID, Approve: true, Voter: approvals.Voter{Name: text}, Comment: text}))
	s.check(s.journal.Add(journal.Entry{Action: journal.Proposed, Target: cart, Message: text, Link: link}))
	return []string{"/dashboard", cartPage, cartPage + "/settings", "/approvals", "/approvals/" + r.ID + "/source", "/tracked-images", "/audit-logs"}
}

func TestUsersTextStaysText(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	pages := s.furnish(markup, script+markup)
	s.cookies[themeCookie] = &http.Cookie{Name: themeCookie, Value: "<marquee>"}
	typed := url.QueryEscape(markup)
	answers := []answer{
		s.get("/dashboard?q=" + typed + "&namespace=" + typed), s.get("/dashboard?managed=" + typed), s.get(cartPage + "?tag=" + typed),
		s.get("/audit-logs?actor=" + typed), s.get("/targets/" + url.PathEscape(markup)),
		s.post(cartPage+"/settings", "policy", markup, "order", markup), s.post(cartPage, "action", "pause", "until", markup),
	}
	for _, page := range pages {
		answers = append(answers, s.get(page).want(http.StatusOK))
	}
	s.cookies = map[string]*http.Cookie{}
	answers = append(answers, s.post("/user/login", "user", markup, "next", "/"+markup))

	for _, a := range answers {
		if !strings.Contains(a.Body.String(), "&lt;marquee onstart=x&gt;") {
			t.Errorf("%s does not show the text: %s", a.path, a.text())
		}
		if policy := a.Header().Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
			t.Errorf("%s has the content policy %q", a.path, policy)
		}
		for _, n := range a.nodes() {
			if n.Type == html.ElementNode && (n.Data == "marquee" || n.Data == "style" || n.Data == "script" && n.FirstChild != nil) {
				t.Errorf("%s has an element <%s>", a.path, n.Data)
			}
			for _, at := range n.Attr {
				if at.Key == "style" || strings.HasPrefix(at.Key, "on") || at.Key == "href" && (strings.HasPrefix(at.Val, "javascript") || strings.Contains(at.Val, "ZgotmplZ")) {
					t.Errorf("%s has %s=%q", a.path, at.Key, at.Val)
				}
			}
		}
	}
}

func TestOnlyWebAddressesBecomeLinks(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]string{
		"https://example.com/notes?v=1": "https://example.com/notes?v=1", " HTTP://example.com\n": "HTTP://example.com",
		script: "", "data:text/html,x": "", "//example.com": "", "/user/logout": "", "https:x": "", "see the wiki": "",
	} {
		if got := webLink(text); got != want {
			t.Errorf("webLink(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestEveryLinkKeepsThePrefixAndLeadsSomewhere(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "/ops/skeg")
	seen := map[string]bool{}
	for _, page := range s.furnish("text", "https://example.com/notes") {
		s.get(page).want(http.StatusOK) // as from a proxy that strips the prefix
		a := s.get("/ops/skeg" + page).want(http.StatusOK)
		for _, link := range slices.Concat(a.values("a", "href"), a.values("link", "href"), a.values("script", "src"), a.values("img", "src"), a.values("form", "action")) {
			if strings.HasPrefix(link, "?") {
				link = "/ops/skeg" + page + link
			}
			if seen[link] || link == "#main" || link == "https://example.com/notes" || strings.HasPrefix(link, "/ops/skeg/v1/") {
				continue
			}
			seen[link] = true
			if code := s.get(link).Code; !strings.HasPrefix(link, "/ops/skeg/") || code >= http.StatusBadRequest {
				t.Errorf("%s links to %s, which answers %d", page, link, code)
			}
		}
	}
	s.get("/ops/skeg/").leadsTo("/ops/skeg/dashboard")
	s.post("/ops/skeg"+cartPage, "action", "check").leadsTo("/ops/skeg" + cartPage).shows("Checked just now.")
}

func TestPagesNeedALoginAndLeadBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, withPassword("/skeg"))
	pages := s.furnish("private", "")
	for _, page := range pages {
		s.get("/skeg"+page).leadsTo("/skeg/user/login?next="+url.QueryEscape(page)).hides("private", "data-watch")
		s.get(page, refreshHeader, "1").want(http.StatusUnauthorized).hides("private")
	}
	s.get("/skeg/targets/deployment/shop/carts").want(http.StatusSeeOther)
	s.post("/user/login", "user", "admin", "password", "guess").want(http.StatusUnauthorized).shows("wrong user name or password").hides("guess")
	for next, want := range map[string]string{
		"/approvals?status=closed": "/skeg/approvals?status=closed", "": "/skeg/dashboard",
		"//example.com": "/skeg/dashboard", "https://example.com": "/skeg/dashboard", `/\example.com`: "/skeg/dashboard",
	} {
		s.post("/user/login", "user", "admin", "password", "open sesame", "next", next).leadsTo(want).want(http.StatusOK)
	}
	s.csrf = s.get("/user/login").leadsTo("/skeg/dashboard").values("input", "value", "name", "csrf")[0]
	s.post("/user/logout").leadsTo("/skeg/user/login").shows("You have logged out.")
	s.get("/dashboard").want(http.StatusSeeOther)
}

func TestLoginPageSaysWhatIsOnOffer(t *testing.T) {
	t.Parallel()
	newSite(t, auth.Config{}).get("/user/login").shows("No login is set up", "BASIC_AUTH_USER").hides("<form")

	sso := auth.Config{OIDC: auth.OIDCConfig{Issuer: "https://login.example.com", ClientID: "skeg", AdminGroups: []string{"ops"}}}
	s := newSite(t, sso)
	if links := s.get("/user/login?next=/approvals").hides("<form").values("a", "href"); !slices.Contains(links, "/user/oidc?next=%2fapprovals") {
		t.Errorf("the login page links to %v", links)
	}
	s.get(auth.CallbackPath + "?code=x&state=y").want(http.StatusUnauthorized).shows("start again")

	proxied := newSite(t, auth.Config{Mode: "external-proxy"})
	proxied.get("/user/login").shows("proxy")
	if links := proxied.get("/dashboard", "X-Forwarded-User", "reviewer").shows("reviewer").values("a", "href", "title", "Log out"); !slices.Equal(links, []string{"/oauth2/sign_out?rd=/"}) {
		t.Errorf("logging out leads to %v", links)
	}
}

func TestChangesNeedTheTokenAndTheOrigin(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	r := s.ask(s.add(cart, target.Status{State: target.Waiting}, "policy=minor", "approvals=1"), "")
	token := s.csrf
	for path, form := range map[string][]string{
		cartPage: {"action", "check"}, cartPage + "/settings": {"action", "save", "policy", "all"},
		"/approvals": {"action", "approve", "request", seen(r)}, "/user/logout": nil,
	} {
		s.csrf = "stale"
		s.post(path, form...).want(http.StatusForbidden).shows("CSRF")
		s.csrf = token
		foreign := s.form(path, form...)
		foreign.Header.Set("Sec-Fetch-Site", "cross-site")
		s.send(s.handler, foreign).want(http.StatusForbidden)
		s.get(path + "?action=check")
	}
	s.post(cartPage, "action", "check", "filler", strings.Repeat("x", maxFormBytes)).want(http.StatusBadRequest).shows("256 KiB")
	if votes := must(s.approvals.Get(r.ID)).Votes; len(s.calls)+len(s.edits)+len(votes) > 0 {
		t.Errorf("refused requests had effects: %v %v %v", s.calls, s.edits, votes)
	}
	s.get("/dashboard").want(http.StatusOK)
}

func TestPagesOfferOnlyWhatRightsAllow(t *testing.T) {
	t.Parallel()
	s := newSite(t, withPassword(""))
	own := s.ask(s.add(cart, target.Status{State: target.Waiting}, "policy=minor", "approvals=1"), "")
	s.ask(s.add("deployment/vault/ledger", target.Status{State: target.Blocked}, "policy=minor", "approvals=1"), "")
	as := func(grants auth.Grants, handle handler, form ...string) answer {
		r := s.form("/", form...)
		return s.send(s.dashboard.serve(func(c *call) error {
			c.who = &auth.Identity{Name: "reviewer", Rights: grants}
			return handle(c)
		}), mux.SetURLVars(r, map[string]string{"id": cart}))
	}
	viewer, voter := auth.Grants{auth.View: {"shop"}}, auth.Grants{auth.View: {"shop"}, auth.Vote: {"shop"}}
	for _, page := range []handler{showOverview, showTarget, showApprovals, showImages, showAudit} {
		as(viewer, page).want(http.StatusOK).shows("cart", "1 pending").hides("ledger", "vault", `<button name="action"`, `value="approve"`, "/settings")
	}
	as(viewer, actOnApprovals, "action", "approve", "request", seen(own)).want(http.StatusForbidden).shows("You may not vote")
	as(voter, showTarget).shows("Approve").hides("Check now", "/settings")
	as(voter, actOnTarget, "action", "check").want(http.StatusForbidden)
	as(voter, submitEditor, "action", "save", "approvals", "0").want(http.StatusForbidden)
	as(auth.Grants{auth.View: {"vault"}}, showTarget).want(http.StatusNotFound)
	as(voter, actOnApprovals, "action", "approve", "request", seen(own)).want(http.StatusSeeOther)
}

func seen(r *approvals.Request) string { return requestCard{Request: r}.Seen() }
