// Package provider defines the three roles that connect the engine to a cluster:
// a Source finds targets, a Writer changes them, and an Observer sees the result.
package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/skeg-sh/skeg/internal/rollout"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// Source keeps a Sink current until the context ends. It calls synced once,
// when the sink has every target that existed at the start.
type Source interface {
	Run(ctx context.Context, sink Sink, synced func())
}

// Sink receives targets. Its methods do not block.
type Sink interface {
	Set(t *target.Target)
	Delete(id target.ID)
	// Observed says that what an Observer reports for the target may have changed.
	Observed(id target.ID)
}

// Change is one write to one target.
type Change struct {
	// Target is the snapshot that was decided on.
	Target *target.Target
	Moves  []target.Move
	// Undo is true for a rollback.
	Undo bool
	// Pending is an earlier update that is committed or proposed, and not yet in the cluster.
	Pending *target.Update
}

// Result is what a write did.
type Result struct {
	// Stage is Rolling once the cluster has the change, else Committed or Proposed.
	Stage target.Stage
	// Target is the snapshot after the write, if the write changed it.
	Target       *target.Target
	Detail, Link string
}

// Writer changes targets. Any error but those of this package is retried.
type Writer interface {
	// Check finds out, without writing, whether Apply would be refused.
	Check(ctx context.Context, change Change) error
	// Apply writes the change. It may take minutes, and limits its own concurrency.
	Apply(ctx context.Context, change Change) (Result, error)
}

// FullBatch is how many writes may wait for one another, as those that share a push to Git do. Each
// holds a goroutine and its decision. A Writer that has so many waits for no more, as few can come.
const FullBatch = 4096

// Proposer is a Writer whose changes may wait for a review.
type Proposer interface {
	// Review reports on change.Pending: Proposed while it is open, Committed
	// once it is merged, and ErrDeclined if it was closed unmerged.
	Review(ctx context.Context, change Change) (Result, error)
	// Withdraw closes change.Pending if it is still open.
	Withdraw(ctx context.Context, change Change) error
}

// Observer reports on the workloads of a target. Only the methods with a context do I/O.
type Observer interface {
	// Rollout is the state of the workloads that use the images' repositories.
	Rollout(t *target.Target, images []registry.Ref) rollout.Status
	// Platforms lists those of the nodes that could run the repository's image.
	Platforms(t *target.Target, repository registry.Repository) []registry.Platform
	// Pulled lists the digests that running pods report for an image.
	Pulled(ctx context.Context, t *target.Target, image registry.Ref) ([]string, error)
	// Diagnose says what keeps the pods of the images from running, if they show it.
	Diagnose(ctx context.Context, t *target.Target, images []registry.Ref) (string, error)
	// Unstick deletes the broken pods of the images that a StatefulSet would wait on for ever.
	// Unless the images are known to have failed, it spares a pod that may only be slow to start.
	Unstick(ctx context.Context, t *target.Target, images []registry.Ref, failed bool) error
}

var (
	// ErrStale means that the target is no longer the one decided on. Nothing was written.
	ErrStale = errors.New("the target changed meanwhile")
	// ErrDeclined means that a pull request was closed without being merged.
	ErrDeclined = errors.New("the pull request was closed without being merged")
)

// BlockedError means that nothing was written, and nothing will be until someone acts.
type BlockedError struct {
	Reason string
	// Costly is true if each try does harm, so that none is made until the change or the settings differ.
	Costly bool
}

func (e *BlockedError) Error() string { return e.Reason }

// Blockedf makes a BlockedError. The reason names the cause and the fix.
func Blockedf(format string, args ...any) error {
	return &BlockedError{Reason: fmt.Sprintf(format, args...)}
}

// FailedError means that the write began and the new image failed it, as when a
// migration hook fails. The version is held, not tried again.
type FailedError struct{ Reason string }

func (e *FailedError) Error() string { return e.Reason }
