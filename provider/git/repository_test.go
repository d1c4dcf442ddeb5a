package git

import (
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

func TestProposalsPastTheLimitWaitForTheNextPush(t *testing.T) {
	q := &repository{}
	for i := range 260 {
		with := settings.Git{WriteBack: settings.PullRequest}
		if i >= 257 {
			with.WriteBack = settings.Commit
		}
		q.waiting = append(q.waiting, &job{route: &route{change: provider.Change{Target: &target.Target{Settings: &settings.Settings{Git: with}}}}})
	}
	if first, second, third := len(q.gather()), len(q.gather()), len(q.gather()); first != 253 || second != 7 || third != 0 {
		t.Errorf("pushes of %d, %d and %d", first, second, third)
	}
}
