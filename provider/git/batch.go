package git

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/provider/git/internal/memo"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

// Past these, the engine's retries take over.
const (
	maxTries    = 6
	maxHalvings = 3
)

// ownCommits is how many targets of one push get a commit each. More share one,
// as each commit holds its own copy of every file and folder that it changes.
const ownCommits = 10

// job is one change in a repository's queue. The queue owns it until done is closed.
type job struct {
	*route
	abandoned func() error
	done      chan struct{}

	written
	err error
	// refused is true if the host turned down the push that held the change.
	refused bool
}

// written is what Git holds for a change.
type written struct {
	branch string
	// head is the pull request's branch, if there is anything to propose.
	head    string
	files   string
	message string
	// commit holds the change, and tip is the branch after the whole push.
	commit, tip remote.Hash
	// already is true if the branch needed no commit.
	already bool
}

// land commits the jobs of one credential, and pushes them together.
// A host refuses a whole push for one commit, so a refused batch is halved a few times.
func (q *repository) land(jobs []*job, halvings int) {
	q.push(jobs)
	refused := slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !j.refused })
	if half := len(refused) / 2; half > 0 && halvings < maxHalvings {
		q.land(refused[:half], halvings+1)
		q.land(refused[half:], halvings+1)
	}
}

func (q *repository) push(jobs []*job) {
	ctx, cancel := context.WithTimeout(context.Background(), memo.Timeout)
	defer cancel()
	defer q.refs.Forget()
	for try := 0; len(jobs) > 0 && try < maxTries; try++ {
		// Apart from the first, tries are spread so that two writers do not keep meeting.
		time.Sleep(time.Duration(try) * rand.N(100*time.Millisecond))
		b := batch{repository: q, access: jobs[0].access, updates: map[string]remote.Update{}}
		if err := b.try(ctx, jobs); err != nil {
			for _, j := range jobs {
				j.err = err
			}
		}
		jobs = slices.DeleteFunc(slices.Clone(jobs), func(j *job) bool { return !errors.Is(j.err, remote.ErrMoved) })
	}
}

// batch is one try at a push.
type batch struct {
	*repository
	access  access
	host    *remote.Remote
	sign    remote.Signer
	refs    remote.Refs
	updates map[string]remote.Update // by branch
}

func (b *batch) try(ctx context.Context, jobs []*job) (err error) {
	if b.host, err = b.access.remote(); err != nil {
		return err
	}
	if b.sign, err = b.access.signer(); err != nil {
		return err
	}
	if b.refs, err = b.host.Refs(ctx); err != nil {
		return err
	}
	var direct []*job
	for _, j := range jobs {
		switch j.written, j.err, j.refused = (written{}), j.abandoned(), false; {
		case j.err != nil:
		case j.proposes():
			b.commit(ctx, j)
		default:
			direct = append(direct, j)
		}
	}
	size := 1
	if len(direct) > ownCommits {
		size = len(direct)
	}
	for jobs := range slices.Chunk(direct, size) {
		b.commit(ctx, jobs...)
	}
	if err := b.dropUnchanged(ctx, jobs); err != nil || len(b.updates) == 0 {
		return err
	}
	refused, err := b.host.Push(ctx, b.updates)
	if b.writer.count("push", cmp.Or(append(slices.Collect(maps.Values(refused)), err)...)); err != nil {
		return err
	}
	for _, j := range jobs {
		pushed := cmp.Or(j.head, j.branch)
		// A change that was there already may owe that to an earlier commit of this push.
		if update, ok := b.updates[pushed]; ok && j.err == nil && j.commit != update.Old {
			if j.err, j.tip = refused[pushed], update.New.Commit; j.err == nil && j.head == "" {
				b.remember(j.branch, update.New.Pushed())
			}
			j.refused = j.err != nil && !errors.Is(j.err, remote.ErrMoved)
		}
	}
	return nil
}

// dropUnchanged leaves alone each pull request's branch that has these very files.
func (b *batch) dropUnchanged(ctx context.Context, jobs []*job) error {
	var existing []string
	for _, j := range jobs {
		if j.err == nil && j.head != "" && !b.refs.Branches[j.head].IsZero() {
			existing = append(existing, j.head)
		}
	}
	if len(existing) == 0 {
		return nil
	}
	trees, err := b.host.Trees(ctx, existing)
	b.writer.count("fetch", err)
	for _, j := range jobs {
		if update, ok := b.updates[j.head]; ok && trees[update.Old] == update.New.Tree() {
			j.commit = update.Old
			delete(b.updates, j.head)
		}
	}
	return err
}
