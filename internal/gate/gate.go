// Package gate holds the checks between a chosen tag and its write. Gates only
// answer: they change nothing, so plan and the controller run the same ones.
package gate

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// Outcome is what a gate says of a candidate.
type Outcome uint8

// The outcomes.
const (
	Pass Outcome = iota
	Skip         // try the next best
	Hold         // try nothing else
)

// Answer is a gate's verdict. The zero Answer comes from a gate that is not in use.
type Answer struct {
	Outcome Outcome
	// State is the target's state if this answer is what stops it.
	State target.State
	// Reason is a clause in plain words that names the version.
	Reason string
	// Again is when the answer may change by itself.
	Again time.Time
}

// Candidate is one image that one slot could move to. Facts are read on demand.
type Candidate interface {
	Target() *target.Target
	Slot() target.Slot
	Tag() string
	Query() registry.Query
	Digest(ctx context.Context) (string, error)
	Image(ctx context.Context) (*registry.Image, error)
	// FirstSeen is when Skeg first saw the digest.
	FirstSeen(ctx context.Context) (time.Time, error)
	// Runs lists what another target has run healthily.
	Runs(ctx context.Context, id target.ID) []Run
}

// Run is the healthy time of one image on one target.
type Run struct {
	Image   registry.Ref `json:"image"`
	Digests []string     `json:"digests"`
	Began   time.Time    `json:"began"`
	// Healthy is the time up to Since. Since is set while the clock runs.
	Healthy time.Duration `json:"healthy"`
	Since   time.Time     `json:"since,omitzero"`
	// Over is true once the target has moved on.
	Over bool `json:"over,omitempty"`
}

// Total is the healthy time so far.
func (r Run) Total(now time.Time) time.Duration {
	if r.Since.IsZero() {
		return r.Healthy
	}
	return r.Healthy + now.Sub(r.Since)
}

// ImageGate judges candidates, best first, until one passes or is held.
type ImageGate interface {
	Name() string
	Admit(ctx context.Context, c Candidate, now time.Time) (Answer, error)
}

// Preparer is an ImageGate that needs something of the target's, such as a key.
// Ready is asked on every pass; a *provider.BlockedError blocks the target.
type Preparer interface {
	Ready(ctx context.Context, t *target.Target) error
}

// Proposal is every move of one target to one tag.
type Proposal struct {
	Target *target.Target
	Tag    string
	Moves  []target.Move
	// Pending is an earlier update that is in Git and not yet in the cluster.
	Pending *target.Update
}

// UpdateGate passes or holds a proposal.
type UpdateGate interface {
	Name() string
	Allow(ctx context.Context, p Proposal, now time.Time) (Answer, error)
}

// Keeper is an UpdateGate with records of its own, which follow the decisions
// that the controller acts on. Calls for one target never overlap.
type Keeper interface {
	UpdateGate
	// Favoured lists the tags that the gate has cleared, to be tried before better ones.
	Favoured(id target.ID) []string
	// Awaited lists the tags that must stay on offer, however many newer ones come.
	Awaited(id target.ID) []string
	// Keep brings the records in line with a decision. It runs on every pass,
	// before any write, so it must cost nothing when nothing changed.
	Keep(s Standing, now time.Time) error
	// Wrote closes the record of a proposal that was written as this update.
	Wrote(p Proposal, updateID string, now time.Time) error
	// Resume clears whatever of the gate's holds the target.
	Resume(id target.ID, by string, now time.Time) error
	// Targets lists those with open records, so that ones deleted while Skeg was down are closed.
	Targets() []target.ID
}

// Standing is a decision as a Keeper sees it.
type Standing struct {
	ID target.ID
	// Target is nil once the target is gone.
	Target *target.Target
	// Reached holds the proposals that came as far as this gate.
	Reached []Proposal
	// Wanted reports whether a tag is still an update for some slot, best or not.
	Wanted func(tag string) bool
}

// Span writes a duration as people do: 3d, 1h30m, 45s.
func Span(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day && d%day == 0 {
		return fmt.Sprint(int64(d/day), "d")
	}
	return strings.NewReplacer("h0m0s", "h", "m0s", "m").Replace(d.String())
}

// Clock writes a moment as reasons give it.
func Clock(t time.Time) string { return t.UTC().Format("2006-01-02 15:04:05 UTC") }
