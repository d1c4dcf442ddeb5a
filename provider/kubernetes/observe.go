package kubernetes

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/rollout"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// users lists the workloads of a target that use one of the images' repositories.
func (p *Provider) users(t *target.Target, images ...registry.Ref) (found []*workload) {
	ids := t.Members
	if t.ID.Kind() != target.Release {
		ids = []target.ID{t.ID}
	}
	for _, id := range ids {
		if w := p.get(id); w != nil && slices.ContainsFunc(images, w.uses) {
			found = append(found, w)
		}
	}
	return found
}

func (w *workload) uses(image registry.Ref) bool {
	return slices.ContainsFunc(w.target.Slots, func(s target.Slot) bool { return s.Ref.Repository == image.Repository })
}

func (w *workload) names(image registry.Ref) bool {
	return slices.ContainsFunc(w.target.Slots, func(s target.Slot) bool { return s.Ref.Same(image) })
}

// Rollout implements provider.Observer.
func (p *Provider) Rollout(t *target.Target, images []registry.Ref) rollout.Status {
	users := p.users(t, images...)
	var statuses []rollout.Status
	for _, image := range images {
		// The watch may not have shown a release's write yet.
		if len(users) > 0 && !shown(t, users, image) {
			statuses = append(statuses, rollout.Status{Phase: rollout.Absent, Detail: "the workload does not name " + image.String(), Progress: -1 << 20})
		}
	}
	for _, w := range users {
		if slices.ContainsFunc(images, w.names) {
			statuses = append(statuses, p.rolloutOf(w))
		}
	}
	return rollout.Join(statuses)
}

// shown reports whether an image is in every workload that is meant to have it.
func shown(t *target.Target, users []*workload, image registry.Ref) bool {
	if t.ID.Kind() != target.Release {
		return users[0].names(image)
	}
	return !slices.ContainsFunc(users, func(w *workload) bool {
		return slices.ContainsFunc(t.MemberImages[w.target.ID], image.Same) && !w.names(image)
	})
}

func (p *Provider) rolloutOf(w *workload) rollout.Status {
	p.mu.RLock()
	defer p.mu.RUnlock()
	if driver := p.driven[w.target.ID]; driver != nil {
		return driver.argo.rollout.Judge(w.target.Generation)
	}
	return w.rollout
}

// Platforms implements provider.Observer.
func (p *Provider) Platforms(t *target.Target, repository registry.Repository) (platforms []registry.Platform) {
	for _, w := range p.users(t, registry.Ref{Repository: repository}) {
		for _, platform := range p.nodes.platformsFor(w.placement) {
			if !slices.Contains(platforms, platform) {
				platforms = append(platforms, platform)
			}
		}
	}
	return platforms
}

// pods visits a workload's pods that run one of the images, with the containers that do.
func (p *Provider) pods(ctx context.Context, w *workload, images []registry.Ref, visit func(pod *corev1.Pod, containers []string)) error {
	if w.selector == "" {
		return nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	select {
	case p.podReads <- struct{}{}:
		defer func() { <-p.podReads }()
	case <-ctx.Done():
		return ctx.Err()
	}
	_, err := kube.List(ctx, p.cluster.Client.Core.Pods(w.target.ID.Namespace()), w.selector, func(o runtime.Object) {
		pod := o.(*corev1.Pod)
		var containers []string
		match := func(name, image string) {
			if ref, err := registry.ParseRef(image); err == nil && slices.ContainsFunc(images, ref.Same) {
				containers = append(containers, name)
			}
		}
		for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
			match(c.Name, c.Image)
		}
		for _, v := range pod.Spec.Volumes {
			if v.Image != nil {
				match("", v.Image.Reference)
			}
		}
		if len(containers) > 0 && pod.Status.Phase != corev1.PodFailed && pod.Status.Phase != corev1.PodSucceeded {
			visit(pod, containers)
		}
	})
	if err != nil {
		return fmt.Errorf("listing the pods of %s: %w", w.target.ID, err)
	}
	return nil
}

// Pulled implements provider.Observer.
func (p *Provider) Pulled(ctx context.Context, t *target.Target, image registry.Ref) (digests []string, _ error) {
	for _, w := range p.users(t, image) {
		err := p.pods(ctx, w, []registry.Ref{image}, func(pod *corev1.Pod, containers []string) {
			for _, c := range slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses) {
				// A bare config digest, or a digest under another name, says nothing about this repository.
				id, err := registry.ParseRef(strings.TrimPrefix(c.ImageID, "docker-pullable://"))
				if err == nil && id.Repository == image.Repository && id.Digest != "" && pod.DeletionTimestamp == nil &&
					slices.Contains(containers, c.Name) && !slices.Contains(digests, id.Digest) {
					digests = append(digests, id.Digest)
				}
			}
		})
		// Without the right to list pods there are none to go by.
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
	}
	return digests, nil
}

// Diagnose implements provider.Observer.
func (p *Provider) Diagnose(ctx context.Context, t *target.Target, images []registry.Ref) (cause string, _ error) {
	for _, w := range p.users(t, images...) {
		err := p.pods(ctx, w, images, func(pod *corev1.Pod, _ []string) {
			if cause == "" {
				cause = rollout.Trouble(pod)
			}
		})
		if err != nil || cause != "" {
			return cause, err
		}
	}
	return "", nil
}

// Unstick implements provider.Observer.
func (p *Provider) Unstick(ctx context.Context, t *target.Target, images []registry.Ref, failed bool) error {
	for _, w := range p.users(t, images...) {
		// Until the controller has seen the new template, it would make the same pod again.
		if w.target.ID.Kind() != target.StatefulSet || w.revision == "" {
			continue
		}
		var stuck []metav1.ObjectMeta
		err := p.pods(ctx, w, images, func(pod *corev1.Pod, _ []string) {
			owner := metav1.GetControllerOf(pod)
			if owner != nil && string(owner.UID) == w.target.UID && pod.Labels["controller-revision-hash"] != w.revision &&
				!rollout.Ready(pod) && pod.DeletionTimestamp == nil && (failed || rollout.Trouble(pod) != "") {
				stuck = append(stuck, metav1.ObjectMeta{Name: pod.Name, UID: pod.UID})
			}
		})
		if err != nil {
			return err
		}
		for _, pod := range stuck {
			err := p.cluster.Client.Core.Pods(w.target.ID.Namespace()).Delete(ctx, pod.Name, *metav1.NewPreconditionDeleteOptions(string(pod.UID)))
			if err != nil && !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
				return fmt.Errorf("%s waits on its broken pod %s, which must be deleted: %w", w.target.ID, pod.Name, err)
			}
			p.log.Info("deleted a broken pod that its StatefulSet was waiting on", "target", t.ID, "pod", pod.Name)
		}
	}
	return nil
}
