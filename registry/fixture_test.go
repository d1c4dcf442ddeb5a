package registry

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

// fixture is a registry and a client that trusts it.
type fixture struct {
	*fakeregistry.Registry
	t      testing.TB
	client *Client
}

func newFixture(t testing.TB, config Config, options Options) *fixture {
	t.Helper()
	f := &fixture{Registry: fakeregistry.New(), t: t}
	t.Cleanup(f.Close)
	config.CAFiles = []string{f.Host + "=" + caFile(t, f.Registry)}
	config.DockerConfig = strings.ReplaceAll(config.DockerConfig, "HOST", f.Host)
	f.client = newClient(t, config, options)
	return f
}

func newClient(t testing.TB, config Config, options Options) *Client {
	t.Helper()
	return must(New(config, options))(t)
}

func caFile(t testing.TB, r *fakeregistry.Registry) string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "ca.pem")
	if err := os.WriteFile(file, r.CA(), 0o600); err != nil {
		t.Fatal(err)
	}
	return file
}

func must[T any](value T, err error) func(testing.TB) T {
	return func(t testing.TB) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

// query asks afresh.
func (f *fixture) query(repo string) Query {
	return Query{Repository: Repository(f.Name(repo)), Since: time.Now()}
}

func (f *fixture) tags(repo string) (*TagList, error) {
	return f.client.Tags(f.t.Context(), f.query(repo))
}

// on answers the requests whose path holds the text.
func (f *fixture) on(text string, serve http.HandlerFunc) {
	f.Intercept(func(w http.ResponseWriter, r *http.Request) bool {
		if strings.Contains(r.URL.Path, text) {
			serve(w, r)
		}
		return strings.Contains(r.URL.Path, text)
	})
}

// costs fails unless the work takes so many requests.
func (f *fixture) costs(want int, what string, work func()) {
	f.t.Helper()
	before := f.Counts().Requests
	work()
	if got := f.Counts().Requests - before; got != want {
		f.t.Errorf("%s took %d requests, want %d", what, got, want)
	}
}

func each(n int, work func(i int)) {
	var wg sync.WaitGroup
	for i := range n {
		wg.Go(func() { work(i) })
	}
	wg.Wait()
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	deadline := time.Now().Add(45 * time.Second)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			t.Fatal(err)
		}
		time.Sleep(50 * time.Millisecond)
	}
}

func wantError(t testing.TB, err error, texts ...string) {
	t.Helper()
	for _, text := range texts {
		if err == nil || !strings.Contains(err.Error(), text) {
			t.Errorf("got error %v, want one with %q", err, text)
		}
	}
}

func dockerConfig(address, password string) string {
	return fmt.Sprintf(`{"auths":{%q:{"username":%q,"password":%q}}}`, address, fakeregistry.User, password)
}
