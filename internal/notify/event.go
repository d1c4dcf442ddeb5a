package notify

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

// Level is how much an event matters.
type Level int

// The levels, lowest first.
const (
	Debug Level = iota
	Info
	Success
	Warn
	Error
	Fatal
)

func levelNames() []string { return []string{"debug", "info", "success", "warn", "error", "fatal"} }

func (l Level) String() string { return levelNames()[l] }

// MarshalText writes a level's name.
func (l Level) MarshalText() ([]byte, error) { return []byte(l.String()), nil }

func parseLevel(text string) (Level, error) {
	name := strings.Replace(strings.ToLower(strings.TrimSpace(cmp.Or(text, "info"))), "warning", "warn", 1)
	if i := slices.Index(levelNames(), name); i >= 0 {
		return Level(i), nil
	}
	return Info, fmt.Errorf("NOTIFICATION_LEVEL is %q, which is none of %s", text, strings.Join(levelNames(), ", "))
}

// color is the level's colour as 0xRRGGBB.
func (l Level) color() int {
	return [...]int{0x8b949e, 0x1f6feb, 0x2da44e, 0xd29922, 0xcf222e, 0xcf222e}[l]
}

// Event is a journal entry in the shape of Keel's outgoing webhook.
type Event struct {
	Name         string    `json:"name"`
	Message      string    `json:"message"`
	CreatedAt    time.Time `json:"createdAt"`
	Type         string    `json:"type"`
	Level        Level     `json:"level"`
	ResourceKind string    `json:"resourceKind"`
	Identifier   string    `json:"identifier"`
	Metadata     Metadata  `json:"metadata"`

	seq      uint64
	channels []string
}

// Metadata holds an event's facts. Keel has the first five.
type Metadata struct {
	Provider       string `json:"provider"`
	Namespace      string `json:"namespace"`
	Name           string `json:"name"`
	PreviousDigest string `json:"previousDigest,omitempty"`
	NewDigest      string `json:"newDigest,omitempty"`

	Result          journal.Action `json:"result"`
	PreviousVersion string         `json:"previousVersion,omitempty"`
	NewVersion      string         `json:"newVersion,omitempty"`
	Update          string         `json:"update,omitempty"`
}

func levelOf(action journal.Action) (Level, bool) {
	switch action {
	case journal.Written, journal.Committed, journal.Proposed:
		return Debug, true
	case journal.Available, journal.Overtaken:
		return Info, true
	case journal.Healthy, journal.Applied:
		return Success, true
	case journal.Blocked, journal.Held, journal.Stalled:
		return Warn, true
	case journal.Failed, journal.RolledBack:
		return Error, true
	}
	return 0, false
}

// EventOf is the notification for an entry, if it gives one.
func EventOf(entry journal.Entry) (Event, bool) {
	level, ok := levelOf(entry.Action)
	if !ok {
		return Event{}, false
	}
	id := entry.Target
	e := Event{
		Name: "update resource", Type: "deployment update", Level: level, CreatedAt: entry.Time,
		Message: string(id) + ": " + entry.Message, ResourceKind: string(id.Kind()), Identifier: string(id),
		Metadata: Metadata{Provider: "kubernetes", Namespace: id.Namespace(), Name: id.Name(), Result: entry.Action, Update: entry.Update},
		seq:      entry.Seq, channels: entry.Channels,
	}
	if level == Debug {
		e.Name = "preparing to update resource"
	}
	if id.Kind() == target.Release {
		e.Name, e.Type, e.Metadata.Provider = "update release", "release update", "helm3"
		e.ResourceKind, e.Identifier = "chart", string(target.NewID("chart", id.Namespace(), id.Name()))
	}
	if level == Debug {
		e.Type = "preparing " + e.Type
	}
	if len(entry.Moves) > 0 {
		m := entry.Moves[0]
		e.Metadata.PreviousVersion, e.Metadata.NewVersion = m.From.Version(), m.To.Version()
		e.Metadata.PreviousDigest, e.Metadata.NewDigest = cmp.Or(m.FromDigest, m.From.Digest), cmp.Or(m.Digest, m.To.Digest)
	}
	if !strings.Contains(e.Message, entry.Link) {
		e.Message += " " + entry.Link
	}
	if entry.ReleaseNotes != "" && (level == Success || entry.Action == journal.Available) {
		e.Message = strings.TrimSuffix(e.Message, ".") + ". Release notes: " + entry.ReleaseNotes
	}
	return e, true
}
