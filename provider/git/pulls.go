package git

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/forge"
)

// ask makes one use of the host's API.
func (w *Writer) ask(ctx context.Context, a access, call func(forge.Client) (*forge.Pull, error)) (*forge.Pull, error) {
	api, err := a.forge()
	if err == nil {
		err = w.api.Acquire(ctx, 1)
	}
	if err != nil {
		return nil, err
	}
	defer w.api.Release(1)
	return call(api)
}

// pending reads the pull request of change.Pending. It goes by the repository that ends the update's
// detail, as the target's settings and owner may since have changed or gone.
func (w *Writer) pending(ctx context.Context, change provider.Change) (access, *forge.Pull, error) {
	credentials, err := w.keyring.load()
	if err != nil {
		return access{}, nil, err
	}
	link, detail, namespace := change.Pending.Link, change.Pending.Detail, change.Target.ID.Namespace()
	repository := detail[strings.LastIndexByte(detail, ' ')+1:]
	for _, c := range credentials {
		for _, pattern := range c.patterns {
			named, err := parseAddress(pattern.scheme+"://"+repository, false)
			if err != nil {
				continue
			}
			at, allowed := c.reach(named, namespace)
			a := access{c, at, &w.transports}
			if _, unfit := a.forge(); !allowed || unfit != nil {
				continue
			}
			pull, err := w.ask(ctx, a, func(api forge.Client) (*forge.Pull, error) { return api.Get(ctx, link) })
			if err == nil && !strings.EqualFold(pull.Link, link) {
				err = fmt.Errorf("%s is no longer in %s: %w", link, at, provider.ErrStale)
			}
			return a, pull, err
		}
	}
	return access{}, nil, provider.Blockedf("no Git credential with a readable token and an api.kind lets the namespace %s follow %s", namespace, link)
}

func proposed(change provider.Change) bool {
	return change.Pending != nil && change.Pending.Stage == target.Proposed
}

// stillWanted keeps a move that was rejected a moment ago out of a new pull request.
func (w *Writer) stillWanted(ctx context.Context, r *route) error {
	if !r.proposes() || !proposed(r.change) ||
		!slices.ContainsFunc(r.change.Moves, func(m target.Move) bool { return slices.Contains(r.change.Pending.Moves, m) }) {
		return nil
	}
	_, pull, err := w.pending(ctx, r.change)
	if err == nil && !pull.Open && !pull.Merged {
		return fmt.Errorf("%s has just been closed: %w", pull.Link, provider.ErrStale)
	}
	return err
}

// Withdraw closes the pull request of change.Pending, if there is one and it is open.
func (w *Writer) Withdraw(ctx context.Context, change provider.Change) error {
	if !proposed(change) {
		return nil
	}
	a, pull, err := w.pending(ctx, change)
	if err == nil && pull.Open {
		_, err = w.ask(ctx, a, func(api forge.Client) (*forge.Pull, error) { return pull, api.Close(ctx, pull.Number) })
	}
	return err
}

// withdraw follows a write, which stands whatever becomes of this.
func (w *Writer) withdraw(ctx context.Context, change provider.Change) {
	if err := w.Withdraw(ctx, change); err != nil {
		w.log.Warn("could not close a pull request that is no longer needed", "target", change.Target.ID, "link", change.Pending.Link, "error", err)
	}
}

// Review reports on the pull request of change.Pending. One that conflicts with its base
// is rebuilt, and one whose change the base has got by other means is closed.
func (w *Writer) Review(ctx context.Context, change provider.Change) (provider.Result, error) {
	pending := change.Pending
	change.Moves, change.Undo = pending.Moves, pending.Undo
	a, pull, err := w.pending(ctx, change)
	if err != nil {
		return provider.Result{}, err
	}
	if !pull.Open && !pull.Merged {
		return provider.Result{}, fmt.Errorf("%s: %w", pull.Link, provider.ErrDeclined)
	}
	// The request stands as it is if the way to its files has been lost.
	sources, _ := w.routes(ctx, change)
	routes := slices.DeleteFunc(slices.Concat(sources...), func(r *route) bool { return !r.at.same(a.at) })
	if pull.Merged {
		detail := strings.TrimSuffix(fmt.Sprintf("%s, and was merged as commit %.10s", pending.Detail, pull.MergeCommit), " as commit ")
		if len(routes) > 0 {
			detail += w.refresh(ctx, routes[0], pull.Link)
		}
		return provider.Result{Stage: target.Committed, Link: pull.Link, Detail: detail}, nil
	}
	if slices.ContainsFunc(routes, func(r *route) bool { return pull.Conflicts && r.proposes() || w.moot(ctx, r) }) {
		// One that has just been closed is reported by the next review.
		if result, err := w.Apply(ctx, change); !errors.Is(err, provider.ErrStale) {
			return result, err
		}
	}
	return provider.Result{Stage: target.Proposed, Link: pull.Link, Detail: pending.Detail}, nil
}

func (w *Writer) moot(ctx context.Context, r *route) bool {
	steps, err := w.repository(r.at).check(ctx, r)
	return err == nil && !steps.change()
}
