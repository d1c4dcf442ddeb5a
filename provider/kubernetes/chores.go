package kubernetes

import (
	"bytes"
	"context"
	"errors"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/workqueue"

	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

const (
	choreWorkers = 4
	choreRetry   = 5 * time.Second
)

// chores holds the workloads on which Skeg is still a field manager. The watch
// finds them, so one that a crash left behind is found again.
type chores struct {
	mu      sync.Mutex // guards the fields below
	patches map[target.ID][]byte
	queue   *workqueue.Typed[target.ID] // nil until Tidy runs
}

func newChores() chores { return chores{patches: map[target.ID][]byte{}} }

// note records the patch that would disown a workload, or nil if none is needed.
func (c *chores) note(id target.ID, patch []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	before := c.patches[id]
	if patch == nil {
		delete(c.patches, id)
		return
	}
	if c.patches[id] = patch; c.queue != nil && !bytes.Equal(before, patch) {
		c.queue.Add(id)
	}
}

// Tidy drops Skeg from the field managers of each workload that it has patched, until the context ends.
func (p *Provider) Tidy(ctx context.Context) {
	c, queue := &p.chores, workqueue.NewTyped[target.ID]()
	c.mu.Lock()
	c.queue = queue
	for id := range c.patches {
		queue.Add(id)
	}
	c.mu.Unlock()
	context.AfterFunc(ctx, queue.ShutDown)
	var workers sync.WaitGroup
	for range choreWorkers {
		workers.Go(func() {
			for id, stop := queue.Get(); !stop; id, stop = queue.Get() {
				p.cluster.Writes.Yield(ctx)
				if again := p.disown(ctx, id); again {
					time.AfterFunc(choreRetry, func() { queue.Add(id) })
				}
				queue.Done(id)
			}
		})
	}
	workers.Wait()
}

func (p *Provider) disown(ctx context.Context, id target.ID) (again bool) {
	p.chores.mu.Lock()
	patch := p.chores.patches[id]
	p.chores.mu.Unlock()
	k, ok := p.kind(id)
	if patch == nil || !ok || ctx.Err() != nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	_, err := p.cluster.Metadata.Resource(k.resource).Namespace(id.Namespace()).
		Patch(ctx, id.Name(), types.JSONPatchType, patch, metav1.PatchOptions{FieldManager: kube.Manager})
	switch {
	case err == nil || errors.Is(classify(err), provider.ErrStale):
		// If the entry has only moved, the watch brings another patch.
	case apierrors.IsForbidden(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err):
		p.log.Warn("cannot drop the field manager, so a server-side apply of another image will conflict", "target", id, "error", err)
	default:
		return true
	}
	p.chores.done(id, patch)
	return false
}

// done forgets a patch unless another has taken its place.
func (c *chores) done(id target.ID, patch []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if bytes.Equal(c.patches[id], patch) {
		delete(c.patches, id)
	}
}

// Settle gives Tidy a moment to finish before a shutdown.
func (p *Provider) Settle(ctx context.Context) {
	_ = wait.PollUntilContextTimeout(ctx, 20*time.Millisecond, choreRetry, true, func(context.Context) (bool, error) {
		p.chores.mu.Lock()
		defer p.chores.mu.Unlock()
		return len(p.chores.patches) == 0, nil
	})
}
