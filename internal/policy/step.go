package policy

import (
	"bytes"
	"slices"
)

// asVersion judges a tag under a policy or an order that needs versions.
func (j *judge) asVersion(s *subject) reason {
	if why := j.readable(s); why != admitted {
		return why
	}
	v, run := s.version, j.running.version
	standing := admitted
	if run.valid() {
		if standing = j.againstVersion(s); standing > unordered {
			return standing
		}
	}
	if !j.adrift && j.jumps(v) {
		return jumps
	}
	if why := j.limit(s); why != admitted {
		return why
	}
	if j.adrift && j.tier(v) > 0 && j.tier(v) > j.firstTier() {
		return lastResort
	}
	return standing
}

// readable reports whether a tag counts as a version beside the running one.
func (j *judge) readable(s *subject) reason {
	v, run := s.version, j.running.version
	switch {
	case j.kind.stepwise() && !run.valid() && j.running.tag != "latest":
		return noRunningVersion
	case !v.valid(), v.loose && !run.loose:
		return notVersion
	case v.bare() && !run.bare():
		return bareNumber
	default:
		return admitted
	}
}

// againstVersion keeps a version from going down, whatever the order.
func (j *judge) againstVersion(s *subject) reason {
	run := j.running.version
	if j.order != byVersion && run.preRelease() {
		// Another order is asked for because names misjudge pre-releases.
		if j.kind == inRange || bytes.Equal(appendNumbers(nil, s.version), appendNumbers(nil, run)) {
			return admitted
		}
	}
	if j.kind != inRange && run.describes(s.version) {
		return lower
	}
	j.scratch = j.appendVersionOf(j.scratch[:0], s)
	return j.against(s, j.scratch, j.versionFloor)
}

// limit applies the policy's own bounds to a version.
func (j *judge) limit(s *subject) reason {
	v, run := s.version, j.running.version
	switch {
	case j.kind == inRange && !v.within(j.versions):
		return outOfRange
	case j.kind == all:
		return j.variantLimit(v)
	case !j.kind.stepwise() || !run.valid():
		return admitted
	case j.spec.MatchPreRelease && (v.suffix != run.suffix || v.counterNames() != run.counterNames()):
		return otherSuffix
	case j.kind != major && v.number(0) != run.number(0), j.kind == patch && v.number(1) != run.number(1):
		return beyondStep
	default:
		return admitted
	}
}

func (j *judge) variantLimit(v version) reason {
	from, to := j.running.version.flavour(), v.flavour()
	switch {
	case from == to:
		return admitted
	case from.wellKnown() || j.isVariant(from):
		return leavesVariant
	case j.isVariant(to):
		return entersVariant
	default:
		return admitted
	}
}

// variant records the first version seen with a flavour, and whether another has it too.
type variant struct {
	first  version
	recurs bool
}

func (j *judge) isVariant(f flavour) bool {
	if f == (flavour{}) {
		return false
	}
	if j.variants == nil {
		j.variants = map[flavour]variant{}
		for tag := range j.everyTag() {
			if j.source != nil {
				tag, _ = j.match(tag)
			}
			v := parseVersion(tag)
			if v.plain() {
				continue
			}
			its := v.flavour()
			if seen, found := j.variants[its]; !found {
				j.variants[its] = variant{first: v}
			} else if !seen.recurs && (seen.first.numbers != v.numbers || seen.first.counter != v.counter) {
				j.variants[its] = variant{recurs: true}
			}
		}
	}
	return j.variants[f].recurs
}

// The marks against a version when there is no running one to go by.
const (
	dateTier = 1 << iota
	suffixTier
)

// tier is zero for the versions to take first from a tag such as latest.
func (j *judge) tier(v version) int {
	tier := 0
	if j.jumps(v) {
		tier |= dateTier
	}
	if j.shuns(v) {
		tier |= suffixTier
	}
	return tier
}

// shuns reports whether a suffix counts against a version where there is no running one to match.
func (j *judge) shuns(v version) bool {
	return j.kind.stepwise() && j.kind != all && j.spec.MatchPreRelease && !v.plain()
}

// jumps reports whether a first number is a date or a hash: ten times the running one,
// and ten times any that lesser updates lead to. From 150, with 1400 on offer, 9000
// would be the next update anyway, and going there at once saves a rollout.
func (j *judge) jumps(v version) bool {
	if !v.jumpsFrom(j.running.version) {
		return false
	}
	if j.reach == nil {
		j.reach = j.climb()
	}
	return v.jumpsFrom(j.reach[v.bare()])
}

// climb finds the highest version that updates reach without a jump: by bare numbers alone, and by any.
func (j *judge) climb() map[bool]version {
	var steps []version
	for tag := range j.everyTag() {
		s, why := j.screen(tag)
		// Only a first number above 100 brings 1000 nearer.
		if v := s.version; why == admitted && len(v.number(0)) > 2 && j.readable(&s) == admitted && j.limit(&s) == admitted && (!j.adrift || !j.shuns(v)) {
			steps = append(steps, v)
		}
	}
	slices.SortFunc(steps, version.compareFirst)
	reach := map[bool]version{false: j.running.version, true: j.running.version}
	for _, step := range steps {
		for bare, top := range reach {
			if (!bare || step.bare()) && !step.jumpsFrom(top) && step.compareFirst(top) > 0 {
				reach[bare] = step
			}
		}
	}
	return reach
}

// firstTier is the best tier that the repository has.
func (j *judge) firstTier() int {
	if j.bestTier < 0 {
		j.bestTier = dateTier | suffixTier
		for tag := range j.everyTag() {
			if s, why := j.screen(tag); why == admitted && j.readable(&s) == admitted && j.limit(&s) == admitted {
				if j.bestTier = min(j.bestTier, j.tier(s.version)); j.bestTier == 0 {
					break
				}
			}
		}
	}
	return j.bestTier
}
