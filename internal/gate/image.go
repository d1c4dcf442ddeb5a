package gate

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
)

// Platform passes over an image that some node of the workload could not run.
type Platform struct{ Observer provider.Observer }

// Name implements ImageGate.
func (Platform) Name() string { return "platform" }

// Admit implements ImageGate.
func (g Platform) Admit(ctx context.Context, c Candidate, _ time.Time) (Answer, error) {
	needed := g.Observer.Platforms(c.Target(), c.Slot().Ref.Repository)
	if len(needed) == 0 {
		return Answer{}, nil
	}
	image, err := c.Image(ctx)
	if err != nil {
		return Answer{}, err
	}
	if image.Artifact != "" && c.Slot().Kind != target.ImageVolume {
		return Answer{Outcome: Skip, State: target.Current, Reason: fmt.Sprintf("%s is no container image, but %s", c.Tag(), image.Artifact)}, nil
	}
	if len(image.Platforms) == 0 {
		return Answer{}, nil
	}
	for _, platform := range needed {
		if !slices.Contains(image.Platforms, platform) {
			reason := fmt.Sprintf("%s has no image for %s, which the workload's nodes run", c.Tag(), platform)
			return Answer{Outcome: Skip, State: target.Current, Reason: reason}, nil
		}
	}
	return Answer{Reason: c.Tag() + " runs on every node that the workload may use"}, nil
}

// MinAge passes over an image until Skeg has known its digest for long enough.
// The build time would not do: it is only the builder's claim.
type MinAge struct{}

// Name implements ImageGate.
func (MinAge) Name() string { return "minAge" }

// Admit implements ImageGate.
func (MinAge) Admit(ctx context.Context, c Candidate, now time.Time) (Answer, error) {
	age := c.Target().Settings.MinAge
	if age == 0 {
		return Answer{}, nil
	}
	seen, err := c.FirstSeen(ctx)
	if err != nil {
		return Answer{}, err
	}
	if ripe := seen.Add(age); now.Before(ripe) {
		reason := fmt.Sprintf("%s is younger than minAge %s until %s", c.Tag(), Span(age), Clock(ripe))
		return Answer{Outcome: Skip, State: target.Waiting, Reason: reason, Again: ripe}, nil
	}
	return Answer{Reason: fmt.Sprintf("%s was first seen at %s, over %s ago", c.Tag(), Clock(seen), Span(age))}, nil
}

// After passes over a digest that the named target has not run healthily for the soak time.
type After struct{}

// Name implements ImageGate.
func (After) Name() string { return "after" }

// Admit implements ImageGate.
func (After) Admit(ctx context.Context, c Candidate, now time.Time) (Answer, error) {
	upstream, soak := c.Target().After(), c.Target().Settings.Soak
	if upstream == "" {
		return Answer{}, nil
	}
	answer := Answer{Outcome: Skip, State: target.Waiting, Reason: fmt.Sprintf("%s has not run healthily on %s", c.Tag(), upstream)}
	for _, run := range c.Runs(ctx, upstream) {
		same, err := ran(ctx, c, run)
		if err != nil {
			return Answer{}, err
		}
		left := soak - run.Total(now)
		switch {
		case !same:
		case !run.Over && run.Since.IsZero():
			answer.Reason = fmt.Sprintf("%s is not healthy now on %s", c.Tag(), upstream)
			return answer, nil
		case left <= 0:
			return Answer{Reason: fmt.Sprintf("%s has run healthily on %s", c.Tag(), upstream)}, nil
		case run.Over:
			answer.Reason = fmt.Sprintf("%s ran on %s for only %s of the %s soak", c.Tag(), upstream, Span(run.Healthy.Round(time.Second)), Span(soak))
		default:
			answer.Again = now.Add(left)
			answer.Reason = fmt.Sprintf("%s soaks on %s until %s", c.Tag(), upstream, Clock(answer.Again))
			return answer, nil
		}
	}
	return answer, nil
}

// ran reports whether a run was of the candidate. Some runtimes report the
// digest of the platform's manifest, not of the index.
func ran(ctx context.Context, c Candidate, run Run) (bool, error) {
	digest, err := c.Digest(ctx)
	if found := slices.Contains(run.Digests, digest); err != nil || found || run.Image.Version() != c.Tag() {
		return found, err
	}
	image, err := c.Image(ctx)
	if err != nil {
		return false, err
	}
	return Covers(image, run.Digests...), nil
}

// Covers reports whether one of the digests is the image's own or that of one of its platforms.
func Covers(image *registry.Image, digests ...string) bool {
	return slices.ContainsFunc(digests, func(d string) bool { return d == image.Digest || slices.Contains(image.Children, d) })
}
