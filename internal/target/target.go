package target

import (
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/registry"
)

// DigestAnnotation holds the digest of the latest update on a workload.
const DigestAnnotation = "keel.sh/digest"

// Target is a workload or a Helm release at one moment. Snapshots are shared,
// so a change makes a new one.
type Target struct {
	ID ID
	// UID tells a re-created target from its namesake.
	UID string
	// Generation only rises for one UID: a workload's generation, a release's revision.
	Generation int64

	Settings *settings.Settings // never nil
	// Slots holds every image, tracked or not.
	Slots []Slot

	Labels, Annotations map[string]string
	Replicas            Replicas

	// Owner is the release that installed a workload.
	Owner ID
	// Members are a release's workloads.
	Members []ID
	// MemberImages lists the images that the release's manifest gives each of them.
	MemberImages map[ID][]registry.Ref

	// Blocked is why the provider cannot update the target until someone acts.
	Blocked string
	// Busy is an operation of someone else's that Skeg waits for.
	Busy string
}

// Replicas are a workload's pod counts.
type Replicas struct{ Total, Updated, Ready, Available, Unavailable int32 }

// SlotKind is the sort of place that holds an image.
type SlotKind uint8

// The kinds of slot.
const (
	Container SlotKind = iota
	InitContainer
	ImageVolume
	Value // an entry of a release's keel.images
)

// Slot is one place in a target that names an image.
type Slot struct {
	// Name is the container's or volume's name, or the values path of the repository.
	Name string
	Kind SlotKind
	// Ref is the image. If it cannot be read, only Name is set.
	Ref    registry.Ref
	Access registry.Access
	// Noted is the digest that an earlier update of this tag left in the annotations.
	Noted string
	// PullAlways is true where a restart alone fetches a re-pushed tag.
	PullAlways bool
	// Reapplied is true if a manifest, not a person, last set the image.
	Reapplied    bool
	ReleaseNotes string
}

// Key is unique within a target: a volume may share its name with a container.
func (s Slot) Key() string {
	if s.Kind == ImageVolume {
		return "volume/" + s.Name
	}
	return s.Name
}

// Slot finds a slot by its key.
func (t *Target) Slot(key string) (Slot, bool) {
	for _, slot := range t.Slots {
		if slot.Key() == key {
			return slot, true
		}
	}
	return Slot{}, false
}

// Tracked returns the slots that the settings monitor and give a policy.
func (t *Target) Tracked() []Slot {
	var tracked []Slot
	s := t.Settings
	for _, slot := range t.Slots {
		switch {
		case s.For(slot.Name).Policy == nil:
		case slot.Kind == InitContainer && !s.InitContainers:
		case slot.Kind == ImageVolume && !s.ImageVolumes:
		case slot.Kind != Value && s.Monitor != nil && !s.Monitor.MatchString(slot.Name):
		default:
			tracked = append(tracked, slot)
		}
	}
	return tracked
}

// Problems lists the settings that block the target.
func (t *Target) Problems() []settings.Problem {
	if len(t.Settings.PerContainer) == 0 || t.ID.Kind() == Release {
		return t.Settings.Problems
	}
	names := make([]string, len(t.Slots))
	for i, slot := range t.Slots {
		names[i] = slot.Name
	}
	return slices.Concat(t.Settings.Problems, t.Settings.Strays(names))
}

// After is the target that must run an image first, if any.
func (t *Target) After() ID {
	return ID(strings.Replace(t.Settings.After, "//", "/"+t.ID.Namespace()+"/", 1))
}
