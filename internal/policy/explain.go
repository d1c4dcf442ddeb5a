package policy

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Explain gives a verdict on every offered tag: the admitted ones in Rank's
// order, then the rest, those that people ask about first.
func (p *Policy) Explain(running string, offered, known []string) []Verdict {
	j := p.judge(running, offered, known)
	ranking := j.rank()
	verdicts := make([]Verdict, 0, len(offered))
	listed := make(map[string]bool, len(offered))
	var best subject
	for i, tag := range ranking.Tags {
		s, _ := j.screen(tag)
		var text string
		switch {
		case ranking.ByBuild && p.order == newest:
			text = "admitted; build time decides, as the order is newest"
		case ranking.ByBuild:
			text = "admitted; the tags differ in a commit hash, so build time decides"
		case i == 0:
			best, text = s, j.praise(&s, ranking.Tags[1:])
		default:
			text = j.runnerUp(&s, &best)
		}
		listed[tag] = true
		verdicts = append(verdicts, Verdict{tag, true, text + judgedAs(&s)})
	}

	type refusal struct {
		Verdict
		why reason
		key []byte
	}
	refusals := make([]refusal, 0, len(offered)-len(ranking.Tags))
	for _, tag := range offered {
		if listed[tag] {
			continue
		}
		listed[tag] = true
		s, why := j.weigh(tag)
		if why <= unordered {
			why = behindHash
		}
		refusals = append(refusals, refusal{Verdict{Tag: tag, Reason: j.refusal(&s, why) + judgedAs(&s)}, why, appendNatural(make([]byte, 0, 2*len(tag)+8), tag)})
	}
	slices.SortFunc(refusals, func(a, b refusal) int {
		return cmp.Or(cmp.Compare(a.why, b.why), bytes.Compare(b.key, a.key), strings.Compare(a.Tag, b.Tag))
	})
	for _, r := range refusals {
		verdicts = append(verdicts, r.Verdict)
	}
	return verdicts
}

func judgedAs(s *subject) string {
	if s.text == s.tag {
		return ""
	}
	return fmt.Sprintf(" (judged as %q)", s.text)
}

const byNameNotAge = "SemVer sorts pre-releases by their text, not their age, so an old build can come last; " +
	"set order: newest, or rank by a build number with filter and extract"

func (j *judge) praise(best *subject, others []string) string {
	text := fmt.Sprintf("the highest version that policy %s admits", j.Policy)
	if j.order != byVersion {
		text = fmt.Sprintf("the last in %s order that policy %s admits", j.order, j.Policy)
	}
	branches := j.sortedByWords(best, &j.running)
	for _, tag := range others[:min(len(others), 100)] {
		s, _ := j.screen(tag)
		branches = branches || j.sortedByWords(best, &s)
	}
	if branches {
		return text + ". " + byNameNotAge
	}
	return text
}

// sortedByWords reports whether two pre-releases of one version owe their order
// to words, such as branch names, that say nothing of which is newer.
func (j *judge) sortedByWords(a, b *subject) bool {
	if j.order != byVersion || a.version.numbers != b.version.numbers || a.version.suffix == "" || b.version.suffix == "" {
		return false
	}
	x, y := stem(a.version.suffix), stem(b.version.suffix)
	stage := func(words string) bool {
		return slices.Contains([]string{"alpha", "beta", "rc"}, strings.Trim(words, "-."))
	}
	return x != y && (!stage(x) || !stage(y)) && (j.kind == inRange || a.version.preRelease() || b.version.preRelease())
}

func (j *judge) runnerUp(s, best *subject) string {
	key, _ := j.appendKey(nil, s)
	bestKey, _ := j.appendKey(nil, best)
	switch {
	case bytes.Equal(key, bestKey) && s.hash == "":
		return "equal to " + best.tag + ", which is closer to the running tag's spelling"
	case j.sortedByWords(s, best):
		return "sorts below " + best.tag + ". " + byNameNotAge
	default:
		return "an update, but " + best.tag + " ranks higher"
	}
}

func (j *judge) refusal(s *subject, why reason) string {
	v, run, running := s.version, j.running.version, j.running.tag
	switch why {
	case isRunning:
		return "running now"
	case beyondStep:
		step := "minor"
		if v.number(0) != run.number(0) {
			step = "major"
		}
		return "a new " + step + " version, which policy " + string(j.kind) + " does not take"
	case outOfRange:
		if release := (version{numbers: v.numbers}); !v.plain() && release.within(j.versions) {
			return "to SemVer its suffix makes it a pre-release, which a range takes only if it names one, as >=1.0.0-0 does"
		}
		return "outside the range of policy " + j.String()
	case ignored:
		return "ignoreTags lists " + j.ignoring(s.tag)
	case otherSuffix:
		return j.suffixRefusal(v)
	case leavesVariant:
		return "not of the running variant, " + run.flavour().String()
	case entersVariant:
		return "of the variant " + v.flavour().String() + ", which the running tag is not"
	case lastResort:
		if j.tier(v)&suffixTier != 0 {
			return "it has a suffix, and the repository has versions with none"
		}
		return "its first number looks like a date or a hash, and the repository has ordinary versions"
	case jumps:
		return "its first number jumps from " + cmp.Or(run.number(0), "0") + " to " + v.number(0) + ", so it is a date or a hash, not an upgrade"
	case leadsDown:
		return "it ranks below a tag that is lower than the running " + running + ", which would be the next update"
	case equal:
		return "equal to the running " + running
	case behindHash:
		return "other tags rank higher by the part before their commit hash"
	case lower:
		return j.lowerRefusal(s)
	case notHash:
		return "it has no commit hash where the running " + running + " has one"
	case bareNumber:
		return "a bare number is a version only beside a running bare number"
	case notVersion:
		if j.kind == force {
			return "not a version; polling under force takes only higher versions, though a webhook may name any tag"
		}
		return "not a version"
	case notNumber:
		return "not a number, which order numerical needs; filter and extract can pick one out"
	case filtered:
		return "does not match the filter " + j.spec.Filter
	case unmatched:
		return "does not match " + j.String()
	case noRunningVersion:
		return "the running tag " + running + " is not a version, so policy " + string(j.kind) + " has nothing to compare with; run a version, or use force, glob: or regexp:"
	case following:
		return "policy force follows the digest of " + running + " here, and polls for no other tag"
	case signature:
		return "a signature or attestation, not an image"
	default:
		return "policy never takes no update"
	}
}

func (j *judge) suffixRefusal(v version) string {
	run := j.running.version
	name := func(v version) string { return cmp.Or(v.suffix+v.counterNames(), "none") }
	text := "its suffix (" + name(v) + ") is not the running tag's (" + name(run) + ")"
	if v.preRelease() || run.preRelease() {
		return text + "; policy all, or matchPreRelease: false, would allow that"
	}
	return text
}

func (j *judge) lowerRefusal(s *subject) string {
	switch running := j.running.tag; {
	case j.sortedByWords(s, &j.running):
		return "sorts below the running " + running + ". " + byNameNotAge
	case j.order == byVersion || j.order == newest || j.kind.stepwise() || j.kind == inRange:
		return "lower than the running " + running
	default:
		return "before the running " + running + " in " + string(j.order) + " order"
	}
}
