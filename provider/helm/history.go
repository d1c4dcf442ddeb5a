package helm

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"helm.sh/helm/v3/pkg/release"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/resourceversion"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
)

// revision is what a record's labels say.
type revision struct {
	number          int
	status          release.Status
	resourceVersion string
	ours, applied   bool
}

func revisionOf(number int, meta *metav1.ObjectMeta) revision {
	text := strconv.Itoa(number)
	return revision{
		number:          number,
		status:          release.Status(meta.Labels["status"]),
		resourceVersion: meta.ResourceVersion,
		ours:            meta.Labels[oursLabel] == text,
		applied:         meta.Labels[appliedLabel] == text,
	}
}

// unfinished reports whether the revision is a pending one of Skeg's.
func (r revision) unfinished() bool { return r.ours && r.status.IsPending() }

// abandoned reports whether the revision is one of Skeg's that failed and changed nothing.
func (r revision) abandoned() bool { return r.ours && !r.applied && r.status == release.StatusFailed }

// revisions are those of one release, oldest first.
type revisions []revision

func (rs revisions) find(number int) (int, bool) {
	return slices.BinarySearchFunc(rs, number, func(r revision, number int) int { return cmp.Compare(r.number, number) })
}

// with adds or replaces a revision. The watch reports Skeg's own writes late, so older news is ignored.
func (rs revisions) with(r revision) revisions {
	i, found := rs.find(r.number)
	if !found {
		return slices.Insert(rs, i, r)
	}
	if order, err := resourceversion.CompareResourceVersion(r.resourceVersion, rs[i].resourceVersion); err != nil || order > 0 {
		rs[i] = r
	}
	return rs
}

func (rs revisions) without(number int) revisions {
	return slices.DeleteFunc(rs, func(r revision) bool { return r.number == number })
}

// latest is the zero revision if there is none.
func (rs revisions) latest() revision {
	if len(rs) == 0 {
		return revision{}
	}
	return rs[len(rs)-1]
}

// base is the revision that the cluster runs: the latest, but for Skeg's own that have changed nothing.
func (rs revisions) base() revision {
	for _, r := range slices.Backward(rs) {
		if !r.abandoned() && !r.unfinished() {
			return r
		}
	}
	return rs.latest()
}

// surplus lists the revisions beyond a limit, sparing those that the release depends on. Skeg's
// failed tries go first, lest they push out what a person could roll back to, and then the oldest.
func (rs revisions) surplus(limit int) (numbers []int) {
	base, latest := rs.base(), rs.latest()
	for _, abandoned := range []bool{true, false} {
		for _, r := range rs {
			if limit > 0 && len(rs)-len(numbers) > limit && r.abandoned() == abandoned && r != base && r != latest && r.status != release.StatusDeployed {
				numbers = append(numbers, r.number)
			}
		}
	}
	return numbers
}

// history is all that stays in memory of a release.
type history struct {
	revisions revisions
	// writing is true while Apply owns the release, and publishes it.
	writing bool
	snapshot
	setback setback
}

// setback spaces the tries after an upgrade has broken off. Each writes a revision, which the engine takes for news.
type setback struct {
	revision int64
	err      error
	until    time.Time
}

// snapshot is a release as the engine was last told it.
type snapshot struct {
	// shown was the latest revision then.
	shown  revision
	target *target.Target // nil without a keel: block
	images []settings.Image
	size   int // of the record
}
