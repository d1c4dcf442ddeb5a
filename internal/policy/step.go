package policy

import "bytes"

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
	if !j.adrift && v.jumpsFrom(run) {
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
	if v.jumpsFrom(j.running.version) {
		tier |= dateTier
	}
	if j.kind.stepwise() && j.kind != all && j.spec.MatchPreRelease && !v.plain() {
		tier |= suffixTier
	}
	return tier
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
