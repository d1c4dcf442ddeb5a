package approvals

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

const cart target.ID = "deployment/shop/cart"

// rig plays the engine for one target, on a real store and a clock of its own.
type rig struct {
	*Service
	t       testing.TB
	dir     string
	metrics *prometheus.Registry
	clock   time.Time
	target  *target.Target
	pushes  map[string]int // by tag
	unwant  []string
}

func newRig(t testing.TB, pairs ...string) *rig {
	r := &rig{t: t, dir: t.TempDir(), clock: time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC), pushes: map[string]int{}}
	r.target = &target.Target{ID: cart, UID: "1", Slots: []target.Slot{{Name: "app", Ref: r.ref("example.com/cart:1.0.0")}}}
	r.set(pairs...)
	r.open()
	t.Cleanup(func() { r.check(r.store.Close()) })
	return r
}

func (r *rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

func (r *rig) open() {
	st, err := store.Open(r.dir, slog.New(slog.DiscardHandler))
	r.check(err)
	r.metrics = prometheus.NewRegistry()
	r.Service, err = New(st, journal.New(st), r.metrics)
	r.check(err)
	r.now = func() time.Time { return r.clock }
}

func (r *rig) restart() {
	r.check(r.store.Close())
	r.open()
}

func (r *rig) ref(image string) registry.Ref {
	ref, err := registry.ParseRef(image)
	r.check(err)
	return ref
}

func (r *rig) change(edit func(*target.Target)) {
	next := *r.target
	next.Slots = slices.Clone(next.Slots)
	edit(&next)
	r.target = &next
}

// set replaces the target's settings.
func (r *rig) set(pairs ...string) {
	annotations := map[string]string{"keel.sh/policy": "minor"}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		annotations["keel.sh/"+key] = value
	}
	parser, err := settings.NewParser("@every 1m")
	r.check(err)
	r.change(func(t *target.Target) { t.Settings = parser.Workload(nil, annotations) })
}

func (r *rig) runs(tag string) { r.change(func(t *target.Target) { t.Slots[0].Ref.Tag = tag }) }

func (r *rig) digest(tag string) string {
	return fmt.Sprintf("sha256:%x", sha256.Sum256(fmt.Append(nil, tag, r.pushes[tag])))
}

func (r *rig) proposal(tag string) gate.Proposal {
	p := gate.Proposal{Target: r.target, Tag: tag}
	for _, slot := range r.target.Slots {
		to := slot.Ref
		to.Tag = tag
		p.Moves = append(p.Moves, target.Move{Slot: slot.Key(), From: slot.Ref, To: to, Digest: r.digest(tag), Trigger: "poll"})
	}
	return p
}

func (r *rig) standing(reached ...gate.Proposal) gate.Standing {
	return gate.Standing{ID: r.target.ID, Target: r.target, Reached: reached, Wanted: func(tag string) bool { return !slices.Contains(r.unwant, tag) }}
}

func (r *rig) keep(reached ...gate.Proposal) {
	r.check(r.Keep(r.standing(reached...), r.clock))
	r.check(r.store.Flush())
}

// pass offers a tag, and returns the gate's answer.
func (r *rig) pass(tag string) gate.Answer {
	p := r.proposal(tag)
	answer, err := r.Allow(r.t.Context(), p, r.clock)
	r.check(err)
	r.keep(p)
	return answer
}

func (r *rig) wrote(tag string) {
	r.check(r.Wrote(r.proposal(tag), "update-"+tag, r.clock))
	r.runs(tag)
	r.check(r.store.Flush())
}

func (r *rig) cast(tag string, ballot Ballot) error {
	ballot.Identifier = identifier(r.target.ID, tag)
	_, err := r.Vote(ballot)
	return err
}

func approval(name string) Ballot  { return Ballot{Approve: true, Voter: Voter{Name: name}} }
func rejection(name string) Ballot { return Ballot{Voter: Voter{Name: name}} }

func (r *rig) approve(tag string, names ...string) {
	r.t.Helper()
	for _, name := range names {
		r.check(r.cast(tag, approval(name)))
	}
}

func (r *rig) get(tag string) *Request {
	r.t.Helper()
	request, err := r.Get(identifier(r.target.ID, tag))
	r.check(err)
	return request
}

func (r *rig) wantAnswer(tag string, outcome gate.Outcome, state target.State, reason string) {
	r.t.Helper()
	if a := r.pass(tag); a.Outcome != outcome || a.State != state || !strings.Contains(a.Reason, reason) {
		r.t.Fatalf("%s: got %+v, want outcome %d, state %q and %q", tag, a, outcome, state, reason)
	}
}

func (r *rig) waits(tag, reason string) {
	r.t.Helper()
	r.wantAnswer(tag, gate.Hold, target.Waiting, reason)
}
func (r *rig) held(tag, reason string) {
	r.t.Helper()
	r.wantAnswer(tag, gate.Hold, target.Held, reason)
}
func (r *rig) passes(tag string) { r.t.Helper(); r.wantAnswer(tag, gate.Pass, "", tag+" has") }

// wantAll compares every stored request, in the order of opening, as "tag status votes".
func (r *rig) wantAll(want ...string) {
	r.t.Helper()
	page, err := r.List(Query{})
	r.check(err)
	slices.SortFunc(page.Requests, func(a, b *Request) int { return strings.Compare(a.ID, b.ID) })
	var got []string
	for _, request := range page.Requests {
		got = append(got, fmt.Sprint(request.Tag, " ", request.Status, " ", len(request.Votes)))
	}
	if !slices.Equal(got, want) {
		r.t.Fatalf("requests are %q, want %q", got, want)
	}
}

func (r *rig) entries() []journal.Entry {
	entries, err := r.journal.After(0, 10_000)
	r.check(err)
	return entries
}

func (r *rig) wantError(err, kind error, cause string) {
	r.t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), cause) {
		r.t.Fatalf("got %v, want %q with %q", err, kind, cause)
	}
}
