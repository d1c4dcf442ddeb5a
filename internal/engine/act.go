package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"
	"uuid"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
)

const (
	// trustFor is how long a look at a tag stands for a write that no gate has kept waiting.
	trustFor = time.Minute
	// shareFor is how long it stands for the gated writes of a burst. A far registry's answer is as old on arrival.
	shareFor = 100 * time.Millisecond
)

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
// No look counts that began before the pass was asked for, as by the last vote.
func (d *decision) confirm(ctx context.Context, asked time.Time) {
	for _, c := range d.writing() {
		o := c.chosen
		if o.believed || o.former || !gated(d.target.Settings) && d.now.Sub(c.rec.checked[o.tag].at) < trustFor {
			continue
		}
		again := &candidate{choice: c, tag: o.tag, push: o.push, since: latest(asked, time.Now().Add(-shareFor))}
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

// act writes the proposals that are ready, all in one change. Its steps are functions
// of their own, so that thousands of writes can wait for a push on small stacks.
func (p *pass) act(ctx context.Context, d *decision) {
	if p.admit(d) {
		defer p.settle()
		u := p.draft(ctx, d)
		p.conclude(d, u, p.write(ctx, u))
	}
}

// admit takes a place among the rollouts in progress, if there is one.
func (p *pass) admit(d *decision) bool {
	reason := p.capacity.enter(p.t.ID)
	if reason != "" {
		d.outcome = outcome{state: target.Waiting, gate: "capacity", reason: d.ready[0].Tag + " " + reason}.about(d.moves)
		d.answered("capacity", d.ready[0].Tag, gate.Answer{Outcome: gate.Hold, Reason: d.reason})
	}
	return reason == ""
}

func (p *pass) draft(ctx context.Context, d *decision) *update {
	u := &update{ID: uuid.New().String()}
	for _, c := range d.writing() {
		u.Moves = append(u.Moves, c.move())
		offered := cmp.Or(c.rec.polledAt, p.now)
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
	return u
}

// conclude gives the decision the outcome of its write.
func (p *pass) conclude(d *decision, u *update, err error) {
	if err != nil {
		d.outcome = p.refused(d, err).about(u.Moves)
		return
	}
	for _, c := range d.writing() {
		// A push of an older build wins, and the next poll must not undo it.
		if _, older := c.lost[c.chosen.tag]; older && c.chosen.unordered {
			c.rec.hold(hold{Tag: c.running, Digest: c.fromDigest, At: p.now, Why: "gave way to a push of " + c.chosen.tag}, nil)
		}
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
		if moveOf(moves, other.Slot) == nil {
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
