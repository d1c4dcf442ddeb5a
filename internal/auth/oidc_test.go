package auth

import (
	"net/http"
	"net/http/httptest"
	"net/url"
	"reflect"
	"strings"
	"testing"

	"github.com/skeg-sh/skeg/internal/auth/fakeoidc"
)

type claims = fakeoidc.Claims

func withOIDC(p *fakeoidc.Provider) Config {
	return Config{PublicURL: "https://example.com/skeg", OIDC: OIDCConfig{
		Issuer: p.URL, ClientID: fakeoidc.ClientID, ClientSecret: fakeoidc.ClientSecret,
		ViewGroups: []string{"staff", " Guest@Example.com"}, VoteGroups: []string{"leads => Shop"}, EditGroups: []string{"ops"}, AdminGroups: []string{"root"},
	}}
}

func TestOIDCGroupsGiveRights(t *testing.T) {
	p := fakeoidc.Start(t)
	r := newRig(t, withOIDC(p))
	for _, c := range []struct {
		claims claims
		want   Grants
	}{
		{claims{"groups": "staff"}, Grants{View: {""}}},
		{claims{"groups": []string{"leads", "other"}}, Grants{View: {"shop"}, Vote: {"shop"}}},
		{claims{"groups": []string{"ops"}}, Grants{View: {""}, Edit: {""}}},
		{claims{"groups": []string{"root"}}, AllRights()},
		{claims{"email": "guest@example.com", "email_verified": true}, Grants{View: {""}}},
	} {
		if who := r.want(200, "a member", bearing(p.Token(c.claims))); !reflect.DeepEqual(who.Rights, c.want) || who.MayNameVoter() {
			t.Errorf("%v has %v, want %v", c.claims, who.Rights, c.want)
		}
	}
	r.want(403, "no group", bearing(p.Token()))
	r.want(403, "an address that nobody verified", bearing(p.Token(claims{"email": "guest@example.com"})))
	staff := claims{"groups": "staff"}
	r.want(401, "another client's", bearing(p.Token(staff, claims{"aud": "other"})))
	r.want(401, "expired", bearing(p.Token(staff, claims{"exp": 1})))
	r.want(401, "another signer's", bearing(fakeoidc.Start(t).Token(staff, claims{"iss": p.URL})))
	if err := r.Admin(bearing(p.Token(claims{"groups": "ops"}))); status(err) != 403 {
		t.Errorf("an editor as administrator: %v", err)
	}
}

func TestOnlyWhatTheProviderVouchesForNamesAVoter(t *testing.T) {
	p := fakeoidc.Start(t)
	config := withOIDC(p)
	r := newRig(t, config)
	user := claims{"sub": "42", "groups": "staff", "email": "First@example.com", "preferred_username": "first"}
	named := func(verified claims, name, email string) {
		t.Helper()
		if who := r.want(200, "a member", bearing(p.Token(user, verified))); who.Name != name || who.Email != email || who.Aliases[0] != "oidc:42" {
			t.Errorf("with %v: %+v, want %s and %q", verified, who, name, email)
		}
	}
	named(claims{"email_verified": true}, "first@example.com", "first@example.com")
	named(claims{"email_verified": "true"}, "first@example.com", "first@example.com")
	named(claims{"email_verified": false}, "oidc:42", "")
	named(nil, "oidc:42", "")
	config.OIDC.UsernameClaim = "preferred_username"
	r.restart(config)
	named(nil, "first", "")
}

func TestAProviderThatIsDownStopsNothingElse(t *testing.T) {
	p := fakeoidc.Start(t)
	p.Down.Store(true)
	config := withOIDC(p)
	config.User, config.Password = "boss", password
	r := newRig(t, config)
	token := p.Token(claims{"groups": "staff"})
	r.want(503, "while it is down", bearing(token))
	r.want(200, "the password", basicFrom("10.0.0.1", password))
	p.Down.Store(false)
	r.clock = r.clock.Add(rediscoverAfter)
	r.want(200, "once it is back", bearing(token))
}

// visit begins a login, and returns the browser's cookies and the provider's way back.
func (r *rig) visit(next string) (jar, *url.URL) {
	answer := httptest.NewRecorder()
	to, err := r.BeginOIDC(answer, request("GET"), next)
	check(r.t, err)
	if !strings.Contains(to, "scope=openid+profile+email+groups") {
		r.t.Errorf("the browser is sent to %s", to)
	}
	client := http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	resp, err := client.Get(to)
	check(r.t, err)
	defer resp.Body.Close()
	back, err := resp.Location()
	check(r.t, err)
	return cookies(answer), back
}

func (r *rig) finish(browser jar, back *url.URL) (jar, string, error) {
	answer := httptest.NewRecorder()
	next, err := r.FinishOIDC(answer, browser.send(httptest.NewRequest(http.MethodGet, back.String(), nil)))
	return cookies(answer), next, err
}

func TestOIDCCodeFlow(t *testing.T) {
	p := fakeoidc.Start(t)
	config := withOIDC(p)
	r := newRig(t, config)
	user := claims{"email": "first@example.com", "email_verified": true, "groups": []string{"leads"}}
	p.LogIn(user)
	refused := func(what string, code int, browser jar, back *url.URL) {
		t.Helper()
		if session, _, err := r.finish(browser, back); status(err) != code || len(session) > 1 {
			t.Errorf("%s: %v with the cookies %v, want %d", what, err, session, code)
		}
	}

	browser, back := r.visit("/skeg/approvals?x=1")
	other, otherBack := r.visit("//other.example")
	refused("no cookie", 401, nil, back)
	refused("another browser's state", 401, other, back)
	swapped := *back
	swapped.RawQuery = url.Values{"state": back.Query()["state"], "code": otherBack.Query()["code"]}.Encode()
	refused("another browser's code", 401, browser, &swapped)

	session, next, err := r.finish(browser, back)
	check(t, err)
	who := r.want(200, "the session", session.send(request("GET")))
	if next != "/skeg/approvals?x=1" || who.Name != "first@example.com" || !strings.HasPrefix(back.String(), "https://example.com/skeg/auth/callback?") {
		t.Errorf("%+v came back by %s, and goes on to %q", who, back, next)
	}
	refused("a second time", 401, browser, back)
	if _, next, err := r.finish(other, otherBack); next != "" || err != nil {
		t.Errorf("a way off the site gave %q, %v", next, err)
	}

	p.LogIn(claims{"groups": "leads", "nonce": "another"})
	browser, back = r.visit("/")
	refused("another login's ID token", 401, browser, back)
	p.LogIn(claims{"groups": "strangers"})
	browser, back = r.visit("/")
	refused("no group", 403, browser, back)
	p.LogIn(user)
	browser, back = r.visit("/")
	r.clock = r.clock.Add(flowLifetime + 1)
	refused("too late", 401, browser, back)

	config.OIDC.VoteGroups = nil
	r.restart(config)
	r.want(403, "the session, once its group has no rights", session.send(request("GET")))
}
