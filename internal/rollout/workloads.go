package rollout

import (
	"cmp"
	"fmt"
	"math"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/utils/ptr"
)

const (
	noReplicas = "it has no replicas"
	onDelete   = "its update strategy is OnDelete"
)

func unobservable(why string) Status { return Status{Phase: Unobservable, Detail: why} }

// unseen is a change that the workload's controller has not looked at, so that its status is of the one before.
func unseen(deadline time.Duration) Status {
	return Status{Phase: Progressing, Detail: "its controller has not seen the change yet", Progress: math.MinInt32, Deadline: deadline}
}

// Deployment judges a Deployment.
func Deployment(d *appsv1.Deployment) Status {
	want, s := ptr.Deref(d.Spec.Replicas, 1), d.Status
	var deadline time.Duration
	// The largest value is how Kubernetes spells "no deadline".
	if seconds := ptr.Deref(d.Spec.ProgressDeadlineSeconds, 0); seconds < math.MaxInt32 {
		deadline = time.Duration(seconds) * time.Second
	}
	switch {
	case want == 0:
		return unobservable(noReplicas)
	case d.Spec.Paused && (s.ObservedGeneration < d.Generation || s.UpdatedReplicas < s.Replicas):
		return unobservable("its rollout is paused")
	case s.ObservedGeneration < d.Generation:
		return unseen(deadline)
	}
	old := s.Replicas - s.UpdatedReplicas
	status := Status{Phase: Progressing, Progress: s.UpdatedReplicas + s.AvailableReplicas - 2*old, Deadline: deadline}
	switch {
	case s.UpdatedReplicas < want:
		status.Detail = fmt.Sprintf("%d of %d pods are updated", s.UpdatedReplicas, want)
	case old > 0:
		status.Detail = fmt.Sprintf("%d of %d pods are old", old, s.Replicas)
	case s.AvailableReplicas < s.UpdatedReplicas:
		status.Detail = fmt.Sprintf("%d of %d updated pods are available", s.AvailableReplicas, s.UpdatedReplicas)
	default:
		return Status{Phase: Healthy}
	}
	for _, c := range s.Conditions {
		if c.Type == appsv1.DeploymentProgressing && c.Reason == "ProgressDeadlineExceeded" {
			status.Phase, status.FailedAt, status.Detail = Failed, c.LastUpdateTime.Time, c.Reason+": "+status.Detail
		} else if c.Type == appsv1.DeploymentReplicaFailure {
			status.Detail += ", and pods cannot be made: " + c.Message
		}
	}
	return status
}

// StatefulSet judges a StatefulSet.
func StatefulSet(set *appsv1.StatefulSet) Status {
	want, s, strategy := ptr.Deref(set.Spec.Replicas, 1), set.Status, set.Spec.UpdateStrategy
	updating := want
	if strategy.RollingUpdate != nil {
		updating -= ptr.Deref(strategy.RollingUpdate.Partition, 0)
	}
	switch {
	case want == 0:
		return unobservable(noReplicas)
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		return unobservable(onDelete)
	case updating <= 0:
		return unobservable("its partition leaves every pod as it is")
	case s.ObservedGeneration < set.Generation:
		return unseen(0)
	case s.ReadyReplicas < want || s.UpdatedReplicas < updating || strategy.RollingUpdate == nil && s.CurrentRevision != s.UpdateRevision:
		detail := fmt.Sprintf("%d of %d pods are updated, and %d ready", s.UpdatedReplicas, want, s.ReadyReplicas)
		return Status{Phase: Progressing, Detail: detail, Progress: 2*s.UpdatedReplicas + s.ReadyReplicas}
	}
	return Status{Phase: Healthy}
}

// DaemonSet judges a DaemonSet.
func DaemonSet(set *appsv1.DaemonSet) Status {
	s := set.Status
	switch want := s.DesiredNumberScheduled; {
	case set.Spec.UpdateStrategy.Type == appsv1.OnDeleteDaemonSetStrategyType:
		return unobservable(onDelete)
	case s.ObservedGeneration < set.Generation:
		return unseen(0)
	case want == 0:
		return unobservable("no node is meant to run it")
	case s.UpdatedNumberScheduled < want || s.NumberAvailable < want:
		detail := fmt.Sprintf("%d of %d pods are updated, and %d available", s.UpdatedNumberScheduled, want, s.NumberAvailable)
		return Status{Phase: Progressing, Detail: detail, Progress: 2*s.UpdatedNumberScheduled + s.NumberAvailable}
	}
	return Status{Phase: Healthy}
}

// CronJob judges a CronJob, which has no rollout.
func CronJob() Status { return unobservable("a CronJob uses it from its next run") }

// Argo is the part of an Argo Rollout that tells how it stands.
type Argo struct {
	Generation int64
	Replicas   *int32
	Deadline   time.Duration
	Status     ArgoStatus
}

// ArgoStatus is an Argo Rollout's status.
type ArgoStatus struct {
	ObservedGeneration         string `json:"observedGeneration"`
	WorkloadObservedGeneration string `json:"workloadObservedGeneration"`
	Phase                      string `json:"phase"`
	Message                    string `json:"message"`
	StableRS                   string `json:"stableRS"`
	CurrentPodHash             string `json:"currentPodHash"`
	CurrentStepIndex           int32  `json:"currentStepIndex"`
	Replicas                   int32  `json:"replicas"`
	UpdatedReplicas            int32  `json:"updatedReplicas"`
	ReadyReplicas              int32  `json:"readyReplicas"`
	AvailableReplicas          int32  `json:"availableReplicas"`
}

// Judge judges the Rollout. One that takes its pods from a Deployment must
// also have seen that Deployment's generation, which is otherwise zero.
func (a Argo) Judge(workloadGeneration int64) Status {
	s := a.Status
	seen := func(observed string, generation int64) bool {
		n, _ := strconv.ParseInt(observed, 10, 64) // anything else counts as not seen
		return n >= generation
	}
	status := Status{
		Phase: Progressing, Detail: cmp.Or(s.Message, s.Phase, "it has no status yet"), Deadline: a.Deadline,
		Progress: s.CurrentStepIndex + s.UpdatedReplicas + s.AvailableReplicas,
	}
	switch {
	case ptr.Deref(a.Replicas, 1) == 0:
		return unobservable(noReplicas)
	case !seen(s.ObservedGeneration, a.Generation) || !seen(s.WorkloadObservedGeneration, workloadGeneration):
		return unseen(a.Deadline)
	case s.Phase == "Degraded":
		// An abort is final, whatever the deadline.
		status.Phase, status.Deadline, status.Detail = Failed, 0, "Degraded: "+status.Detail
	case s.Phase == "Healthy" && s.StableRS == s.CurrentPodHash:
		return Status{Phase: Healthy}
	case s.Phase == "Paused":
		status.Suspended = true
	}
	return status
}

// Join sums up the workloads of a release: the most pressing one speaks for all.
func Join(statuses []Status) Status {
	if len(statuses) == 0 {
		return unobservable("no workload that Skeg watches uses the image")
	}
	worst, progress, suspended := statuses[0], int32(0), true
	for _, s := range statuses {
		if s.Phase > worst.Phase {
			worst = s
		}
		switch s.Phase {
		case Healthy, Unobservable:
			progress += 1 << 20 // more than any that is still under way
		default:
			progress += max(s.Progress, -1<<20)
			suspended = suspended && s.Suspended
		}
	}
	worst.Progress, worst.Suspended = progress, suspended && worst.Suspended
	return worst
}
