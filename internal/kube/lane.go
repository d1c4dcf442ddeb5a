package kube

import (
	"context"
	"sync"
	"time"
)

const (
	laneWidth = 24
	// quiet is the pause in writes after which a burst counts as over.
	quiet = 5 * time.Millisecond
	// patience bounds how long a stream of writes can keep bookkeeping back.
	patience = 30 * time.Second
)

// Lane bounds the writes in flight, and keeps bookkeeping behind them.
type Lane struct {
	slots chan struct{}

	mu          sync.Mutex // guards the fields below
	active      int        // writes waiting or in flight
	began, last time.Time  // when the burst began, and its latest write ended
}

// NewLane makes an empty Lane.
func NewLane() *Lane { return &Lane{slots: make(chan struct{}, laneWidth)} }

// Do runs a write that users are waiting for.
func (l *Lane) Do(ctx context.Context, write func() error) error {
	l.mu.Lock()
	if l.idle() {
		l.began = time.Now()
	}
	l.active++
	l.mu.Unlock()
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.active--
		l.last = time.Now()
	}()
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
		return write()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Yield returns when bookkeeping may go: once the writes pause, or have gone on for long.
func (l *Lane) Yield(ctx context.Context) {
	for ctx.Err() == nil {
		l.mu.Lock()
		free := l.idle() || time.Since(l.began) > patience
		l.mu.Unlock()
		if free {
			return
		}
		time.Sleep(quiet)
	}
}

func (l *Lane) idle() bool { return l.active == 0 && time.Since(l.last) >= quiet }
