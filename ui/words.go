package ui

import (
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

// look is how a state shows: in words, colour and shape, so that none is needed alone.
type look struct{ Label, Tone, Icon string }

func lookOf[Word ~string](word Word, tone, icon string) look {
	text := strings.ReplaceAll(string(word), "-", " ")
	first := min(1, len(text))
	return look{strings.ToUpper(text[:first]) + text[first:], tone, icon}
}

func stateLook(state target.State) look {
	switch state {
	case target.Current:
		return lookOf(state, "good", "check")
	case target.Available:
		return lookOf(state, "info", "up")
	case target.Waiting:
		return lookOf(state, "warn", "clock")
	case target.Updating:
		return lookOf(state, "busy", "sync")
	case target.Held:
		return lookOf(state, "hold", "pause")
	case target.Blocked:
		return lookOf(state, "bad", "alert")
	}
	return lookOf(state, "plain", "dash")
}

func actionLook(action journal.Action) look {
	switch action {
	case journal.Healthy, journal.Applied:
		return lookOf(action, "good", "check")
	case journal.Approved:
		return lookOf(action, "good", "vote")
	case journal.Written, journal.Available:
		return lookOf(action, "info", "up")
	case journal.Committed, journal.Proposed:
		return lookOf(action, "info", "git")
	case journal.Failed, journal.Blocked, journal.Stalled:
		return lookOf(action, "bad", "alert")
	case journal.Rejected:
		return lookOf(action, "bad", "cross")
	case journal.RolledBack:
		return lookOf(action, "hold", "undo")
	case journal.Held, journal.Paused:
		return lookOf(action, "hold", "pause")
	case journal.Resumed:
		return lookOf(action, "info", "play")
	case journal.Requested:
		return lookOf(action, "warn", "clock")
	case journal.Edited, journal.Revised:
		return lookOf(action, "plain", "pen")
	}
	return lookOf(action, "plain", "dash")
}

func statusLook(status approvals.Status) look {
	switch status {
	case approvals.Pending:
		return lookOf(status, "warn", "clock")
	case approvals.Approved, approvals.Deployed:
		return lookOf(status, "good", "check")
	case approvals.Rejected:
		return lookOf(status, "bad", "cross")
	}
	return lookOf(status, "plain", "dash")
}

func kindName(kind target.Kind) string {
	switch kind {
	case target.StatefulSet:
		return "StatefulSet"
	case target.DaemonSet:
		return "DaemonSet"
	case target.CronJob:
		return "CronJob"
	case target.Release:
		return "Helm release"
	}
	return lookOf(kind, "", "").Label
}

// change is an old and a new version. Its fields are named as a Status's are, so one template shows both.
type change struct{ Running, Candidate string }

func changeOf(m target.Move) change {
	from, to := m.Versions()
	return change{from, to}
}

// imageName names a target's main image, and counts the others.
func imageName(t *target.Target) string {
	slots := t.Tracked()
	if len(slots) == 0 {
		slots = t.Slots
	}
	switch len(slots) {
	case 0:
		return ""
	case 1:
		return slots[0].Ref.Name
	}
	return fmt.Sprintf("%s +%d", slots[0].Ref.Name, len(slots)-1)
}

// policies lists a target's policies, each once.
func policies(t *target.Target) (names []string) {
	for _, slot := range t.Tracked() {
		if name := t.Settings.For(slot.Name).Policy.String(); !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	return names
}

// webLink returns the text if it is a web address, and otherwise nothing: only those become links.
func webLink(text string) string {
	text = strings.TrimSpace(text)
	if u, err := url.Parse(text); err == nil && (u.Scheme == "https" || u.Scheme == "http") && u.Host != "" {
		return text
	}
	return ""
}

// relative says how far off a time is, to the nearest whole unit.
func relative(t time.Time) string {
	d := time.Since(t)
	var amount string
	switch far := d.Abs(); {
	case far < time.Minute && d >= 0:
		return "just now"
	case far < time.Minute:
		return "within a minute"
	case far.Round(time.Minute) < time.Hour:
		amount = fmt.Sprintf("%dm", far.Round(time.Minute)/time.Minute)
	case far < 48*time.Hour:
		amount = fmt.Sprintf("%dh", far.Round(time.Hour)/time.Hour)
	default:
		amount = fmt.Sprintf("%dd", far.Round(24*time.Hour)/(24*time.Hour))
	}
	if d < 0 {
		return "in " + amount
	}
	return amount + " ago"
}

func isDate(text string) bool {
	_, err := time.Parse(time.DateOnly, text)
	return err == nil
}

func utc(t time.Time) string { return t.UTC().Format(time.DateTime) }

// number groups the digits of a count.
func number(n int) string {
	if n < 1000 {
		return strconv.Itoa(n)
	}
	return fmt.Sprintf("%s,%03d", number(n/1000), n%1000)
}

func plural(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return number(n) + " " + noun
}
