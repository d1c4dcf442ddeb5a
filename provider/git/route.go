package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/locate"
	"github.com/skeg-sh/skeg/provider/git/owner"
	"github.com/skeg-sh/skeg/provider/git/remote"
	"github.com/skeg-sh/skeg/registry"
)

// route is one way in which a change might reach Git: a source, and a credential for it.
type route struct {
	access
	source owner.Source
	change provider.Change
	images []settings.Image // of a release
}

// elsewhereError is a refusal after which another source or credential may still serve.
type elsewhereError struct{ error }

func (e elsewhereError) Unwrap() error { return e.error }

func elsewheref(format string, args ...any) error {
	return elsewhereError{provider.Blockedf(format, args...)}
}

func (r route) namespace() string { return r.change.Target.ID.Namespace() }

func (r route) proposes() bool {
	return r.change.Target.Settings.Git.WriteBack == settings.PullRequest
}

// routes lists, for each source, the credentials that may serve it. It contacts no Git host.
func (w *Writer) routes(ctx context.Context, change provider.Change) ([][]route, error) {
	credentials, err := w.keyring.load()
	if err != nil {
		return nil, err
	}
	t := change.Target
	sources, err := w.owners.Find(ctx, t)
	var unowned *provider.BlockedError
	if errors.As(err, &unowned) && t.Settings.Git.Repository == "" {
		return nil, provider.Blockedf("its Git repository is unknown, as %v; set gitRepository and gitPath", err)
	} else if unowned != nil || len(sources) == 0 && err == nil {
		sources = []owner.Source{{}}
	} else if err != nil {
		return nil, err
	}
	base := route{change: change}
	if t.ID.Kind() == target.Release && w.images != nil {
		base.images = w.images(t.ID)
	}
	var all [][]route
	var refusal error
	for _, base.source = range sources {
		routes, err := w.routesFrom(base, credentials)
		if refusal = cmp.Or(refusal, err); err == nil {
			all = append(all, routes)
		}
	}
	if len(all) == 0 {
		return nil, refusal
	}
	return all, nil
}

func (w *Writer) routesFrom(r route, credentials []*credential) ([]route, error) {
	repository, err := override(&r.source, r.change.Target.Settings.Git)
	if err != nil {
		return nil, provider.Blockedf("%v", err)
	}
	refusal := provider.Blockedf("no Git credential lets the namespace %s write to %s; an administrator adds one to GIT_CREDENTIALS_FILE", r.namespace(), repository)
	var routes []route
	for _, c := range credentials {
		at, ok := c.reach(repository, r.namespace())
		if !ok {
			continue
		}
		r.access = access{c, at, &w.transports}
		// Even a refusal tells of the files, so only the administrator's word starts a search outside the allowance.
		if start := cmp.Or(r.source.Chosen, r.source.Path); !c.allowsPath(start, r.namespace()) && (r.source.Chosen != "" || !r.source.Administered && !r.source.ChartElsewhere) {
			refusal = r.outside(start)
		} else {
			routes = append(routes, r)
		}
	}
	if len(routes) == 0 {
		return nil, refusal
	}
	return routes, nil
}

func (r route) outside(name string) error {
	return elsewheref("%q is outside the paths that the Git credential %s allows the namespace %s (%s); set gitPath, or have an administrator allow it",
		name, r.Name, r.namespace(), expand(strings.Join(r.Paths, ", "), r.namespace()))
}

// override lays the user's settings over what the owner says, and checks both.
func override(s *owner.Source, git settings.Git) (repository address, err error) {
	if s.Repository = cmp.Or(git.Repository, s.Repository); s.Repository == "" {
		return address{}, fmt.Errorf("%s does not deploy from a Git repository; set gitRepository and gitPath", s.Owner)
	}
	if s.Pinned != "" && git.Branch == "" {
		return address{}, fmt.Errorf("%s follows %s, not a branch; set gitBranch", s.Watcher, s.Pinned)
	}
	if s.Branch = strings.TrimPrefix(cmp.Or(git.Branch, s.Branch), "refs/heads/"); s.Branch != "" && !remote.ValidBranch(s.Branch) {
		return address{}, fmt.Errorf("%q is not a branch name; set gitBranch", s.Branch)
	}
	if s.Path, err = locate.Clean(".", s.Path); err != nil {
		return address{}, err
	}
	chosen, key, _ := strings.Cut(git.Path, "#")
	if s.Key = strings.TrimSpace(key); chosen != "" {
		if s.Chosen, err = locate.Clean(".", strings.TrimSpace(chosen)); err != nil {
			return address{}, err
		}
	}
	return parseAddress(s.Repository, false)
}

// baseBranch names the base branch, if the credential allows it.
func (r route) baseBranch(refs remote.Refs) (string, error) {
	branch := cmp.Or(r.source.Branch, refs.Default)
	if !r.allowsBranch(branch, refs.Default, r.namespace()) {
		return "", elsewheref("the Git credential %s allows only %s, not the branch %q; set gitBranch, or have an administrator add it to branches",
			r.Name, cmp.Or(strings.Join(r.Branches, ", "), "the default branch"), branch)
	}
	if _, ok := refs.Branches[branch]; !ok {
		return "", provider.Blockedf("%s has no branch %q, and a tag or a commit cannot be written to; set gitBranch", r.at, branch)
	}
	return branch, nil
}

// edit makes the change's moves. It returns the files that control them, changed or not.
func (r route) edit(files *remote.Snapshot) (*remote.Snapshot, []string, error) {
	var names []string
	for _, move := range r.change.Moves {
		request, err := r.request(move)
		if err != nil {
			return nil, nil, err
		}
		result, err := locate.Edit(files, r.source.Source, request)
		switch {
		case result.Path != "" && !r.allowsPath(result.Path, r.namespace()):
			return nil, nil, r.outside(result.Path)
		case errors.Is(err, locate.ErrNotFound):
			return nil, nil, elsewheref("%s: %v", r.at, err)
		case err != nil:
			return nil, nil, provider.Blockedf("%s: %v", r.at, err)
		case result.Changed:
			if files, err = files.With(result.Path, result.File); err != nil {
				return nil, nil, err
			}
		}
		if !slices.Contains(names, result.Path) {
			names = append(names, result.Path)
		}
	}
	return files, names, nil
}

func (r route) request(move target.Move) (locate.Request, error) {
	id := r.change.Target.ID
	request := locate.Request{Kind: string(id.Kind()), Namespace: id.Namespace(), Name: id.Name(), Slot: move.Slot, Expected: []registry.Ref{move.From}, To: move.To}
	for _, other := range r.change.Moves {
		if other.To.Same(move.To) {
			request.Together = append(request.Together, other.Slot)
		}
	}
	if r.change.Pending != nil {
		for _, earlier := range r.change.Pending.Moves {
			if earlier.Slot == move.Slot {
				request.Expected = append(request.Expected, earlier.To, earlier.From)
			}
		}
	}
	if id.Kind() == target.Release {
		i := slices.IndexFunc(r.images, func(image settings.Image) bool { return image.Slot == move.Slot })
		if i < 0 {
			return request, fmt.Errorf("the release no longer lists the image %s: %w", move.Slot, provider.ErrStale)
		}
		request.Values = &r.images[i]
	}
	return request, nil
}
