package auth

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"github.com/skeg-sh/skeg/internal/store"
)

const password = "correct horse"

// rig is an Authenticator with a clock that tests move.
type rig struct {
	*Authenticator
	t       *testing.T
	options Options
	clock   time.Time
}

func newOptions(t *testing.T) Options {
	log := slog.New(slog.DiscardHandler)
	s, err := store.Open(t.TempDir(), log)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return Options{Store: s, Log: log}
}

func newRig(t *testing.T, config Config) *rig {
	r := &rig{t: t, options: newOptions(t), clock: time.Now()}
	r.options.Now = func() time.Time { return r.clock }
	r.restart(config)
	return r
}

func (r *rig) restart(config Config) {
	var err error
	r.Authenticator, err = New(config, r.options)
	check(r.t, err)
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func withAdmin() Config { return Config{User: "boss", Password: password} }

// request takes headers as name, value pairs.
func request(method string, headers ...string) *http.Request {
	r := httptest.NewRequest(method, "/", nil)
	for pair := range slices.Chunk(headers, 2) {
		r.Header.Add(pair[0], pair[1])
	}
	return r
}

func bearing(token string) *http.Request { return request("GET", "Authorization", "Bearer "+token) }

func status(err error) int {
	if err == nil {
		return http.StatusOK
	}
	return Status(err)
}

func (r *rig) want(code int, what string, req *http.Request) *Identity {
	r.t.Helper()
	who, err := r.Authenticate(req)
	if status(err) != code {
		r.t.Fatalf("%s: got %d (%v), want %d", what, status(err), err, code)
	}
	return who
}

func TestSettingsThatContradictEachOtherStopTheStart(t *testing.T) {
	options := newOptions(t)
	oidc := func(issuer string, view ...string) Config {
		return Config{OIDC: OIDCConfig{Issuer: issuer, ClientID: "skeg", ViewGroups: view}}
	}
	for _, c := range []struct {
		config Config
		want   string
	}{
		{Config{User: "a"}, "both BASIC_AUTH_USER and BASIC_AUTH_PASSWORD"},
		{Config{Password: "a"}, "both BASIC_AUTH_USER and BASIC_AUTH_PASSWORD"},
		{Config{Mode: "Basic"}, "AUTH_MODE=basic needs"},
		{Config{Mode: "proxy"}, "use legacy, basic or external-proxy"},
		{Config{Mode: "external-proxy", User: "a", Password: "b"}, "unset BASIC_AUTH_USER"},
		{Config{ProxyUserHeader: "X-User"}, "need AUTH_MODE=external-proxy"},
		{Config{Mode: "external-proxy", ProxyUserHeader: "X User"}, "not a header's name"},
		{Config{Mode: "external-proxy", ProxyLogoutURL: "https://example.com/out"}, "same origin"},
		{Config{Mode: "external-proxy", ProxyLogoutURL: "//example.com"}, "same origin"},
		{Config{Mode: "external-proxy", ProxyLogoutURL: `/\example.com`}, "same origin"},
		{Config{PublicURL: "skeg.example.com"}, "PUBLIC_URL must be an address"},
		{Config{BasePath: "/a b"}, "BASE_PATH"},
		{oidc("", "ops"), "both OIDC_ISSUER_URL and OIDC_CLIENT_ID"},
		{oidc("https://id.example.com"), "gives nobody any right"},
		{oidc("http://id.example.com", "ops"), "must use https"},
		{oidc("https://id.example.com", "ops=>"), "GROUP=>NAMESPACE"},
	} {
		if _, err := New(c.config, options); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: got %v, want %q", c.config, err, c.want)
		}
	}
}

func TestWithNoLoginConfiguredNobodyGetsIn(t *testing.T) {
	r := newRig(t, Config{TokenSecret: "secret"})
	empty := request("GET")
	empty.SetBasicAuth("", "")
	r.want(401, "an empty password", empty)
	r.want(401, "a proxy's header", request("GET", "X-Forwarded-User", "first"))
	r.want(401, "a signed token", bearing(sign(t, jwt.SigningMethodHS512, "secret", "admin", r.clock.Add(time.Hour))))
	if _, err := r.CheckPassword(request("POST"), "", ""); err == nil || r.HasAdmin() || r.ListenHost() != "" {
		t.Errorf("login: %v, HasAdmin: %t, ListenHost: %q", err, r.HasAdmin(), r.ListenHost())
	}
}

func sign(t *testing.T, method jwt.SigningMethod, key, user string, expires time.Time) string {
	claims := jwt.MapClaims{"username": user}
	if !expires.IsZero() {
		claims["exp"] = expires.Unix()
	}
	token, err := jwt.NewWithClaims(method, claims).SignedString([]byte(key))
	check(t, err)
	return token
}

func TestTokensOutliveARestartButNotThePassword(t *testing.T) {
	r := newRig(t, withAdmin())
	token, err := r.IssueToken(r.administrator())
	check(t, err)
	r.restart(withAdmin())
	if who := r.want(200, "after a restart", bearing(token)); who.Name != "boss" || !who.MayNameVoter() {
		t.Errorf("the token stands for %+v", who)
	}
	r.restart(Config{User: "boss", Password: "another"})
	r.want(401, "after a new password", bearing(token))
	r.restart(withAdmin())
	newRig(t, withAdmin()).want(401, "at another installation", bearing(token))
	r.clock = r.clock.Add(Lifetime + time.Second)
	r.want(401, "after its time", bearing(token))
	if _, err := r.IssueToken(&Identity{Name: "boss", Method: OIDC}); status(err) != 403 {
		t.Errorf("a token for a namesake: %v", err)
	}
}

func TestTokensSignedWithTokenSecret(t *testing.T) {
	r := newRig(t, Config{User: "boss", Password: password, TokenSecret: "secret"})
	later := r.clock.Add(time.Hour)
	r.want(200, "Keel's", bearing(sign(t, jwt.SigningMethodHS512, "secret", "admin", later)))
	r.want(401, "another key", bearing(sign(t, jwt.SigningMethodHS512, "guess", "admin", later)))
	r.want(401, "another user", bearing(sign(t, jwt.SigningMethodHS512, "secret", "former", later)))
	r.want(401, "another algorithm", bearing(sign(t, jwt.SigningMethodHS256, "secret", "admin", later)))
	r.want(401, "no expiry", bearing(sign(t, jwt.SigningMethodHS512, "secret", "admin", time.Time{})))
	r.want(401, "too long", bearing(strings.Repeat("a", maxTokenBytes+1)))
}

func TestExternalProxy(t *testing.T) {
	const header = "X-Forwarded-User"
	r := newRig(t, Config{Mode: "External-Proxy", ProxyGroupsHeader: "X-Groups"})
	who := r.want(200, "a user", request("GET", header, " First@Example.com ", "X-Groups", "ops, dev", "X-Forwarded-Email", "second@example.com"))
	if who.Name != "First@Example.com" || who.Email != "first@example.com" || !slices.Equal(who.Groups, []string{"ops", "dev"}) || who.MayNameVoter() {
		t.Errorf("got %+v", who)
	}
	check(t, r.Admin(request("POST", header, "first")))
	r.want(401, "no header", request("GET"))
	r.want(401, "two headers", request("GET", header, "first", header, "second"))
	for _, name := range []string{" ", "a\tb", strings.Repeat("a", 257)} {
		r.want(401, "the name "+name, request("GET", header, name))
	}
	r.want(403, "another site's form", request("POST", header, "first", "Sec-Fetch-Site", "cross-site"))
	if r.ListenHost() != "127.0.0.1" {
		t.Errorf("listens on %q", r.ListenHost())
	}
}

func TestRoutesAreServedWithAndWithoutTheBasePath(t *testing.T) {
	for _, config := range []Config{{BasePath: "tools/skeg/"}, {PublicURL: "https://Example.com/tools/skeg"}} {
		var got string
		handler := newRig(t, config).StripBasePath(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { got = r.URL.Path }))
		for path, want := range map[string]string{"/tools/skeg/v1/audit": "/v1/audit", "/healthz": "/healthz", "/tools/skegs": "/tools/skegs", "/tools/skeg/": "/"} {
			if handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, path, nil)); got != want {
				t.Errorf("%+v serves %s as %s, want %s", config, path, got, want)
			}
		}
	}
}
