package helm

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

// Helm marks each object with these, and a name after them.
const ownerAnnotations = "meta.helm.sh/release-"

// reach returns the client for an object that a release wants to write, if it may.
// labelsOnly is true if nothing outside the object's metadata would change.
func (p *Provider) reach(ctx context.Context, id target.ID, o object, labelsOnly bool) (dynamic.ResourceInterface, error) {
	kind, namespace := o.GroupVersionKind(), cmp.Or(o.GetNamespace(), id.Namespace())
	client, namespaced, err := p.catalog.client(ctx, kind, namespace)
	var reason string
	switch {
	case meta.IsNoMatchError(err):
		return nil, provider.Blockedf("the cluster does not serve %s %s, the kind of %s: upgrade the chart with helm", o.GetAPIVersion(), kind.Kind, o.GetName())
	case err != nil || p.trusts(id.Namespace()):
		return client, err
	case !namespaced:
		reason = "belongs to the whole cluster"
	case namespace != id.Namespace():
		reason = "is in the namespace " + namespace
	case !labelsOnly && (kind.Group == "rbac.authorization.k8s.io" || kind.Group == "" && (kind.Kind == "ResourceQuota" || kind.Kind == "LimitRange")):
		reason = "decides what the namespace may do"
	default:
		return client, nil
	}
	return nil, provider.Blockedf("the upgrade would write %s, which %s: an administrator can allow that by adding %s to TRUSTED_NAMESPACES", o, reason, id.Namespace())
}

// patch changes what differs between two manifests in one object, and so keeps what others have set.
type patch struct {
	client     dynamic.ResourceInterface
	kind, name string
	format     types.PatchType
	do, undo   []byte
	// images are those that the patch changes, by their path in the object.
	images map[string]imageChange
	// watched is true if the workload watch will drop Skeg's field manager.
	workload, watched bool
}

func (p *Provider) newPatch(ctx context.Context, id target.ID, from, to object) (*patch, error) {
	pt := &patch{kind: to.GetKind(), name: to.GetName(), format: types.MergePatchType, images: changedImages(from, to)}
	create := jsonpatch.CreateMergePatch
	if typed, err := scheme.Scheme.New(to.GroupVersionKind()); err == nil {
		pt.format = types.StrategicMergePatchType
		create = func(a, b []byte) ([]byte, error) { return strategicpatch.CreateTwoWayMergePatch(a, b, typed) }
	}
	before, beforeErr := from.MarshalJSON()
	after, afterErr := to.MarshalJSON()
	var doErr, undoErr error
	pt.do, doErr = create(before, after)
	pt.undo, undoErr = create(after, before)
	var fields map[string]json.RawMessage
	if errors.Join(beforeErr, afterErr, doErr, undoErr, json.Unmarshal(pt.do, &fields)) != nil {
		return nil, provider.Blockedf("with the new values, %s is not a valid %s", to, to.GetKind())
	}
	if bytes.Contains(pt.do, []byte(ownerAnnotations)) {
		return nil, provider.Blockedf("the upgrade would change which release owns %s", to)
	}
	_, pt.workload = workloadKind(to.GetAPIVersion(), to.GetKind())
	scope := p.Cluster.Scope
	pt.watched = pt.workload && scope.Selector == "" && scope.Has(cmp.Or(to.GetNamespace(), id.Namespace()))
	delete(fields, "metadata")
	var err error
	pt.client, err = p.reach(ctx, id, to, len(fields) == 0)
	return pt, err
}

func (pt *patch) send(ctx context.Context, data []byte, dryRun ...string) (*unstructured.Unstructured, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return pt.client.Patch(ctx, pt.name, pt.format, data, metav1.PatchOptions{FieldManager: kube.Manager, DryRun: dryRun})
}

// try asks the API server whether it would take the patch, so that no upgrade stops half-way.
func (p *Provider) try(ctx context.Context, id target.ID, pt *patch) error {
	live, err := pt.send(ctx, pt.do, metav1.DryRunAll)
	switch {
	case apierrors.IsNotFound(err):
		return provider.Blockedf("the release's %s %s is not in the cluster: run helm upgrade to bring it back", pt.kind, pt.name)
	case err != nil:
		return p.refusal(pt.kind, pt.name, err)
	}
	if owner := live.GetAnnotations(); owner[ownerAnnotations+"name"] != id.Name() || owner[ownerAnnotations+"namespace"] != id.Namespace() {
		return provider.Blockedf("%s %s does not belong to this release, going by its %sname annotation", pt.kind, pt.name, ownerAnnotations)
	}
	if labels := live.GetLabels(); labels[fluxName] != "" {
		return &provider.BlockedError{Reason: ownedByFlux(labels)}
	}
	if undone := pt.undone(live); undone != "" {
		return provider.Blockedf("the API server would take the patch, but %s", undone)
	}
	return nil
}

// undone says if the API server's answer to the patch has an old image.
func (pt *patch) undone(live *unstructured.Unstructured) string {
	for at, image := range imagesOf(live) {
		if c, changed := pt.images[at]; changed && sameVersion(image, c.from) && !sameVersion(image, c.to) {
			return fmt.Sprintf("an admission webhook keeps %s %s on %s", pt.kind, pt.name, image)
		}
	}
	return ""
}

// refusal turns the answer to a dry run into a block, unless trying again could help.
func (p *Provider) refusal(kind, name string, err error) error {
	switch {
	case lacksRight(err) && !p.leading.Load():
		return nil // a person who asks for a plan need not have the controller's rights
	case refused(err):
		return provider.Blockedf("the API server would refuse %s %s: %s", kind, name, discreet(kind, err))
	}
	return fmt.Errorf("trying %s %s: %s", kind, name, discreet(kind, err))
}

// refused reports whether the API server would answer the same again.
func refused(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsForbidden(err)
}

func lacksRight(err error) bool {
	return apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot ") && strings.Contains(err.Error(), " resource ")
}

// discreet is an API error without the values that it quotes: a whole pod template, or a Secret's data.
func discreet(kind string, err error) string {
	var status *apierrors.StatusError
	if !errors.As(err, &status) || lacksRight(err) {
		return err.Error()
	}
	var causes []string
	if details := status.ErrStatus.Details; details != nil && apierrors.IsInvalid(err) {
		for _, cause := range details.Causes {
			if cause.Field != "" && kind == "Secret" {
				causes = append(causes, cause.Field+" is not valid")
			} else if cause.Field != "" && cause.Field != "patch" {
				causes = append(causes, cause.Field+": "+strings.TrimSpace(cause.Message[strings.LastIndex(cause.Message, ": ")+1:]))
			} else if cause.Field == "patch" {
				causes = append(causes, "a field has the wrong type")
			}
		}
	}
	if len(causes) == 0 && kind == "Secret" {
		return string(status.ErrStatus.Reason)
	}
	return brief(cmp.Or(strings.Join(causes, "; "), err.Error()))
}

// brief makes a chart's or a server's words fit in an Event.
func brief(text string) string {
	return fmt.Sprintf("%.600s", strings.Join(strings.Fields(text), " "))
}

// disown drops Skeg's field manager, with which a later server-side apply would conflict.
func (pt *patch) disown(ctx context.Context, live *unstructured.Unstructured) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	data := kube.Disown(live.GetManagedFields())
	if data == nil || pt.watched {
		return nil
	}
	_, err := pt.client.Patch(ctx, pt.name, types.JSONPatchType, data, metav1.PatchOptions{FieldManager: kube.Manager})
	if apierrors.IsInvalid(err) {
		// The entry has moved, as when the object's controller has written its status.
		if live, err = pt.client.Get(ctx, pt.name, metav1.GetOptions{}); err == nil {
			if data = kube.Disown(live.GetManagedFields()); data != nil {
				_, err = pt.client.Patch(ctx, pt.name, types.JSONPatchType, data, metav1.PatchOptions{FieldManager: kube.Manager})
			}
		}
	}
	return err
}
