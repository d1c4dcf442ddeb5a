// Package engine decides what should happen to each target, and makes it happen.
//
// It is level-triggered. Whatever changes (a target, an offer, a vote, a timer)
// only asks for a pass, and a pass reads the target and its record afresh. Passes
// of one target never overlap. Only so many run at once, but one that turns out
// slow (a registry, a hook, a push) stops counting, so it holds up no other.
package engine

import (
	"container/list"
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
)

// orphanLife is how long the record of a target that was not found at the start
// is kept. A missing permission or a narrowed scope may be all that hides it.
const orphanLife = 7 * 24 * time.Hour

// Schedule says when targets are due to poll.
type Schedule interface {
	Set(t *target.Target)
	Delete(id target.ID)
	Next(id target.ID) time.Time
	Run(ctx context.Context, due func(at time.Time, ids []target.ID))
}

// Options are an Engine's parts.
type Options struct {
	Rules
	Sources   []provider.Source
	WriterFor func(*target.Target) provider.Writer
	Schedule  Schedule // nil turns polling off
	Store     *store.Store
	Journal   *journal.Journal
	Log       *slog.Logger
	Metrics   prometheus.Registerer
	// MaxRollouts caps the rollouts in progress; zero means no cap.
	MaxRollouts int
	// DryRun stops the writes that no gate sees: rollbacks.
	DryRun bool
}

// Engine is the controller.
type Engine struct {
	Options
	decider  decider
	metrics  *metrics
	buffer   bufferMetrics
	capacity capacity
	watchers watchers
	passes   sync.WaitGroup
	// exits bounds the writes to Git that store their outcome at once.
	exits chan struct{}

	mu sync.Mutex // guards the fields below, and those of entry that say so
	// ctx is the context of passes: nil until every source has synced.
	ctx     context.Context
	entries map[target.ID]*entry
	sorted  []*entry // by id; nil when out of date
	byRepo  index[registry.Repository]
	// dependents lists, for a target, those that name it as their owner or in after.
	dependents index[target.ID]
	// orphans are stored records that no target has claimed.
	orphans map[target.ID]*record
	// queue holds the entries that wait for a seat.
	queue            list.List
	seated, standing int
	inbox
}

// entry is the engine's place for one target. Most are unmanaged, and have no work.
type entry struct {
	id     target.ID
	target *target.Target // nil once deleted; guarded by Engine.mu
	*work
}

type work struct {
	// Guarded by Engine.mu.
	deliveries    []*delivery
	due           time.Time     // of a poll not yet taken
	asked         time.Time     // for a pass, most recently
	queued, again bool          // a pass is waiting or under way; one is wanted
	place         *list.Element // in the queue
	unseat        func()        // of its latest pass
	slow          bool          // its last pass outlasted a seat
	observing     bool          // rollout changes matter
	appeared      time.Time     // if after the start
	timer         *time.Timer
	status        target.Status
	decision      *decision
	runs          []gate.Run

	// turn is held for a pass or a command, and guards the fields below.
	turn chan struct{}
	rec  *record
	retries
}

// New loads what the store holds. Nothing happens until Run.
func New(o Options) (*Engine, error) {
	e := &Engine{
		Options: o, metrics: newMetrics(o.Metrics), exits: make(chan struct{}, seats),
		entries: map[target.ID]*entry{}, orphans: map[target.ID]*record{},
		byRepo: index[registry.Repository]{}, dependents: index[target.ID]{},
	}
	e.decider = newDecider(o.Rules, e)
	e.capacity = capacity{limit: o.MaxRollouts, wake: e.Wake, rolling: map[target.ID]bool{}}
	e.outstanding = map[registry.Repository]int{}
	o.Metrics.MustRegister(stateCollector{e})
	e.buffer = newBufferMetrics(o.Metrics, e)
	err := o.Store.View(func(tx *bolt.Tx) error {
		if err := e.loadInbox(tx); err != nil {
			return err
		}
		return records.Each(tx, func(id string, rec *record) error { e.orphans[target.ID(id)] = rec; return nil })
	})
	if err != nil {
		return nil, fmt.Errorf("loading the store: %w", err)
	}
	return e, nil
}

// Run acts on the sources' targets until the context ends, and returns once the writes in flight have.
func (e *Engine) Run(ctx context.Context) {
	var loops sync.WaitGroup
	defer loops.Wait()
	synced := make(chan struct{}, len(e.Sources))
	for _, source := range e.Sources {
		loops.Go(func() { source.Run(ctx, e, func() { synced <- struct{}{} }) })
	}
	for range e.Sources {
		select {
		case <-synced:
		case <-ctx.Done():
			return
		}
	}
	e.start(ctx)
	if e.Schedule != nil {
		loops.Go(func() { e.Schedule.Run(ctx, e.pollsDue) })
	}
	sweep := time.AfterFunc(orphanLife, e.dropOrphans)
	<-ctx.Done()
	sweep.Stop()
	// No pass starts once this lock has been held after the context's end.
	e.mu.Lock()
	for _, en := range e.entries {
		en.wakeAt(e, time.Time{})
	}
	e.mu.Unlock()
	e.passes.Wait()
}

func (e *Engine) start(ctx context.Context) {
	for _, keeper := range e.decider.keepers {
		for _, id := range keeper.Targets() {
			// An absent target may only be hidden, so its record stays, with its holds and its pause.
			if !e.claim(id) {
				e.closeRequests(id)
			}
		}
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.ctx = ctx
	managed := 0
	for _, en := range e.entries {
		// A write whose outcome is unknown keeps a place until its pass finds out.
		if en.work != nil && (en.rec.rolling() || en.rec.Intent != nil) {
			e.capacity.occupy(en.id, en.rec.rolling())
		}
	}
	e.routeEarly()
	for _, en := range inOrder(maps.Values(e.entries)) {
		if en.target != nil && en.target.Settings.Managed {
			managed++
		}
		e.wake(en)
	}
	e.Log.Info("ready", "targets", len(e.entries), "managed", managed)
}

// claim makes sure that a target gets passes, whether or not it has a policy. It reports whether there is one.
func (e *Engine) claim(id target.ID) bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	en := e.entries[id]
	if en != nil {
		e.activate(en)
	}
	return en != nil
}

func (e *Engine) closeRequests(id target.ID) {
	for _, keeper := range e.decider.keepers {
		if err := keeper.Keep(gate.Standing{ID: id, Wanted: func(string) bool { return false }}, time.Now()); err != nil {
			e.Log.Error("cannot close the requests of a target that is gone", "target", id, "error", err)
		}
	}
}

func (e *Engine) dropOrphans() {
	e.mu.Lock()
	defer e.mu.Unlock()
	for id := range e.orphans {
		e.Store.Later(func(tx *bolt.Tx) error { return records.Delete(tx, string(id)) })
	}
	clear(e.orphans)
}

// Ready reports whether the engine knows every target and is acting.
func (e *Engine) Ready() bool {
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.ctx != nil && e.ctx.Err() == nil
}

// Set implements provider.Sink.
func (e *Engine) Set(t *target.Target) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.set(t)
}

// refresh is Set for the answer to a write, which must not bring back a target that was deleted meanwhile.
func (e *Engine) refresh(t *target.Target) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if en := e.entries[t.ID]; en != nil && en.target != nil && en.target.UID == t.UID {
		e.set(t)
	}
}

func (e *Engine) set(t *target.Target) {
	en := e.entries[t.ID]
	if en == nil {
		en, e.sorted = &entry{id: t.ID}, nil
		e.entries[t.ID] = en
	}
	old := en.target
	// A watch may still be delivering what came before the engine's own write.
	if old != nil && old.UID == t.UID && t.Generation < old.Generation {
		return
	}
	en.target = t
	e.watchers.changed(t.ID)
	if old != nil && sameWork(old, t) {
		return
	}
	if t.Settings.Managed || e.orphans[t.ID] != nil || e.followed(t.ID) {
		e.activate(en)
	}
	if old == nil && en.work != nil && e.ctx != nil {
		en.appeared = time.Now()
	}
	e.reindex(en, old)
	e.changed(en, old)
}

// Delete implements provider.Sink.
func (e *Engine) Delete(id target.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	en := e.entries[id]
	if en == nil || en.target == nil {
		return
	}
	old := en.target
	en.target, e.sorted = nil, nil
	e.watchers.changed(id)
	e.reindex(en, old)
	if en.work == nil {
		delete(e.entries, id)
	}
	e.changed(en, old)
}

// Observed implements provider.Sink.
func (e *Engine) Observed(id target.ID) {
	e.mu.Lock()
	defer e.mu.Unlock()
	// A pass under way may have looked just before the change.
	if en := e.entries[id]; en != nil && en.work != nil && (en.observing || en.queued) {
		e.wake(en)
	}
}

// sameWork reports whether two snapshots differ in nothing that a decision reads.
func sameWork(a, b *target.Target) bool {
	return a.UID == b.UID && a.Generation == b.Generation && a.Settings == b.Settings && a.Owner == b.Owner &&
		a.Blocked == b.Blocked && a.Busy == b.Busy &&
		slices.EqualFunc(a.Slots, b.Slots, func(x, y target.Slot) bool { return x.Name == y.Name && x.Ref == y.Ref })
}

// activate gives an entry what passes need, and its stored record if there is one.
func (e *Engine) activate(en *entry) {
	if en.work != nil {
		return
	}
	en.work = &work{turn: make(chan struct{}, 1), rec: e.orphans[en.id]}
	en.status = target.Status{State: target.Waiting, Reason: "Skeg has not looked at it yet"}
	if delete(e.orphans, en.id); en.rec == nil {
		en.rec = &record{}
	}
	en.runs = slices.Clone(en.rec.Runs)
}
