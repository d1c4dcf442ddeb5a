package engine

import (
	"context"
	"errors"
	"time"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
)

// maxIdentify bounds the tags that are looked up to find the one behind repo@digest.
const maxIdentify = 200

// baseline finds out which digest an unpinned tag is running as: from the pods,
// else from the annotation of an earlier update, else by taking the registry's.
func (c *choice) baseline(ctx context.Context, since time.Time) error {
	if c.fromDigest != "" || c.from != c.slot.Ref {
		return nil
	}
	if since.IsZero() {
		since = c.d.now
	}
	q := c.query(since)
	current, err := c.Registry.Digest(ctx, q, c.running)
	if err != nil {
		return err
	}
	t := c.d.target
	pulled, err := c.Observer.Pulled(ctx, t, c.slot.Ref)
	if err != nil {
		return err
	}
	if len(pulled) == 0 && c.slot.Noted != "" {
		pulled = []string{c.slot.Noted}
	}
	running := current
	for _, digest := range pulled {
		same, err := c.sameImage(ctx, q, current, digest)
		if err != nil {
			return err
		}
		if !same {
			running = digest
		}
	}
	c.rec.Digest, c.fromDigest, c.d.learnt = running, running, true
	return nil
}

// sameImage allows for runtimes that report a platform's manifest, or another index of the same images.
func (c *choice) sameImage(ctx context.Context, q registry.Query, current, pulled string) (bool, error) {
	if current == pulled {
		return true, nil
	}
	image, err := c.Registry.Image(ctx, q, current)
	if err != nil || gate.Covers(image, pulled) {
		return err == nil, err
	}
	other, err := c.Registry.Image(ctx, q, pulled)
	if errors.Is(err, registry.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	for _, child := range other.Children {
		if !gate.Covers(image, child) {
			return false, nil
		}
	}
	return len(other.Children) > 0, nil
}

// identify finds the tag of an image that is given by digest alone. Taking it
// for "latest" would let any version in, older ones too.
func (c *choice) identify(ctx context.Context) error {
	q := c.query(c.rec.polledAt)
	for _, p := range c.rec.Pushes {
		q.Since = latest(q.Since, p.At)
	}
	list, err := c.Registry.Tags(ctx, q)
	if err != nil {
		return err
	}
	if list != c.rec.searched {
		tags := c.policy.Identify(list.Tags)
		for _, tag := range tags[:min(len(tags), maxIdentify)] {
			digest, err := c.Registry.Digest(ctx, q, tag)
			if err != nil && !errors.Is(err, registry.ErrNotFound) {
				return err
			}
			if digest == c.from.Digest {
				c.rec.Tag, c.running, c.d.learnt = tag, tag, true
				return nil
			}
		}
		c.rec.searched = list
	}
	return provider.Blockedf("%s has no tag, and none of the likely ones has its digest, so Skeg cannot tell what is newer: write %s:TAG@%s",
		c.from, c.from.Name, c.from.Digest)
}
