package sandbox

import (
	"context"
	"fmt"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/retry"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

// Fate is what becomes of a container. A Job fails on CrashLoop, completes on
// Ready, and never ends on the others.
type Fate int

// The fates.
const (
	Ready Fate = iota
	CrashLoop
	PullError
	Unschedulable
	NeverReady // runs, and fails its readiness probe
)

// Kubelet stands in for the scheduler and the kubelet in one namespace: it runs
// nothing, and reports for each pod and Job the fate of its tag.
type Kubelet struct {
	cluster   *Cluster
	client    kubernetes.Interface
	namespace string
	registry  *fakeregistry.Registry
	ctx       context.Context // how long it runs

	mu    sync.Mutex // guards fates, and is held while a status is written
	fates map[string]Fate
}

// StartKubelet reports on a namespace's pods and Jobs until the context ends.
func (c *Cluster) StartKubelet(ctx context.Context, namespace string, registry *fakeregistry.Registry) *Kubelet {
	k := &Kubelet{cluster: c, client: c.Client, namespace: namespace, registry: registry, ctx: ctx, fates: map[string]Fate{}}
	k.follow(c.Client.CoreV1().RESTClient(), "pods", &corev1.Pod{}, k.reportPod)
	k.follow(c.Client.BatchV1().RESTClient(), "jobs", &batchv1.Job{}, k.reportJob)
	return k
}

// RunControllers has kube-controller-manager make the pods of the namespace's
// Deployments, StatefulSets and DaemonSets.
func (k *Kubelet) RunControllers() error {
	hasObjects := false
	for _, resource := range []string{"deployments", "statefulsets", "daemonsets"} {
		list, err := k.cluster.Dynamic.Resource(appsv1.SchemeGroupVersion.WithResource(resource)).Namespace(k.namespace).List(k.ctx, metav1.ListOptions{Limit: 1})
		if err != nil {
			return err
		}
		hasObjects = hasObjects || len(list.Items) > 0
	}
	return k.cluster.startControllers(k.namespace, hasObjects)
}

// SetFate decides for the containers with a tag or a digest, those that exist
// included. All others are Ready.
func (k *Kubelet) SetFate(tagOrDigest string, fate Fate) {
	k.mu.Lock()
	k.fates[tagOrDigest] = fate
	k.mu.Unlock()
	if pods, err := k.client.CoreV1().Pods(k.namespace).List(k.ctx, metav1.ListOptions{}); err == nil {
		for _, pod := range pods.Items {
			k.report(k.reportPod, pod.Name)
		}
	}
	if jobs, err := k.client.BatchV1().Jobs(k.namespace).List(k.ctx, metav1.ListOptions{}); err == nil {
		for _, job := range jobs.Items {
			k.report(k.reportJob, job.Name)
		}
	}
}

// follow reports on each object when it appears and when its spec changes.
func (k *Kubelet) follow(client cache.Getter, resource string, kind runtime.Object, report func(name string) error) {
	_, informer := cache.NewInformerWithOptions(cache.InformerOptions{
		ListerWatcher: cache.NewFilteredListWatchFromClient(client, resource, k.namespace, func(*metav1.ListOptions) {}),
		ObjectType:    kind,
		Handler: cache.ResourceEventHandlerFuncs{
			AddFunc: func(added any) { k.report(report, added.(metav1.Object).GetName()) },
			UpdateFunc: func(before, after any) {
				if object := after.(metav1.Object); object.GetGeneration() != before.(metav1.Object).GetGeneration() {
					k.report(report, object.GetName())
				}
			},
		},
	})
	go informer.RunWithContext(k.ctx)
}

// report drops errors: the object may be gone, and whoever waits on it will tell.
func (k *Kubelet) report(write func(name string) error, name string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	_ = retry.RetryOnConflict(retry.DefaultRetry, func() error { return write(name) })
}

func (k *Kubelet) fate(image, imageID string) Fate {
	_, tag, _ := fakeregistry.Split(image)
	_, _, digest := fakeregistry.Split(imageID)
	return max(k.fates[tag], k.fates[digest])
}

// worst is the fate of a whole pod.
func (k *Kubelet) worst(spec *corev1.PodSpec) (worst Fate) {
	for _, c := range slices.Concat(spec.InitContainers, spec.Containers) {
		worst = max(worst, k.fate(c.Image, k.registry.ImageID(c.Image)))
	}
	return worst
}

func (k *Kubelet) reportPod(name string) error {
	pods := k.client.CoreV1().Pods(k.namespace)
	pod, err := pods.Get(k.ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	status := k.podStatus(pod)
	if equality.Semantic.DeepEqual(status, pod.Status) {
		return nil
	}
	pod.Status = status
	_, err = pods.UpdateStatus(k.ctx, pod, metav1.UpdateOptions{})
	return err
}

func (k *Kubelet) podStatus(pod *corev1.Pod) corev1.PodStatus {
	status := corev1.PodStatus{Phase: corev1.PodPending, QOSClass: pod.Status.QOSClass}
	worst := k.worst(&pod.Spec)
	if worst == Unschedulable {
		status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: pod.CreationTimestamp,
			Reason: corev1.PodReasonUnschedulable, Message: "0/1 nodes are available: 1 Insufficient cpu.",
		}}
		return status
	}
	ready := corev1.ConditionTrue
	statuses := func(containers []corev1.Container, before []corev1.ContainerStatus) (now []corev1.ContainerStatus) {
		for i, c := range containers {
			imageID := k.registry.ImageID(c.Image)
			if i < len(before) && before[i].Image == c.Image && before[i].ImageID != "" {
				imageID = before[i].ImageID // a running container keeps its image when the tag moves
			}
			now = append(now, containerStatus(c, imageID, k.fate(c.Image, imageID), pod.CreationTimestamp))
			if !now[i].Ready {
				ready = corev1.ConditionFalse
			}
		}
		return now
	}
	status.InitContainerStatuses = statuses(pod.Spec.InitContainers, pod.Status.InitContainerStatuses)
	status.ContainerStatuses = statuses(pod.Spec.Containers, pod.Status.ContainerStatuses)
	status.Conditions = []corev1.PodCondition{
		{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: pod.CreationTimestamp},
		{Type: corev1.PodReady, Status: ready, LastTransitionTime: pod.CreationTimestamp},
	}
	runsOnce := pod.Spec.RestartPolicy != corev1.RestartPolicyAlways
	switch {
	case runsOnce && worst == Ready:
		status.Phase = corev1.PodSucceeded
	case runsOnce && worst == CrashLoop:
		status.Phase = corev1.PodFailed
	case worst != PullError:
		status.Phase = corev1.PodRunning
	}
	return status
}

func containerStatus(c corev1.Container, imageID string, fate Fate, since metav1.Time) corev1.ContainerStatus {
	status := corev1.ContainerStatus{Name: c.Name, Image: c.Image, ImageID: imageID, Ready: fate == Ready}
	switch fate {
	case CrashLoop:
		status.RestartCount = 5
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff", Message: "back-off 2m40s restarting failed container " + c.Name}
		status.LastTerminationState.Terminated = &corev1.ContainerStateTerminated{ExitCode: 1, Reason: "Error"}
	case PullError:
		status.ImageID = ""
		status.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: fmt.Sprintf("Back-off pulling image %q", c.Image)}
	default:
		status.State.Running = &corev1.ContainerStateRunning{StartedAt: since}
	}
	return status
}

// reportJob ends a Job directly, as the real controller would take minutes to give up on one.
func (k *Kubelet) reportJob(name string) error {
	jobs := k.client.BatchV1().Jobs(k.namespace)
	job, err := jobs.Get(k.ctx, name, metav1.GetOptions{})
	if err != nil || len(job.Status.Conditions) > 0 {
		return err
	}
	now := metav1.Now()
	conditions := func(reason string, types ...batchv1.JobConditionType) (all []batchv1.JobCondition) {
		for _, t := range types {
			all = append(all, batchv1.JobCondition{Type: t, Status: corev1.ConditionTrue, Reason: reason, LastTransitionTime: now})
		}
		return all
	}
	switch k.worst(&job.Spec.Template.Spec) {
	case Ready:
		job.Status = batchv1.JobStatus{StartTime: &now, CompletionTime: &now, Succeeded: 1,
			Conditions: conditions(batchv1.JobReasonCompletionsReached, batchv1.JobSuccessCriteriaMet, batchv1.JobComplete)}
	case CrashLoop:
		job.Status = batchv1.JobStatus{StartTime: &now, Failed: 1,
			Conditions: conditions(batchv1.JobReasonBackoffLimitExceeded, batchv1.JobFailureTarget, batchv1.JobFailed)}
	default:
		return nil
	}
	_, err = jobs.UpdateStatus(k.ctx, job, metav1.UpdateOptions{})
	return err
}
