package helm

import (
	"cmp"
	"context"
	"maps"
	"path"
	"slices"
	"strconv"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/skeg-sh/skeg/internal/rollout"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
)

type imageChange struct{ from, to registry.Ref }

func changedImages(from, to object) map[string]imageChange {
	changes, after := map[string]imageChange{}, imagesOf(to.Unstructured)
	for at, before := range imagesOf(from.Unstructured) {
		if now, ok := after[at]; ok && now != before {
			changes[at] = imageChange{before, now}
		}
	}
	return changes
}

// imagesOf lists the image fields of an object's spec by their paths, in which containers go by name.
func imagesOf(o *unstructured.Unstructured) map[string]registry.Ref {
	images := map[string]registry.Ref{}
	var walk func(node any, at valuePath)
	walk = func(node any, at valuePath) {
		switch node := node.(type) {
		case values:
			if ref, err := registry.ParseRef(valuePath{"image"}.text(node)); err == nil {
				images[at.String()] = ref
			}
			for key, value := range node {
				walk(value, append(at, key))
			}
		case []any:
			for i, item := range node {
				walk(item, append(at, cmp.Or(valuePath{"name"}.text(item), strconv.Itoa(i))))
			}
		}
	}
	walk(o.Object["spec"], valuePath{"spec"})
	return images
}

// sameVersion allows for admission webhooks, which may point an image at a mirror or pin it.
func sameVersion(live, stored registry.Ref) bool {
	if live.Digest != "" && stored.Digest != "" {
		return live.Digest == stored.Digest
	}
	return stored.Digest == "" && live.Version() == stored.Version()
}

// checkHands blocks a change that would undo what a person has done to a workload behind Helm's back.
func (p *Provider) checkHands(ctx context.Context, change provider.Change, patches []*patch) error {
	var running []registry.Ref
	for _, move := range change.Moves {
		running = append(running, move.From)
	}
	// In these phases the watch has seen the release's images in its workloads, which spares the reads.
	if phase := p.Workloads.Rollout(change.Target, running).Phase; phase == rollout.Healthy || phase == rollout.Progressing {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for _, pt := range patches {
		if !pt.workload || len(pt.images) == 0 {
			continue
		}
		live, err := pt.client.Get(ctx, pt.name, metav1.GetOptions{})
		if apierrors.IsNotFound(err) || apierrors.IsForbidden(err) {
			continue // the dry run says what matters
		} else if err != nil {
			return err
		}
		images := imagesOf(live)
		for _, at := range slices.Sorted(maps.Keys(pt.images)) {
			image, kept := images[at]
			if !kept {
				// A patch would bring the container back with nothing but its image.
				return provider.Blockedf("someone has removed %s from %s %s: run helm upgrade, which makes the release and the cluster agree", at, pt.kind, pt.name)
			}
			if stands(change, image, pt.images[at]) {
				return provider.Blockedf("someone has set %s in %s %s without Helm, and Skeg would replace it with %s: run helm upgrade with the image that should run",
					image, pt.kind, pt.name, pt.images[at].to)
			}
		}
	}
	return nil
}

// stands reports whether a live image is a person's that must stay. Only an upgrade that does not go down replaces one.
func stands(change provider.Change, live registry.Ref, c imageChange) bool {
	if sameVersion(live, c.from) || sameVersion(live, c.to) {
		return false
	}
	if change.Undo || path.Base(live.Name) != path.Base(c.to.Name) {
		return true
	}
	for _, move := range change.Moves {
		if policy := change.Target.Settings.For(move.Slot).Policy; policy != nil && move.To.Tag == c.to.Tag {
			order, ordered := policy.Compare(live.Version(), c.to.Version())
			return ordered && order > 0
		}
	}
	return false
}
