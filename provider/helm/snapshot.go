package helm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"helm.sh/helm/v3/pkg/release"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider/kubernetes"
	"github.com/skeg-sh/skeg/registry"
)

// Flux's helm-controller puts these labels on every object that it installs.
const (
	fluxName      = "helm.toolkit.fluxcd.io/name"
	fluxNamespace = "helm.toolkit.fluxcd.io/namespace"
)

// describe is the release as it is when it runs a revision.
func (p *Provider) describe(c *contents) snapshot {
	if c.settings == nil {
		return snapshot{}
	}
	namespace := c.id.Namespace()
	reaches := func(other string) bool { return other == "" || other == namespace || p.trusts(namespace) }
	t := &target.Target{ID: c.id, UID: c.info.FirstDeployed.UTC().Format(time.RFC3339Nano), Settings: c.settings, MemberImages: map[target.ID][]registry.Ref{}}
	noteFlux := func(labels map[string]string) {
		if labels[fluxName] != "" {
			t.Labels = map[string]string{fluxName: labels[fluxName], fluxNamespace: labels[fluxNamespace]}
		}
	}
	noteFlux(c.meta.Labels)
	for _, d := range c.documents {
		for i, object := range d.head.flat() {
			noteFlux(object.Metadata.Labels)
			if kind, ok := workloadKind(object.APIVersion, object.Kind); ok && d.hook == nil && reaches(object.Metadata.Namespace) {
				member := target.NewID(kind, cmp.Or(object.Metadata.Namespace, namespace), object.Metadata.Name)
				t.Members = append(t.Members, member)
				for _, u := range d.uses {
					if u.field && u.item == i {
						t.MemberImages[member] = append(t.MemberImages[member], u.ref)
					}
				}
			}
		}
	}
	for _, s := range c.slots {
		pulledIn := s.uses[0].document.head.Metadata.Namespace
		if pulledIn == "" || !reaches(pulledIn) {
			pulledIn = namespace
		}
		access := kubernetes.PodAccess(pulledIn, s.uses[0].pod)
		access.Extra = s.ImagePullSecret
		t.Slots = append(t.Slots, target.Slot{
			Name: s.Slot, Kind: target.Value, Ref: s.ref, Access: access, ReleaseNotes: s.ReleaseNotes,
			Reapplied: !strings.HasPrefix(strings.ToLower(c.info.Description), "rollback"),
		})
	}
	if c.settings.Managed {
		t.Blocked = c.problem
	}
	if t.Labels != nil && writesHere(t) {
		t.Blocked = ownedByFlux(t.Labels)
	}
	return snapshot{target: t, images: c.images, size: c.size}
}

func ownedByFlux(labels map[string]string) string {
	return fmt.Sprintf("Flux's helm-controller owns this release (HelmRelease %s/%s) and would undo an upgrade: set keel.writeBack to change it in Git",
		labels[fluxNamespace], labels[fluxName])
}

func writesHere(t *target.Target) bool {
	return t.Settings.Managed && t.Settings.Git.WriteBack == settings.Direct
}

// at adds what the release's latest revision says, which need not be the one that it runs.
func (s snapshot) at(latest revision) snapshot {
	s.shown = latest
	if s.target == nil {
		return s
	}
	t := *s.target
	s.target, t.Generation = &t, int64(latest.number)
	switch {
	case latest.status == release.StatusDeployed:
	case latest.status != release.StatusFailed:
		t.Busy = fmt.Sprintf("revision %d of the release is %s", latest.number, latest.status)
	case !latest.ours && writesHere(&t):
		t.Blocked = cmp.Or(t.Blocked, fmt.Sprintf(
			"revision %d failed, and an upgrade would deploy its chart and values: run helm rollback, or helm upgrade with a fix", latest.number))
	}
	return s
}

// unreadable is a release of which only the name is known. It may have a keel: block, so it is shown.
func unreadable(id target.ID, latest revision, before *target.Target, cause error) snapshot {
	t := &target.Target{ID: id, Generation: int64(latest.number), Settings: &settings.Settings{Managed: true}, Blocked: cause.Error()}
	if before != nil {
		t.UID, t.Members = before.UID, before.Members
	}
	return snapshot{shown: latest, target: t}
}

// workloadKind is the kind of target that an object is, if any.
func workloadKind(apiVersion, kind string) (target.Kind, bool) {
	group, _, _ := strings.Cut(apiVersion, "/")
	k := target.Kind(strings.ToLower(kind))
	return k, slices.Contains([]string{"apps", "batch", "argoproj.io"}, group) && k != target.Release && slices.Contains(target.Kinds(), k)
}
