// Package rollout judges a workload's rollout as kubectl rollout status would,
// and names the cause of a failure from its pods. It does no I/O.
package rollout

import "time"

// Phase is how a rollout stands.
type Phase uint8

// The phases, from the least to the most pressing.
const (
	Unobservable Phase = iota // no pod will show whether the image works
	Healthy
	Progressing
	Absent // the workload does not name the image
	Failed
)

// Status is a rollout at one moment.
type Status struct {
	Phase  Phase
	Detail string
	// Progress rises as pods are replaced and become available.
	Progress int32
	// Suspended is true while the rollout waits on purpose, so that no deadline runs.
	Suspended bool
	// Deadline is the workload's own limit on making no progress, if it has one.
	Deadline time.Duration
	// FailedAt is when the workload declared the failure, if it says.
	FailedAt time.Time
}
