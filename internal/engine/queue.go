package engine

import (
	"time"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

const (
	// seats bounds the passes under way, and with them the memory of a burst.
	seats = 192
	// seatTime is how long a pass may keep its seat. After that it goes on without one.
	seatTime = time.Second
)

// Wake asks for a pass, ahead of routine ones. It does not block.
func (e *Engine) Wake(id target.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if en := e.entries[id]; en != nil {
		e.hurry(en)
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

// wake asks for a pass, or for another after the one under way. The caller holds e.mu.
func (e *Engine) wake(en *entry) { e.enqueue(en, false) }

// hurry is wake for what a person may be waiting on: it goes ahead of polls and of earlier bulk work.
func (e *Engine) hurry(en *entry) { e.enqueue(en, true) }

func (e *Engine) enqueue(en *entry, first bool) {
	if en.work == nil || e.ctx == nil || e.ctx.Err() != nil {
		return
	}
	if en.again, en.asked = true, time.Now(); !en.queued {
		en.queued = true
		e.metrics.queued.Inc()
		if en.slow {
			e.launch(en)
			return
		}
		if en.place = e.queue.PushBack(en); e.seated >= seats {
			e.buffer.waited(en.id)
		}
	}
	if first && en.place != nil {
		e.queue.MoveToFront(en.place)
	}
	e.dispatch()
}

func (e *Engine) dispatch() {
	for e.seated < seats && e.queue.Len() > 0 && e.ctx.Err() == nil {
		en := e.queue.Remove(e.queue.Front()).(*entry)
		en.place = nil
		e.launch(en)
	}
}

// launch runs an entry's passes. They hold a seat until they end or prove slow;
// those of an entry that was slow last time hold none.
func (e *Engine) launch(en *entry) {
	seated, began := !en.slow, time.Now()
	e.seated += btoi(seated)
	unseat := func() {
		e.seated -= btoi(seated)
		seated = false
		e.dispatch()
	}
	en.unseat = unseat
	timer := time.AfterFunc(seatTime, func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		unseat()
	})
	ctx := e.ctx
	e.passes.Go(func() {
		_ = e.take(ctx, en, nil) // only a command can fail
		timer.Stop()
		e.mu.Lock()
		defer e.mu.Unlock()
		en.queued, en.slow = false, time.Since(began) >= seatTime
		e.metrics.queued.Dec()
		if en.again {
			e.wake(en)
		} else if en.target == nil && e.entries[en.id] == en {
			delete(e.entries, en.id)
		}
		unseat()
	})
}

// stand frees the seat of a write to Git, which would keep out the very changes that it waits to share a push with.
func (e *Engine) stand(en *entry) (done func()) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.standing++; e.standing <= provider.FullBatch && en.unseat != nil {
		en.unseat()
	}
	return func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		e.standing--
	}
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
		en.timer = time.AfterFunc(time.Until(at), func() {
			e.mu.Lock()
			defer e.mu.Unlock()
			if e.entries[en.id] == en {
				e.wake(en)
			}
		})
	}
}
