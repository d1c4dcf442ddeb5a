package sandbox

import (
	"encoding/json"
	"fmt"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

// Create stores a typed or unstructured object of a namespaced kind in the namespace.
func (e *Env) Create(object runtime.Object) {
	e.T.Helper()
	kinds, _, err := scheme.Scheme.ObjectKinds(object)
	e.Check(err)
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	e.Check(err)
	loose := &unstructured.Unstructured{Object: fields}
	loose.SetGroupVersionKind(kinds[0])
	resource, _ := meta.UnsafeGuessKindToResource(kinds[0])
	_, err = e.Cluster.Dynamic.Resource(resource).Namespace(e.NS).Create(e.T.Context(), loose, metav1.CreateOptions{})
	e.Check(err)
}

// Deploy creates a Deployment that runs name:tag from the registry. It pushes nothing.
func (e *Env) Deploy(name, tag string, annotations map[string]string) {
	e.T.Helper()
	e.Create(Deployment(name, e.Registry.Ref(name, tag), annotations))
}

// Deployment reads a Deployment.
func (e *Env) Deployment(name string) *appsv1.Deployment {
	e.T.Helper()
	d, err := e.Cluster.Client.AppsV1().Deployments(e.NS).Get(e.T.Context(), name, metav1.GetOptions{})
	e.Check(err)
	return d
}

// Patch applies a strategic merge patch to a Deployment, as a person would by hand.
func (e *Env) Patch(name, patch string) {
	e.T.Helper()
	_, err := e.Cluster.Client.AppsV1().Deployments(e.NS).Patch(e.T.Context(), name, types.StrategicMergePatchType,
		[]byte(patch), metav1.PatchOptions{FieldManager: "kubectl-patch"})
	e.Check(err)
}

// SetImage changes the container "app" of a Deployment by hand.
func (e *Env) SetImage(name, image string) {
	e.T.Helper()
	e.Patch(name, fmt.Sprintf(`{"spec":{"template":{"spec":{"containers":[{"name":"app","image":%q}]}}}}`, image))
}

// Annotate adds annotations to a Deployment.
func (e *Env) Annotate(name string, annotations map[string]string) {
	e.T.Helper()
	raw, err := json.Marshal(annotations)
	e.Check(err)
	e.Patch(name, fmt.Sprintf(`{"metadata":{"annotations":%s}}`, raw))
}

// Image is the image of a Deployment's first container.
func (e *Env) Image(name string) string {
	e.T.Helper()
	return e.Deployment(name).Spec.Template.Spec.Containers[0].Image
}

// Tag is the tag of Image, without any digest.
func (e *Env) Tag(name string) string {
	e.T.Helper()
	_, tag, _ := fakeregistry.Split(e.Image(name))
	return tag
}

// WantTag waits until a Deployment has the tag.
func (e *Env) WantTag(name, tag string) {
	e.T.Helper()
	e.Eventually(e.has(name, e.Tag, tag))
}

// WantImage waits until a Deployment has exactly this image.
func (e *Env) WantImage(name, image string) {
	e.T.Helper()
	e.Eventually(e.has(name, e.Image, image))
}

// KeepsTag fails if a Deployment is off the tag at any time during Quiet.
func (e *Env) KeepsTag(name, tag string) {
	e.T.Helper()
	e.Consistently(e.has(name, e.Tag, tag))
}

func (e *Env) has(name string, read func(string) string, want string) func() error {
	return func() error {
		if got := read(name); got != want {
			return fmt.Errorf("%s has %s, want %s", name, got, want)
		}
		return nil
	}
}

// Events lists the namespace's Events.
func (e *Env) Events() []corev1.Event {
	e.T.Helper()
	list, err := e.Cluster.Client.CoreV1().Events(e.NS).List(e.T.Context(), metav1.ListOptions{})
	e.Check(err)
	return list.Items
}

// WantWarning waits for a Warning Event in the namespace that mentions the text.
func (e *Env) WantWarning(text string) corev1.Event {
	e.T.Helper()
	return e.WantEvent(corev1.EventTypeWarning, text)
}

// WantEvent waits for an Event of a type that mentions the text.
func (e *Env) WantEvent(eventType, text string) (found corev1.Event) {
	e.T.Helper()
	e.Eventually(func() error {
		var others strings.Builder
		for _, found = range e.Events() {
			if found.Type == eventType && strings.Contains(found.Message, text) {
				return nil
			}
			fmt.Fprintf(&others, "\n  %s %s: %s", found.Type, found.InvolvedObject.Name, found.Message)
		}
		return fmt.Errorf("no %s Event mentions %q among:%s", eventType, text, &others)
	})
	return found
}

// Kubelet starts the namespace's stand-in, if need be. Alone, it serves Jobs and bare pods.
func (e *Env) Kubelet() *Kubelet {
	if e.kubelet == nil {
		e.kubelet = e.Cluster.StartKubelet(e.T.Context(), e.NS, e.Registry)
	}
	return e.kubelet
}

// RunPods makes the namespace's workloads roll out. Call it before creating
// them, which spares the controllers a restart.
func (e *Env) RunPods() *Kubelet {
	e.T.Helper()
	e.Check(e.Kubelet().RunControllers())
	return e.kubelet
}

// WantAvailable waits until a Deployment has rolled out whole.
func (e *Env) WantAvailable(name string) {
	e.T.Helper()
	e.Eventually(func() error { return RolledOut(e.Deployment(name)) })
}

// RolledOut returns an error unless all of a Deployment's pods are new and available.
func RolledOut(d *appsv1.Deployment) error {
	s, want := d.Status, *d.Spec.Replicas
	if s.ObservedGeneration < d.Generation || s.UpdatedReplicas != want || s.Replicas != want || s.AvailableReplicas != want {
		return fmt.Errorf("%s has not rolled out: %+v", d.Name, s)
	}
	return nil
}

// InstallCRD adds a namespaced kind with no schema and a status subresource, for
// the whole cluster, unless it is there. It returns the kind's client for the namespace.
func (e *Env) InstallCRD(kind schema.GroupVersionKind) dynamic.ResourceInterface {
	e.T.Helper()
	resource, _ := meta.UnsafeGuessKindToResource(kind)
	var crd unstructured.Unstructured
	e.Check(crd.UnmarshalJSON(fmt.Appendf(nil, `{
		"apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": %q},
		"spec": {"group": %q, "scope": "Namespaced", "names": {"kind": %q, "plural": %q}, "versions": [{
			"name": %q, "served": true, "storage": true, "subresources": {"status": {}},
			"schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}}}]}}`,
		resource.GroupResource(), kind.Group, kind.Kind, resource.Resource, kind.Version)))
	definitions, _ := meta.UnsafeGuessKindToResource(crd.GroupVersionKind())
	if _, err := e.Cluster.Dynamic.Resource(definitions).Create(e.T.Context(), &crd, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		e.Check(err)
	}
	client := e.Cluster.Dynamic.Resource(resource).Namespace(e.NS)
	e.Eventually(func() error {
		if _, err := e.Cluster.Client.Discovery().ServerResourcesForGroupVersion(kind.GroupVersion().String()); err != nil {
			return err
		}
		_, err := client.List(e.T.Context(), metav1.ListOptions{})
		return err
	})
	return client
}
