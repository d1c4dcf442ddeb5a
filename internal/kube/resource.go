package kube

import (
	"context"
	"fmt"
	"net/http"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
)

// Object is a pointer to a built-in kind, such as *corev1.Pod.
type Object interface {
	runtime.Object
	GetName() string
}

// Resource is the client of one built-in kind, with objects O and lists L.
// Its methods are those of client-go's typed clients.
type Resource[O Object, L runtime.Object] struct{ location }

type location struct {
	group     *rest.RESTClient
	resource  string
	namespace string // empty for the whole cluster
}

func (l location) request(verb string) *rest.Request {
	return l.group.Verb(verb).NamespaceIfScoped(l.namespace, l.namespace != "").Resource(l.resource)
}

func (l location) with(verb string, options runtime.Object) *rest.Request {
	return l.request(verb).VersionedParams(options, scheme.ParameterCodec)
}

func (l location) listing(opts metav1.ListOptions) *rest.Request {
	request := l.with(http.MethodGet, &opts)
	if opts.TimeoutSeconds != nil {
		request.Timeout(time.Duration(*opts.TimeoutSeconds) * time.Second)
	}
	return request
}

// Watch streams changes.
func (l location) Watch(ctx context.Context, opts metav1.ListOptions) (watch.Interface, error) {
	opts.Watch = true
	return l.listing(opts).Watch(ctx)
}

// Delete removes an object.
func (l location) Delete(ctx context.Context, name string, opts metav1.DeleteOptions) error {
	return l.request(http.MethodDelete).Name(name).Body(&opts).Do(ctx).Error()
}

// Subresource starts a request to a part of an object, such as a pod's portforward.
func (l location) Subresource(verb, name, subresource string) *rest.Request {
	return l.request(verb).Name(name).SubResource(subresource)
}

// Get reads an object.
func (r Resource[O, L]) Get(ctx context.Context, name string, opts metav1.GetOptions) (O, error) {
	return send[O](ctx, r.with(http.MethodGet, &opts).Name(name))
}

// List reads a page of objects.
func (r Resource[O, L]) List(ctx context.Context, opts metav1.ListOptions) (L, error) {
	return send[L](ctx, r.listing(opts))
}

// Create adds an object.
func (r Resource[O, L]) Create(ctx context.Context, object O, opts metav1.CreateOptions) (O, error) {
	return send[O](ctx, r.with(http.MethodPost, &opts).Body(object))
}

// Update replaces an object.
func (r Resource[O, L]) Update(ctx context.Context, object O, opts metav1.UpdateOptions) (O, error) {
	return send[O](ctx, r.with(http.MethodPut, &opts).Name(object.GetName()).Body(object))
}

// Patch changes an object.
func (r Resource[O, L]) Patch(ctx context.Context, name string, pt types.PatchType, data []byte, opts metav1.PatchOptions, subresources ...string) (O, error) {
	return send[O](ctx, r.with(http.MethodPatch, &opts).SetHeader("Content-Type", string(pt)).Name(name).SubResource(subresources...).Body(data))
}

func send[T runtime.Object](ctx context.Context, request *rest.Request) (T, error) {
	answer, err := request.Do(ctx).Get()
	object, ok := answer.(T)
	if err == nil && !ok {
		err = fmt.Errorf("the API server answered with %T instead of %T", answer, object)
	}
	return object, err
}
