// Package settings reads a target's labels, annotations or keel: block with one parser.
package settings

import (
	"regexp"
	"time"

	"github.com/robfig/cron/v3"

	"github.com/skeg-sh/skeg/internal/policy"
)

// Settings is all that a user says about one target. Targets share it, so it never changes.
type Settings struct {
	// Managed is true if any policy is set, even "never" or one that cannot be read.
	Managed bool
	// Problems block the target.
	Problems []Problem
	// Notes are harmless: what is ignored, or read differently from Keel.
	Notes []Problem

	Rules        Rules
	PerContainer map[string]Rules // by slot name, already merged over Rules

	Poll     bool
	Schedule Schedule

	ImagePullSecret string
	Monitor         *regexp.Regexp // nil monitors every container
	InitContainers  bool
	ImageVolumes    bool

	Approvals        int
	ApprovalDeadline time.Duration
	Approvers        []string

	NotifyOnly  bool
	Paused      bool // with no end; false where only PausedUntil is set
	PausedUntil time.Time
	Window      Window // empty is always open
	MinAge      time.Duration
	After       string // a target's id; an empty namespace part means the target's own
	Soak        time.Duration
	VerifyKey   string // NAME, secret/NAME or configmap/NAME

	Rollback       bool
	RolloutTimeout time.Duration // zero leaves it to the workload

	Notify       []string
	ReleaseNotes string
	Git          Git
}

// Rules are the settings that can differ between containers.
type Rules struct {
	Policy    *policy.Policy // nil if none is set
	PinDigest bool
}

// For returns the rules of one slot.
func (s *Settings) For(slot string) Rules {
	if rules, ok := s.PerContainer[slot]; ok {
		return rules
	}
	return s.Rules
}

// Schedule says when a target polls: at an interval or by the calendar.
type Schedule struct {
	Text     string
	Every    time.Duration // zero for a calendar schedule
	Calendar cron.Schedule
}

// WriteBack says where an update is written.
type WriteBack string

// The values of writeBack.
const (
	Direct      WriteBack = ""
	Commit      WriteBack = "git"
	PullRequest WriteBack = "pr"
)

// Git holds the write-back settings.
type Git struct {
	WriteBack                WriteBack
	Repository, Branch, Path string
}

// Problem is a setting that Skeg cannot read, or reads in a way worth knowing.
type Problem struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	// Message names the key, the value and the fix.
	Message string `json:"message"`
}
