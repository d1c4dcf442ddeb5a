package registry

import (
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

func TestRateLimitClosesTheHost(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{}, Options{})
	f.on("/tags/", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Retry-After", "600")
		w.Header().Set("ratelimit-limit", "100;w=21600")
		w.Header().Set("ratelimit-remaining", "3;w=21600")
		w.WriteHeader(http.StatusTooManyRequests)
	})
	_, first := f.tags("app")
	var second error
	f.costs(0, "another repository", func() { _, second = f.tags("other") })
	status := f.client.Hosts()[0]
	for _, err := range []error{first, second} {
		var limited *RateLimitError
		if !errors.As(err, &limited) || limited.Host != f.Host || limited.Until != status.LimitedUntil {
			t.Errorf("got %v", err)
		}
	}
	if status.RateLimit != 100 || status.RateRemaining != 3 || !strings.Contains(status.LastError, "limiting") {
		t.Errorf("status %+v", status)
	}
}

func TestHowLongALimitLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c := newClient(t, Config{}, Options{})
		h := &host{client: c}
		for _, step := range []struct {
			after      time.Duration
			retryAfter string
			want       time.Duration
		}{
			{0, time.Now().Add(time.Minute).UTC().Format(http.TimeFormat), time.Minute},
			{time.Hour, "", 2 * time.Second},
			{0, "", 2 * time.Second}, // was in flight beside the last
			{3 * time.Second, "soon", 4 * time.Second},
			{5 * time.Second, "", 8 * time.Second},
			{time.Hour, "", 2 * time.Second},
			{time.Hour, "8", 8 * time.Second},
			{0, "1", 8 * time.Second},
			{time.Hour, "-5", time.Second},
			{time.Hour, "99999999999999", time.Hour},
		} {
			time.Sleep(step.after)
			if got := time.Until(h.limit(http.Header{"Retry-After": {step.retryAfter}})); got != step.want {
				t.Errorf("%+v: waits %s", step, got)
			}
		}
		time.Sleep(time.Hour)
		if err := h.admit(); err != nil {
			t.Errorf("after the wait: %v", err)
		}
	})
}

func TestHungRepositoriesHoldNoSlot(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{Timeout: time.Hour}, Options{})
	f.Push("app", "1")
	const hung = 5 * inFlight
	var arrived atomic.Int64
	f.on("/hung", func(_ http.ResponseWriter, r *http.Request) { arrived.Add(1); <-r.Context().Done() })
	for i := range hung {
		go func() { _, _ = f.tags(fmt.Sprint("hung", i)) }()
	}
	eventually(t, func() error {
		if n := arrived.Load(); n < hung {
			return fmt.Errorf("only %d requests were sent", n)
		}
		return nil
	})
	must(f.tags("app"))(t)
}

func TestHungRequestTimesOut(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{Timeout: time.Second}, Options{})
	f.Push("app", "1")
	f.on("/tags/", func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() })
	_, err := f.tags("app")
	wantError(t, err, "no answer within 1s")
	f.Intercept(nil)
	eventually(t, func() error { _, err := f.tags("app"); return err })
}

func serveOneTag(w http.ResponseWriter, _ *http.Request) { writeTags(w, "1") }

func queryOf(server *httptest.Server, repo string) Query {
	return Query{Repository: Repository(server.Listener.Addr().String() + "/" + repo), Since: time.Now()}
}

func TestHTTP1ConnectionsAreReused(t *testing.T) {
	t.Parallel()
	var connections atomic.Int64
	server := httptest.NewUnstartedServer(http.HandlerFunc(serveOneTag))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			connections.Add(1)
		}
	}
	server.StartTLS()
	defer server.Close()
	c := newClient(t, Config{SkipVerifyHosts: []string{server.URL}}, Options{})
	each(8, func(i int) {
		for range 50 {
			if _, err := c.Tags(t.Context(), queryOf(server, fmt.Sprint("app", i))); err != nil {
				t.Error(err)
			}
		}
	})
	if n := connections.Load(); n > inFlight {
		t.Errorf("400 requests took %d connections", n)
	}
}

func TestTransportSecurity(t *testing.T) {
	t.Parallel()
	plain := httptest.NewServer(http.HandlerFunc(serveOneTag))
	defer plain.Close()
	private := fakeregistry.New()
	defer private.Close()
	private.Push("app", "1")
	plainHost, ca := plain.Listener.Addr().String(), caFile(t, private)
	for _, c := range []struct {
		config             Config
		plain, privateCert bool
	}{
		{Config{}, false, false},
		{Config{Insecure: "false", HTTPHosts: []string{"other.example"}, SkipVerifyHosts: []string{plainHost}, CAFiles: []string{"other.example=" + ca}}, false, false},
		{Config{Insecure: "true"}, true, true},
		{Config{HTTPHosts: []string{private.Host, " " + plain.URL + "/"}}, true, false},
		{Config{SkipVerifyHosts: []string{private.Host}}, false, true},
		{Config{CAFiles: []string{private.Host + " = " + ca}}, false, true},
	} {
		client := newClient(t, c.config, Options{})
		if _, err := client.Tags(t.Context(), queryOf(plain, "app")); !c.plain {
			wantError(t, err, "REGISTRY_HTTP_HOSTS")
		} else if err != nil {
			t.Errorf("%+v: %v", c.config, err)
		}
		if _, err := client.Tags(t.Context(), Query{Repository: Repository(private.Name("app"))}); !c.privateCert {
			wantError(t, err, "REGISTRY_CA_FILES")
		} else if err != nil {
			t.Errorf("%+v: %v", c.config, err)
		}
	}
}

func TestBadConfigNamesItsVariable(t *testing.T) {
	for cause, config := range map[string]Config{
		"REGISTRY_HTTP_HOSTS":    {HTTPHosts: []string{"a.example b.example"}},
		"host=/path":             {CAFiles: []string{"a.example"}},
		"no such file":           {CAFiles: []string{"a.example=missing.pem"}},
		"no PEM certificate":     {CAFiles: []string{"a.example=host.go"}},
		"REGISTRY_TIMEOUT":       {Timeout: -1},
		"DOCKER_REGISTRY_CFG":    {DockerConfig: `{"auths":{"a.example":{"password":hunter2}}}`},
		"its entry for a.exampl": {DockerConfig: `{"auths":{"a.example":{"auth":"hunter2"}}}`},
	} {
		_, err := New(config, Options{})
		if wantError(t, err, cause); strings.Contains(fmt.Sprint(err), "hunter2") {
			t.Errorf("%v quotes a secret", err)
		}
	}
}

func TestRedirects(t *testing.T) {
	t.Parallel()
	f := newFixture(t, Config{DockerConfig: dockerConfig("HOST", "s3cret")}, Options{})
	f.SetPassword("s3cret")
	redirect := func(to string) {
		f.on("/tags/", func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, to, http.StatusTemporaryRedirect) })
	}

	upstream := fakeregistry.New()
	defer upstream.Close()
	upstream.Push("real", "1")
	upstream.Intercept(func(_ http.ResponseWriter, r *http.Request) bool {
		if sent := r.Header.Get("Authorization"); sent != "" && !strings.Contains(sent, "repository:real") {
			t.Errorf("another host was sent %q", sent)
		}
		return false
	})
	redirect("https://" + upstream.Host + "/v2/real/tags/list")
	if list := must(f.tags("vanity"))(t); len(list.Tags) != 1 {
		t.Errorf("got %v", list)
	}

	plain := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { t.Error("followed a redirect to plain HTTP") }))
	defer plain.Close()
	redirect(plain.URL + "/blob?signature=hunter2")
	_, err := f.tags("vanity")
	if wantError(t, err, "plain HTTP"); strings.Contains(fmt.Sprint(err), "hunter2") {
		t.Errorf("%v quotes a signed link", err)
	}

	// The address is only judged; nothing is sent.
	wantError(t, (&host{name: "registry.example"}).mayVisit(&url.URL{Scheme: "https", Host: f.Host}), "local address")
}

func TestLoginStyles(t *testing.T) {
	t.Parallel()
	var realm string
	var generation atomic.Int64
	server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		token := fmt.Sprint("token", generation.Load())
		user, password, _ := r.BasicAuth()
		switch repo, _, _ := strings.Cut(strings.TrimPrefix(r.URL.Path, "/v2/"), "/"); {
		case r.URL.Path == "/v2/": // open, unlike the repositories
		case r.URL.Path == "/token" && (password == "s3cret" || r.PostFormValue("refresh_token") == "identity") && r.FormValue("scope") == "repository:renamed:pull":
			fmt.Fprintf(w, `{"access_token":%q}`, token)
		case repo == "basic" && user+password == "robots3cret", repo != "basic" && r.Header.Get("Authorization") == "Bearer "+token:
			writeTags(w, "1")
		default:
			w.Header().Set("WWW-Authenticate", map[bool]string{
				true: `Basic realm="Registry"`, false: `Bearer realm="` + realm + `",scope="repository:renamed:pull"`,
			}[repo == "basic"])
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = io.WriteString(w, r.Header.Get("Authorization"))
		}
	}))
	defer server.Close()
	realm = server.URL + "/token"
	c := newClient(t, Config{Insecure: "true", DockerConfig: fmt.Sprintf(
		`{"auths":{"%[1]s/b":{"username":"robot","password":"s3cret"},"%[1]s/oauth":{"identitytoken":"identity"}}}`, server.URL)}, Options{})
	for range 2 {
		for _, repo := range []string{"basic", "bearer", "oauth"} {
			must(c.Tags(t.Context(), queryOf(server, repo)))(t)
		}
		generation.Add(1) // revokes the tokens early
	}
	if _, err := c.Tags(t.Context(), queryOf(server, "other")); !errors.Is(err, ErrDenied) {
		t.Errorf("without a login: %v", err)
	}
}
