package git_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

func TestANarrowerPathGetsPastTooMuchYAML(t *testing.T) {
	t.Parallel()
	files := gitserver.Files{"apps/cart.yaml": manifest("cart", "1.0")}
	for i := range 4 {
		files[fmt.Sprint("apps/big", i, ".yaml")] = fmt.Sprint("# ", i, strings.Repeat(",", 250_001))
	}
	r := rigWith(t, files)
	r.wantBlocked(r.Check(t.Context(), r.change("cart", "1.1", settings.Git{})), "more than 1000000 lines", "narrow it with gitPath")
	narrow := r.change("cart", "1.1", settings.Git{Path: "apps/cart.yaml"})
	// A fetch is shared for a moment.
	for began := time.Now(); r.Check(t.Context(), narrow) != nil && time.Since(began) < 30*time.Second; {
		time.Sleep(100 * time.Millisecond)
	}
	r.apply(narrow, target.Committed)
}

func TestFoldersThatAreTooDeep(t *testing.T) {
	t.Parallel()
	r := rigWith(t, gitserver.Files{strings.Repeat("d/", 257) + "a": ""})
	r.refuses(r.change("cart", "1.1", settings.Git{}), "more than 256 deep")
}

func TestPullRequestsPastOnePushFollowInTheNext(t *testing.T) {
	t.Parallel()
	var names []string
	for i := range 251 {
		names = append(names, fmt.Sprint("app", i))
	}
	r := newRig(t, names...)
	r.configure("api: {kind: github}")
	var changes []provider.Change
	for _, name := range names {
		changes = append(changes, r.change(name, "1.1", proposing))
	}
	r.together(changes...)
	if pulls, pushes := len(r.repo.Pulls()), r.repo.Pushes(); pulls != len(names) || pushes < 2 {
		t.Errorf("%d pull requests in %d pushes", pulls, pushes)
	}
}
