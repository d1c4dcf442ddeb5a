package engine_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
)

// atAndPast runs a scenario with a count at a limit and with one more, and checks the tag on which app ends.
func atAndPast(t *testing.T, limit int, at, past string, settings []string, run func(w *world, count int)) {
	for count, want := range map[int]string{limit: at, limit + 1: past} {
		t.Run(fmt.Sprint(count), func(t *testing.T) {
			running(t, "1.0.0", settings, func(w *world) {
				run(w, count)
				w.wait(2 * time.Hour)
				if got := w.image("app"); got != w.ref(want) {
					t.Errorf("runs %s, want %s", got, want)
				}
			})
		})
	}
}

// pushAbove makes 1.1.0 the lowest of so many new tags.
func (w *world) pushAbove(count int) {
	for i := range count {
		w.push(fmt.Sprint("1.1.", i), false)
	}
}

func TestLimitOfTagsThatGatesPassOver(t *testing.T) {
	atAndPast(t, 1000, "1.1.0", "1.0.0", []string{"policy=minor", polled, "after=deployment/staging"}, func(w *world, count int) {
		w.pushAbove(count)
		w.deploy("staging", "1.1.0", "policy=minor")
	})
}

func TestLimitOfPolledTagsThatOutliveARestart(t *testing.T) {
	nightly := []string{"policy=minor", polled, "pollSchedule=0 1 * * *", "after=deployment/staging"}
	atAndPast(t, 64, "1.1.0", "1.0.0", nightly, func(w *world, count int) {
		w.pushAbove(count)
		w.deploy("staging", "1.0.0", "policy=minor")
		w.wait(2 * time.Hour)
		w.restart()
		w.setImage("staging", "1.1.0", true)
	})
}

func TestLimitOfPushedTagsDropsTheYoungest(t *testing.T) {
	atAndPast(t, 128, "1.1.127", "1.1.126", []string{"policy=minor", "minAge=1h"}, func(w *world, count int) {
		w.pushAbove(128)
		for i := range 128 {
			w.announce(true, fmt.Sprint("1.1.", i))
		}
		if count > 128 {
			w.push("1.0.1", false)
			w.announce(true, "1.0.1")
		}
	})
}

func TestLimitOfHoldsForgetsTheOldest(t *testing.T) {
	// Tags without an order, as the hold of a version covers all below it.
	const oldest = "ci-abc1000"
	atAndPast(t, 32, "1.0.0", oldest, []string{"policy=force"}, func(w *world, count int) {
		for i := range count {
			tag := fmt.Sprint("ci-abc", 1000+i)
			w.push(tag, false)
			w.announce(true, tag)
			w.wait(time.Minute)
			w.want("app", tag, target.Current, "")
			w.check(w.engine.Rollback(w.t.Context(), id("app"), "admin"))
			w.wait(time.Minute)
		}
		w.announce(true, oldest)
	})
}
