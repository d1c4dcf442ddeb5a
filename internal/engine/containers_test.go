package engine_test

import (
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

func (w *world) addSidecar(tag string) {
	w.push(tag, false)
	w.edit("app", func(t *target.Target) { t.Slots = append(t.Slots, target.Slot{Name: "side", Ref: w.ref(tag)}) })
}

func TestABrokenImageIsHeldThoughAnotherContainerFollowedIt(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled, "rollback=true"}, func(w *world) {
		w.addSidecar("2.0.0-side")
		w.push("1.1.0", true)
		w.wait(time.Minute)
		w.push("2.1.0-side", false)
		w.wait(time.Hour)
		w.wantTold(1, journal.Written, "1.0.0 -> 1.1.0")
	})
}

func TestEachContainersSuccessIsTold(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.addSidecar("2.0.0-side")
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		w.push("2.1.0-side", false)
		w.announce(false, "2.1.0-side")
		w.wait(time.Hour)
		w.wantTold(1, journal.Healthy, "1.0.0 -> 1.1.0")
		w.wantTold(1, journal.Healthy, "2.1.0-side")
		w.wantTold(0, journal.Overtaken, "")
	})
}

func TestNotifyModeReportsEachContainer(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled, "mode=notify"}, func(w *world) {
		w.addSidecar("2.0.0-side")
		w.push("1.1.0", false)
		w.wait(time.Hour)
		w.push("2.1.0-side", false)
		w.wait(time.Hour)
		w.wantTold(1, journal.Available, "2.1.0-side")
	})
}
