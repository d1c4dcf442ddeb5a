package kubernetes

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"

	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

const (
	updateTime  = "keel.sh/update-time"
	changeCause = "kubernetes.io/change-cause"
	// requestTimeout allows for admission webhooks, which may take 30 s.
	requestTimeout = 40 * time.Second
)

// Check implements provider.Writer. Only the patch itself could tell, and it changes nothing when refused.
func (*Provider) Check(context.Context, provider.Change) error { return nil }

// Apply implements provider.Writer.
func (p *Provider) Apply(ctx context.Context, change provider.Change) (provider.Result, error) {
	t := change.Target
	var patched runtime.Object
	err := p.cluster.Writes.Do(ctx, func() error {
		// The wait for the lane may have been long.
		w := p.get(t.ID)
		if w == nil || w.target.UID != t.UID || w.target.Settings != t.Settings {
			return provider.ErrStale
		}
		patch, err := w.patch(change, time.Now())
		if err == nil {
			patched, err = p.send(ctx, t.ID, types.JSONPatchType, patch)
		}
		return err
	})
	if err != nil {
		return provider.Result{}, classify(err)
	}
	o, err := shape(patched)
	if err != nil {
		return provider.Result{}, err
	}
	w := trim(p.parser, o)
	if _, ahead := p.keep(w, false); ahead {
		p.chores.note(t.ID, kube.Disown(o.meta.ManagedFields))
	}
	for _, m := range change.Moves {
		// An admission webhook can accept a patch and put the old image back.
		if slot, _ := w.target.Slot(m.Slot); slot.Ref.Same(m.From) && !m.From.Same(m.To) {
			return provider.Result{}, &provider.BlockedError{
				Reason: fmt.Sprintf("the API server accepted the patch, but %s still has %s: an admission webhook undoes the change; mend that and resume", m.Slot, m.From),
				Costly: true, // the update time alone restarts the pods
			}
		}
	}
	return provider.Result{Stage: target.Rolling, Target: w.target}, nil
}

func (p *Provider) send(ctx context.Context, id target.ID, pt types.PatchType, patch []byte) (runtime.Object, error) {
	k, ok := p.kind(id)
	if !ok {
		return nil, fmt.Errorf("%s is not a workload", id)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return k.client(p.cluster, id.Namespace()).patch(ctx, id.Name(), pt, patch)
}

// classify tells a patch that came too late from one that was refused, and from one that may be tried again.
func classify(err error) error {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	if !ok {
		return err
	}
	s := status.ErrStatus
	// A failed test is the one refusal that names no object and no webhook.
	failedTest := s.Code == http.StatusUnprocessableEntity && (s.Details == nil || s.Details.Name == "") && !strings.Contains(s.Message, "admission")
	switch {
	case failedTest || apierrors.IsNotFound(err) || apierrors.IsConflict(err):
		return provider.ErrStale
	case apierrors.IsForbidden(err) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
		return provider.Blockedf("the API server refused the patch: %s", s.Message)
	}
	return fmt.Errorf("patching: %w", err)
}

// patch is a JSON Patch that changes the images and Keel's annotations, and
// fails unless each image is still the one decided on.
func (w *workload) patch(change provider.Change, now time.Time) ([]byte, error) {
	t := w.target
	ops := []kube.PatchOp{kube.StringOp("test", "/metadata/uid", t.UID)}
	for _, m := range change.Moves {
		item, field, slot := w.locate(m.Slot)
		if item == "" || slot.Ref != m.From {
			return nil, provider.ErrStale
		}
		ops = append(ops,
			kube.StringOp("test", item+"/name", slot.Name),
			kube.StringOp("test", item+field, m.From.String()),
			kube.StringOp("replace", item+field, m.To.String()))
	}
	first := change.Moves[0]
	version := func(tag, digest string) string {
		if digest == "" {
			return tag
		}
		return tag + " (" + digest + ")"
	}
	cause := "update"
	if change.Undo {
		cause = "rollback"
	}
	template := "/spec/template/metadata/annotations"
	if t.ID.Kind() == target.CronJob {
		template = "/spec/jobTemplate/metadata/annotations"
	}
	ops = append(ops, ensureMap(template, w.templateAnnotated)...)
	ops = append(ops, ensureMap("/metadata/annotations", w.annotated)...)
	ops = append(ops,
		kube.StringOp("add", pointer(template, updateTime), now.Round(0).String()),
		kube.StringOp("add", pointer("/metadata/annotations", changeCause), fmt.Sprintf("keel automated %s, version %s -> %s [%s]",
			cause, version(first.From.Version(), first.FromDigest), version(first.To.Version(), first.Digest), now.Format(time.RFC3339))))
	digest := pointer("/metadata/annotations", target.DigestAnnotation)
	if ops = append(ops, kube.StringOp("add", digest, first.Digest)); first.Digest == "" {
		ops = append(ops, kube.PatchOp{Op: "remove", Path: digest})
	}
	return json.Marshal(ops)
}

// locate returns the JSON pointers of a slot's list item, and of the image within it.
func (w *workload) locate(key string) (item, field string, slot target.Slot) {
	slots := w.target.Slots
	at := slices.IndexFunc(slots, func(s target.Slot) bool { return s.Key() == key })
	if at < 0 {
		return "", "", slot
	}
	slot = slots[at]
	index := at - slices.IndexFunc(slots, func(s target.Slot) bool { return s.Kind == slot.Kind })
	if slot.Kind == target.ImageVolume {
		index = w.volumes[index]
	}
	list, path := imagePath(slot.Kind)
	return fmt.Sprintf("/%s/%s/%d", strings.Join(podPath(w.target.ID.Kind()), "/"), list, index), "/" + strings.Join(path, "/"), slot
}

// ensureMap makes a map that is absent, and fails the patch if someone else has made it meanwhile.
func ensureMap(path string, exists bool) []kube.PatchOp {
	if exists {
		return nil
	}
	return []kube.PatchOp{{Op: "test", Path: path, Value: json.RawMessage("null")}, {Op: "add", Path: path, Value: json.RawMessage("{}")}}
}

func pointer(parent, key string) string { return parent + "/" + strings.ReplaceAll(key, "/", "~1") }

// Edit sets a workload's annotations, removing those given as empty, and deletes
// the labels of the same names so that they cannot disagree.
func (p *Provider) Edit(ctx context.Context, id target.ID, annotations map[string]string) error {
	var patch struct {
		Metadata struct {
			Annotations map[string]*string `json:"annotations"`
			Labels      map[string]*string `json:"labels"`
		} `json:"metadata"`
	}
	m := &patch.Metadata
	m.Annotations, m.Labels = map[string]*string{}, map[string]*string{}
	for key, value := range annotations {
		if m.Annotations[key], m.Labels[key] = &value, nil; value == "" {
			m.Annotations[key] = nil
		}
	}
	raw, err := json.Marshal(patch)
	if err == nil {
		_, err = p.send(ctx, id, types.MergePatchType, raw)
	}
	return err
}
