package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/prometheus/procfs"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

func TestSandboxRollsOutOnlyWhereAsked(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	other := e.In(e.NewNamespace())
	e.RunPods().SetFate("1.1.0", sandbox.CrashLoop)
	digest := e.Registry.Push("web", "1.1.0", "1.0.0")
	other.Deploy("web", "1.0.0", nil)
	e.Deploy("web", "1.0.0", nil)
	e.WantAvailable("web")
	if status := other.Deployment("web").Status; status.ObservedGeneration != 0 {
		t.Errorf("a namespace that asked for no pods has the status %+v", status)
	}

	e.SetImage("web", e.Registry.Ref("web", "1.1.0"))
	e.Eventually(func() error {
		pods, err := cluster.Client.CoreV1().Pods(e.NS).List(t.Context(), metav1.ListOptions{})
		e.Check(err)
		var running, crashing bool
		for _, pod := range pods.Items {
			for _, c := range pod.Status.ContainerStatuses {
				running = running || c.Ready && strings.HasSuffix(c.ImageID, digest)
				crashing = crashing || c.State.Waiting != nil && c.State.Waiting.Reason == "CrashLoopBackOff"
			}
		}
		if !running || !crashing {
			return fmt.Errorf("old pod running: %t, new pod crashing: %t", running, crashing)
		}
		return nil
	})
	e.Kubelet().SetFate("1.1.0", sandbox.Ready)
	e.WantAvailable("web")
}

func TestSandboxEndsHookJobs(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Kubelet().SetFate("1.1.0", sandbox.CrashLoop)
	chart := sandbox.Chart(e.Registry.Name("web"), "1.0.0", "policy: never")
	chart["templates/hook.yaml"] = `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate, annotations: {helm.sh/hook: "pre-install,pre-upgrade"}},
  spec: {template: {spec: {restartPolicy: Never, containers: [{name: app, image: "app:{{ .Values.image.tag }}"}]}}}}`
	dir := e.Install("web", chart)
	_, err := e.Try(sandbox.Helm, "-n", e.NS, "upgrade", "web", dir, "--set", "image.tag=1.1.0", "--disable-openapi-validation")
	if err == nil || !strings.Contains(err.Error(), "BackoffLimitExceeded") {
		t.Errorf("the upgrade should have failed on its hook, and got: %v", err)
	}
}

func TestSandboxRecordsAndLimitsUsers(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	user, err := cluster.ServiceAccount(t.Context(), e.NS, "nobody")
	e.Check(err)
	e.Create(&corev1.ConfigMap{Name: "notes"})
	_, err = kubernetes.NewForConfigOrDie(user.Config).CoreV1().ConfigMaps(e.NS).Get(t.Context(), "notes", metav1.GetOptions{})
	if !apierrors.IsForbidden(err) {
		t.Errorf("a new ServiceAccount's read gave %v, want Forbidden", err)
	}
	requests, err := user.Requests()
	e.Check(err)
	if len(requests) != 1 || requests[0].Verb != "get" || requests[0].Object.Name != "notes" {
		t.Errorf("recorded %+v, want the one read", requests)
	}
}

func TestSandboxCapsSkegsMemory(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Start()
	process, err := procfs.NewProc(e.Skeg.Process.PID())
	e.Check(err)
	limits, err := process.Limits()
	e.Check(err)
	if capped := limits.DataSize == sandbox.MemoryLimit; capped != (os.Getenv("SKEG_UNCAPPED") == "") {
		t.Errorf("it may have %d bytes", limits.DataSize)
	}
}
