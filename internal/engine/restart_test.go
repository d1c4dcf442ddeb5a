package engine_test

import (
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

func TestAPersonsRollbackStandsAfterAKillJustPastTheWrite(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		time.Sleep(20 * time.Millisecond)
		w.kill()
		w.setImage("app", "1.0.0", false)
		w.start()
		w.wait(time.Minute)
		w.want("app", "1.0.0", target.Held, "by a person")
	})
}

func TestAPersonsRollbackStandsAfterACrashDuringTheWrite(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.push("1.1.0", false)
		w.locked(func() { w.fault = crashAfter })
		w.announce(false, "1.1.0")
		w.kill()
		w.setImage("app", "1.0.0", false)
		w.start()
		w.want("app", "1.0.0", target.Held, "by a person")
		w.wantTold(1, journal.Written, "1.1.0")
	})
}

func TestDowntimeIsNoSoakIfTheImageChangedMeanwhile(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled}, func(w *world) {
		w.deploy("production", "1.0.0", "policy=minor", polled, "after=deployment/app", "soak=1h")
		w.push("1.1.0", false)
		w.wait(10 * time.Minute)
		w.kill()
		w.setImage("app", "1.0.0", true)
		time.Sleep(3 * time.Hour)
		w.start()
		w.wait(time.Minute)
		w.want("production", "1.0.0", target.Waiting, "")
	})
}

func TestDeletingTheRunningBuildMakesNoOlderOneNewer(t *testing.T) {
	running(t, "ci-aaa1111", []string{"policy=glob:ci-*", polled}, func(w *world) {
		b := w.push("ci-bbb2222", false)
		w.wait(time.Hour)
		w.locked(func() { delete(w.tags, "ci-bbb2222"); delete(w.images, b); w.list = nil })
		w.restart()
		w.wait(3 * time.Hour)
		w.want("app", "ci-bbb2222", target.Current, "")
	})
}

func TestAPauseOutlastsAStartThatCannotSeeItsTarget(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "approvals=1"}, func(w *world) {
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		w.check(w.engine.Pause(w.t.Context(), id("app"), "ops", time.Time{}))
		w.kill()
		hidden := w.workloads["app"]
		delete(w.workloads, "app")
		w.start()
		w.wait(time.Minute)
		w.wantTold(1, journal.Superseded, "no longer watched")
		w.kill()
		w.workloads["app"] = hidden
		w.start()
		w.want("app", "1.0.0", target.Held, "paused by ops")
	})
}

func TestSoakTimeOutlivesACrashRightAfterTheNextWrite(t *testing.T) {
	inWorld(t, func(w *world) {
		w.push("1.1.0", false)
		w.deploy("staging", "1.0.0", "policy=minor")
		w.deploy("production", "1.0.0", "policy=minor", "after=deployment/staging", "soak=20s", "paused=true")
		w.start()
		w.announce(false, "1.1.0")
		w.wait(45 * time.Second)
		w.push("1.2.0", true)
		w.locked(func() { w.fault = crashAfter })
		w.announce(false, "1.2.0")
		w.restart()
		w.deploy("production", "1.0.0", "policy=minor", "after=deployment/staging", "soak=20s")
		w.announce(false, "1.1.0")
		w.wait(time.Second)
		if got := w.image("production").Tag; got != "1.1.0" {
			w.t.Errorf("production has %s, want 1.1.0, which staging ran for 45 s", got)
		}
	})
}
