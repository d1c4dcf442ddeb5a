// Package memo lets a burst of callers share one read.
package memo

import (
	"context"
	"sync"
	"time"
)

const (
	// fresh is how long an answer, or a failure, is reused.
	fresh = 2 * time.Second
	// Timeout bounds work that no single caller may cancel.
	Timeout = 5 * time.Minute
)

// Memo holds recent answers. The zero value is ready.
type Memo[K comparable, V any] struct {
	flights sync.Map // K to *flight[V]
}

type flight[V any] struct {
	done  chan struct{}
	value V
	err   error
}

// Get returns the answer of a read that is under way or has just ended, or else starts one.
func (m *Memo[K, V]) Get(ctx context.Context, key K, read func(context.Context) (V, error)) (V, error) {
	stored, shared := m.flights.LoadOrStore(key, &flight[V]{done: make(chan struct{})})
	f := stored.(*flight[V])
	if !shared {
		go func() {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), Timeout)
			defer cancel()
			f.value, f.err = read(ctx)
			close(f.done)
			time.AfterFunc(fresh, func() { m.flights.CompareAndDelete(key, f) })
		}()
	}
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		var none V
		return none, ctx.Err()
	}
}

// Forget drops every answer.
func (m *Memo[K, V]) Forget() { m.flights.Clear() }
