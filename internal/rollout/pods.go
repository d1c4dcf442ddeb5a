package rollout

import (
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// Ready reports whether a pod is serving.
func Ready(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
		return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
	})
}

// Trouble names what keeps a pod from running. It is empty for one that runs, or is only starting or stopping.
func Trouble(pod *corev1.Pod) string {
	if pod.DeletionTimestamp != nil || Ready(pod) {
		return ""
	}
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable {
			return sentence("pod "+pod.Name+" is unschedulable", c.Message)
		}
	}
	for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
		where := fmt.Sprintf(" in container %s of pod %s", c.Name, pod.Name)
		waiting, ended := c.State.Waiting, c.State.Terminated
		switch {
		case waiting != nil && !slices.Contains([]string{"", "ContainerCreating", "PodInitializing"}, waiting.Reason):
			if last := c.LastTerminationState.Terminated; last != nil {
				return waiting.Reason + where + fmt.Sprintf(", last exit code %d (%s)", last.ExitCode, last.Reason)
			}
			return sentence(waiting.Reason+where, waiting.Message)
		case ended != nil && ended.ExitCode != 0:
			return fmt.Sprintf("exit code %d (%s)%s", ended.ExitCode, ended.Reason, where)
		}
	}
	return ""
}

func sentence(lead, message string) string { return strings.TrimSuffix(lead+": "+message, ": ") }
