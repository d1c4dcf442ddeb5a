package forge_test

import (
	"errors"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/forge"
)

// firstAnswer answers one request itself, and passes on the rest.
type firstAnswer struct {
	status int
	body   string
}

func (f *firstAnswer) RoundTrip(r *http.Request) (*http.Response, error) {
	if f.status == 0 {
		return http.DefaultTransport.RoundTrip(r)
	}
	defer func() { f.status = 0 }()
	return &http.Response{StatusCode: f.status, Body: io.NopCloser(strings.NewReader(f.body))}, nil
}

func TestProposeFindsItsOwnRequest(t *testing.T) {
	server, err := gitserver.Start(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	repo, err := server.Create("acme/deploy", gitserver.Files{"a": "1"})
	if err == nil {
		_, err = repo.Git("branch", "new", "main")
	}
	if err = errors.Join(err, repo.Commit("new", gitserver.Files{"a": "2"})); err != nil {
		t.Fatal(err)
	}
	// The first list shows only a fork's branch of the same name, so Skeg tries to create one each time.
	const fork = `[{"number": 9, "head": {"ref": "new", "repo": {"id": 2}}, "base": {"ref": "main", "repo": {"id": 1}}}]`
	for _, kind := range []forge.Kind{forge.GitHub, forge.GitLab, forge.Gitea, forge.GitHub} {
		api := forge.Client{Kind: kind, Root: kind.Root(server.URL), Repository: repo.Name, Token: server.Token, Via: &firstAnswer{http.StatusOK, fork}}
		want := forge.Proposal{Head: "new", Base: "main", Title: string(kind)}
		if pull, err := api.Propose(t.Context(), want); err != nil || pull.Number != 1 || repo.Pulls()[0].Title != want.Title {
			t.Errorf("%s: got %+v, %v", kind, pull, err)
		}

		api.Via = &firstAnswer{http.StatusForbidden, "API rate limit exceeded for " + server.Token}
		var blocked *provider.BlockedError
		if _, err := api.Propose(t.Context(), want); err == nil || errors.As(err, &blocked) || strings.Contains(err.Error(), server.Token) {
			t.Errorf("%s: a rate limit gave %v, want an error to retry", kind, err)
		}
	}
}
