package engine_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/engine"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

const polled = "trigger=poll"

// running starts a world in which "app" runs a tag with these settings.
func running(t *testing.T, tag string, settings []string, run func(w *world)) {
	t.Parallel()
	inWorld(t, func(w *world) {
		w.push(tag, false)
		w.deploy("app", tag, settings...)
		w.start()
		w.wait(time.Minute)
		run(w)
	})
}

func (w *world) approve(tag, voter string) error {
	_, err := w.approvals.Vote(approvals.Ballot{Identifier: string(id("app")) + ":" + tag, Approve: true, Voter: approvals.Voter{Name: voter}})
	w.wait(0)
	return err
}

func TestSuccessIsToldOnlyOnceTheImageRuns(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		w.want("app", "1.1.0", target.Updating, "0 of 1 pods")
		w.wantHistory(journal.Written)
		w.wait(rolloutTime)
		w.wantHistory(journal.Written, journal.Healthy)
	})
}

func TestAWriteIsJournalledOnceWhateverInterruptsIt(t *testing.T) {
	for name, fault := range map[string]fault{"refused": refuse, "answer lost": loseAnswer, "crash": crashAfter} {
		t.Run(name, func(t *testing.T) {
			running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
				w.push("1.1.0", false)
				w.locked(func() { w.fault = fault })
				w.announce(false, "1.1.0")
				w.wait(time.Second)
				w.wait(time.Minute)
				w.wantHistory(journal.Written, journal.Healthy)
				if len(w.writes) != 1 {
					t.Errorf("writes: %v", w.writes)
				}
			})
		})
	}
}

func TestAnAcknowledgedPushSurvivesACrash(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.push("1.1.0", false)
		w.locked(func() { w.readErr = errors.New("timeout") })
		w.announce(false, "1.1.0")
		w.want("app", "1.0.0", target.Waiting, "timeout")
		w.kill()
		w.readErr = nil
		w.start()
		w.want("app", "1.1.0", target.Updating, "")
	})
}

func TestMadeUpTagsPushOutNoRealOne(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "minAge=1h"}, func(w *world) {
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		for i := range 200 {
			w.announce(false, fmt.Sprint("1.9.", i))
		}
		w.wait(time.Hour)
		w.want("app", "1.1.0", target.Updating, "")
	})
}

func TestAnUnreadableBestTagIsNoReasonToTakeTheNext(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled}, func(w *world) {
		w.push("1.1.0", false)
		w.locked(func() { w.tags["1.2.0"] = "gone" })
		w.wait(time.Minute)
		w.want("app", "1.0.0", target.Blocked, "checking 1.2.0")
	})
}

func TestWithoutAccessOnlyAnAuthenticatedWebhookIsBelieved(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.deploy("gated", "1.0.0", "policy=minor", "approvals=1")
		w.locked(func() { w.readErr = registry.ErrDenied })
		w.announce(false, "1.2.0")
		w.want("app", "1.0.0", target.Held, "WEBHOOK_SECRET")
		w.announce(true, "1.1.0")
		w.want("app", "1.1.0", target.Updating, "")
		w.want("gated", "1.0.0", target.Held, "cannot be confirmed")
	})
}

func TestOnePushOfSeveralTagsMovesOnce(t *testing.T) {
	for _, c := range []struct{ policy, from, want string }{{"force", "1.4.0", "1.5.3"}, {"minor", "1.4.0", "1.5.3"}} {
		t.Run(c.policy, func(t *testing.T) {
			running(t, c.from, []string{"policy=" + c.policy}, func(w *world) {
				digest := w.push("1.5.3", false)
				w.locked(func() { w.tags["1.5"], w.tags["latest"] = digest, digest })
				w.announce(true, "1.5", "latest", "1.5.3")
				w.wait(time.Second)
				w.announce(true, "latest")
				w.wait(time.Hour)
				if len(w.writes) != 1 || w.image("app").Tag != c.want {
					t.Errorf("writes: %v", w.writes)
				}
			})
		})
	}
}

func TestTheFirstRepushIsSeenWithoutPolling(t *testing.T) {
	running(t, "dev", []string{"policy=force", "matchTag=true"}, func(w *world) {
		w.announce(false, "dev")
		w.want("app", "dev", target.Current, "")
		digest := w.push("dev", false)
		w.wait(time.Hour)
		w.want("app", "dev", target.Current, "")
		w.announce(false, "dev")
		w.want("app", "dev@"+digest, target.Updating, "")
	})
}

func TestABareDigestIsMatchedToItsTag(t *testing.T) {
	running(t, "1.0.0", nil, func(w *world) {
		old, next := w.push("1.2.0", false), w.push("1.2.1", false)
		w.push("2.0.0", false)
		w.deploy("known", "@"+old, "policy=patch", polled)
		w.want("known", "1.2.1@"+next, target.Updating, "")
		stray := "@sha256:" + strings.Repeat("a", 64)
		w.deploy("stray", stray, "policy=major", polled)
		w.want("stray", stray, target.Blocked, ":TAG@")
	})
}

func TestAChangedPolicyChoosesAfresh(t *testing.T) {
	running(t, "1.0.0", []string{"policy=patch", polled, "pollSchedule=@every 24h"}, func(w *world) {
		w.push("1.1.0", false)
		w.deploy("app", "1.0.0", "policy=minor", polled, "pollSchedule=@every 24h")
		w.want("app", "1.1.0", target.Updating, "")
	})
}

func TestLastCheckedAdvancesOnlyWithAnAnswer(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled}, func(w *world) {
		before, _ := w.engine.View(id("app"))
		w.locked(func() { w.readErr = errors.New("timeout") })
		w.wait(time.Hour)
		after, _ := w.engine.View(id("app"))
		if !after.Status.LastChecked.Equal(before.Status.LastChecked) || before.Status.LastChecked.IsZero() || after.Status.Error == "" {
			t.Errorf("before: %+v\nafter: %+v", before.Status, after.Status)
		}
		w.push("1.1.0", false)
		w.locked(func() { w.readErr = nil })
		w.wait(time.Minute) // an hour of errors has not put off the next poll
		if got := w.image("app").Tag; got != "1.1.0" {
			t.Errorf("runs %s", got)
		}
	})
}

func TestAnIdlePollIsOneRead(t *testing.T) {
	for _, c := range [][]string{{"1.0.0", "policy=minor"}, {"dev", "policy=force"}, {"ci-0b7d2e4", "policy=glob:ci-*"}} {
		t.Run(c[1], func(t *testing.T) {
			running(t, c[0], []string{c[1], polled}, func(w *world) {
				w.locked(func() { clear(w.reads) })
				w.wait(30 * time.Minute)
				if len(w.reads) != 30 {
					t.Errorf("%d reads in 30 polls", len(w.reads))
				}
			})
		})
	}
}

func TestRollbackGoesPastAnUpdateThatNeverProvedItself(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "rollback=true"}, func(w *world) {
		for _, tag := range []string{"1.1.0", "1.2.0"} {
			w.push(tag, true)
			w.announce(false, tag)
			w.want("app", tag, target.Updating, "")
		}
		w.restart()
		w.wait(11 * time.Minute)
		w.wantHistory(journal.Written, journal.Overtaken, journal.Written, journal.Failed, journal.RolledBack)
		w.want("app", "1.0.0", target.Held, "1.2.0 failed: CrashLoopBackOff")
		w.announce(false, "1.1.0")
		w.want("app", "1.0.0", target.Held, "CrashLoopBackOff")
		w.push("1.2.0", false) // mended under the same tag
		w.announce(false, "1.2.0")
		w.want("app", "1.2.0", target.Updating, "")
	})
}

func TestAMovingTagIsRolledBackByDigest(t *testing.T) {
	running(t, "dev", []string{"policy=force", polled, "rollback=true"}, func(w *world) {
		good := w.tags["dev"]
		w.edit("app", func(t *target.Target) { t.Slots[0].PullAlways = true })
		w.push("dev", true)
		w.wait(time.Minute)
		w.want("app", "dev", target.Updating, "")
		w.wait(time.Hour)
		w.want("app", "dev@"+good, target.Held, "failed")
		next := w.push("dev", false)
		w.wait(2 * time.Minute)
		w.want("app", "dev@"+next, target.Current, "")
	})
}

func TestSomeoneElsesChangeIsNeverUndone(t *testing.T) {
	running(t, "1.0.0", []string{"policy=patch", "rollback=true"}, func(w *world) {
		w.push("1.0.1", true)
		w.push("2.0.0", true)
		w.announce(false, "1.0.1")
		w.setImage("app", "2.0.0", false)
		w.wait(time.Hour)
		w.want("app", "2.0.0", target.Current, "")
		w.wantHistory(journal.Written, journal.Overtaken)
	})
}

func TestAPersonsRollbackStandsUntilResume(t *testing.T) {
	for _, c := range [][]string{{"1.0.0", "1.1.0", "policy=minor"}, {"ci-aaa1111", "ci-bbb2222", "policy=glob:ci-*"}} {
		for _, trigger := range []string{polled, "trigger=default"} {
			t.Run(c[2]+" "+trigger, func(t *testing.T) {
				running(t, c[0], []string{c[2], trigger}, func(w *world) {
					w.push(c[1], false)
					w.announce(false, c[1])
					w.wait(time.Second)
					w.kill()
					w.setImage("app", c[0], false)
					w.start()
					w.announce(true, c[1])
					w.wait(time.Hour)
					w.want("app", c[0], target.Held, "by a person")
					w.check(w.engine.Resume(w.t.Context(), id("app"), "admin"))
					w.wait(0)
					w.want("app", c[1], target.Updating, "")
				})
			})
		}
	}
}

func TestTheThirdRevertBlocks(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		for _, gap := range []time.Duration{11 * time.Minute, 11 * time.Minute, time.Minute, time.Minute} {
			w.setImage("app", "1.0.0", true)
			w.want("app", "1.1.0", target.Updating, "")
			w.wait(gap)
		}
		w.setImage("app", "1.0.0", true)
		w.wait(time.Hour)
		w.want("app", "1.0.0", target.Blocked, "writeBack")
		w.setImage("app", "1.1.0", true)
		w.want("app", "1.1.0", target.Current, "")
	})
}

func TestCommands(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor"}, func(w *world) {
		ctx := w.t.Context()
		if _, refused := errors.AsType[*engine.RefusedError](w.engine.Rollback(ctx, id("app"), "admin")); !refused {
			t.Error("rolled back what Skeg never changed")
		}
		if err := w.engine.Check(ctx, id("other")); !errors.Is(err, engine.ErrUnknown) {
			t.Errorf("checking an unknown target: %v", err)
		}
		w.check(w.engine.Pause(ctx, id("app"), "admin", time.Now().Add(time.Hour)))
		w.push("1.1.0", false)
		w.check(w.engine.Check(ctx, id("app")))
		w.restart()
		w.want("app", "1.0.0", target.Held, "paused by admin")
		w.wait(time.Hour + time.Minute)
		w.want("app", "1.1.0", target.Current, "")
		w.check(w.engine.Rollback(ctx, id("app"), "admin"))
		w.check(w.engine.Check(ctx, id("app")))
		w.wait(time.Minute)
		w.want("app", "1.0.0", target.Held, "rolled back by admin")
	})
}

func TestAnApprovedUpdateGoesWhenItsWindowOpens(t *testing.T) {
	// The clock starts on a Saturday at midnight, and the one poll is an hour later.
	settings := []string{"policy=minor", polled, "pollSchedule=0 1 1 1 *", "approvals=1", "approvalDeadline=2", "window=Mon 09:00-10:00"}
	running(t, "1.0.0", settings, func(w *world) {
		w.push("1.1.0", false)
		w.wait(time.Hour)
		w.check(w.approve("1.1.0", "first"))
		w.push("1.2.0", false)
		w.restart()
		w.wait(55 * time.Hour)
		w.want("app", "1.0.0", target.Waiting, "window")
		w.wait(59 * time.Minute)
		w.want("app", "1.1.0", target.Updating, "")
	})
}

func TestARepushJustBeforeTheLastVoteIsNotDeployed(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "approvals=1"}, func(w *world) {
		w.push("1.1.0", false)
		w.announce(false, "1.1.0")
		w.push("1.1.0", false)
		w.check(w.approve("1.1.0", "first"))
		w.want("app", "1.0.0", target.Waiting, "0 of 1")
	})
}

func TestMinAgeDoesNotStarveABusyRepository(t *testing.T) {
	for _, c := range []struct{ policy, tag string }{{"minor", "1.N.0"}, {"force", "dev"}} {
		t.Run(c.policy, func(t *testing.T) {
			tag := func(i int) string { return strings.ReplaceAll(c.tag, "N", fmt.Sprint(i)) }
			running(t, tag(0), []string{"policy=" + c.policy, polled, "minAge=1h"}, func(w *world) {
				var digests []string
				for i := 1; i <= 10; i++ {
					digests = append(digests, w.push(tag(i), false))
					w.wait(9 * time.Minute)
				}
				if got := w.workloads["app"].digest; got != digests[3] {
					t.Errorf("after 90 minutes it runs %s, want the fourth of %v", got, digests)
				}
			})
		})
	}
}

func TestPromotionTakesWhatStagingRanEvenAfterItMovedOn(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled}, func(w *world) {
		w.deploy("production", "1.0.0", "policy=minor", polled, "after=deployment/app", "soak=1h", "window=06:00-07:00")
		w.push("1.1.0", false)
		w.wait(2 * time.Hour)
		w.push("1.2.0", false)
		w.wait(30 * time.Minute) // too short
		w.push("1.3.0", true)
		w.wait(time.Hour)
		w.restart()
		w.wait(4 * time.Hour)
		w.want("production", "1.1.0", target.Waiting, "1.3.0 has not run healthily")
	})
}

func TestAMissingUpstreamOrACycleBlocks(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", "after=deployment/b"}, func(w *world) {
		w.want("app", "1.0.0", target.Blocked, "deployment/shop/b, which does not exist")
		w.deploy("b", "1.0.0", "policy=minor", "after=deployment/c")
		w.deploy("c", "1.0.0", "policy=minor", "after=deployment/app")
		w.want("app", "1.0.0", target.Blocked, "cycle")
		w.deploy("c", "1.0.0")
		w.want("app", "1.0.0", target.Current, "")
	})
}

func TestNotifyModeReportsOnce(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled, "mode=notify", "approvals=1"}, func(w *world) {
		w.push("1.1.0", false)
		w.wait(time.Hour)
		w.restart()
		w.wait(time.Hour)
		w.want("app", "1.0.0", target.Available, "1.0.0 -> 1.1.0")
		w.wantHistory(journal.Available)
	})
}

func TestTheCapOnRolloutsHoldsAcrossARestart(t *testing.T) {
	t.Parallel()
	inWorld(t, func(w *world) {
		w.maxRollouts = 2
		w.push("1.1.0", false)
		for i := range 5 {
			w.deploy(fmt.Sprint("app", i), "1.0.0", "policy=minor")
		}
		w.start()
		w.announce(false, "1.1.0")
		for _, want := range []int{2, 4, 5} {
			w.restart()
			if len(w.writes) != want {
				w.t.Fatalf("%d writes, want %d", len(w.writes), want)
			}
			w.wait(rolloutTime)
		}
	})
}

func TestExplainGivesAVerdictOnEveryTag(t *testing.T) {
	running(t, "1.0.0", []string{"policy=minor", polled, "minAge=1h", "approvals=1"}, func(w *world) {
		w.push("1.1.0", false)
		w.wait(2 * time.Hour)
		w.push("1.2.0", false)
		w.push("2.0.0", false)
		w.wait(time.Minute)
		report, _ := w.engine.Explain(id("app"))
		want := map[string]string{"1.2.0": "younger than minAge", "1.1.0": "chosen", "2.0.0": "major", "1.0.0": "running"}
		for _, v := range report.Slots[0].Verdicts {
			if strings.Contains(v.Reason, want[v.Tag]) {
				delete(want, v.Tag)
			}
		}
		if len(want) > 0 || report.Gate != "approvals" {
			t.Errorf("missing %v in %+v", want, report)
		}
	})
}

func TestARequestWithVotesOutlastsAnyNumberOfNewerTags(t *testing.T) {
	for _, trigger := range []string{"pollSchedule=@hourly", "trigger=default"} {
		t.Run(trigger, func(t *testing.T) {
			running(t, "1.0.0", []string{"policy=minor", "approvals=2", polled, trigger}, func(w *world) {
				for i := 1; i < 150; i++ {
					if w.push(fmt.Sprintf("1.%d.0", i), false); trigger == "trigger=default" {
						w.announce(false, fmt.Sprintf("1.%d.0", i))
					}
					if i == 1 {
						w.wait(time.Hour)
						w.check(w.approve("1.1.0", "first"))
					}
				}
				w.wait(time.Hour)
				w.restart()
				w.check(w.approve("1.1.0", "second"))
				w.want("app", "1.1.0", target.Updating, "")
			})
		})
	}
}
