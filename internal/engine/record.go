package engine

import (
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

const records store.Table[record] = "targets"

// Bounds on what one slot remembers.
const (
	maxPushes = 128
	maxListed = 64
	maxLeft   = 32
	maxHolds  = 32
	maxRuns   = 64
)

// record is what the store keeps about one target: all that cannot be read
// again from the cluster or the registry.
type record struct {
	UID   string                 `json:"uid"`
	Slots map[string]*slotRecord `json:"slots,omitempty"`
	// Offered is the time of the latest delivery taken in, so that a restart offers none twice.
	Offered time.Time `json:"offered,omitzero"`

	// Intent is a write that may or may not have reached the cluster.
	Intent *update `json:"intent,omitempty"`
	Update *update `json:"update,omitempty"`

	// Moot is a pull request that must be closed, as merging it would no longer be an update.
	Moot *update `json:"moot,omitempty"`

	Pause *pause `json:"pause,omitempty"`
	// Reverts are the recent times that a manifest undid an update.
	Reverts []time.Time `json:"reverts,omitempty"`
	Runs    []gate.Run  `json:"runs,omitempty"`
	// Told is the latest standing reason in the journal, so that it is given once.
	Told string `json:"told,omitempty"`
}

type slotRecord struct {
	// Image is the slot as last seen, and Digest what it stands for, if known.
	Image  registry.Ref `json:"image"`
	Digest string       `json:"digest,omitempty"`
	// Tag is the tag found for an Image that has only a digest.
	Tag string `json:"tag,omitempty"`
	// Wrote is Skeg's move that led to Image, made at WroteAt.
	Wrote   *target.Move `json:"wrote,omitempty"`
	WroteAt time.Time    `json:"wroteAt,omitzero"`
	// Offered is when the image of that move was offered.
	Offered time.Time `json:"wroteOffered,omitzero"`
	// Policy is the key of the policy that Pushes were last judged by.
	Policy string `json:"policy,omitempty"`
	// Built is the build time of the running image, kept in case the registry deletes it.
	Built sighting `json:"built,omitzero"`
	// Left lists the tags, or the digests of one tag, that Skeg moved away from. Going back to one is a revert.
	Left []string `json:"left,omitempty"`

	Pushes []target.Push `json:"pushes,omitempty"` // oldest first
	// Listed is the best of the last poll, which stay on offer across a restart.
	Listed []string   `json:"listed,omitempty"`
	Seen   []sighting `json:"seen,omitempty"` // oldest first
	Holds  []hold     `json:"holds,omitempty"`

	reads
}

// reads is what a slot has learnt from its registry. It is not stored.
type reads struct {
	list     *registry.TagList
	polledAt time.Time
	question *question // the poll that is out
	pollErr  error
	answered time.Time
	ranked   rankKey
	ranking  policy.Ranking
	built    map[string]buildTime
	running  runningBuild
	// checked holds the latest look at each tag that is on offer.
	checked map[string]look
	// searched is the list in which the tag of a bare digest was not found.
	searched *registry.TagList
}

// sighting is when a digest was first seen behind a tag.
type sighting struct {
	Tag    string    `json:"tag"`
	Digest string    `json:"digest"`
	At     time.Time `json:"at"`
}

// hold keeps a version, and all below it, from being deployed.
type hold struct {
	Tag    string    `json:"tag"`
	Digest string    `json:"digest,omitempty"`
	At     time.Time `json:"at"`
	// Offered is when the version was offered. Where names give no order, later offers are newer.
	Offered time.Time `json:"offered,omitzero"`
	// Kept is the tag that ran before, or was gone back to. It may always return.
	Kept string `json:"kept,omitempty"`
	// Ceiling stands in for a Tag that the policy does not reach: the best that it did reach then.
	Ceiling string `json:"ceiling,omitempty"`
	// Faulty is true if the digest is to blame, not the version: a new one under the same tag may go.
	Faulty bool `json:"faulty,omitempty"`
	// Why follows the version in a sentence, as in "failed its rollout".
	Why string `json:"why"`
}

type pause struct {
	By    string    `json:"by"`
	Until time.Time `json:"until,omitzero"`
}

// pending returns the update if it is in Git and not yet in the cluster.
func (r *record) pending() *target.Update {
	if u := r.Update; u != nil && (u.Stage == target.Proposed || u.Stage == target.Committed) {
		return new(u.Update)
	}
	return nil
}

// pushed reports whether any push is on offer.
func (r *record) pushed() bool {
	for _, sr := range r.Slots {
		if len(sr.Pushes) > 0 {
			return true
		}
	}
	return false
}

// slot returns a slot's record, starting one for a new slot or repository.
func (r *record) slot(s target.Slot) (sr *slotRecord, fresh bool) {
	if sr = r.Slots[s.Key()]; sr != nil && sr.Image.Repository == s.Ref.Repository {
		return sr, false
	}
	if r.Slots == nil {
		r.Slots = map[string]*slotRecord{}
	}
	sr = &slotRecord{Image: s.Ref}
	r.Slots[s.Key()] = sr
	return sr, true
}

// hold adds a hold. A version that Skeg wrote has used up its offer, so it is
// offered again: the target then shows as held, and resume has something to release.
func (s *slotRecord) hold(h hold, wrote *target.Move) {
	s.Holds = last(append(s.Holds, h), maxHolds)
	if wrote != nil {
		s.reoffer(*wrote, h.Offered)
	}
}

func (s *slotRecord) reoffer(m target.Move, at time.Time) {
	if earlier := s.push(m.To.Tag); earlier == nil {
		s.offer(target.Push{Repository: m.To.Repository, Tag: m.To.Tag, Digest: m.Digest, Trigger: m.Trigger, Authenticated: true, At: at}, nil)
		slices.SortStableFunc(s.Pushes, func(a, b target.Push) int { return a.At.Compare(b.At) })
	}
}

// push returns the latest push of a tag.
func (s *slotRecord) push(tag string) *target.Push {
	if i := slices.IndexFunc(s.Pushes, func(p target.Push) bool { return p.Tag == tag }); i >= 0 {
		return new(s.Pushes[i])
	}
	return nil
}

// sighted returns the latest digest seen behind a tag.
func (s *slotRecord) sighted(tag string) (sighting, bool) {
	for _, seen := range slices.Backward(s.Seen) {
		if seen.Tag == tag {
			return seen, true
		}
	}
	return sighting{}, false
}

// offer adds a push. When there are too many, one that is not awaited goes.
func (s *slotRecord) offer(p target.Push, awaited []string) {
	if earlier := s.push(p.Tag); earlier != nil && !p.Authenticated && (earlier.Authenticated || s.repeats(p)) {
		// A stranger may have the tag looked up again, but not borrow the sender's word or put it ahead of later ones.
		s.note(p.Tag, look{stale: p.At})
		return
	}
	s.Pushes = append(slices.DeleteFunc(s.Pushes, func(q target.Push) bool { return q.Tag == p.Tag }), p)
	if len(s.Pushes) <= maxPushes {
		return
	}
	// The least believable goes first, so that made-up tags push out no real one. Of real
	// ones the youngest goes, as the oldest is the nearest to passing a gate that takes time.
	const missing, anonymous, authenticated, confirmed = 0, 1, 2, 3
	worst, least := 0, confirmed
	for i, q := range s.Pushes[:maxPushes] {
		worth := anonymous
		switch _, seen := s.sighted(q.Tag); {
		case slices.Contains(awaited, q.Tag):
			continue
		case seen:
			worth = confirmed
		case s.checked[q.Tag].err != nil:
			worth = missing
		case q.Authenticated:
			worth = authenticated
		}
		if worth < least || least == confirmed {
			worst, least = i, worth
		}
	}
	s.Pushes = slices.Delete(s.Pushes, worst, worst+1)
}

// repeats reports whether a push looks like another delivery of one that was confirmed.
func (s *slotRecord) repeats(p target.Push) bool {
	seen, confirmed := s.sighted(p.Tag)
	return confirmed && s.checked[p.Tag].err == nil && (p.Digest == seen.Digest || p.Digest == "" && !isName(p.Tag))
}

func (s *slotRecord) note(tag string, l look) {
	if s.checked == nil {
		s.checked = map[string]look{}
	}
	s.checked[tag] = l
}

func last[T any](list []T, n int) []T { return list[max(0, len(list)-n):] }

// earliest is the sooner of two times, where zero means never.
func earliest(a, b time.Time) time.Time {
	if a.IsZero() || !b.IsZero() && b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
