package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// relook spaces the looks at a pushed tag that the registry does not show yet,
// as a replica may lag. It returns the latest look that is due, and the next.
func relook(pushed, now time.Time) (due, next time.Time) {
	due = pushed
	for _, delay := range [...]time.Duration{2 * time.Second, 10 * time.Second, time.Minute, 5 * time.Minute} {
		at := pushed.Add(delay)
		if at.After(now) {
			return due, at
		}
		due = at
	}
	return due, time.Time{}
}

func query(t *target.Target, slot target.Slot, since time.Time) registry.Query {
	q := registry.Query{Repository: slot.Ref.Repository, Access: slot.Access, Since: since}
	if q.Access.Extra == "" {
		q.Access.Extra = t.Settings.ImagePullSecret
	}
	return q
}

func (c *choice) query(since time.Time) registry.Query { return query(c.d.target, c.slot, since) }

// gather turns what polls and pushes have offered into options, best first.
func (c *choice) gather(ctx context.Context) error {
	if c.rec.list != nil {
		c.known = c.rec.list.Tags
	}
	if c.running == "" {
		if c.rec.polledAt.IsZero() && len(c.rec.Pushes)+len(c.rec.Listed) == 0 {
			return nil
		}
		if err := c.identify(ctx); err != nil {
			return err
		}
	}
	if c.policy.TakesRepush(c.running) {
		if err := c.gatherRepush(ctx); err != nil {
			return err
		}
	}
	higher, unordered, err := c.sortPushes(ctx)
	if err != nil {
		return err
	}
	// The latest push wins, and within one push a version beats a name. Until the
	// registry shows that version, it only goes first: a stranger may have made it up.
	var behind []*candidate
	for _, p := range slices.Backward(unordered) {
		o := &candidate{choice: c, tag: p.Tag, push: &p, unordered: true}
		if later, confirmed := c.laterVersion(p, higher); !later {
			c.options = append(c.options, o)
		} else if !confirmed {
			behind = append(behind, o)
		}
	}
	ranked, byBuild, err := c.rank(ctx, higher)
	if err != nil && len(c.options) == 0 {
		return err
	}
	for _, tag := range ranked {
		if !slices.ContainsFunc(unordered, func(p target.Push) bool { return p.Tag == tag }) {
			c.options = append(c.options, &candidate{choice: c, tag: tag, push: c.rec.push(tag), since: c.rec.polledAt, byBuild: byBuild})
		}
	}
	if c.options = append(c.options, behind...); err == nil {
		c.capHolds(ranked)
		c.forget()
	}
	return nil
}

// sortPushes picks out the pushed tags that the policy admits, by whether their names order them.
func (c *choice) sortPushes(ctx context.Context) (higher []string, unordered []target.Push, err error) {
	c.dropSpent()
	for i, p := range c.rec.Pushes {
		// Gitea announces tags in lower case.
		recase := p.Trigger == "gitea" && strings.ToUpper(p.Tag) != p.Tag
		if c.known == nil && c.policy.NeedsList(c.running, p.Tag) || recase {
			list, err := c.Registry.Tags(ctx, c.query(c.rec.Pushes[len(c.rec.Pushes)-1].At))
			if err == nil {
				c.known = list.Tags
			} else if !errors.Is(err, registry.ErrDenied) && !errors.Is(err, registry.ErrNotFound) {
				return nil, nil, err
			}
		}
		if recase && !slices.Contains(c.known, p.Tag) {
			if at := slices.IndexFunc(c.known, func(tag string) bool { return strings.EqualFold(tag, p.Tag) }); at >= 0 {
				p.Tag, c.rec.Pushes[i].Tag = c.known[at], c.known[at]
			}
		}
		if c.pushed = append(c.pushed, p.Tag); p.Tag == c.running {
			continue
		}
		switch c.policy.Pushed(c.running, p.Tag, c.known) {
		case policy.Higher:
			higher = append(higher, p.Tag)
		case policy.Unordered:
			unordered = append(unordered, p)
		}
	}
	return higher, unordered, nil
}

// laterVersion reports whether one of the higher tags came with or after a push, and whether that one is to be believed.
func (c *choice) laterVersion(p target.Push, higher []string) (later, confirmed bool) {
	for _, q := range c.rec.Pushes {
		if !p.At.After(q.At) && c.rec.checked[q.Tag].err == nil && slices.Contains(higher, q.Tag) {
			_, seen := c.rec.sighted(q.Tag)
			later, confirmed = true, confirmed || seen || q.Authenticated
		}
	}
	return later, confirmed
}

// dropSpent forgets the pushes that the registry never came to show, and those that
// only a new policy admits for having been pushed: they were not pushed for it.
func (c *choice) dropSpent() {
	before, changed := len(c.rec.Pushes), c.rec.Policy != c.policy.Key()
	c.rec.Pushes = slices.DeleteFunc(c.rec.Pushes, func(p target.Push) bool {
		l, age := c.rec.checked[p.Tag], c.d.now.Sub(p.At)
		_, next := relook(p.At, l.at)
		return errors.Is(l.err, registry.ErrNotFound) && next.IsZero() && age > time.Hour ||
			changed && c.rec.Policy != "" && age > echo && c.policy.Pushed(c.running, p.Tag, c.known) == policy.Unordered
	})
	c.rec.Policy = c.policy.Key()
	c.d.learnt = c.d.learnt || changed || len(c.rec.Pushes) != before
}

// gatherRepush offers the running tag again if it has a new digest.
func (c *choice) gatherRepush(ctx context.Context) error {
	o := &candidate{choice: c, tag: c.running, push: c.rec.push(c.running)}
	if c.policy.Follows(c.running) {
		o.since = c.rec.polledAt
	}
	_, waiting := c.rec.sighted(c.running)
	offered := o.push != nil || !o.since.IsZero() || waiting
	if !offered && (c.rec.question != nil || c.rec.pollErr != nil) {
		return nil
	}
	// What runs is noted before any push, or the first one would have nothing to differ from.
	err := c.baseline(ctx, o.fresh())
	if !offered {
		if err != nil {
			c.d.lookAgain(c.d.now.Add(5 * time.Minute))
		}
		return nil
	}
	if err == nil {
		_, err = o.Digest(ctx)
	}
	switch {
	case err != nil && o.push == nil:
		return fmt.Errorf("checking %s: %w", o.tag, err)
	case err != nil:
		c.options = append(c.options, o) // the walk says what comes of a push that cannot be confirmed
		return nil
	case o.digest == c.fromDigest:
		return nil
	}
	c.options = append(c.options, o)
	// A gate that takes time must not be starved by a tag that moves faster.
	if s := c.d.target.Settings; s.MinAge > 0 || s.After != "" {
		for _, seen := range slices.Backward(c.rec.Seen) {
			if seen.Tag == c.running && seen.Digest == c.fromDigest {
				break
			}
			if seen.Tag == c.running && seen.Digest != o.digest {
				c.options = append(c.options, &candidate{choice: c, tag: seen.Tag, digest: seen.Digest, firstSeen: seen.At, former: true})
			}
		}
	}
	return nil
}
