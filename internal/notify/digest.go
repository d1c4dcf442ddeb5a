package notify

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/notify/outbound"
)

const (
	maxLine = 700
	// maxChat fits every chat service's limit, after escaping.
	maxChat = 2400
	maxMail = 200_000
)

// digest is one message for people about any number of events.
type digest struct {
	level  Level // the highest
	title  string
	events []Event // the worst first, so that a failure is never cut off
}

func newDigest(events []Event) digest {
	events = slices.Clone(events)
	slices.SortStableFunc(events, func(a, b Event) int { return int(b.Level - a.Level) })
	var order []journal.Action
	counts := map[journal.Action]int{}
	for _, e := range events {
		if counts[e.Metadata.Result]++; counts[e.Metadata.Result] == 1 {
			order = append(order, e.Metadata.Result)
		}
	}
	var parts []string
	for _, action := range order {
		parts = append(parts, fmt.Sprintf("%d %s", counts[action], heading(action)))
	}
	d := digest{level: events[0].Level, title: "Updates: " + strings.Join(parts, ", "), events: events}
	if len(events) == 1 {
		d.title = "Update " + heading(order[0])
	}
	return d
}

func heading(action journal.Action) string {
	switch action {
	case journal.Applied:
		return "applied (not verified)"
	case journal.RolledBack:
		return "rolled back"
	}
	return string(action)
}

// lines gives a line to each event, as far as limit bytes allow.
func (d digest) lines(limit int, escape func(string) string) []string {
	var lines []string
	for i, e := range d.events {
		line := escape(outbound.Clip(strings.Join(strings.Fields(e.Message), " "), maxLine))
		if limit -= len(line) + 1; limit < 0 && i > 0 {
			return append(lines, fmt.Sprintf("and %d more, which the audit log lists", len(d.events)-i))
		}
		lines = append(lines, line)
	}
	return lines
}

func (d digest) text(limit int, escape func(string) string) string {
	return strings.Join(d.lines(limit, escape), "\n")
}

func verbatim(text string) string { return text }

// inert breaks mentions, tags, code spans and labelled links in whatever dialect the receiver speaks.
func inert(text string) string {
	return strings.NewReplacer("@sha256:", "@sha256:", "@", "@\u200b", "<", "‹", "](", "] (", "`", "'").Replace(text)
}

// markupOrURL matches a plain URL, which is to stay a link, or a character that Markdown acts on.
var markupOrURL = regexp.MustCompile(`https?://[\w./:%#?&=+-]+|[\\*_~|\[\]]`)

func escapeMarkdown(text string) string {
	return markupOrURL.ReplaceAllStringFunc(inert(text), func(match string) string {
		if len(match) > 1 {
			return match
		}
		return `\` + match
	})
}
