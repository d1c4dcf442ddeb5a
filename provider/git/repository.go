package git

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/skeg-sh/skeg/provider/git/internal/memo"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

const (
	// quiet is the pause after which a burst counts as over, and patience the longest that a change waits for one.
	quiet    = 250 * time.Millisecond
	patience = 2 * time.Second
	// maxBatch bounds the commits that wait in memory for one push.
	maxBatch = 250
	// idle is how long an unused repository's files stay in memory.
	idle = 5 * time.Minute
)

// repository is the queue of one repository, and what is known of it.
type repository struct {
	count   func(operation string, err error)
	expiry  *time.Timer
	refs    memo.Memo[*credential, remote.Refs]
	fetches memo.Memo[tip, *remote.Snapshot]
	// editing makes checks take turns, as each holds its own copy of a parsed file.
	editing sync.Mutex

	mu       sync.Mutex                  // guards the fields below
	latest   map[string]*remote.Snapshot // by branch
	waiting  []*job
	running  bool
	checking int       // checks under way, whose changes are likely to follow
	stirred  time.Time // the latest arrival
}

type tip struct {
	credential *credential
	branch     string
	commit     remote.Hash
}

// check finds out whether a route would work, from reads that a burst shares.
func (q *repository) check(ctx context.Context, r route) ([]string, error) {
	q.stir(1)
	defer q.stir(-1)
	refs, err := q.refs.Get(ctx, r.credential, func(ctx context.Context) (remote.Refs, error) {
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
	_, base, err := q.base(ctx, r, refs)
	if err != nil {
		return nil, err
	}
	q.editing.Lock()
	defer q.editing.Unlock()
	_, files, err := r.edit(base)
	return files, err
}

func (q *repository) stir(checks int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.checking += checks
	q.stirred = time.Now()
}

// base returns the route's branch and its files, which are fetched only if the tip has moved.
func (q *repository) base(ctx context.Context, r route, refs remote.Refs) (string, *remote.Snapshot, error) {
	branch, err := r.baseBranch(refs)
	if err != nil {
		return "", nil, err
	}
	q.mu.Lock()
	known := q.latest[branch]
	q.mu.Unlock()
	if known != nil && known.Commit == refs.Branches[branch] {
		return branch, known, nil
	}
	files, err := q.fetches.Get(ctx, tip{r.credential, branch, refs.Branches[branch]}, func(ctx context.Context) (*remote.Snapshot, error) {
		host, err := r.remote()
		if err != nil {
			return nil, err
		}
		files, err := host.Fetch(ctx, branch)
		if q.count("fetch", err); err == nil {
			q.remember(branch, files)
		}
		return files, err
	})
	return branch, files, err
}

func (q *repository) remember(branch string, files *remote.Snapshot) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.latest[branch] = files
}

// write queues a change and waits for its push.
func (q *repository) write(ctx context.Context, r route) (written, error) {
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
		return j.written, j.err
	case <-ctx.Done():
		return written{}, ctx.Err()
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

// gather takes what is waiting once the burst is over. If there is nothing, the queue stops.
func (q *repository) gather() []*job {
	q.mu.Lock()
	defer q.mu.Unlock()
	for began := time.Now(); len(q.waiting) > 0 && time.Since(began) < patience && (q.checking > 0 || time.Since(q.stirred) < quiet); {
		q.mu.Unlock()
		time.Sleep(quiet / 5)
		q.mu.Lock()
	}
	taken := min(len(q.waiting), maxBatch)
	jobs := q.waiting[:taken]
	q.waiting, q.running = slices.Clone(q.waiting[taken:]), taken > 0
	return jobs
}
