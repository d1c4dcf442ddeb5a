package rollout

import (
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"
)

func parse[T any](t *testing.T, text string) *T {
	t.Helper()
	object := new(T)
	if err := yaml.UnmarshalStrict([]byte("{metadata: {generation: 2}, "+text+"}"), object); err != nil {
		t.Fatal(err)
	}
	return object
}

func TestPhases(t *testing.T) {
	deployment := func(text string) Status { return Deployment(parse[appsv1.Deployment](t, text)) }
	statefulSet := func(text string) Status { return StatefulSet(parse[appsv1.StatefulSet](t, text)) }
	daemonSet := func(text string) Status { return DaemonSet(parse[appsv1.DaemonSet](t, text)) }
	const seen = "status: {observedGeneration: 2, "
	for _, c := range []struct {
		judge func(string) Status
		text  string
		want  Phase
	}{
		{deployment, seen + "replicas: 1, updatedReplicas: 1, availableReplicas: 1}", Healthy},
		{deployment, "status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, availableReplicas: 1}", Progressing},
		{deployment, seen + "replicas: 2, updatedReplicas: 1, availableReplicas: 1}", Progressing},
		{deployment, seen + "replicas: 1, updatedReplicas: 1}", Progressing},
		{deployment, seen + "conditions: [{type: Progressing, status: 'False', reason: ProgressDeadlineExceeded}]}", Failed},
		{deployment, "spec: {replicas: 0}", Unobservable},
		{deployment, "spec: {paused: true}", Unobservable},
		{statefulSet, seen + "replicas: 1, readyReplicas: 1, updatedReplicas: 1}", Healthy},
		{statefulSet, seen + "replicas: 1, readyReplicas: 1}", Progressing},
		{statefulSet, "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 2}}}, " + seen + "replicas: 3, readyReplicas: 3, updatedReplicas: 1}", Healthy},
		{statefulSet, "spec: {replicas: 3, updateStrategy: {rollingUpdate: {partition: 3}}}", Unobservable},
		{statefulSet, "spec: {updateStrategy: {type: OnDelete}}", Unobservable},
		{daemonSet, seen + "desiredNumberScheduled: 2, updatedNumberScheduled: 2, numberAvailable: 2}", Healthy},
		{daemonSet, seen + "desiredNumberScheduled: 2, updatedNumberScheduled: 1, numberAvailable: 2}", Progressing},
		{daemonSet, seen + "desiredNumberScheduled: 0}", Unobservable},
		{daemonSet, "spec: {updateStrategy: {type: OnDelete}}", Unobservable},
	} {
		if got := c.judge(c.text); got.Phase != c.want {
			t.Errorf("%s: got %+v, want phase %d", c.text, got, c.want)
		}
	}
}

func TestEachReplacedPodIsProgress(t *testing.T) {
	var before Status
	for i, counts := range []string{
		"replicas: 3, updatedReplicas: 1, availableReplicas: 2",
		"replicas: 3, updatedReplicas: 1, availableReplicas: 3",
		"replicas: 2, updatedReplicas: 1, availableReplicas: 2",
		"replicas: 3, updatedReplicas: 2, availableReplicas: 2",
	} {
		now := Join([]Status{CronJob(), Deployment(parse[appsv1.Deployment](t, "spec: {replicas: 2}, status: {observedGeneration: 2, "+counts+"}"))})
		if now.Phase != Progressing || i > 0 && now.Progress <= before.Progress {
			t.Errorf("%s: %+v after %+v", counts, now, before)
		}
		before = now
	}
}

func TestTrouble(t *testing.T) {
	for status, want := range map[string]string{
		"containerStatuses: [{name: a, state: {waiting: {reason: ContainerCreating}}}]":                                                  "",
		"initContainerStatuses: [{name: a, state: {terminated: {exitCode: 0}}}]":                                                         "",
		"initContainerStatuses: [{name: a, state: {terminated: {exitCode: 3, reason: Error}}}]":                                          "exit code 3",
		"containerStatuses: [{name: a, state: {waiting: {reason: CrashLoopBackOff}}, lastState: {terminated: {reason: OOMKilled}}}]":     "OOMKilled",
		"containerStatuses: [{name: a, state: {waiting: {reason: ImagePullBackOff, message: denied}}}]":                                  "ImagePullBackOff in container a",
		"conditions: [{type: PodScheduled, status: 'False', reason: Unschedulable, message: '0/3 nodes are available: too little cpu'}]": "too little cpu",
	} {
		if got := Trouble(parse[corev1.Pod](t, "status: {"+status+"}")); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%s: got %q, want %q", status, got, want)
		}
	}
}
