package kube

import (
	"errors"
	"net/http"

	appsv1 "k8s.io/api/apps/v1"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/kubernetes/scheme"
	coordinationv1 "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
)

// Clientset has the built-in kinds that Skeg uses. Each of client-go's typed
// clients links every kind of its group, with builders for server-side apply,
// which costs MiBs of resident memory.
type Clientset struct {
	Core           *Core
	Apps           *Apps
	Batch          *Batch
	Authentication *Authentication
	Authorization  *Authorization
	Coordination   coordinationv1.LeasesGetter // leader election takes no other
	Discovery      *discovery.DiscoveryClient
}

func newClientset(config *rest.Config, client *http.Client) (c Clientset, _ error) {
	var errs []error
	group := func(version schema.GroupVersion) *rest.RESTClient {
		config := rest.CopyConfig(config)
		config.GroupVersion, config.NegotiatedSerializer = &version, scheme.Codecs.WithoutConversion()
		if config.APIPath = "/apis"; version.Group == "" {
			config.APIPath = "/api"
		}
		made, err := rest.RESTClientForConfigAndClient(config, client)
		errs = append(errs, err)
		return made
	}
	c.Core = &Core{group(corev1.SchemeGroupVersion)}
	c.Apps = &Apps{group(appsv1.SchemeGroupVersion)}
	c.Batch = &Batch{group(batchv1.SchemeGroupVersion)}
	c.Authentication = &Authentication{group(authenticationv1.SchemeGroupVersion)}
	c.Authorization = &Authorization{group(authorizationv1.SchemeGroupVersion)}
	var leasesErr, discoveryErr error
	c.Coordination, leasesErr = coordinationv1.NewForConfigAndClient(config, client)
	c.Discovery, discoveryErr = discovery.NewDiscoveryClientForConfigAndClient(config, client)
	return c, errors.Join(append(errs, leasesErr, discoveryErr)...)
}

type (
	// Core is the API group core/v1.
	Core struct{ client *rest.RESTClient }
	// Apps is the API group apps/v1.
	Apps struct{ client *rest.RESTClient }
	// Batch is the API group batch/v1.
	Batch struct{ client *rest.RESTClient }
	// Authentication is the API group authentication/v1.
	Authentication struct{ client *rest.RESTClient }
	// Authorization is the API group authorization/v1.
	Authorization struct{ client *rest.RESTClient }
)

// Pods is the client of a namespace's Pods.
func (g *Core) Pods(namespace string) Resource[*corev1.Pod, *corev1.PodList] {
	return Resource[*corev1.Pod, *corev1.PodList]{location{g.client, "pods", namespace}}
}

// Secrets is the client of a namespace's Secrets.
func (g *Core) Secrets(namespace string) Resource[*corev1.Secret, *corev1.SecretList] {
	return Resource[*corev1.Secret, *corev1.SecretList]{location{g.client, "secrets", namespace}}
}

// ConfigMaps is the client of a namespace's ConfigMaps.
func (g *Core) ConfigMaps(namespace string) Resource[*corev1.ConfigMap, *corev1.ConfigMapList] {
	return Resource[*corev1.ConfigMap, *corev1.ConfigMapList]{location{g.client, "configmaps", namespace}}
}

// ServiceAccounts is the client of a namespace's ServiceAccounts.
func (g *Core) ServiceAccounts(namespace string) Resource[*corev1.ServiceAccount, *corev1.ServiceAccountList] {
	return Resource[*corev1.ServiceAccount, *corev1.ServiceAccountList]{location{g.client, "serviceaccounts", namespace}}
}

// Events is the client of a namespace's Events.
func (g *Core) Events(namespace string) Resource[*corev1.Event, *corev1.EventList] {
	return Resource[*corev1.Event, *corev1.EventList]{location{g.client, "events", namespace}}
}

// Nodes is the client of the cluster's Nodes.
func (g *Core) Nodes() Resource[*corev1.Node, *corev1.NodeList] {
	return Resource[*corev1.Node, *corev1.NodeList]{location{g.client, "nodes", ""}}
}

// Deployments is the client of a namespace's Deployments.
func (g *Apps) Deployments(namespace string) Resource[*appsv1.Deployment, *appsv1.DeploymentList] {
	return Resource[*appsv1.Deployment, *appsv1.DeploymentList]{location{g.client, "deployments", namespace}}
}

// StatefulSets is the client of a namespace's StatefulSets.
func (g *Apps) StatefulSets(namespace string) Resource[*appsv1.StatefulSet, *appsv1.StatefulSetList] {
	return Resource[*appsv1.StatefulSet, *appsv1.StatefulSetList]{location{g.client, "statefulsets", namespace}}
}

// DaemonSets is the client of a namespace's DaemonSets.
func (g *Apps) DaemonSets(namespace string) Resource[*appsv1.DaemonSet, *appsv1.DaemonSetList] {
	return Resource[*appsv1.DaemonSet, *appsv1.DaemonSetList]{location{g.client, "daemonsets", namespace}}
}

// CronJobs is the client of a namespace's CronJobs.
func (g *Batch) CronJobs(namespace string) Resource[*batchv1.CronJob, *batchv1.CronJobList] {
	return Resource[*batchv1.CronJob, *batchv1.CronJobList]{location{g.client, "cronjobs", namespace}}
}

// TokenReviews is the client that creates TokenReviews.
func (g *Authentication) TokenReviews() Resource[*authenticationv1.TokenReview, runtime.Object] {
	return Resource[*authenticationv1.TokenReview, runtime.Object]{location{g.client, "tokenreviews", ""}}
}

// SubjectAccessReviews is the client that creates SubjectAccessReviews.
func (g *Authorization) SubjectAccessReviews() Resource[*authorizationv1.SubjectAccessReview, runtime.Object] {
	return Resource[*authorizationv1.SubjectAccessReview, runtime.Object]{location{g.client, "subjectaccessreviews", ""}}
}

// SelfSubjectAccessReviews is the client that creates SelfSubjectAccessReviews.
func (g *Authorization) SelfSubjectAccessReviews() Resource[*authorizationv1.SelfSubjectAccessReview, runtime.Object] {
	return Resource[*authorizationv1.SelfSubjectAccessReview, runtime.Object]{location{g.client, "selfsubjectaccessreviews", ""}}
}

// SelfSubjectRulesReviews is the client that creates SelfSubjectRulesReviews.
func (g *Authorization) SelfSubjectRulesReviews() Resource[*authorizationv1.SelfSubjectRulesReview, runtime.Object] {
	return Resource[*authorizationv1.SelfSubjectRulesReview, runtime.Object]{location{g.client, "selfsubjectrulesreviews", ""}}
}
