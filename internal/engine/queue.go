package engine

import (
	"context"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
)

// Wake asks for a pass. It does not block.
func (e *Engine) Wake(id target.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if en := e.entries[id]; en != nil {
		e.wake(en)
	}
}

func (e *Engine) pollsDue(at time.Time, ids []target.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, id := range ids {
		if en := e.entries[id]; en != nil && en.work != nil {
			en.due = at
			e.wake(en)
		}
	}
}

// wake starts a pass, or has the one under way followed by another. The caller holds e.mu.
func (e *Engine) wake(en *entry) {
	if en.work == nil || e.ctx == nil || e.ctx.Err() != nil {
		return
	}
	if en.again = true; en.queued {
		return
	}
	en.queued = true
	e.metrics.queued.Inc()
	ctx := e.ctx
	e.passes.Go(func() {
		for e.proceed(ctx, en) {
			_ = e.take(ctx, en, nil) // only a command can fail
		}
	})
}

func (e *Engine) proceed(ctx context.Context, en *entry) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	if en.again && ctx.Err() == nil {
		return true
	}
	en.queued = false
	e.metrics.queued.Dec()
	if en.target == nil && ctx.Err() == nil && e.entries[en.id] == en {
		delete(e.entries, en.id)
	}
	return false
}

// wakeAt replaces the entry's timer; zero clears it. The caller holds e.mu.
func (en *entry) wakeAt(e *Engine, at time.Time) {
	if en.work == nil {
		return
	}
	if en.timer != nil {
		en.timer.Stop()
		en.timer = nil
	}
	if !at.IsZero() && e.ctx.Err() == nil {
		en.timer = time.AfterFunc(time.Until(at), func() { e.Wake(en.id) })
	}
}

// backoff spaces the tries of one kind of work.
type backoff struct {
	delay time.Duration
	until time.Time
}

func (b *backoff) fail(now time.Time) time.Time {
	// Tries that something else brought forward do not count.
	if !now.Before(b.until) {
		b.delay = min(max(2*b.delay, time.Second), 5*time.Minute)
		b.until = now.Add(b.delay)
	}
	return b.until
}

// retries is what a target remembers of failures, while the process lives.
type retries struct {
	// polling is the poll that has not been answered yet.
	polling      time.Time
	pollRetry    backoff
	readRetry    backoff
	observeRetry backoff
	refusal      refusal
	// reviewAt is when to ask about a pull request next.
	reviewAt time.Time
	// watched is true once a pass has seen the target since the start.
	watched bool
}
