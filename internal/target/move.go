package target

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/skeg-sh/skeg/registry"
)

// Push is word that a tag was pushed.
type Push struct {
	Repository registry.Repository `json:"repository"`
	Tag        string              `json:"tag"`
	Digest     string              `json:"digest,omitempty"`
	// Trigger is the webhook route's name, registry-notification or pubsub.
	Trigger       string `json:"trigger"`
	Authenticated bool   `json:"authenticated,omitempty"`
	// At is set by the engine, the same for all tags of one delivery.
	At time.Time `json:"at"`
}

// Move is the change of one slot from one image to another.
type Move struct {
	Slot string `json:"slot"` // the slot's key
	// From and To are the exact references, before and after. To has a digest if it is pinned.
	From registry.Ref `json:"from"`
	To   registry.Ref `json:"to"`
	// FromDigest and Digest are what the references stood for, where known.
	FromDigest string `json:"fromDigest,omitempty"`
	Digest     string `json:"digest,omitempty"`
	// Trigger offered the image: poll, or a Push's trigger.
	Trigger string `json:"trigger,omitempty"`
}

// Versions returns the old and the new version for people: the tags, with
// digests where the tags alone would not show the change.
func (m Move) Versions() (from, to string) {
	from, to = m.From.Version(), m.To.Version()
	if from != to && from != "" && to != "" {
		return from, to
	}
	exact := func(tag, digest string) string {
		return strings.Trim(tag+"@"+registry.ShortDigest(digest), "@")
	}
	return exact(from, cmp.Or(m.FromDigest, m.From.Digest)), exact(to, cmp.Or(m.Digest, m.To.Digest))
}

// Reverse is the move that undoes m.
func (m Move) Reverse() Move {
	return Move{Slot: m.Slot, From: m.To, To: m.From, FromDigest: m.Digest, Digest: m.FromDigest, Trigger: m.Trigger}
}

// Describe sums up moves as "repo 1.0 -> 1.1", naming each change once.
func Describe(moves []Move) string {
	var parts []string
	for _, m := range moves {
		from, to := m.Versions()
		if part := m.To.Name + " " + from + " -> " + to; !slices.Contains(parts, part) {
			parts = append(parts, part)
		}
	}
	return strings.Join(parts, ", ")
}

// Stage is how far an update has come.
type Stage string

// The stages of an update. The last four are its ends.
const (
	Writing    Stage = "writing"
	Proposed   Stage = "proposed"  // a pull request is open
	Committed  Stage = "committed" // in Git, not yet in the cluster
	Rolling    Stage = "rolling"
	Healthy    Stage = "healthy"
	Applied    Stage = "applied" // written, where nothing can be observed
	Failed     Stage = "failed"
	RolledBack Stage = "rolled-back"
)

// Ended reports whether nothing more will happen to an update.
func (s Stage) Ended() bool { return s == Healthy || s == Applied || s == Failed || s == RolledBack }

// Update is one write to a target, followed to its end.
type Update struct {
	ID    string `json:"id"`
	Moves []Move `json:"moves"`
	Stage Stage  `json:"stage"`
	// Restore leads back to the last images that were not in doubt.
	Restore []Move `json:"restore,omitempty"`
	// Undo is true if the moves restore earlier images.
	Undo    bool      `json:"undo,omitempty"`
	Started time.Time `json:"started"`
	// Detail is the writer's account: a revision and how it was made, or a commit and its file.
	Detail string `json:"detail,omitempty"`
	// Link leads to the pull request.
	Link string `json:"link,omitempty"`
}
