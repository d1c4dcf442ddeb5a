package approvals

import (
	"fmt"
	"slices"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/target"
)

// fill stores n requests, each with its journal entry, for 1,000 targets in 20 namespaces.
// One in ten of the last 1,000 is pending, and the rest are closed.
func (r *rig) fill(n int) {
	closed := slices.DeleteFunc(Statuses(), Status.Open)
	for i := range n {
		r.change(func(t *target.Target) {
			t.ID = target.NewID(target.Deployment, fmt.Sprint("ns", i%1000/50), fmt.Sprint("app", i%1000))
		})
		p, now := r.proposal(fmt.Sprintf("1.%d.0", 1+i/1000)), r.clock
		r.store.Later(func(tx *bolt.Tx) error {
			return r.edit(tx, p.Target.ID, now, func(b *book) {
				if b.ask(p); i < n-1000 || i%10 > 0 {
					b.requests[0].Status = closed[i%len(closed)]
				}
			})
		})
		if i%500 == 0 {
			r.check(r.store.Flush())
		}
	}
	r.check(r.store.Flush())
}

func TestListsAgreeWithAPlainFilter(t *testing.T) {
	r := newRig(t, "approvals=2")
	if page, err := r.List(Query{Allow: func(string) bool { return true }}); err != nil || page.Total != 0 {
		t.Fatalf("an empty store gave %+v, %v", page, err)
	}
	r.fill(1200)
	const voted = "deployment/ns4/app200:1.1.0"
	_, err := r.Vote(Ballot{Identifier: voted, Approve: true, Voter: Voter{Name: "first"}})
	r.check(err)
	r.check(r.Delete("deployment/ns1/app51:1.1.0", "ops"))
	all, err := r.List(Query{})
	r.check(err)
	latestFirst := slices.IsSortedFunc(all.Requests, func(a, b *Request) int { return int(b.Changed) - int(a.Changed) })
	if all.Total != 1199 || len(all.Requests) != 1199 || all.Requests[0].Identifier() != voted || !latestFirst {
		t.Fatalf("%d of %d requests, from %s, in order: %v", len(all.Requests), all.Total, all.Requests[0].Identifier(), latestFirst)
	}
	some := func(namespace string) bool { return namespace == "ns1" || namespace == "ns9" || namespace == "ns12" }
	for _, q := range []Query{
		{Limit: 10, Offset: 1195}, {Offset: 5000}, {Statuses: OpenStatuses(), Limit: 7, Offset: 3}, {Statuses: []Status{Expired, Expired, Archived}},
		{Namespace: "ns1"}, {Namespace: "none"}, {Allow: some, Offset: 20, Limit: 100}, {Allow: some, Namespace: "ns2"},
		{Target: "deployment/ns0/app1"}, {Target: "deployment/ns0/app1", Allow: some}, {Target: "deployment/ns0/app1", Namespace: "ns1"},
	} {
		want := slices.DeleteFunc(slices.Clone(all.Requests), func(r *Request) bool {
			namespace := r.Target.Namespace()
			return q.Statuses != nil && !slices.Contains(q.Statuses, r.Status) || q.Namespace != "" && q.Namespace != namespace ||
				q.Allow != nil && !q.Allow(namespace) || q.Target != "" && q.Target != r.Target
		})
		total := len(want)
		if want = want[min(q.Offset, total):]; q.Limit > 0 {
			want = want[:min(q.Limit, len(want))]
		}
		got, err := r.List(q)
		if err != nil || got.Total != total || !slices.EqualFunc(got.Requests, want, func(a, b *Request) bool { return a.ID == b.ID }) {
			t.Errorf("%+v: %d of %d, want %d of %d (%v)", q, len(got.Requests), got.Total, len(want), total, err)
		}
	}
}

func TestPruningKeepsOpenRequestsAndRecentHistory(t *testing.T) {
	r := newRig(t, "approvals=2")
	r.fill(1200)
	for _, step := range []struct {
		age        time.Duration
		keep, left int
	}{{Retention - time.Second, MaxHistory, 1200}, {0, 1000, 1100}, {Retention, MaxHistory, 100}} {
		r.prune(r.clock.Add(step.age), step.keep)
		if page, err := r.List(Query{}); err != nil || page.Total != step.left || len(page.Requests) != step.left {
			t.Fatalf("%+v left %d, %v", step, page.Total, err)
		}
		if _, err := r.Get("deployment/ns0/app1:1.1.0"); (err == nil) != (step.left == 1200) {
			t.Errorf("%+v: the oldest request: %v", step, err)
		}
	}
}

func BenchmarkStored(b *testing.B) {
	for _, n := range []int{1000, 100_000} {
		r := newRig(b, "approvals=100")
		r.fill(n)
		pending, err := r.List(Query{Statuses: []Status{Pending}})
		r.check(err)
		measure := func(name string, do func(i int) error) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				var times []time.Duration
				for b.Loop() {
					start := time.Now()
					if err := do(len(times)); err != nil {
						b.Fatal(err)
					}
					times = append(times, time.Since(start))
				}
				slices.Sort(times)
				b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
			})
		}
		measure("page", func(int) error { _, err := r.List(Query{Limit: 50}); return err })
		measure("page-of-allowed", func(int) error {
			_, err := r.List(Query{Limit: 50, Allow: func(namespace string) bool { return namespace != "ns3" }})
			return err
		})
		measure("vote", func(i int) error {
			_, err := r.Vote(Ballot{Identifier: pending.Requests[i%pending.Total].Identifier(), Approve: true, Voter: Voter{Name: fmt.Sprint("voter", i)}})
			return err
		})
	}
}
