package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

// refusal keeps a write that failed from being sent again on every pass.
type refusal struct {
	moves  []target.Move
	target *target.Target
	err    error
	spacing
}

func (r *refusal) costly() bool {
	blocked, ok := errors.AsType[*provider.BlockedError](r.err)
	return ok && blocked.Costly
}

func (r *refusal) covers(t *target.Target, moves []target.Move) bool {
	return slices.Equal(r.moves, moves) && r.target.Settings == t.Settings && (r.target.Generation == t.Generation || r.costly())
}

// write stores the intent, applies it, and records what came of it. The intent
// is on disk first, so that no crash leaves a change that the journal never hears of.
func (p *pass) write(ctx context.Context, u *update) error {
	r := &p.en.refusal
	if !r.covers(p.t, u.Moves) {
		*r = refusal{moves: slices.Clone(u.Moves), target: p.t}
	} else if r.costly() {
		return r.err
	} else if p.now.Before(r.until) {
		p.lookAgain(r.until)
		if !errors.Is(r.err, provider.ErrStale) {
			p.err = r.err
		}
		return r.err
	}
	earlier := p.unsettled(u)
	u.Doubted = slices.DeleteFunc(earlier.intents(), func(old *update) bool {
		return old.Generation == p.t.Generation && slices.Equal(old.Moves, u.Moves)
	})
	u.Doubted = u.Doubted[:min(len(u.Doubted), maxLeft)] // the first of an outage are the likeliest to have landed
	u.Stage, u.Started, u.Generation = target.Writing, time.Now(), p.t.Generation
	u.Git, u.Mark = p.t.Settings.Git, p.t.Annotations[target.DigestAnnotation]
	p.rec.Intent, p.dirty = u, true
	p.bank()
	p.save()
	p.dirty = true
	if r.err = p.Store.Flush(); r.err != nil {
		p.rec.Intent = earlier // nothing was sent
		p.retry(r.err, "write", &r.spacing)
		return r.err
	}
	shared := u.Git.WriteBack != settings.Direct
	if p.announce(u); shared {
		defer p.stand(p.en)()
	}
	// A write is never cut off: what it leaves half done could not be reported truly.
	change := provider.Change{Target: p.t, Moves: u.Moves, Undo: u.Undo, Pending: p.rec.pending()}
	result, err := p.WriterFor(p.t).Apply(context.WithoutCancel(ctx), change)
	if shared {
		// A push ends thousands of writes at once, and storing them all together would double their memory.
		p.exits <- struct{}{}
		defer func() { <-p.exits }()
	}
	if err == nil {
		if result.Target != nil {
			p.refresh(result.Target)
			p.t = result.Target
		}
		u.Stage, u.Detail, u.Link = result.Stage, result.Detail, result.Link
		*r = refusal{}
		p.written(u)
		p.save()
		_ = p.Store.Flush() // at once, as someone may undo the write while Skeg is down; a failed commit is tried again
		return nil
	}

	r.err = err
	_, blocked := errors.AsType[*provider.BlockedError](err)
	failed, isFailed := errors.AsType[*provider.FailedError](err)
	switch {
	case isFailed:
		p.writeFailed(u, failed.Reason)
	case blocked:
		p.rec.Intent, r.until = earlier, time.Now().Add(gate.BlockedRetry)
		p.metrics.errors.WithLabelValues("write").Inc()
		p.lookAgain(r.until)
	case errors.Is(err, provider.ErrStale):
		p.rec.Intent = earlier
		p.lookAgain(r.fail(time.Now()))
	default:
		// The intent stays: the answer may have been lost, not the write.
		p.retry(err, "write", &r.spacing)
	}
	return err
}

// unsettled returns the intent that still stands beside a new write. It journals those
// of a release that the write leaves behind: a revision was begun, and never finished.
func (p *pass) unsettled(u *update) *update {
	var open []*update
	for _, old := range p.rec.Intent.intents() {
		if p.t.Generation > old.Generation && !slices.Equal(old.Moves, u.Moves) {
			p.record(journal.Overtaken, old, target.Describe(old.Moves)+" was interrupted, and may have reached the workloads; it gives way to "+target.Describe(u.Moves))
		} else {
			open = append(open, old)
		}
	}
	if len(open) == 0 {
		return nil
	}
	intent := *open[len(open)-1]
	intent.Doubted = open[:len(open)-1]
	return &intent
}

// announce shows a write that may take a while, as one with hooks does.
func (p *pass) announce(u *update) {
	p.mu.Lock()
	defer p.mu.Unlock()
	s := &p.en.status
	s.State, s.Gate, s.Reason, s.Update = target.Updating, "", "writing "+target.Describe(u.Moves), new(u.Update)
	p.watchers.changed(p.en.id)
}

// writeFailed handles a write that the new image failed, whether or not it got as far as the workloads.
func (p *pass) writeFailed(u *update, cause string) {
	if t := p.lookup(p.t.ID); t != nil && t.UID == p.t.UID {
		p.t = t
	}
	p.adopt(u)
	u.Stage = target.Rolling
	if u.landed(p.t) {
		p.arrive(u)
	}
	u.Final = true
	p.fail(u, cause)
	p.lookAgain(p.now)
}
