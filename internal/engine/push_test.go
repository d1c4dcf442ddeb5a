package engine_test

import (
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

func TestAShortTagAndThenItsLongFormMoveOnce(t *testing.T) {
	for _, from := range []string{"1.4.0", "v1.4.0"} {
		t.Run(from, func(t *testing.T) {
			running(t, from, []string{"policy=minor"}, func(w *world) {
				digest := w.push("1.5.3", false)
				w.alias(digest, "1.5", "v1.5.3")
				for _, tag := range []string{"1.5", "1.5.3", "v1.5.3"} {
					w.announce(true, tag)
					w.wait(time.Second)
				}
				w.wait(time.Hour)
				w.wantWrites(1)
			})
		})
	}
}

func TestAnotherTagOfTheSameImageUndoesNobodysChange(t *testing.T) {
	for _, c := range []struct {
		policy, tag, alias, set string
		manifest                bool
		want                    string
	}{
		{"force", "1.5.0", "latest", "1.4.0", false, "1.4.0"},
		{"force", "1.5.0", "latest", "1.4.0", true, "1.5.0"},
		{"force", "1.5.0", "latest", "1.6.0", true, "1.6.0"},
		{"minor", "1.5", "1.5.3", "1.4.0", false, "1.4.0"},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			running(t, "1.4.0", []string{"policy=" + c.policy}, func(w *world) {
				w.alias(w.push(c.tag, false), c.alias)
				for _, tag := range []string{c.tag, c.alias} {
					w.announce(true, tag)
					w.wait(time.Second)
				}
				w.push("1.6.0", false)
				w.setImage("app", c.set, c.manifest)
				w.wait(time.Hour)
				if got := w.image("app"); got != w.ref(c.want) {
					t.Errorf("runs %s", got)
				}
			})
		})
	}
}

func TestAnUndoneImageStaysHeldWhenAnnouncedUnderAnotherTag(t *testing.T) {
	running(t, "ci-aaa1111", []string{"policy=force"}, func(w *world) {
		w.alias(w.push("ci-bbb2222", false), "latest")
		w.announce(true, "ci-bbb2222")
		w.check(w.engine.Rollback(w.t.Context(), id("app"), "admin"))
		w.wait(time.Hour)
		w.announce(true, "latest")
		w.want("app", "ci-aaa1111", target.Held, "rolled back by admin")
	})
}

func TestAPushThatWaitsDoesNotUndoANewerManifest(t *testing.T) {
	running(t, "1.0.0", []string{"policy=force", "window=05:00-06:00"}, func(w *world) {
		w.push("hotfix-abc1234", false)
		w.announce(true, "hotfix-abc1234")
		w.push("1.2.0", false)
		w.setImage("app", "1.2.0", true)
		w.wait(6 * time.Hour)
		w.want("app", "1.2.0", target.Current, "")
	})
}

func TestARepeatedDeliveryDoesNotOvertakeALaterPush(t *testing.T) {
	running(t, "ci-aaa1111", []string{"policy=glob:ci-*", "window=05:00-06:00"}, func(w *world) {
		for _, tag := range []string{"ci-bbb2222", "ci-ccc3333"} {
			w.push(tag, false)
			w.announce(false, tag)
		}
		w.wait(time.Minute)
		w.announce(false, "ci-bbb2222")
		w.wait(6 * time.Hour)
		w.want("app", "ci-ccc3333", target.Current, "")
	})
}

func TestAMadeUpVersionCostsNoVotes(t *testing.T) {
	running(t, "1.0.0", []string{"policy=force", "approvals=2"}, func(w *world) {
		w.push("hotfix-abc1234", false)
		w.announce(true, "hotfix-abc1234")
		w.check(w.approve("hotfix-abc1234", "first"))
		w.announce(false, "1.9.9")
		w.wait(time.Hour)
		w.check(w.approve("hotfix-abc1234", "second"))
		w.want("app", "hotfix-abc1234", target.Updating, "")
	})
}

func TestAPollDoesNotUndoThePushOfAnOlderBuild(t *testing.T) {
	running(t, "ci-aaa1111", []string{"policy=glob:ci-*", polled}, func(w *world) {
		w.push("ci-bbb2222", false)
		w.wait(time.Hour)
		w.announce(true, "ci-aaa1111")
		w.wait(time.Hour)
		w.wantWrites(2)
	})
}

func TestANewPolicyTakesNoOldUnorderedPush(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.push("pr-17", false)
		w.announce(false, "pr-17")
		w.wait(time.Hour)
		w.deploy("app", "1.0.0", "policy=force")
		w.want("app", "1.0.0", target.Current, "")
	})
}

func TestWritesToGitAllWaitForOnePush(t *testing.T) {
	for writeBack, all := range map[string]bool{"writeBack=git": true, "note=direct": false} {
		inWorld(t, func(w *world) {
			const workloads = 300
			w.push("1.1.0", false)
			for i := range workloads {
				w.deploy(fmt.Sprint("app", i), "1.0.0", "policy=minor", writeBack)
			}
			var waiting atomic.Int32
			pushed := make(chan struct{})
			w.beforeWrite = func() { waiting.Add(1); <-pushed }
			w.start()
			w.announce(false, "1.1.0")
			if got := waiting.Load(); got == 0 || (got == workloads) != all {
				w.t.Errorf("with %s, %d of %d writes began at once", writeBack, got, workloads)
			}
			close(pushed)
			w.wait(time.Second)
			written := slices.DeleteFunc(w.history(), func(e journal.Entry) bool { return e.Action != journal.Written })
			if len(written) != workloads {
				w.t.Errorf("with %s, the journal has %d of %d writes", writeBack, len(written), workloads)
			}
		})
	}
}

func TestALookFromJustBeforeTheVoteConfirmsNothing(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "approvals=1"}, func(w *world) {
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		w.push("1.1.0", false) // within milliseconds of the look that the request was made from
		w.check(w.approve("1.1.0", "first"))
		w.want("app", "1.0.0", target.Waiting, "0 of 1 approvals")
	})
}
