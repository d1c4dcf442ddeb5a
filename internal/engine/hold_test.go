package engine_test

import (
	"testing"
	"time"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

func (w *world) reject(tag string) error {
	_, err := w.approvals.Vote(approvals.Ballot{Identifier: string(id("app")) + ":" + tag, Voter: approvals.Voter{Name: "first"}})
	w.wait(0)
	return err
}

func TestAFixPushedBeforeTheFailureIsNotHeld(t *testing.T) {
	for _, rollback := range []string{"rollback=true", "rollback=false"} {
		t.Run(rollback, func(t *testing.T) {
			running(t, "ci-aaa1111", []string{"policy=glob:ci-*", "approvals=1", rollback}, func(w *world) {
				w.push("ci-bbb2222", true)
				w.announce(true, "ci-bbb2222")
				w.check(w.approve("ci-bbb2222", "first"))
				w.wait(5 * time.Minute)
				w.push("ci-ccc3333", false)
				w.announce(true, "ci-ccc3333")
				w.wait(10 * time.Minute)
				w.check(w.approve("ci-ccc3333", "first"))
				w.wait(time.Minute)
				w.want("app", "ci-ccc3333", target.Current, "")
				w.check(w.engine.Resume(w.t.Context(), id("app"), "admin"))
				w.wait(time.Minute)
				w.want("app", "ci-ccc3333", target.Current, "")
			})
		})
	}
}

func TestARollbackAcrossThePolicysBoundHoldsWhatThereWas(t *testing.T) {
	running(t, "1.5.0", []string{"policy=patch", polled}, func(w *world) {
		w.push("1.4.0", false)
		w.push("1.4.3", false)
		w.wait(time.Hour)
		w.setImage("app", "1.4.0", false)
		w.wait(time.Hour)
		w.want("app", "1.4.0", target.Held, "by a person")
		w.push("1.4.4", false)
		w.wait(time.Hour)
		w.want("app", "1.4.4", target.Current, "")
	})
}

func TestIgnoringAFailedVersionHoldsNoNewerOne(t *testing.T) {
	settings := []string{"policy=minor", polled, "rollback=true", "minAge=1h"}
	running(t, "1.0.0", settings, func(w *world) {
		w.push("1.1.0", true)
		w.wait(2 * time.Hour)
		w.push("1.2.0", false)
		w.wait(time.Minute)
		w.deploy("app", "1.0.0", append(settings, "ignoreTags=1.1.0")...)
		w.wait(2 * time.Hour)
		w.want("app", "1.2.0", target.Current, "")
	})
}

func TestARejectedVersionHoldsThoseBelowIt(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "approvals=1"}, func(w *world) {
		w.push("1.2.0", false)
		w.announce(false, "1.2.0")
		w.check(w.reject("1.2.0"))
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		w.want("app", "1.0.0", target.Held, "")
		w.push("1.3.0", false)
		w.announce(false, "1.3.0")
		w.want("app", "1.0.0", target.Waiting, "1.3.0")
	})
}

func TestAnUndonePinIsHeldUntilTheNextDigest(t *testing.T) {
	running(t, "dev", []string{"policy=force", "matchTag=true"}, func(w *world) {
		d := w.push("dev", false)
		w.announce(false, "dev")
		w.wait(time.Minute)
		w.want("app", "dev@"+d, target.Current, "")
		w.setImage("app", "dev", false)
		w.restart()
		w.announce(false, "dev")
		w.wait(time.Minute)
		w.want("app", "dev", target.Held, "")
		d = w.push("dev", false)
		w.announce(false, "dev")
		w.wait(time.Minute)
		w.want("app", "dev@"+d, target.Current, "")
		w.setImage("app", "dev", true)
		w.wait(time.Minute)
		w.want("app", "dev@"+d, target.Current, "")
	})
}

func TestAPinToANewDigestIsNoRollback(t *testing.T) {
	running(t, "dev", []string{"policy=force", polled, "pollSchedule=@every 24h"}, func(w *world) {
		w.setImage("app", "dev@"+w.push("dev", false), false)
		w.wait(time.Minute)
		w.wantTold(0, journal.Held, "")
	})
}

func TestARollbackWithoutAccessLeavesWebhooksWorking(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "rollback=true"}, func(w *world) {
		w.locked(func() { w.readErr = registry.ErrDenied })
		w.push("1.1.0", true)
		w.announce(true, "1.1.0")
		w.wait(time.Hour)
		w.want("app", "1.0.0", target.Held, "CrashLoopBackOff")
		w.push("1.2.0", false)
		w.announce(true, "1.2.0")
		w.want("app", "1.2.0", target.Updating, "")
	})
}
