package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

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

// heldDigest passes over a failed or undone image under any tag.
func (o *candidate) heldDigest() gate.Answer {
	for _, h := range o.choice.rec.Holds {
		if h.Digest != "" && h.Digest == o.digest {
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
	switch {
	case o.tag == c.running || o.tag == h.Kept || h.Tag == c.running:
		return false, nil
	case c.policy.Pushed(c.running, h.Tag, c.known) == policy.Refused:
		// No newer version would ever come within the policy, so what is held is what there was.
		if !c.above(h.Tag, c.running) || c.above(o.tag, h.Tag) {
			return false, nil
		} else if h.Ceiling == "" {
			return o.push != nil && !o.push.At.After(h.At), nil
		}
		return !c.above(o.tag, h.Ceiling), nil
	case o.unordered:
		return !o.push.At.After(cmp.Or(h.Offered, h.At)), nil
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

func (c *choice) above(a, b string) bool {
	order, ordered := c.policy.Compare(a, b)
	return ordered && order > 0
}

// capHolds notes, for each new hold that the policy does not reach, the best tag that it does.
func (c *choice) capHolds(ranked []string) {
	for i, h := range c.rec.Holds {
		if h.Ceiling == "" && c.rec.list != nil && c.above(h.Tag, c.running) && c.policy.Pushed(c.running, h.Tag, c.known) == policy.Refused {
			c.rec.Holds[i].Ceiling, c.d.learnt = append(slices.Clip(ranked), c.running)[0], true
		}
	}
}
