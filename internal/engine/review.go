package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

// A pull request is asked about often while it is new.
const (
	minReview = 2 * time.Second
	maxReview = 2 * time.Minute
)

// review finds out what has become of an update's pull request.
func (p *pass) review(ctx context.Context, u *update) {
	proposer, ok := p.WriterFor(p.t).(provider.Proposer)
	if !ok {
		p.abandon(u, "writeBack is no longer set")
		return
	}
	if p.now.Before(p.en.reviewAt) {
		p.lookAgain(p.en.reviewAt)
		return
	}
	p.en.reviewAt = p.now.Add(min(max(p.now.Sub(u.Started)/5, minReview), maxReview))
	p.lookAgain(p.en.reviewAt)
	result, err := proposer.Review(ctx, provider.Change{Target: p.t, Moves: u.Moves, Undo: u.Undo, Pending: p.rec.pending()})
	switch {
	case errors.Is(err, provider.ErrDeclined):
		if !u.Undo {
			p.holdMoves(u, true, "was rejected by closing its pull request")
		}
		p.record(journal.Held, u, fmt.Sprintf("%s was rejected: %v", target.Describe(u.Moves), err))
		p.rec.Update = nil
	case errors.Is(err, provider.ErrStale):
		p.abandon(u, err.Error())
	case err != nil:
		p.retry(err, "observe", &p.en.observeRetry)
	case result.Stage == target.Committed:
		u.Stage, u.Detail, u.Progressed = target.Committed, cmp.Or(result.Detail, u.Detail), p.now
		p.record(journal.Committed, u, "Git now has "+target.Describe(u.Moves)+u.how())
	case result.Link != "" && result.Link != u.Link:
		u.Link, u.Detail, p.dirty = result.Link, result.Detail, true
	}
}

func (p *pass) abandon(u *update, why string) {
	p.record(journal.Overtaken, u, fmt.Sprintf("No longer following %s: %s", target.Describe(u.Moves), why))
	p.rec.giveUp(u)
	// The offer was used up by the write, and still stands.
	for _, m := range u.Moves {
		if sr := p.rec.Slots[m.Slot]; sr != nil && !u.Undo {
			sr.reoffer(m, u.Offered)
		}
	}
	p.rec.Update = nil
	p.settle()
}

// giveUp notes that an update's pull request, if it has one open, is of no more use.
func (r *record) giveUp(u *update) {
	if u.Stage == target.Proposed {
		r.Moot = new(*u)
	}
}

// withdraw closes the pull request that was given up, in the place where it was opened.
func (p *pass) withdraw(ctx context.Context, t *target.Target) {
	u := p.rec.Moot
	if u == nil {
		return
	}
	then, settings := *t, *t.Settings
	then.Settings, settings.Git = &settings, u.Git
	var err error
	// A later update may have taken the request over.
	if proposer, ok := p.WriterFor(&then).(provider.Proposer); ok && (p.rec.Update == nil || p.rec.Update.Link != u.Link || p.rec.Update.Stage != target.Proposed) {
		err = proposer.Withdraw(ctx, provider.Change{Target: &then, Moves: u.Moves, Pending: &u.Update})
	}
	if _, blocked := errors.AsType[*provider.BlockedError](err); err != nil && !blocked && !errors.Is(err, provider.ErrStale) && p.t != nil {
		p.retry(err, "write", &p.en.observeRetry)
		return
	}
	if p.rec.Moot, p.dirty = nil, true; err != nil {
		p.record(journal.Blocked, u, fmt.Sprintf("%s is out of date and could not be closed, so close it: %v", u.Link, err))
	}
}
