package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
)

// trustFor is how long a look at a tag stands for a write that no gate has kept waiting.
const trustFor = time.Minute

// refusal keeps a write that failed from being sent again on every pass.
type refusal struct {
	moves      []target.Move
	generation int64
	err        error
	backoff
}

// writing lists the choices whose moves are about to be written.
func (d *decision) writing() (choices []*choice) {
	for _, c := range d.choices {
		if c.chosen != nil && slices.ContainsFunc(d.ready, func(p gate.Proposal) bool { return p.Tag == c.chosen.tag }) {
			choices = append(choices, c)
		}
	}
	return choices
}

func gated(s *settings.Settings) bool { return needsDigest(s) || len(s.Window) > 0 }

// confirm looks at each chosen tag once more if time has passed since it was
// judged. If one has moved, nothing is written, and the next pass judges the new digest.
func (d *decision) confirm(ctx context.Context) {
	for _, c := range d.writing() {
		o := c.chosen
		if o.believed || o.former || !gated(d.target.Settings) && d.now.Sub(c.rec.checked[o.tag].at) < trustFor {
			continue
		}
		again := &candidate{choice: c, tag: o.tag, push: o.push, since: time.Now()}
		_, err := again.Digest(ctx)
		switch {
		case err != nil && (o.push == nil || !errors.Is(err, registry.ErrNotFound)):
			d.outcome = d.failed(fmt.Errorf("checking %s once more: %w", o.tag, err)).about(d.moves)
		case again.digest != o.digest:
			d.outcome = outcome{state: target.Waiting, reason: o.tag + " changed in the registry after it was judged"}.about(d.moves)
			d.lookAgain(d.now)
		default:
			continue
		}
		d.ready = nil
		return
	}
}

// act writes the proposals that are ready, all in one change.
func (p *pass) act(ctx context.Context, d *decision) {
	if reason := p.capacity.enter(p.t.ID); reason != "" {
		d.outcome = outcome{state: target.Waiting, gate: "capacity", reason: d.ready[0].Tag + " " + reason}.about(d.moves)
		d.answered("capacity", d.ready[0].Tag, gate.Answer{Outcome: gate.Hold, Reason: d.reason})
		return
	}
	defer p.settle()
	u := &update{Update: target.Update{ID: uuid.NewString()}}
	for _, c := range d.writing() {
		u.Moves = append(u.Moves, c.move())
		offered := c.rec.polledAt
		if c.chosen.push != nil {
			offered = c.chosen.push.At
		}
		u.Offered = latest(u.Offered, offered)
	}
	// A pull request is rebuilt whole, so it must keep what it proposed for other slots.
	if pending := p.rec.pending(); pending != nil {
		u.Moves = withOthers(u.Moves, pending.Moves)
	}
	p.noteRunning(ctx, u.Moves)
	if err := p.write(ctx, u); err != nil {
		d.outcome = p.refused(d, err).about(u.Moves)
		return
	}
	if u.Moves[0].Trigger != "poll" && !gated(p.t.Settings) {
		p.metrics.latency.Observe(time.Since(u.Offered).Seconds())
	}
	// The decision is spent: the next one starts from the new images.
	d.outcome = outcome{state: target.Current, reason: "updated " + target.Describe(u.Moves)}.about(u.Moves)
	p.lookAgain(p.now)
}

func (p *pass) refused(d *decision, err error) outcome {
	if errors.Is(err, provider.ErrStale) {
		return outcome{state: target.Waiting, reason: err.Error() + "; deciding again"}
	}
	if _, failed := errors.AsType[*provider.FailedError](err); failed {
		return outcome{state: target.Held, reason: err.Error()}
	}
	return d.failed(err)
}

// withOthers adds the moves of slots that the first list leaves alone.
func withOthers(moves, others []target.Move) []target.Move {
	for _, other := range others {
		if !slices.ContainsFunc(moves, func(m target.Move) bool { return m.Slot == other.Slot }) {
			moves = append(moves, other)
		}
	}
	return moves
}

// noteRunning asks the pods for the digests that a rollback would have to restore.
func (p *pass) noteRunning(ctx context.Context, moves []target.Move) {
	for i, m := range moves {
		if m.FromDigest == "" && p.t.Settings.Rollback {
			// Without an answer the tag alone is restored.
			if pulled, _ := p.Observer.Pulled(ctx, p.t, m.From); len(pulled) == 1 {
				moves[i].FromDigest = pulled[0]
			}
		}
	}
}

// write stores the intent, applies it, and records what came of it. The intent
// is on disk first, so that no crash leaves a change that the journal never hears of.
func (p *pass) write(ctx context.Context, u *update) error {
	r := &p.en.refusal
	if r.generation != p.t.Generation || !slices.Equal(r.moves, u.Moves) {
		*r = refusal{moves: slices.Clone(u.Moves), generation: p.t.Generation}
	} else if p.now.Before(r.until) {
		p.lookAgain(r.until)
		if !errors.Is(r.err, provider.ErrStale) {
			p.err = r.err
		}
		return r.err
	}
	earlier := p.rec.Intent
	u.Stage, u.Started, u.Generation = target.Writing, time.Now(), p.t.Generation
	p.rec.Intent, p.dirty = u, true
	var result provider.Result
	p.save()
	err := p.Store.Flush()
	if err == nil {
		p.announce(u)
		// A write is never cut off: what it leaves half done could not be reported truly.
		change := provider.Change{Target: p.t, Moves: u.Moves, Undo: u.Undo, Pending: p.rec.pending()}
		result, err = p.WriterFor(p.t).Apply(context.WithoutCancel(ctx), change)
	}
	p.dirty = true
	if err == nil {
		if result.Target != nil {
			p.Set(result.Target)
			p.t = result.Target
		}
		u.Stage, u.Detail, u.Link = result.Stage, result.Detail, result.Link
		*r = refusal{}
		p.written(u)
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
		p.retry(err, "write", &r.backoff)
	}
	return err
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

// written records a write that took place.
func (p *pass) written(u *update) {
	p.adopt(u)
	what := target.Describe(u.Moves)
	if u.Undo {
		what = "the rollback " + what
	}
	switch u.Stage {
	case target.Proposed:
		p.en.reviewAt = time.Now().Add(minReview)
		p.record(journal.Proposed, u, "Proposed "+what+u.how())
	case target.Committed:
		p.record(journal.Committed, u, "Committed "+what+u.how())
	default:
		p.reached(u)
	}
}

// adopt makes an intent the target's update, in place of the one before.
func (p *pass) adopt(u *update) {
	before := p.rec.Update
	u.Progressed = time.Now()
	if !u.Undo {
		for _, m := range u.Moves {
			u.Restore = append(u.Restore, m.Reverse())
		}
	}
	if before != nil && !u.Undo {
		u.succeed(before, p.t)
		if !before.Stage.Ended() {
			p.record(journal.Overtaken, before, fmt.Sprintf("%s gave way to %s", target.Describe(before.Moves), target.Describe(u.Moves)))
		}
	}
	p.rec.Intent, p.rec.Update, p.dirty = nil, u, true
	if u.Undo {
		// A failed version is held again, in case a resume came between the failure and its rollback.
		if before != nil && before.Stage == target.Failed {
			p.unhold(before.Moves)
			p.holdMoves(before.Moves, true, "failed: "+before.Cause)
		} else if before != nil {
			p.holdMoves(before.Moves, false, "was rolled back by "+u.By)
		}
		return
	}
	byTag := map[string][]target.Move{}
	for _, m := range u.Moves {
		p.spend(m, u.Offered)
		byTag[m.To.Tag] = append(byTag[m.To.Tag], m)
	}
	p.save() // first, so that no request is closed for an update that a crash would forget
	for tag, moves := range byTag {
		for _, k := range p.keepers {
			p.retry(k.Wrote(gate.Proposal{Target: p.t, Tag: tag, Moves: moves}, u.ID, time.Now()), "store", &p.en.observeRetry)
		}
	}
}

// succeed takes over from an update that never proved itself: a rollback must go back past it.
func (u *update) succeed(before *update, t *target.Target) {
	switch {
	case before.Stage == target.Proposed || before.Stage == target.Committed:
		u.Passed = last(slices.Concat(before.Passed, before.images()), maxLeft)
	case before.Undo || before.Stage != target.Rolling && before.Stage != target.Failed:
	default:
		for _, old := range before.Restore {
			i := slices.IndexFunc(u.Restore, func(m target.Move) bool { return m.Slot == old.Slot })
			if i >= 0 && u.Restore[i].To == old.From {
				u.Restore[i].To, u.Restore[i].Digest = old.To, old.Digest
				u.Broken = append(u.Broken, old.From)
			} else if slot, _ := t.Slot(old.Slot); i < 0 && slot.Ref == old.From {
				u.Restore = append(u.Restore, old)
			}
		}
	}
}

// spend drops the offers that a move has used up or made pointless.
func (p *pass) spend(m target.Move, offered time.Time) {
	sr := p.rec.Slots[m.Slot]
	slot, _ := p.t.Slot(m.Slot)
	rules := p.t.Settings.For(slot.Name)
	if sr == nil || rules.Policy == nil {
		return
	}
	sr.Pushes = slices.DeleteFunc(sr.Pushes, func(push target.Push) bool {
		return !push.At.After(offered) && (push.Tag == m.To.Tag || rules.Policy.Pushed(m.To.Tag, push.Tag, nil) != policy.Higher)
	})
	// Digests seen behind the tag after the chosen one are still to come.
	chosen := slices.IndexFunc(sr.Seen, func(s sighting) bool { return s.Tag == m.To.Tag && s.Digest == m.Digest })
	later := slices.Clone(sr.Seen[chosen+1:])
	sr.Seen = append(slices.DeleteFunc(sr.Seen[:chosen+1], func(s sighting) bool { return s.Tag == m.To.Tag }), later...)
	if chosen >= 0 && rules.Policy.TakesRepush(m.To.Tag) && !slices.ContainsFunc(later, func(s sighting) bool { return s.Tag == m.To.Tag }) {
		sr.Seen = append(sr.Seen, sighting{Tag: m.To.Tag, Digest: m.Digest, At: p.now})
	}
}

// reached records that the cluster has an update's images.
func (p *pass) reached(u *update) {
	u.Stage, u.Progressed, u.Stalled = target.Rolling, time.Now(), false
	p.arrive(u)
	if u.Undo {
		p.record(journal.RolledBack, u, fmt.Sprintf("Rolled back %s%s: %s", target.Describe(u.Moves), u.how(), u.Cause))
		return
	}
	p.metrics.updated(p.t.ID, u.Moves)
	message := "Wrote " + target.Describe(u.Moves) + u.how()
	if note := p.decider.drift(p.t); note != "" {
		message += "; " + note
	}
	p.record(journal.Written, u, message)
}

// arrive brings the slots' records up to an update's images, as the target spells them.
func (p *pass) arrive(u *update) {
	u.Restore = slices.Clone(u.Restore) // views share the old slice
	for i, m := range u.Moves {
		slot, _ := p.t.Slot(m.Slot)
		sr, _ := p.rec.slot(slot)
		for j := range u.Restore {
			if u.Restore[j].Slot == m.Slot {
				u.Restore[j].From = slot.Ref
			}
		}
		sr.Image, sr.Digest, sr.Tag, sr.Wrote, sr.WroteAt = slot.Ref, m.Digest, m.To.Tag, &u.Moves[i], time.Now()
		if u.Undo {
			sr.Wrote = nil
		} else if from := m.From.Version(); !slices.Contains(sr.Left, from) {
			// The first stays for good: it is the one in the manifest.
			if sr.Left = append(sr.Left, from); len(sr.Left) > maxLeft {
				sr.Left = slices.Delete(sr.Left, 1, 2)
			}
		}
	}
	p.dirty = true
}

func (u *update) how() string {
	if u.Detail == "" {
		return ""
	}
	return " (" + u.Detail + ")"
}

func (u *update) images() []registry.Ref {
	images := make([]registry.Ref, len(u.Moves))
	for i, m := range u.Moves {
		images[i] = m.To
	}
	return images
}

// landed reports whether the target shows every image of the update.
func (u *update) landed(t *target.Target) bool {
	return !slices.ContainsFunc(u.Moves, func(m target.Move) bool { return !shows(t, m) })
}

// shows allows for charts, which may add the digest or write it in the tag's place.
func shows(t *target.Target, m target.Move) bool {
	slot, _ := t.Slot(m.Slot)
	ref := slot.Ref
	switch {
	case ref.Repository != m.To.Repository:
		return false
	case ref.Digest != "" && m.Digest != "":
		return ref.Digest == m.Digest && (ref.Tag == "" || ref.Tag == m.To.Tag)
	}
	return ref.Same(m.To) || slot.Kind == target.Value && ref.Digest == "" && ref.Version() == m.To.Version()
}
