package ui

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

func nthID(n int) target.ID {
	return target.NewID(target.Deployment, fmt.Sprintf("team-%03d", n/50), fmt.Sprintf("checkout-service-%d", n))
}

// record adds entries for so many targets to the journal.
func (s *site) record(entries, targets int) {
	s.check(s.store.Write(func(tx *bolt.Tx) (err error) {
		for i := 0; i < entries && err == nil; i++ {
			err = s.journal.Append(tx, journal.Entry{Action: journal.Healthy, Target: nthID(i % targets), Message: "registry.example.com/team/checkout 1.0.0 -> 1.1.0 is healthy"})
		}
		return err
	}))
}

func largeSite(tb testing.TB, entries, requests int) *site {
	const targets = 10_000
	s, states := loggedIn(tb, ""), control.States()
	for i := range targets {
		status := target.Status{
			State: states[i%(len(states)-1)], Running: "1.0.0", Candidate: "1.1.0", LastChecked: time.Now().Add(-time.Duration(i*7919%60) * time.Second),
			Reason: "1.1.0 waits for the window Mon-Fri 09:00-17:00 Europe/Berlin, which opens on Monday at 09:00",
		}
		if t := s.add(nthID(i), status, "policy=minor", "trigger=poll", "approvals=2"); i < requests {
			s.ask(t, "")
		}
	}
	s.record(entries, targets)
	return s
}

func TestFirstLoadIsSmall(t *testing.T) {
	t.Parallel()
	s := largeSite(t, 100, requestsPerPage)
	for _, path := range []string{"/dashboard", "/approvals", "/tracked-images", "/audit-logs"} {
		page := s.get(path).want(http.StatusOK)
		size := page.Body.Len()
		for _, link := range slices.Concat(page.values("link", "href"), page.values("script", "src")) {
			file := s.get(link).want(http.StatusOK)
			equal(t, link, file.Header().Get("Cache-Control"), "public, max-age=31536000, immutable")
			size += file.Body.Len()
		}
		if t.Logf("%s: %d bytes", path, size); size > 150_000 {
			t.Errorf("%s and its files have %d bytes, over 150 KB", path, size)
		}
	}
}

// BenchmarkPages has 10,000 targets, each with its own repository, 100,000 journal entries and 500 open requests.
func BenchmarkPages(b *testing.B) {
	s := largeSite(b, 100_000, 500)
	last := "/targets/" + string(nthID(9999))
	for _, page := range [][2]string{
		{"overview", "/dashboard"}, {"search", "/dashboard?q=team+service-99"}, {"sorted", "/dashboard?sort=name&order=desc&offset=5000"},
		{"target", last}, {"editor", last + "/settings"}, {"mistyped", last + "x"}, {"approvals", "/approvals"},
		{"images", "/tracked-images"}, {"audit", "/audit-logs"}, {"audit-search", "/audit-logs?q=service"},
	} {
		b.Run(page[0], func(b *testing.B) {
			first := s.get(page[1])
			if first.Code != http.StatusOK && page[0] != "mistyped" {
				b.Fatal(first.text())
			}
			for b.Loop() {
				s.get(page[1])
			}
			b.ReportMetric(float64(first.Body.Len())/1000, "KB")
		})
	}
}
