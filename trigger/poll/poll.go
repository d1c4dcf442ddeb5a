// Package poll says when each target is due to look at its registry. It reads
// nothing itself, and nothing but a change of schedule moves a due time.
package poll

import (
	"container/heap"
	"context"
	"hash/fnv"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
)

// tick is the grain of the spread. Polls that go in small groups cost far less CPU than one by one.
const tick = 500 * time.Millisecond

// Scheduler keeps the next poll of every target that has one.
type Scheduler struct {
	changed chan struct{}
	images  prometheus.Gauge

	mu    sync.Mutex // guards the fields below
	byID  map[target.ID]*job
	queue jobs
}

type job struct {
	id       target.ID
	key      string // what is polled, and when
	schedule settings.Schedule
	phase    time.Duration
	images   int
	next     time.Time
	index    int // in the queue
}

// New makes an empty Scheduler.
func New(metrics prometheus.Registerer) *Scheduler {
	return &Scheduler{
		changed: make(chan struct{}, 1),
		byID:    map[target.ID]*job{},
		images:  promauto.With(metrics).NewGauge(prometheus.GaugeOpts{Name: "poll_trigger_tracked_images", Help: "Images that are polled."}),
	}
}

// Set follows a target's settings. An interval schedule polls at once when it
// is new, or when a repository or policy has changed.
func (s *Scheduler) Set(t *target.Target) {
	j := plan(t)
	s.mu.Lock()
	defer s.mu.Unlock()
	if old := s.byID[t.ID]; old != nil && j != nil && old.key == j.key {
		return
	}
	s.remove(t.ID)
	if j == nil {
		return
	}
	if j.next = time.Now(); j.schedule.Every == 0 {
		j.next = j.after(j.next)
	}
	if j.next.IsZero() {
		return // a date that never comes
	}
	s.byID[t.ID] = j
	s.images.Add(float64(j.images))
	heap.Push(&s.queue, j)
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// Delete stops polling a target.
func (s *Scheduler) Delete(id target.ID) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.remove(id)
}

// Next is a target's next poll, or zero.
func (s *Scheduler) Next(id target.ID) time.Time {
	s.mu.Lock()
	defer s.mu.Unlock()
	if j := s.byID[id]; j != nil {
		return j.next
	}
	return time.Time{}
}

// Run reports due targets until the context ends. Those due together get the
// same time, so that they share their reads.
func (s *Scheduler) Run(ctx context.Context, due func(at time.Time, ids []target.ID)) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-timer.C:
		case <-s.changed:
		}
		now := time.Now()
		ids, wait := s.take(now)
		timer.Reset(wait)
		if len(ids) > 0 {
			due(now, ids)
		}
	}
}

func (s *Scheduler) take(now time.Time) (due []target.ID, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for len(s.queue) > 0 {
		j := s.queue[0]
		if j.next.After(now) {
			// Calendar times follow the wall clock, which may be set meanwhile.
			return due, min(j.next.Sub(now), time.Minute)
		}
		due = append(due, j.id)
		if j.next = j.after(now); j.next.IsZero() {
			s.remove(j.id)
		} else {
			heap.Fix(&s.queue, 0)
		}
	}
	return due, time.Hour
}

func (s *Scheduler) remove(id target.ID) {
	if j := s.byID[id]; j != nil {
		delete(s.byID, id)
		s.images.Sub(float64(j.images))
		heap.Remove(&s.queue, j.index)
	}
}

// plan returns nil for a target that does not poll.
func plan(t *target.Target) *job {
	schedule := t.Settings.Schedule
	if !t.Settings.Poll || schedule.Every == 0 && schedule.Calendar == nil {
		return nil
	}
	j := &job{id: t.ID, key: t.UID + schedule.Text, schedule: schedule}
	for _, slot := range t.Tracked() {
		policy := t.Settings.For(slot.Name).Policy
		if policy.Never() {
			continue
		}
		if j.images++; j.images == 1 && schedule.Every > 0 {
			// The phase comes from the repository, so that its users poll together.
			hash := fnv.New64a()
			hash.Write([]byte(slot.Ref.Repository))
			j.phase = (time.Duration(hash.Sum64()%uint64(max(schedule.Every/tick, 1))) * tick)
		}
		j.key += "\x00" + string(slot.Ref.Repository) + policy.Key()
	}
	if j.images == 0 {
		return nil
	}
	return j
}

func (j *job) after(now time.Time) time.Time {
	every := j.schedule.Every
	if every == 0 {
		return j.schedule.Calendar.Next(now)
	}
	return now.Add(every - (time.Duration(now.UnixNano())-j.phase)%every)
}

// jobs is a heap with the earliest poll first.
type jobs []*job

func (q jobs) Len() int           { return len(q) }
func (q jobs) Less(a, b int) bool { return q[a].next.Before(q[b].next) }
func (q jobs) Swap(a, b int)      { q[a], q[b] = q[b], q[a]; q[a].index, q[b].index = a, b }
func (q *jobs) Push(x any)        { j := x.(*job); j.index = len(*q); *q = append(*q, j) }
func (q *jobs) Pop() any          { last := (*q)[len(*q)-1]; *q = (*q)[:len(*q)-1]; return last }
