package engine

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/rollout"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// checkpoint is how often healthy time is stored. If the image changes while
// Skeg is down, only the stored time counts.
const checkpoint = time.Minute

// prove keeps the healthy time of each image of a target that others come after.
func (p *pass) prove(ctx context.Context) {
	if !p.followed && len(p.rec.Runs) == 0 {
		return
	}
	before := slices.Clone(p.rec.Runs)
	for i := range p.rec.Runs {
		run := &p.rec.Runs[i]
		if !run.Over && (!p.followed || !slices.ContainsFunc(p.t.Slots, func(s target.Slot) bool { return p.isRun(s, *run) })) {
			p.stopClock(run)
			run.Over = true
		}
	}
	for _, slot := range p.t.Slots {
		if p.followed && slot.Ref.Repository != "" {
			p.retry(p.proveSlot(ctx, slot), "observe", &p.en.observeRetry)
		}
	}
	p.rec.Runs = last(p.rec.Runs, maxRuns)
	p.dirty = p.dirty || !slices.EqualFunc(before, p.rec.Runs, sameRun)
}

// isRun reports whether a slot still holds the image of a run.
func (p *pass) isRun(slot target.Slot, run gate.Run) bool {
	sr := p.rec.Slots[slot.Key()]
	restarted := sr != nil && sr.Wrote != nil && sr.WroteAt.After(run.Began)
	return slot.Ref.Same(run.Image) && !restarted
}

func (p *pass) stopClock(run *gate.Run) {
	if p.en.watched {
		run.Healthy = run.Total(p.now)
	}
	run.Since = time.Time{}
}

// bank brings healthy time up to date before a write, as Skeg may stop before the pass that would end the run.
func (p *pass) bank() {
	for i := range p.rec.Runs {
		if run := &p.rec.Runs[i]; p.en.watched && !run.Since.IsZero() {
			run.Healthy, run.Since = run.Total(p.now), p.now
		}
	}
}

func (p *pass) proveSlot(ctx context.Context, slot target.Slot) error {
	images := []registry.Ref{slot.Ref}
	healthy := p.Observer.Rollout(p.t, images).Phase == rollout.Healthy
	i := slices.IndexFunc(p.rec.Runs, func(run gate.Run) bool { return !run.Over && p.isRun(slot, run) })
	switch {
	case i < 0 && healthy:
		if u := p.rec.Update; u != nil && u.Stage == target.Failed && u.landed(p.t) {
			return nil
		}
		digests, err := p.decider.runningDigests(ctx, p.t, slot, p.rec.Slots[slot.Key()], p.now)
		if err != nil {
			return err
		}
		p.rec.Runs = append(p.rec.Runs, gate.Run{Image: slot.Ref, Digests: digests, Began: p.now, Since: p.now})
	case i < 0:
		return nil
	case healthy:
		run := &p.rec.Runs[i]
		if run.Since.IsZero() || p.now.Sub(run.Since) >= max(checkpoint, run.Healthy/10) {
			run.Healthy, run.Since = run.Total(p.now), p.now
		}
		p.lookAgain(run.Since.Add(max(checkpoint, run.Healthy/10)))
		return nil
	default:
		// Scaling only stops the clock. Pods that fail set it back.
		run := &p.rec.Runs[i]
		p.stopClock(run)
		cause, err := p.Observer.Diagnose(ctx, p.t, images)
		if cause != "" {
			p.rec.Runs = slices.Delete(p.rec.Runs, i, i+1)
		}
		if p.lookAgain(p.now.Add(checkpoint)); err != nil {
			return err
		}
		return nil
	}
	p.lookAgain(p.now.Add(checkpoint))
	return nil
}

// runningDigests finds what a healthy slot runs, from the best witness there is.
func (e *decider) runningDigests(ctx context.Context, t *target.Target, slot target.Slot, sr *slotRecord, now time.Time) ([]string, error) {
	if slot.Ref.Digest != "" {
		return []string{slot.Ref.Digest}, nil
	}
	pulled, err := e.Observer.Pulled(ctx, t, slot.Ref)
	if err != nil || len(pulled) > 0 {
		return pulled, err
	}
	if sr != nil && sr.Digest != "" {
		return []string{sr.Digest}, nil
	}
	digest, err := e.Registry.Digest(ctx, query(t, slot, now), slot.Ref.Version())
	return []string{digest}, err
}

// discredit withdraws the proof of an image that failed or was rolled back.
func (p *pass) discredit(digest string, repo registry.Repository, tag string) {
	p.rec.Runs = slices.DeleteFunc(p.rec.Runs, func(run gate.Run) bool {
		return slices.Contains(run.Digests, digest) || !run.Over && run.Image.Repository == repo && cmp.Or(run.Image.Version(), tag) == tag
	})
}

func sameRun(a, b gate.Run) bool {
	return a.Began.Equal(b.Began) && a.Healthy == b.Healthy && a.Since.Equal(b.Since) && a.Over == b.Over
}
