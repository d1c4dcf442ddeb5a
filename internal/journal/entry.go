// Package journal is the one record of what happened. Events, notifications,
// the audit log and the dashboard all read it, so they cannot disagree.
package journal

import (
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
)

// Action is what happened.
type Action string

// What happens to updates and targets.
const (
	Written    Action = "written" // the cluster has the change; the rollout follows
	Committed  Action = "committed"
	Proposed   Action = "proposed"
	Healthy    Action = "healthy"
	Applied    Action = "applied"
	Failed     Action = "failed"
	RolledBack Action = "rolled-back"
	Overtaken  Action = "overtaken" // another image came before the rollout ended
	Stalled    Action = "stalled"   // committed, and the workload has not changed in time
	Available  Action = "available" // reported in place of an update
	Blocked    Action = "blocked"
	Held       Action = "held"
	Paused     Action = "paused"
	Resumed    Action = "resumed"
	Edited     Action = "edited" // settings were changed through Skeg
)

// What happens to approval requests.
const (
	Requested  Action = "requested"
	Approved   Action = "approved" // one vote
	Rejected   Action = "rejected"
	Revised    Action = "revised" // its terms changed
	Superseded Action = "superseded"
	Expired    Action = "expired"
	Archived   Action = "archived"
	Deleted    Action = "deleted"
)

// Actions lists every action.
func Actions() []Action {
	return append([]Action{
		Written, Committed, Proposed, Healthy, Applied, Failed, RolledBack, Overtaken, Stalled, Available, Blocked, Held, Paused, Resumed, Edited,
	}, approvalActions()...)
}

func approvalActions() []Action {
	return []Action{Requested, Approved, Rejected, Revised, Superseded, Expired, Archived, Deleted}
}

// OfApproval reports whether the action is one that happens to approval requests.
func (a Action) OfApproval() bool { return slices.Contains(approvalActions(), a) }

// Warning reports whether a person should look.
func (a Action) Warning() bool {
	return a == Failed || a == RolledBack || a == Stalled || a == Blocked || a == Held
}

// Entry is one thing that happened.
type Entry struct {
	// Seq orders the entries. The journal sets it, and Time if that is zero.
	Seq    uint64    `json:"seq"`
	Time   time.Time `json:"time"`
	Action Action    `json:"action"`
	Target target.ID `json:"target"`
	// Message is a sentence for people, without the target's id.
	Message string `json:"message"`

	// Actor is who was logged in; empty for Skeg itself.
	Actor string `json:"actor,omitempty"`
	// Voter is who a vote counts as.
	Voter   string `json:"voter,omitempty"`
	Comment string `json:"comment,omitempty"`

	// Update is the id that all entries of one update share.
	Update string        `json:"update,omitempty"`
	Moves  []target.Move `json:"moves,omitempty"`
	Link   string        `json:"link,omitempty"`

	Approval *Approval `json:"approval,omitempty"`

	// Channels and ReleaseNotes are the target's settings at the time.
	Channels     []string `json:"channels,omitempty"`
	ReleaseNotes string   `json:"releaseNotes,omitempty"`
}

// Approval is the request that an entry is about, just after it happened.
type Approval struct {
	ID            string `json:"id"`
	Identifier    string `json:"identifier"`
	VotesRequired int    `json:"votesRequired"`
	VotesReceived int    `json:"votesReceived"`
}
