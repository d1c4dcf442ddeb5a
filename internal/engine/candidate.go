package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// maxSightings bounds the digests that one slot remembers.
const maxSightings = 2 * maxOptions

// candidate is one option of a choice. It implements gate.Candidate.
type candidate struct {
	choice *choice
	tag    string
	push   *target.Push
	// since is the poll that offered the tag, if its digest must be that fresh.
	since time.Time
	// unordered: only the push makes it newer. byBuild: only its build time does.
	unordered, byBuild bool
	// former is true for an earlier digest of the running tag.
	former bool

	digest    string
	firstSeen time.Time
	believed  bool // on the word of an authenticated webhook
	held      bool
}

// look is the latest time that a tag was looked up.
type look struct {
	at time.Time
	// err is set if the registry said that the tag is missing, or refused to say.
	err error
	// stale asks for a look that begins after this time.
	stale time.Time
}

func (o *candidate) Target() *target.Target { return o.choice.d.target }
func (o *candidate) Slot() target.Slot      { return o.choice.slot }
func (o *candidate) Tag() string            { return o.tag }
func (o *candidate) Query() registry.Query  { return o.choice.query(o.fresh()) }

func (o *candidate) Runs(ctx context.Context, id target.ID) []gate.Run {
	return o.choice.fleet.runs(ctx, id)
}

// fresh is how recent a look at the tag must be to count.
func (o *candidate) fresh() time.Time {
	c := o.choice
	l := c.rec.checked[o.tag]
	since := latest(o.since, l.stale)
	if errors.Is(l.err, registry.ErrDenied) && c.d.now.Sub(l.at) >= gate.BlockedRetry {
		since = c.d.now
	}
	if o.push == nil {
		return since
	}
	seen, _ := c.rec.sighted(o.tag)
	if lagging := o.push.Digest != "" && seen.Digest != "" && seen.Digest != o.push.Digest; l.err == nil && !lagging {
		return latest(since, o.push.At)
	}
	due, next := relook(o.push.At, c.d.now)
	c.d.lookAgain(next)
	return latest(since, due)
}

func (o *candidate) Digest(ctx context.Context) (string, error) {
	err := o.resolve(func(q registry.Query) (string, error) { return o.choice.Registry.Digest(ctx, q, o.tag) })
	return o.digest, err
}

func (o *candidate) FirstSeen(ctx context.Context) (time.Time, error) {
	_, err := o.Digest(ctx)
	return o.firstSeen, err
}

func (o *candidate) Image(ctx context.Context) (image *registry.Image, err error) {
	// For a new tag, one read gives both the digest and the manifest.
	if _, seen := o.choice.rec.sighted(o.tag); !seen {
		err = o.resolve(func(q registry.Query) (string, error) {
			if image, err = o.choice.Registry.Image(ctx, q, o.tag); err != nil {
				return "", err
			}
			return image.Digest, nil
		})
	} else {
		_, err = o.Digest(ctx)
	}
	if err != nil || image != nil {
		return image, err
	}
	return o.choice.Registry.Image(ctx, o.Query(), o.digest)
}

// resolve sets the digest, from the latest look if that is fresh enough.
func (o *candidate) resolve(read func(registry.Query) (string, error)) error {
	if o.digest != "" {
		return nil
	}
	c, q := o.choice, o.Query()
	l := c.rec.checked[o.tag]
	seen, ok := c.rec.sighted(o.tag)
	if l.err != nil && o.push != nil && !l.at.Before(q.Since) {
		return l.err
	}
	if !ok || l.err != nil || l.at.Before(q.Since) {
		if q.Since.IsZero() {
			q.Since = c.d.now
		}
		digest, err := read(q)
		if errors.Is(err, registry.ErrNotFound) || errors.Is(err, registry.ErrDenied) {
			c.rec.note(o.tag, look{at: c.d.now, err: err})
		}
		if err != nil {
			return err
		}
		c.rec.note(o.tag, look{at: q.Since})
		c.rec.answered = time.Now()
		if digest != seen.Digest {
			seen = sighting{Tag: o.tag, Digest: digest, At: time.Now()}
			c.rec.Seen = slices.DeleteFunc(c.rec.Seen, func(s sighting) bool {
				return s.Tag == o.tag && (s.Digest == digest || o.tag != c.running || !needsDigest(c.d.target.Settings))
			})
			c.rec.Seen, c.d.learnt = last(append(c.rec.Seen, seen), maxSightings), true
		}
		o.fresh() // the answer may show that the registry lags behind the push
	}
	o.digest, o.firstSeen = seen.Digest, seen.At
	return nil
}

// onHold passes over a version that failed or was undone, and all below it.
func (o *candidate) onHold(ctx context.Context) (gate.Answer, error) {
	for _, h := range slices.Backward(o.choice.rec.Holds) {
		held, err := o.heldBy(ctx, h)
		if err != nil {
			return gate.Answer{}, err
		}
		if held {
			return o.hold(h), nil
		}
	}
	return gate.Answer{}, nil
}

// faulty passes over a failed digest under any tag.
func (o *candidate) faulty() gate.Answer {
	for _, h := range o.choice.rec.Holds {
		if h.Faulty && h.Digest != "" && h.Digest == o.digest {
			return o.hold(h)
		}
	}
	return gate.Answer{}
}

func (o *candidate) hold(h hold) gate.Answer {
	o.held = true
	reason := fmt.Sprintf("%s %s", h.Tag, h.Why)
	if o.tag != h.Tag {
		reason = fmt.Sprintf("%s is no newer than %s, which %s", o.tag, h.Tag, h.Why)
	}
	return gate.Answer{Outcome: gate.Skip, State: target.Held, Reason: reason + "; held until a newer image appears, or resume"}
}

func (o *candidate) heldBy(ctx context.Context, h hold) (bool, error) {
	c := o.choice
	if o.tag == h.Tag {
		if !h.Faulty && !c.policy.TakesRepush(h.Tag) {
			return true, nil
		}
		// Only another digest lifts the hold. If the registry will not say, a later push must do.
		digest, err := o.Digest(ctx)
		if err != nil && o.push == nil {
			return false, fmt.Errorf("checking %s: %w", o.tag, err)
		}
		if err != nil || h.Digest == "" {
			return o.push == nil || !o.push.At.After(h.At), nil
		}
		return digest == h.Digest || o.former && o.firstSeen.Before(h.At), nil
	}
	// A version that the policy would never choose says nothing about those that it would.
	if o.tag == c.running || h.Tag == c.running || c.policy.Pushed(c.running, h.Tag, c.known) == policy.Refused {
		return false, nil
	}
	switch {
	case o.unordered:
		return !o.push.At.After(h.At), nil
	case o.byBuild:
		built, err := c.built(ctx, h.Tag, h.Digest)
		if errors.Is(err, registry.ErrNotFound) {
			built.at, err = h.At, nil
		}
		return !c.rec.built[o.tag].at.After(built.at), err
	}
	order, ordered := c.policy.Compare(o.tag, h.Tag)
	return ordered && order <= 0, nil
}
