package gate

import (
	"context"
	"errors"
	"slices"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

const (
	// BlockedRetry is how soon a refusal is put to the test again. Its cause may lie outside the target.
	BlockedRetry = time.Minute

	passedFor       = 10 * time.Minute
	preflightMemory = 4096
)

// Preflight holds an update that its writer would refuse, so that nobody is asked to vote for it.
type Preflight struct {
	writerFor func(*target.Target) provider.Writer
	// checked keeps a target that waits at a later gate from being checked on every poll.
	checked *lru.Cache[target.ID, []check]
}

type check struct {
	proposal Proposal
	answer   Answer
	until    time.Time
}

// NewPreflight makes the gate.
func NewPreflight(writerFor func(*target.Target) provider.Writer) *Preflight {
	checked, _ := lru.New[target.ID, []check](preflightMemory) // fails only for a size below 1
	return &Preflight{writerFor: writerFor, checked: checked}
}

// Name implements UpdateGate.
func (*Preflight) Name() string { return "preflight" }

// Allow implements UpdateGate.
func (g *Preflight) Allow(ctx context.Context, p Proposal, now time.Time) (Answer, error) {
	t := p.Target
	earlier, _ := g.checked.Get(t.ID)
	earlier = slices.DeleteFunc(slices.Clone(earlier), func(c check) bool {
		was := c.proposal.Target
		return !now.Before(c.until) || was.UID != t.UID || was.Generation != t.Generation || was.Settings != t.Settings
	})
	for _, c := range earlier {
		if slices.Equal(c.proposal.Moves, p.Moves) {
			return c.answer, nil
		}
	}
	c := check{proposal: p, until: now.Add(passedFor)}
	err := g.writerFor(t).Check(ctx, provider.Change{Target: t, Moves: p.Moves, Pending: p.Pending})
	if blocked, ok := errors.AsType[*provider.BlockedError](err); ok {
		c.until = now.Add(BlockedRetry)
		c.answer = Answer{Outcome: Hold, State: target.Blocked, Reason: blocked.Reason, Again: c.until}
	} else if err != nil {
		return Answer{}, err
	}
	g.checked.Add(t.ID, append(earlier, c))
	return c.answer, nil
}
