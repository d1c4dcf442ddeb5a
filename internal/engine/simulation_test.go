package engine_test

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

var seeds = flag.Uint64("seeds", 6, "how many histories the simulation tries")

// fleet gives the settings of each simulated workload. Those that start on "dev" follow its digest.
func fleet() map[string][]string {
	return map[string][]string{
		"staging":    {"policy=minor", polled, "rollback=true"},
		"pushed":     {"policy=minor", "rollback=true"},
		"voted":      {"policy=minor", polled, "approvals=2", "window=00:00-02:00;03:00-05:00;06:00-23:00"},
		"aged":       {"policy=minor", polled, "minAge=20m"},
		"production": {"policy=minor", polled, "after=deployment/staging", "soak=10m", "approvals=1", "rollback=true"},
		"dev":        {"policy=force", polled, "matchTag=true", "rollback=true"},
		"dev-gated":  {"policy=force", polled, "matchTag=true", "minAge=5m", "approvals=1"},
	}
}

// simulation keeps its own account of what was allowed, and checks every write against it.
type simulation struct {
	*world
	rand  *rand.Rand
	names []string
	minor int
	// The fields below are guarded by world.mu.
	votes  map[string]map[string]bool // by name and digest
	paused map[string]bool
	failed map[string]bool // by name and digest
	soaked map[string]time.Duration
}

func TestSimulation(t *testing.T) {
	for seed := range *seeds {
		t.Run(fmt.Sprint("seed", seed), func(t *testing.T) {
			t.Parallel()
			inWorld(t, func(w *world) {
				s := &simulation{
					world: w, rand: rand.New(rand.NewPCG(seed, 0)), names: slices.Sorted(maps.Keys(fleet())),
					votes: map[string]map[string]bool{}, paused: map[string]bool{}, failed: map[string]bool{}, soaked: map[string]time.Duration{},
				}
				s.run(seed)
			})
		})
	}
}

func (s *simulation) run(seed uint64) {
	s.onWrite, s.maxRollouts = s.checkWrite, int(seed%3)
	s.push("1.0.0", false)
	s.push("dev", false)
	for _, name := range s.names {
		s.deploy(name, s.first(name), fleet()[name]...)
	}
	s.start()
	for range 250 {
		s.disturb()
		s.pass(time.Duration(s.rand.ExpFloat64()*100) * time.Second)
	}
	if len(s.writes) < 20 {
		s.t.Errorf("only %d writes were checked", len(s.writes))
	}

	// With the faults over and a good image out, everything must get there, and stay.
	s.locked(func() { s.readErr, s.fault = nil, none })
	s.pass(time.Minute)
	for _, name := range s.names {
		s.resume(name)
	}
	s.minor++
	final := map[string]string{"1.0.0": s.push(s.version(s.minor), false), "dev": s.push("dev", false)}
	s.announce(false, s.version(s.minor))
	for range 30 {
		s.pass(10 * time.Minute)
		for _, r := range s.open() {
			s.vote(r, "first", true)
			s.vote(r, "second", true)
		}
	}
	writes := len(s.writes)
	s.pass(time.Hour)
	for _, name := range s.names {
		view, _ := s.engine.View(id(name))
		if got := s.workloads[name].digest; got != final[s.first(name)] || view.Status.State != target.Current {
			s.t.Errorf("%s came to rest on %s, %s: %s", name, s.image(name), view.Status.State, view.Status.Reason)
		}
	}
	told := slices.DeleteFunc(s.history(), func(e journal.Entry) bool { return e.Action != journal.Written && e.Action != journal.RolledBack })
	if len(s.writes) != writes || len(told) != writes {
		s.t.Errorf("%d writes, %d an hour later, and %d in the journal", writes, len(s.writes), len(told))
	}
}

func (s *simulation) first(name string) string {
	if fleet()[name][0] == "policy=force" {
		return "dev"
	}
	return "1.0.0"
}

func (*simulation) version(minor int) string { return fmt.Sprintf("1.%d.0", minor) }

// pass lets time go by in steps, noting what staging runs and what has failed.
func (s *simulation) pass(d time.Duration) {
	for ; d >= 0; d -= time.Minute {
		step := min(d, time.Minute)
		s.wait(step)
		s.locked(func() {
			if staging := s.workloads["staging"]; s.healthy(staging) {
				s.soaked[staging.digest] += step
			}
		})
	}
}

func (s *simulation) disturb() {
	name := s.names[s.rand.IntN(len(s.names))]
	broken := s.rand.IntN(4) == 0
	switch n := s.rand.IntN(100); {
	case n < 12:
		s.minor++
		s.push(s.version(s.minor), broken)
		s.announce(s.rand.IntN(2) == 0, s.version(s.minor))
	case n < 16:
		s.push(s.version(s.minor), broken)
	case n < 26:
		s.push("dev", broken)
	case n < 32:
		s.announce(false, s.version(s.rand.IntN(s.minor+3)))
	case n < 62:
		if open := s.open(); len(open) > 0 {
			s.vote(open[s.rand.IntN(len(open))], []string{"first", "second", "third"}[s.rand.IntN(3)], s.rand.IntN(12) > 0)
		}
	case n < 68:
		s.restart()
	case n < 76:
		s.locked(func() { s.fault = fault(1 + s.rand.IntN(3)) })
	case n < 86:
		s.locked(func() {
			if s.readErr = nil; n < 78 {
				s.readErr = errors.New("timeout")
			}
		})
	case n < 92:
		s.setImage(name, s.first(name), n < 89)
	case n < 94:
		s.check(s.engine.Pause(s.t.Context(), id(name), "admin", time.Time{}))
		s.locked(func() { s.paused[name] = true })
	case n < 96:
		_ = s.engine.Rollback(s.t.Context(), id(name), "admin") // often there is nothing to roll back
	default:
		s.resume(name)
	}
}

func (s *simulation) resume(name string) {
	s.locked(func() {
		delete(s.paused, name)
		for digest := range s.images {
			delete(s.failed, name+digest)
		}
	})
	s.check(s.engine.Resume(s.t.Context(), id(name), "admin"))
	s.wait(0)
}

func (s *simulation) open() []*approvals.Request {
	s.check(s.store.Flush())
	page, err := s.approvals.List(approvals.Query{Statuses: []approvals.Status{approvals.Pending}})
	s.check(err)
	return page.Requests
}

func (s *simulation) vote(r *approvals.Request, voter string, approve bool) {
	key := r.Target.Name() + r.Moves[0].Digest
	// The vote is counted first, as the write may come before its answer.
	s.locked(func() {
		if s.votes[key] == nil {
			s.votes[key] = map[string]bool{}
		}
		if approve {
			s.votes[key][voter] = true
		}
	})
	_, _ = s.approvals.Vote(approvals.Ballot{ID: r.ID, Approve: approve, Voter: approvals.Voter{Name: voter}, Digest: r.Moves[0].Digest}) // it may have closed
	s.wait(0)
}

func (s *simulation) checkWrite(wl *workload, change provider.Change) {
	name, m, settings, now := wl.target.ID.Name(), change.Moves[0], wl.target.Settings, time.Now()
	wrong := func(what string) {
		s.t.Errorf("%s at %s: %s -> %s %s", name, now.Format(time.TimeOnly), m.From, m.To, what)
	}
	if change.Undo {
		if u, _ := s.engine.View(wl.target.ID); s.images[wl.digest].broken && now.Sub(wl.changed) >= 10*time.Minute && u.Status.Update != nil && settings.Rollback {
			s.failed[name+wl.digest] = true
		}
		return
	}
	if order, ordered := settings.Rules.Policy.Compare(m.To.Tag, m.From.Tag); ordered && m.To.Tag != "dev" && order <= 0 {
		wrong("does not go up")
	}
	if s.paused[name] {
		wrong("while paused")
	}
	if len(settings.Window) > 0 && !settings.Window.Next(now).Equal(now) {
		wrong("outside its window")
	}
	if len(s.votes[name+m.Digest]) < settings.Approvals {
		wrong("without its votes")
	}
	if now.Sub(s.images[m.Digest].pushed) < settings.MinAge {
		wrong("before its minimum age")
	}
	// The account is kept in steps of a minute.
	if settings.After != "" && s.soaked[m.Digest] < settings.Soak-time.Minute {
		wrong("before staging had run it")
	}
	if gated := settings.Approvals > 0 || settings.MinAge > 0; gated && m.To.Digest == "" && s.tags[m.To.Tag] != m.Digest {
		wrong("with another digest than the one judged")
	}
	if s.failed[name+m.Digest] {
		wrong("after that digest had failed")
	}
}
