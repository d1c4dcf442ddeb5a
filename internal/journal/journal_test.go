package journal

import (
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
)

var epoch = time.Date(2026, 3, 1, 0, 0, 0, 0, time.UTC)

func must[T any](t testing.TB) func(T, error) T {
	return func(value T, err error) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func open(t testing.TB) *Journal {
	s := must[*store.Store](t)(store.Open(t.TempDir(), slog.New(slog.DiscardHandler)))
	t.Cleanup(func() { _ = s.Close() })
	return New(s)
}

func pick[T any](r *rand.Rand, from ...T) T { return from[r.IntN(len(from))] }

func some[T any](r *rand.Rand, from ...T) []T {
	if r.IntN(2) == 0 {
		return nil
	}
	return slices.DeleteFunc(from, func(T) bool { return r.IntN(2) == 0 })
}

func someTarget(r *rand.Rand, names int) target.ID {
	return target.NewID(pick(r, target.Deployment, target.Release), pick(r, "shop", "bank", "lab"), fmt.Sprint("app", r.IntN(names)))
}

// fill appends n entries, an hour apart, to those that are there.
func fill(t testing.TB, j *Journal, r *rand.Rand, all []Entry, n, names int) []Entry {
	had := len(all)
	for i := had; i < had+n; i++ {
		e := Entry{
			Seq: uint64(i + 1), Time: epoch.Add(time.Duration(i) * time.Hour), Target: someTarget(r, names), Message: "something happened",
			Action: pick(r, Healthy, Failed, Approved, Edited), Actor: pick(r, "", "admin", "First"),
		}
		if e.Action == Approved {
			e.Voter = pick(r, "first", "second")
		}
		all = append(all, e)
	}
	err := j.store.Write(func(tx *bolt.Tx) error {
		for _, e := range all[had:] {
			if err := j.Append(tx, e); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return all
}

// scan is Find without an index or paging.
func scan(all []Entry, q Query) (seqs []uint64) {
	for _, e := range slices.Backward(all) {
		chosen := (q.Kinds == nil || slices.Contains(q.Kinds, e.Target.Kind())) && (q.Actions == nil || slices.Contains(q.Actions, e.Action))
		switch {
		case !chosen && !slices.Contains(q.Or, e.Action):
		case q.Target != "" && e.Target != q.Target, !strings.Contains(string(e.Target), strings.ToLower(q.Search)):
		case q.Namespaces != nil && !q.Namespaces[e.Target.Namespace()]:
		case q.Actor != "" && !strings.EqualFold(q.Actor, e.Actor) && !strings.EqualFold(q.Actor, e.Voter):
		case e.Time.Before(q.Since), !q.Until.IsZero() && !e.Time.Before(q.Until):
		default:
			seqs = append(seqs, e.Seq)
		}
	}
	return seqs
}

func seqsOf(page Page) (seqs []uint64) {
	for _, e := range page.Entries {
		seqs = append(seqs, e.Seq)
	}
	return seqs
}

func someQuery(r *rand.Rand) Query {
	moment := func() time.Time {
		return pick(r, time.Time{}, time.Time{}, epoch.Add(time.Duration(r.IntN(400))*time.Hour))
	}
	return Query{
		Target: pick(r, "", "", "", someTarget(r, 4)), Search: pick(r, "", "", "", "APP1", "op/"), Actor: pick(r, "", "", "FIRST", "admin"),
		Namespaces: pick(r, nil, nil, map[string]bool{"shop": true, "lab": true, "bank": false}, map[string]bool{}, map[string]bool{"": true, "deployment/shop/app1": true}),
		Kinds:      some(r, target.Deployment, target.Release), Actions: some(r, Healthy, Failed, Approved), Or: some(r, Approved),
		Since: moment(), Until: moment(),
	}
}

func TestFindAgreesWithAScanAsTheJournalGrowsAndIsPruned(t *testing.T) {
	j, r, find := open(t), rand.New(rand.NewPCG(1, 2)), must[Page](t)
	if page := find(j.Find(Query{Limit: 5, Before: 3})); page.Total != 0 || len(page.Entries) != 0 {
		t.Fatalf("an empty journal gave %+v", page)
	}
	var all []Entry
	for round := range 4 {
		all = fill(t, j, r, all, 100, 4)
		kept := all
		if round >= 2 {
			if err := j.Prune(t.Context(), Retention{Age: 1e6 * time.Hour, Entries: 150}, epoch); err != nil {
				t.Fatal(err)
			}
			kept = all[len(all)-150:]
		}
		for range 300 {
			q := someQuery(r)
			want := scan(kept, q)
			q.Offset, q.Limit = r.IntN(12), 1+r.IntN(30)
			page := find(j.Find(q))
			if rest := want[min(q.Offset, len(want)):]; page.Total != len(want) || !slices.Equal(seqsOf(page), rest[:min(q.Limit, len(rest))]) {
				t.Fatalf("%+v gave %v of %d, and these match: %v", q, seqsOf(page), page.Total, want)
			}
			var got []uint64
			for q.Offset = 0; ; q.Before = page.Next {
				page = find(j.Find(q))
				if got = append(got, seqsOf(page)...); page.Next == 0 {
					break
				}
			}
			if !slices.Equal(got, want) {
				t.Fatalf("following the cursor of %+v gave %v, want %v", q, got, want)
			}
		}
	}
}

func TestDaysCountByNamespace(t *testing.T) {
	j := open(t)
	all := fill(t, j, rand.New(rand.NewPCG(3, 4)), nil, 24*5, 4)
	for _, namespaces := range []map[string]bool{nil, {"shop": true}, {}} {
		days := must[[]Day](t)(j.Days(epoch.Add(80*time.Hour), 3, namespaces))
		for i, day := range days {
			from := epoch.AddDate(0, 0, i+1)
			want := len(scan(all, Query{Namespaces: namespaces, Actions: []Action{Healthy}, Since: from, Until: from.AddDate(0, 0, 1)}))
			if len(days) != 3 || !day.Date.Equal(from) || day.Counts[Healthy] != want {
				t.Errorf("in %v, day %d is %+v, want %d healthy on %s", namespaces, i, day, want, from)
			}
		}
	}
}

func TestPruneByAgeKeepsTheNumbering(t *testing.T) {
	j, r := open(t), rand.New(rand.NewPCG(5, 6))
	all := fill(t, j, r, nil, pruneBatch+100, 4)
	newest := all[len(all)-1].Time
	for _, c := range []struct {
		now  time.Time
		left int
	}{{newest, 11}, {newest.AddDate(1, 0, 0), 0}} {
		if err := j.Prune(t.Context(), Retention{Age: 10 * time.Hour, Entries: 1e6}, c.now); err != nil {
			t.Fatal(err)
		}
		if page, rest := must[Page](t)(j.Find(Query{})), must[[]Entry](t)(j.After(0, 1e6)); page.Total != c.left || len(rest) != c.left {
			t.Errorf("%d found and %d stored, want %d", page.Total, len(rest), c.left)
		}
	}
	fill(t, j, r, all, 1, 4)
	if got := seqsOf(must[Page](t)(j.Find(Query{}))); !slices.Equal(got, []uint64{uint64(len(all) + 1)}) {
		t.Errorf("after pruning %d entries, the next are %v", len(all), got)
	}
}

// BenchmarkPage shows that a page costs the same however long the journal is.
func BenchmarkPage(b *testing.B) {
	for _, size := range []int{1000, 100_000} {
		j := open(b)
		fill(b, j, rand.New(rand.NewPCG(1, 2)), nil, size, 3)
		b.Run(fmt.Sprint("index/", size), func(b *testing.B) {
			for b.Loop() {
				must[Page](b)(New(j.store).Find(Query{Limit: 1}))
			}
		})
		for _, c := range []struct {
			name string
			q    Query
		}{
			{"first", Query{}},
			{"middle", Query{Offset: size / 2}},
			{"target", Query{Target: "deployment/shop/app1"}},
			{"filtered", Query{Namespaces: map[string]bool{"shop": true, "lab": true}, Actions: []Action{Approved, Edited}, Actor: "first", Since: epoch.Add(time.Hour)}},
		} {
			c.q.Limit = 50
			must[Page](b)(j.Find(c.q))
			b.Run(fmt.Sprint(c.name, "/", size), func(b *testing.B) {
				for b.Loop() {
					must[Page](b)(j.Find(c.q))
				}
			})
		}
	}
}

// BenchmarkBurst appends 1,000 entries for as many targets to a long journal, in one commit.
func BenchmarkBurst(b *testing.B) {
	j, r := open(b), rand.New(rand.NewPCG(1, 2))
	fill(b, j, r, nil, 100_000, 1000)
	for b.Loop() {
		fill(b, j, r, nil, 1000, 1000)
	}
}
