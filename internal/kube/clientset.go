package kube

import (
	"errors"
	"net/http"

	"k8s.io/client-go/discovery"
	appsv1 "k8s.io/client-go/kubernetes/typed/apps/v1"
	authenticationv1 "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationv1 "k8s.io/client-go/kubernetes/typed/authorization/v1"
	batchv1 "k8s.io/client-go/kubernetes/typed/batch/v1"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	corev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
)

// Clientset has the API groups that Skeg uses. client-go's own would link
// fifty more, which costs several MiB of resident memory.
type Clientset struct {
	Core           corev1.CoreV1Interface
	Apps           appsv1.AppsV1Interface
	Batch          batchv1.BatchV1Interface
	Coordination   coordinationv1.CoordinationV1Interface
	Authentication authenticationv1.AuthenticationV1Interface
	Authorization  authorizationv1.AuthorizationV1Interface
	Discovery      *discovery.DiscoveryClient
}

func newClientset(config *rest.Config, client *http.Client) (c Clientset, _ error) {
	var errs [7]error
	c.Core, errs[0] = corev1.NewForConfigAndClient(config, client)
	c.Apps, errs[1] = appsv1.NewForConfigAndClient(config, client)
	c.Batch, errs[2] = batchv1.NewForConfigAndClient(config, client)
	c.Coordination, errs[3] = coordinationv1.NewForConfigAndClient(config, client)
	c.Authentication, errs[4] = authenticationv1.NewForConfigAndClient(config, client)
	c.Authorization, errs[5] = authorizationv1.NewForConfigAndClient(config, client)
	c.Discovery, errs[6] = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	return c, errors.Join(errs[:]...)
}
