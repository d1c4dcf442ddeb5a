package helm

import (
	"context"
	"path"
	"strings"
	"sync"
	"time"

	"helm.sh/helm/v3/pkg/chartutil"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"

	"github.com/skeg-sh/skeg/internal/kube"
)

// capabilitiesLife is how long a new CRD can go unnoticed by templates.
const capabilitiesLife = time.Minute

// catalog knows what the API server serves. It asks only for what is needed.
type catalog struct {
	cluster *kube.Cluster

	mu    sync.Mutex // guards the fields below, and is held while asking so that a burst asks once
	kinds map[schema.GroupVersionKind]metav1.APIResource
	caps  *chartutil.Capabilities
	read  time.Time
}

// client returns a client for a kind in a namespace, and whether the kind has namespaces.
// The error for a kind that is not served is a meta.NoKindMatchError.
func (c *catalog) client(ctx context.Context, kind schema.GroupVersionKind, namespace string) (dynamic.ResourceInterface, bool, error) {
	resource, err := c.resource(ctx, kind)
	if err != nil {
		return nil, false, err
	}
	client := c.cluster.Dynamic.Resource(kind.GroupVersion().WithResource(resource.Name))
	if resource.Namespaced {
		return client.Namespace(namespace), true, nil
	}
	return client, false, nil
}

func (c *catalog) resource(ctx context.Context, kind schema.GroupVersionKind) (metav1.APIResource, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	// The group and the version come from a record and go into a URL.
	valid := len(validation.IsDNS1123Label(kind.Version)) == 0 && (kind.Group == "" || len(validation.IsDNS1123Subdomain(kind.Group)) == 0)
	if _, known := c.kinds[kind]; !known && valid {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		list, err := c.cluster.Client.Discovery.ServerResourcesForGroupVersionWithContext(ctx, kind.GroupVersion().String())
		if apierrors.IsNotFound(err) {
			list = &metav1.APIResourceList{}
		} else if err != nil {
			return metav1.APIResource{}, err
		}
		if c.kinds == nil {
			c.kinds = map[schema.GroupVersionKind]metav1.APIResource{}
		}
		for _, resource := range list.APIResources {
			if !strings.Contains(resource.Name, "/") {
				c.kinds[kind.GroupVersion().WithKind(resource.Kind)] = resource
			}
		}
	}
	if resource, known := c.kinds[kind]; known {
		return resource, nil
	}
	return metav1.APIResource{}, &meta.NoKindMatchError{GroupKind: kind.GroupKind(), SearchedVersions: []string{kind.Version}}
}

// capabilities is what templates see as .Capabilities.
func (c *catalog) capabilities(ctx context.Context) (*chartutil.Capabilities, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if time.Since(c.read) < capabilitiesLife {
		return c.caps, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	client := c.cluster.Client.Discovery
	version, err := client.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, err
	}
	// As in Helm, an aggregated API that is down leaves out only its own kinds.
	_, lists, err := client.ServerGroupsAndResourcesWithContext(ctx)
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, err
	}
	caps := &chartutil.Capabilities{
		KubeVersion: chartutil.KubeVersion{Version: version.GitVersion, Major: version.Major, Minor: version.Minor},
		HelmVersion: chartutil.DefaultCapabilities.HelmVersion,
	}
	for _, list := range lists {
		caps.APIVersions = append(caps.APIVersions, list.GroupVersion)
		for _, resource := range list.APIResources {
			caps.APIVersions = append(caps.APIVersions, path.Join(list.GroupVersion, resource.Kind))
		}
	}
	c.caps, c.read = caps, time.Now()
	return caps, nil
}
