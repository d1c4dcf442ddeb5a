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
	// streamPatience bounds how long a stream of writes can keep bookkeeping back.
	streamPatience = 30 * time.Second
	// crowdedPatience does so while writes queue for the lane, as bookkeeping would then add to their wait.
	crowdedPatience = 5 * time.Minute
	// crowdedFor bridges the moments in which a burst's next writes wait for the store instead.
	crowdedFor = time.Second
)

// Lane bounds the writes in flight, and keeps bookkeeping behind them.
type Lane struct {
	slots chan struct{}

	mu          sync.Mutex // guards the fields below
	active      int        // writes waiting or in flight
	elsewhere   int        // those that do not go to the API server
	began, last time.Time  // when the burst began, and its latest write ended
	crowded     time.Time  // when a write last ended with another waiting
}

// NewLane makes an empty Lane.
func NewLane() *Lane { return &Lane{slots: make(chan struct{}, laneWidth)} }

// Do runs a write that users are waiting for.
func (l *Lane) Do(ctx context.Context, write func() error) error {
	l.enter(&l.active)
	defer func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.last = time.Now(); l.active > laneWidth {
			l.crowded = l.last
		}
		l.active--
	}()
	select {
	case l.slots <- struct{}{}:
		defer func() { <-l.slots }()
		return write()
	case <-ctx.Done():
		return ctx.Err()
	}
}

// Elsewhere keeps bookkeeping behind a write that goes to another host. It takes no
// place in the lane and never crowds it, as that host may hang.
func (l *Lane) Elsewhere() (done func()) {
	l.enter(&l.elsewhere)
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.last = time.Now()
		l.elsewhere--
	}
}

func (l *Lane) enter(count *int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.idle() {
		l.began = time.Now()
	}
	*count++
}

// Yield returns when bookkeeping may go: once the writes pause, or have gone on for long.
func (l *Lane) Yield(ctx context.Context) {
	for ctx.Err() == nil {
		l.mu.Lock()
		free := l.idle() || time.Since(l.began) > l.patience()
		l.mu.Unlock()
		if free {
			return
		}
		time.Sleep(quiet)
	}
}

func (l *Lane) idle() bool { return l.active+l.elsewhere == 0 && time.Since(l.last) >= quiet }

func (l *Lane) patience() time.Duration {
	if l.active > laneWidth || time.Since(l.crowded) < crowdedFor {
		return crowdedPatience
	}
	return streamPatience
}
