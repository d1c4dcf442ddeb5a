package poll

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

func polling(t *testing.T, name, repository, schedule string) *target.Target {
	parser, err := settings.NewParser("")
	if err != nil {
		t.Fatal(err)
	}
	return &target.Target{
		ID:       target.ID(name),
		Settings: parser.Workload(nil, map[string]string{"keel.sh/policy": "minor", "keel.sh/trigger": "poll", "keel.sh/pollSchedule": schedule}),
		Slots:    []target.Slot{{Name: "app", Ref: registry.Ref{Repository: registry.Repository(repository)}}},
	}
}

// polls runs a scheduler while during does, and returns when each target was due.
func polls(t *testing.T, during func(s *Scheduler)) map[target.ID][]time.Duration {
	due := map[target.ID][]time.Duration{}
	synctest.Test(t, func(t *testing.T) {
		s, start := New(prometheus.NewRegistry()), time.Now()
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		go s.Run(ctx, func(at time.Time, ids []target.ID) {
			for _, id := range ids {
				due[id] = append(due[id], at.Sub(start))
			}
		})
		during(s)
		synctest.Wait()
	})
	return due
}

func TestIntervalsPollAtOnceAndThenSpread(t *testing.T) {
	due := polls(t, func(s *Scheduler) {
		for i := range 200 {
			s.Set(polling(t, fmt.Sprint(i), fmt.Sprint("host/repo", i/2), "@every 1m"))
		}
		time.Sleep(3 * time.Minute)
	})
	perQuarter := map[time.Duration]int{}
	for i := range 200 {
		times := due[target.ID(fmt.Sprint(i))]
		if len(times) != 4 || times[0] != 0 || times[2]-times[1] != time.Minute || !slices.Equal(times, due[target.ID(fmt.Sprint(i^1))]) {
			t.Fatalf("%d was due at %v, and the other user of its repository at %v", i, times, due[target.ID(fmt.Sprint(i^1))])
		}
		perQuarter[times[1].Truncate(15*time.Second)]++
	}
	for quarter, n := range perQuarter {
		if n > 80 {
			t.Errorf("%d of 200 polls fall in the 15 s from %s", n, quarter)
		}
	}
}

func TestACalendarWaitsForItsTimeWhateverElseChanges(t *testing.T) {
	due := polls(t, func(s *Scheduler) {
		s.Set(polling(t, "deleted", "host/repo", "@hourly"))
		s.Delete("deleted")
		for range 2 * 24 * 6 {
			s.Set(polling(t, "berlin", "host/repo", "CRON_TZ=Europe/Berlin 30 3 * * *"))
			time.Sleep(10 * time.Minute)
		}
	})
	if want := []time.Duration{150 * time.Minute, 24*time.Hour + 150*time.Minute}; len(due) != 1 || !slices.Equal(due["berlin"], want) {
		t.Errorf("due at %v, want berlin at %v", due, want)
	}
}
