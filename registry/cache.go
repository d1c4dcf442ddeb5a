package registry

import (
	"context"
	"sync"
	"time"

	"github.com/hashicorp/golang-lru/v2/simplelru"
)

const (
	cacheSize   = 1 << 15
	cacheIdle   = 3 * time.Hour
	readTimeout = 5 * time.Minute
	// failureLife is long enough for a fan-out to share a failure, and short enough for a retry to ask again.
	failureLife = time.Second
)

// cache holds at most cacheSize values, and drops those left unused for cacheIdle.
type cache[K comparable, V any] struct {
	mu      sync.Mutex
	entries *simplelru.LRU[K, *cached[V]]
}

type cached[V any] struct {
	value V
	used  time.Time
}

func newCache[K comparable, V any]() *cache[K, V] {
	entries, _ := simplelru.NewLRU[K, *cached[V]](cacheSize, nil) // fails only for a size below one
	return &cache[K, V]{entries: entries}
}

// at returns the key's value. A new one is zero, then passed to init if there is one.
func (c *cache[K, V]) at(key K, init func(*V)) *V {
	now := time.Now()
	c.mu.Lock()
	defer c.mu.Unlock()
	entry, ok := c.entries.Get(key)
	if !ok {
		entry = &cached[V]{}
		if init != nil {
			init(&entry.value)
		}
		c.entries.Add(key, entry)
	}
	entry.used = now
	for {
		if _, oldest, _ := c.entries.GetOldest(); now.Sub(oldest.used) < cacheIdle {
			return &entry.value
		}
		c.entries.RemoveOldest()
	}
}

func (c *cache[K, V]) values() (values []*V) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range c.entries.Keys() {
		entry, _ := c.entries.Peek(key)
		values = append(values, &entry.value)
	}
	return values
}

// shared is one fact that many callers ask for.
type shared[T any] struct {
	mu     sync.Mutex
	value  T
	began  time.Time  // of the read that gave value; zero if none has
	latest *flight[T] // the newest read, while it runs or if it failed
}

type flight[T any] struct {
	began, ended time.Time // ended is guarded by shared.mu
	done         chan struct{}
	value        T
	err          error
}

// get returns the answer of a read that began at or after since, and starts
// one if there is none. The read outlives its caller, as others may have joined
// it, and is given the last good answer.
func (s *shared[T]) get(ctx context.Context, since time.Time, read func(ctx context.Context, last T) (T, error)) (T, error) {
	return s.keep(ctx, since, since, read)
}

// keep is get for a fact that outlasts a failure to read it: a failed read counts only if it began at or after retry.
func (s *shared[T]) keep(ctx context.Context, since, retry time.Time, read func(ctx context.Context, last T) (T, error)) (T, error) {
	s.mu.Lock()
	if !s.began.IsZero() && !s.began.Before(since) {
		defer s.mu.Unlock()
		return s.value, nil
	}
	f := s.latest
	if f == nil || f.began.Before(since) || !f.ended.IsZero() && (f.began.Before(retry) || time.Since(f.ended) > failureLife) {
		f = &flight[T]{began: time.Now(), done: make(chan struct{})}
		s.latest = f
		go s.run(f, s.value, read)
	}
	s.mu.Unlock()
	select {
	case <-f.done:
		return f.value, f.err
	case <-ctx.Done():
		var none T
		return none, ctx.Err()
	}
}

func (s *shared[T]) run(f *flight[T], last T, read func(context.Context, T) (T, error)) {
	ctx, cancel := context.WithTimeout(context.Background(), readTimeout)
	defer cancel()
	f.value, f.err = read(ctx, last)
	defer close(f.done)
	s.mu.Lock()
	defer s.mu.Unlock()
	f.ended = time.Now()
	if f.err != nil {
		return
	}
	if f.began.After(s.began) {
		s.value, s.began = f.value, f.began
	}
	if s.latest == f {
		s.latest = nil
	}
}

func (s *shared[T]) last() T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.value
}

// set records an answer that came with another read.
func (s *shared[T]) set(value T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.value, s.began = value, time.Now()
}
