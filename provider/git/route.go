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
// It goes by pointer, as copies would swell the stack of each write that waits for a push.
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

func (r *route) namespace() string { return r.change.Target.ID.Namespace() }

func (r *route) proposes() bool {
	return r.change.Target.Settings.Git.WriteBack == settings.PullRequest
}

// routes lists, for each source, the credentials that may serve it. It contacts no Git host.
func (w *Writer) routes(ctx context.Context, change provider.Change) ([][]*route, error) {
	credentials, err := w.keyring.load()
	if err != nil {
		return nil, err
	}
	sources, err := w.sources(ctx, change.Target)
	if err != nil {
		return nil, err
	}
	base := route{change: change, images: w.imagesOf(change.Target)}
	var all [][]*route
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

// sources returns the owner's sources or, for a target that names its own repository, an empty one.
func (w *Writer) sources(ctx context.Context, t *target.Target) ([]owner.Source, error) {
	sources, err := w.owners.Find(ctx, t)
	_, unowned := errors.AsType[*provider.BlockedError](err)
	if unowned && t.Settings.Git.Repository == "" {
		return nil, provider.Blockedf("its Git repository is unknown, as %v; set gitRepository and gitPath", err)
	} else if unowned {
		return []owner.Source{{}}, nil
	}
	return sources, err
}

func (w *Writer) imagesOf(t *target.Target) []settings.Image {
	if t.ID.Kind() != target.Release || w.images == nil {
		return nil
	}
	return w.images(t.ID)
}

func (w *Writer) routesFrom(r route, credentials []*credential) ([]*route, error) {
	repository, err := override(&r.source, r.change.Target.Settings.Git)
	if err != nil {
		return nil, provider.Blockedf("%v", err)
	}
	var refusal error
	var routes []*route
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
			routes = append(routes, new(r))
		}
	}
	if len(routes) == 0 {
		return nil, cmp.Or(refusal, provider.Blockedf("no Git credential lets the namespace %s write to %s; an administrator adds one to GIT_CREDENTIALS_FILE", r.namespace(), repository))
	}
	return routes, nil
}

func (r *route) outside(name string) error {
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
func (r *route) baseBranch(refs remote.Refs) (string, error) {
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

// step is the plan for one move.
type step struct {
	move target.Move
	locate.Plan
}

// steps are the plans for a change.
type steps []step

// files lists those that control the moves, changed or not.
func (all steps) files() string {
	var names []string
	for _, s := range all {
		if !slices.Contains(names, s.Path) {
			names = append(names, s.Path)
		}
	}
	return strings.Join(names, ", ")
}

func (all steps) change() bool {
	return slices.ContainsFunc(all, func(s step) bool { return len(s.Edits) > 0 })
}

// plan works out the change's edits, within the credential's paths.
func (r *route) plan(at checkout) (all steps, err error) {
	own := claims{}
	for _, move := range r.change.Moves {
		request, err := r.request(move)
		if err != nil {
			return nil, err
		}
		plan, err := at.index.Plan(r.source.Source, request)
		s := step{move, plan}
		switch {
		case plan.Path != "" && !r.allowsPath(plan.Path, r.namespace()):
			return nil, r.outside(plan.Path)
		case errors.Is(err, locate.ErrNotFound):
			return nil, elsewheref("%s: %v", r.at, err)
		case err != nil:
			return nil, provider.Blockedf("%s: %v", r.at, err)
		case own.contest(s):
			return nil, provider.Blockedf("%s: %s sets the image of several containers, which would move to different versions; give them the same policy, or each a value of its own", r.at, plan.Where)
		}
		own.add(s)
		all = append(all, s)
	}
	return all, nil
}

func (r *route) request(move target.Move) (locate.Request, error) {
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
