package target

import (
	"time"

	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/settings"
)

// State is where a target stands.
type State string

// The states of a target.
const (
	Current   State = "current"
	Available State = "available" // an update could go, and Skeg was told only to say so
	Waiting   State = "waiting"   // on a gate, or on a retry
	Updating  State = "updating"
	Held      State = "held"    // a failed, undone or rejected version, or a pause
	Blocked   State = "blocked" // someone must fix something
	Unmanaged State = "unmanaged"
)

// Status is the outcome of the latest decision, in brief.
type Status struct {
	State  State  `json:"state"`
	Reason string `json:"reason"`
	// Gate names the gate that holds the candidate.
	Gate string `json:"gate,omitempty"`
	// Running and Candidate are the versions of the slot that Reason is about.
	Running   string `json:"running,omitempty"`
	Candidate string `json:"candidate,omitempty"`
	// LastChecked advances only when the registry answered.
	LastChecked time.Time `json:"lastChecked,omitzero"`
	NextCheck   time.Time `json:"nextCheck,omitzero"`
	// Error is the latest failure to read or write, until a try succeeds.
	Error string `json:"error,omitempty"`
	// Paused is true while a pause command, not a setting, holds the target.
	Paused bool `json:"paused,omitempty"`
	// Update is the latest update, ended or not.
	Update *Update `json:"update,omitempty"`
}

// View is a target with its status.
type View struct {
	Target *Target
	Status Status
}

// Report is a whole decision, as plan, explain, the API and the dashboard show it.
type Report struct {
	ID ID `json:"id"`
	Status
	Slots []SlotReport `json:"slots"`
	// Moves is what would be written once every gate passes.
	Moves    []Move             `json:"moves,omitempty"`
	Gates    []GateReport       `json:"gates,omitempty"`
	Problems []settings.Problem `json:"problems,omitempty"`
	Notes    []settings.Problem `json:"notes,omitempty"`
}

// SlotReport is the choice for one slot.
type SlotReport struct {
	Name      string `json:"name"`
	Image     string `json:"image"`
	Policy    string `json:"policy"`
	Candidate string `json:"candidate,omitempty"`
	Digest    string `json:"digest,omitempty"`
	// Verdicts has an entry for each tag that was offered: admitted ones first, best first.
	Verdicts []policy.Verdict `json:"verdicts,omitempty"`
}

// GateReport is one gate's answer for one tag.
type GateReport struct {
	Name   string    `json:"name"`
	Tag    string    `json:"tag"`
	Passed bool      `json:"passed"`
	Reason string    `json:"reason"`
	Again  time.Time `json:"again,omitzero"`
}
