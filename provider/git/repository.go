package git

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/internal/memo"
	"github.com/skeg-sh/skeg/provider/git/locate"
	"github.com/skeg-sh/skeg/provider/git/remote"
	"github.com/skeg-sh/skeg/registry"
)

const (
	// quiet is the pause after which a burst counts as over.
	quiet = 250 * time.Millisecond
	// These make up the patience of a queue.
	leastPatience     = 2 * time.Second
	patiencePerTarget = 2 * time.Millisecond
	// maxProposals bounds the pull requests' commits that wait in memory for one push.
	maxProposals = 250
	// idle is how long an unused branch's files stay in memory.
	idle = 5 * time.Minute
)

// repository is the queue of one repository, and what is known of it.
type repository struct {
	writer   *Writer
	expiry   *time.Timer
	refs     memo.Memo[*credential, remote.Refs]
	fetches  memo.Memo[tip, *remote.Snapshot]
	indexes  memo.Memo[*remote.Snapshot, *locate.Index]
	verdicts memo.Memo[verdictKey, struct{}]

	mu       sync.Mutex      // guards the fields below
	latest   map[string]held // by branch
	waiting  []*job
	running  bool
	landing  chan struct{} // closed when the push under way ends
	checking int           // checks under way, whose changes are likely to follow
	stirred  time.Time     // the latest arrival
}

// held is the newest files that are known of a branch.
type held struct {
	files *remote.Snapshot
	used  time.Time
}

type tip struct {
	credential *credential
	branch     string
	commit     remote.Hash
}

// checkout is a branch's files, ready to be searched.
type checkout struct {
	branch, defaultBranch string
	files                 *remote.Snapshot
	index                 *locate.Index
}

func (q *repository) checkout(ctx context.Context, branch string, refs remote.Refs, files *remote.Snapshot) (checkout, error) {
	index, err := q.indexes.Keep(ctx, files, func() *locate.Index { return locate.NewIndex(files) })
	return checkout{branch, refs.Default, files, index}, err
}

// verdictKey is equal for targets whose neighbours would answer them alike.
type verdictKey struct {
	spot      locate.Spot
	settings  *settings.Settings
	namespace string
	to        registry.Ref
}

// check finds out whether a route would work, from reads that a burst shares.
func (q *repository) check(ctx context.Context, r *route) (steps, error) {
	q.stir(1)
	defer q.stir(-1)
	q.awaitPush(ctx)
	refs, err := q.refs.Get(ctx, r.credential, func(ctx context.Context) (remote.Refs, error) {
		q.forgetIdle()
		host, err := r.remote()
		if err != nil {
			return remote.Refs{}, err
		}
		if _, err := r.signer(); err != nil {
			return remote.Refs{}, err
		}
		if err := host.CanPush(ctx); err != nil {
			return remote.Refs{}, err
		}
		return host.Refs(ctx)
	})
	if err != nil {
		return nil, err
	}
	at, err := q.base(ctx, r, refs)
	if err != nil {
		return nil, err
	}
	all, err := r.plan(at)
	for _, s := range all {
		if t := r.change.Target; err == nil && len(s.Edits) > 0 {
			_, err = q.verdicts.Get(ctx, verdictKey{s.Writes[len(s.Writes)-1], t.Settings, r.namespace(), s.move.To}, func(ctx context.Context) (struct{}, error) {
				return struct{}{}, q.writer.spare(ctx, r, at, s, false)
			})
		}
	}
	return all, err
}

// patience is the longest that a change waits for a burst to end. After each push every target may be looked for
// again: a fixed wait would go to that search, and leave ever smaller pushes with a search of their own.
func (q *repository) patience() time.Duration {
	return leastPatience + patiencePerTarget*time.Duration(q.writer.fleet.size.Load())
}

// awaitPush spares a search of files that are about to be replaced. It does not wait out a slow host.
func (q *repository) awaitPush(ctx context.Context) {
	q.mu.Lock()
	landing := q.landing
	q.mu.Unlock()
	if landing != nil {
		select {
		case <-landing:
		case <-time.After(q.patience()):
		case <-ctx.Done():
		}
	}
}

func (q *repository) stir(checks int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.checking += checks
	q.stirred = time.Now()
}

// base returns the route's branch and its files, which are fetched only if the tip has moved.
func (q *repository) base(ctx context.Context, r *route, refs remote.Refs) (checkout, error) {
	branch, err := r.baseBranch(refs)
	if err != nil {
		return checkout{}, err
	}
	if known := q.recall(branch); known != nil && known.Commit == refs.Branches[branch] && !known.Spent() {
		return q.checkout(ctx, branch, refs, known)
	}
	files, err := q.fetches.Get(ctx, tip{r.credential, branch, refs.Branches[branch]}, func(ctx context.Context) (*remote.Snapshot, error) {
		host, err := r.remote()
		if err != nil {
			return nil, err
		}
		files, err := host.Fetch(ctx, branch)
		if q.writer.count("fetch", err); err == nil {
			q.remember(branch, files)
		}
		return files, err
	})
	if err != nil {
		return checkout{}, err
	}
	return q.checkout(ctx, branch, refs, files)
}

func (q *repository) remember(branch string, files *remote.Snapshot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.latest[branch] = held{files, time.Now()}
}

func (q *repository) recall(branch string) *remote.Snapshot {
	q.mu.Lock()
	defer q.mu.Unlock()
	files := q.latest[branch].files
	if files != nil {
		q.latest[branch] = held{files, time.Now()}
	}
	return files
}

// forgetIdle drops the unused branches of a repository that others keep in use.
func (q *repository) forgetIdle() {
	q.mu.Lock()
	defer q.mu.Unlock()
	maps.DeleteFunc(q.latest, func(_ string, h held) bool { return time.Since(h.used) > idle })
}

// write queues a change and waits for its push.
func (q *repository) write(ctx context.Context, r *route) (*written, error) {
	j := &job{route: r, abandoned: ctx.Err, done: make(chan struct{})}
	q.mu.Lock()
	q.waiting, q.stirred = append(q.waiting, j), time.Now()
	if !q.running {
		q.running = true
		go q.run()
	}
	q.mu.Unlock()
	select {
	case <-j.done:
		return &j.written, j.err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (q *repository) run() {
	for jobs := q.gather(); len(jobs) > 0; jobs = q.gather() {
		byCredential := map[*credential][]*job{}
		for _, j := range jobs {
			byCredential[j.credential] = append(byCredential[j.credential], j)
		}
		for _, batch := range byCredential {
			q.land(batch, 0)
			for _, j := range batch {
				close(j.done)
			}
		}
	}
}

// filling reports whether more changes are likely to join those that wait. The caller holds q.mu.
func (q *repository) filling() bool {
	return len(q.waiting) > 0 && len(q.waiting) < provider.FullBatch && (q.checking > 0 || time.Since(q.stirred) < quiet)
}

// gather takes what is waiting once the burst is over or fills a batch. If there is nothing, the queue stops.
func (q *repository) gather() []*job {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.landing != nil {
		close(q.landing)
		q.landing, q.stirred = nil, time.Now()
	}
	for began := time.Now(); q.filling() && time.Since(began) < q.patience(); {
		q.mu.Unlock()
		time.Sleep(quiet / 5)
		q.mu.Lock()
	}
	var jobs, later []*job
	proposals := 0
	for _, j := range q.waiting {
		if j.proposes() {
			if proposals++; proposals > maxProposals {
				later = append(later, j)
				continue
			}
		}
		jobs = append(jobs, j)
	}
	if q.waiting, q.running = later, len(jobs) > 0; q.running {
		q.landing = make(chan struct{})
	}
	return jobs
}
