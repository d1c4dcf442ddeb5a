package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/gate"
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
