package git

import (
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

func TestABusyRepositoryLetsItsIdleBranchesGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		q := &repository{latest: map[string]held{}}
		q.remember("main", &remote.Snapshot{})
		q.remember("preview", &remote.Snapshot{})
		for range 6 {
			time.Sleep(time.Minute)
			q.recall("main")
			q.forgetIdle()
		}
		if q.recall("main") == nil || q.recall("preview") != nil {
			t.Errorf("it holds %v", q.latest)
		}
	})
}

func jobWith(with settings.Git) *job {
	return &job{route: &route{change: provider.Change{Target: &target.Target{Settings: &settings.Settings{Git: with}}}}}
}

func TestProposalsPastTheLimitWaitForTheNextPush(t *testing.T) {
	q := &repository{writer: &Writer{}}
	for i := range 260 {
		with := settings.Git{WriteBack: settings.PullRequest}
		if i >= 257 {
			with.WriteBack = settings.Commit
		}
		q.waiting = append(q.waiting, jobWith(with))
	}
	if first, second, third := len(q.gather()), len(q.gather()), len(q.gather()); first != 253 || second != 7 || third != 0 {
		t.Errorf("pushes of %d, %d and %d", first, second, third)
	}
}

type nowhere struct{ provider.Sink }

func (nowhere) Set(*target.Target) {}
func (nowhere) Delete(target.ID)   {}

func TestABurstIsAwaitedForLongerAmongMoreTargets(t *testing.T) {
	for live, want := range map[int]time.Duration{0: 2 * time.Second, 1000: 4 * time.Second, 10_000: 22 * time.Second} {
		synctest.Test(t, func(t *testing.T) {
			q := &repository{writer: &Writer{}}
			// Neither a target that changes nor one that is gone counts again.
			source := tap{Sink: nowhere{}, fleet: &q.writer.fleet}
			for i := range 2 * live {
				id := target.NewID(target.Deployment, "shop", fmt.Sprint("app", i))
				for range 2 {
					source.Set(&target.Target{ID: id})
				}
				for range 2 * (i % 2) {
					source.Delete(id)
				}
			}
			for checking, want := range []time.Duration{quiet, want} {
				began := time.Now()
				q.waiting, q.stirred = []*job{jobWith(settings.Git{})}, began
				q.checking = checking
				if q.gather(); time.Since(began) != want {
					t.Errorf("among %d targets, with %d checks under way, a change waited %s, want %s", live, checking, time.Since(began), want)
				}
			}
		})
	}
}

func TestAFullBatchWaitsForNoMore(t *testing.T) {
	one := jobWith(settings.Git{})
	for size, want := range map[int]time.Duration{provider.FullBatch - 1: leastPatience, provider.FullBatch: 0} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			q := &repository{writer: &Writer{}, waiting: slices.Repeat([]*job{one}, size), stirred: began, checking: 1}
			if taken := len(q.gather()); taken != size || time.Since(began) != want {
				t.Errorf("%d of %d changes were taken after %s, want all after %s", taken, size, time.Since(began), want)
			}
		})
	}
}
