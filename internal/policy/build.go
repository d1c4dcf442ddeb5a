package policy

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"
)

const orderByName = "put a build number or a time in the tags, or deploy them by webhook"

// ByBuild returns the tags that were built after the running image, newest
// first. built holds one tag for each image other than the running one; a zero
// time is unknown. If the registry no longer has the running image, every tag
// counts as newer. The error says why build times cannot decide.
func ByBuild(runningBuilt time.Time, runningGone bool, built map[string]time.Time) ([]string, error) {
	if len(built) == 0 {
		return nil, nil
	}
	if runningGone {
		runningBuilt = time.Time{}
	} else if !usable(runningBuilt) {
		return nil, errors.New("the tags' names give no order and the running image has no usable build time: " + orderByName)
	}
	tags := slices.SortedFunc(maps.Keys(built), func(a, b string) int {
		if order := built[b].Compare(built[a]); order != 0 {
			return order
		}
		return cmp.Compare(a, b)
	})
	best, oldest := tags[0], tags[len(tags)-1]
	switch {
	case !usable(built[oldest]):
		return nil, fmt.Errorf("the tags' names give no order and %s has no usable build time: list it in ignoreTags, or %s", oldest, orderByName)
	case built[best].Equal(runningBuilt):
		return nil, fmt.Errorf("the tags' names give no order and %s has the same build time as the running image: %s", best, orderByName)
	case built[best].Before(runningBuilt):
		return nil, nil
	case len(tags) > 1 && built[best].Equal(built[tags[1]]):
		return nil, fmt.Errorf("the tags' names give no order and %s and %s have the same build time: %s", best, tags[1], orderByName)
	}
	return slices.DeleteFunc(tags, func(tag string) bool { return !built[tag].After(runningBuilt) }), nil
}

// usable is false for the fixed dates of reproducible builds: 1970 (ko, Jib, Nix) and 1980 (Buildpacks).
func usable(built time.Time) bool { return built.Year() > 2000 }
