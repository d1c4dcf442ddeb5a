package remote_test

import (
	"errors"
	"net/http"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing/transport"

	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

func TestLimits(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	server, err := gitserver.Start(t.TempDir())
	check(err)
	defer server.Close()
	repo, err := server.Create("big", gitserver.Files{"big.yaml": strings.Repeat("#\n", 3<<19), "small.yaml": "a: [1, 2]", "more.yaml": "b: [1, 2]"})
	check(err)
	endpoint, err := transport.NewEndpoint(repo.URL)
	check(err)
	host := remote.HTTP(endpoint, http.DefaultTransport, "skeg", server.Token)

	host.Limits = remote.Limits{Repository: 2 << 20, File: 1 << 20, Parsed: 3}
	var blocked *provider.BlockedError
	if _, err := host.Fetch(t.Context(), "main"); !errors.As(err, &blocked) || !strings.Contains(blocked.Reason, "more than 2 MiB") {
		t.Errorf("a large repository gave %v", err)
	}

	// With a filter, the large file does not count towards the repository.
	for _, c := range []struct {
		filter string
		room   int64
	}{{"false", 4 << 20}, {"true", 2 << 20}} {
		_, err = repo.Git("config", "uploadpack.allowFilter", c.filter)
		check(err)
		host.Limits.Repository = c.room
		files, err := host.Fetch(t.Context(), "main")
		check(err)
		_, err = files.YAML("small.yaml")
		check(err)
		if _, err := files.YAML("more.yaml"); err == nil || !strings.Contains(err.Error(), "more than 3 lines") {
			t.Errorf("one file too many gave %v", err)
		}
		if _, err := files.YAML("big.yaml"); err == nil || !strings.Contains(err.Error(), "larger than 1 MiB") {
			t.Errorf("a large file gave %v", err)
		}
	}
}
