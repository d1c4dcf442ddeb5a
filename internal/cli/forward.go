package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/portforward"
	"k8s.io/client-go/transport/spdy"
	"k8s.io/streaming/pkg/httpstream"

	"github.com/skeg-sh/skeg/internal/kube"
)

const defaultPort = 9300

var errNoSkeg = errors.New("no running Skeg was found")

// findSkeg looks only where administrators install it. Anyone can label a pod
// of their own, and the pod that is found gets the caller's login.
func findSkeg(ctx context.Context, cluster *kube.Cluster, named string) (*corev1.Pod, error) {
	namespaces := []string{"skeg", "keel", "kube-system"}
	if named != "" {
		namespaces = []string{named}
	}
	var refusal error
	for _, namespace := range namespaces {
		for _, selector := range []string{"app.kubernetes.io/name=skeg", "app in (skeg,keel)"} {
			pods, err := cluster.Client.Core.Pods(namespace).List(ctx, metav1.ListOptions{LabelSelector: selector})
			if err != nil {
				refusal = cmp.Or(refusal, err)
				break
			}
			running := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool {
				return pod.Status.Phase == corev1.PodRunning && pod.DeletionTimestamp == nil
			})
			if running >= 0 {
				return &pods.Items[running], nil
			}
		}
	}
	err := fmt.Errorf("%w in %s; name its namespace with --skeg-namespace, or its address with --url", errNoSkeg, strings.Join(namespaces, ", "))
	return nil, errors.Join(err, refusal)
}

// apiPort is the first port of the pod's first container, which the chart makes Skeg's own.
func apiPort(pod *corev1.Pod) int32 {
	if ports := pod.Spec.Containers[0].Ports; len(ports) > 0 {
		return ports[0].ContainerPort
	}
	return defaultPort
}

// forward opens a port-forward to a pod, as kubectl does, until the context ends. It returns the local address.
func forward(ctx context.Context, cluster *kube.Cluster, pod *corev1.Pod) (string, error) {
	address := cluster.Client.Core.Pods(pod.Namespace).Subresource(http.MethodPost, pod.Name, "portforward").URL()
	transport, upgrader, err := spdy.RoundTripperFor(cluster.Config)
	if err != nil {
		return "", err
	}
	tunnel, err := portforward.NewSPDYOverWebsocketDialerForStreaming(address, cluster.Config)
	if err != nil {
		return "", err
	}
	dialer := portforward.NewFallbackDialerForStreaming(tunnel, spdy.NewDialerForStreaming(upgrader, &http.Client{Transport: transport}, http.MethodPost, address),
		func(err error) bool { return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err) })
	ready, ended := make(chan struct{}), make(chan error, 1)
	forwarder, err := portforward.NewOnAddressesForStreamingWithContext(ctx, dialer, []string{"127.0.0.1"}, []string{fmt.Sprint("0:", apiPort(pod))}, ready, io.Discard, io.Discard)
	if err != nil {
		return "", err
	}
	go func() { ended <- forwarder.ForwardPorts() }()
	select {
	case err := <-ended:
		return "", cmp.Or(err, ctx.Err())
	case <-ctx.Done():
		return "", ctx.Err()
	case <-ready:
	}
	ports, err := forwarder.GetPorts()
	if err != nil {
		return "", err
	}
	return fmt.Sprint("http://127.0.0.1:", ports[0].Local), nil
}
