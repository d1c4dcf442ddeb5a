package control

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
)

const (
	maxValueBytes = 4096
	// watchLag is how long Save waits to see its own change.
	watchLag = 2 * time.Second
)

// Edit maps settings, named without keel.sh/, to new values. An empty value removes one, and the rest stay.
type Edit map[string]string

// EditableKeys lists the settings that can be changed through Skeg. Those that
// name Secrets, other targets or Git repositories are left to whoever may change the workload.
func EditableKeys() []string {
	return []string{
		"policy", "matchTag", "matchPreRelease", "filter", "extract", "order", "ignoreTags",
		"trigger", "pollSchedule", "approvals", "approvalDeadline",
	}
}

// spells reports whether a label or annotation is the setting, in any of its spellings.
func spells(name, key string) bool {
	name = strings.ToLower(strings.TrimSpace(name))
	return name == strings.ToLower(settings.Prefix+key) ||
		key == "policy" && name == "keel.observer/policy" || key == "matchTag" && name == settings.Prefix+"match-tag"
}

// Written returns the editable settings as they stand on a workload.
func Written(t *target.Target) Edit {
	written := Edit{}
	for _, key := range EditableKeys() {
		first, second := t.Annotations, t.Labels
		if strings.HasPrefix(key, "approval") { // as in Keel, the label wins for these
			first, second = second, first
		}
		if value := cmp.Or(lookUp(first, key), lookUp(second, key)); value != "" {
			written[key] = value
		}
	}
	return written
}

func lookUp(from map[string]string, key string) string {
	value := from[settings.Prefix+key]
	for name := range from {
		if value == "" && spells(name, key) {
			value = from[name]
		}
	}
	return value
}

func (e Edit) clean() (Edit, error) {
	keys, clean := EditableKeys(), Edit{}
	for name, value := range e {
		i := slices.IndexFunc(keys, func(key string) bool {
			return spells(name, key) || spells(settings.Prefix+strings.TrimSpace(name), key)
		})
		if i < 0 {
			return nil, Invalid("%.80q cannot be edited here: use %s", name, strings.Join(keys, ", "))
		}
		key, value := keys[i], strings.TrimSpace(value)
		if _, twice := clean[key]; twice {
			return nil, Invalid("%s is given twice", key)
		}
		if len(value) > maxValueBytes {
			return nil, Invalid("%s has over %d bytes", key, maxValueBytes)
		}
		switch key {
		case "trigger": // the parser lets any other word pass as default
			if value = strings.ToLower(value); !slices.Contains([]string{"", "default", "poll"}, value) {
				return nil, Invalid("trigger is %.80q: use default or poll", value)
			}
		case "pollSchedule":
			// The parser minds a bad one only while the target polls.
			schedule, err := settings.ParseSchedule(value)
			if err != nil && value != "" {
				return nil, Invalid("the schedule is %.80q: %v", value, err)
			}
			value = schedule.Text
		}
		clean[key] = value
	}
	if len(clean) == 0 {
		return nil, Invalid("no setting is given: use %s", strings.Join(keys, ", "))
	}
	return clean, nil
}

// draft is an edit that has been checked.
type draft struct {
	after       *target.Target
	annotations map[string]string
	changes     []string // in words
}

func (s *Service) readOnly(t *target.Target) string {
	if t.ID.Kind() == target.Release {
		return "a release's settings live in its values: change its keel: block with helm upgrade, or in Git"
	}
	if owner, ok := s.o.Engine.View(t.Owner); ok && owner.Target.Settings.Managed {
		return fmt.Sprintf("it is updated through %s, whose settings live in its values: change the keel: block there", t.Owner)
	}
	return ""
}

func (s *Service) draft(ctx context.Context, who *auth.Identity, name string, edit Edit) (*draft, error) {
	before, err := s.editable(ctx, who, name)
	if err != nil {
		return nil, err
	}
	if reason := s.readOnly(before); reason != "" {
		return nil, refusal(http.StatusConflict, "%s cannot be edited: %s", before.ID, reason)
	}
	if edit, err = edit.clean(); err != nil {
		return nil, err
	}
	after, written := *before, Written(before)
	after.Labels, after.Annotations = maps.Clone(before.Labels), map[string]string{}
	maps.Copy(after.Annotations, before.Annotations)
	d := &draft{after: &after, annotations: map[string]string{}}
	for _, key := range slices.Sorted(maps.Keys(edit)) {
		// Another spelling that stayed behind could still win, or come back when this one is removed.
		for _, old := range []map[string]string{after.Labels, after.Annotations} {
			for name := range old {
				if spells(name, key) {
					d.annotations[name] = ""
					delete(old, name)
				}
			}
		}
		value := edit[key]
		if d.annotations[settings.Prefix+key] = value; value != "" {
			after.Annotations[settings.Prefix+key] = value
		}
		if value != written[key] {
			d.changes = append(d.changes, fmt.Sprintf("%s from %s to %s", key, cmp.Or(written[key], "unset"), cmp.Or(value, "unset")))
		}
	}
	after.Settings = s.o.Parser.Workload(after.Labels, after.Annotations)
	return d, d.check(before.Settings)
}

// check refuses what the edit would break. An older problem with another setting does not stop a repair of this one.
func (d *draft) check(before *settings.Settings) error {
	var messages []string
	for _, p := range d.after.Settings.Problems {
		if _, edited := d.annotations[p.Key]; edited || !slices.Contains(before.Problems, p) {
			messages = append(messages, p.Message)
		}
	}
	if len(messages) > 0 {
		return Invalid("%s", strings.Join(messages, "\n"))
	}
	return nil
}

// Preview says what a poll would decide if the edit were saved. It changes nothing.
func (s *Service) Preview(ctx context.Context, who *auth.Identity, name string, edit Edit, q VerdictQuery) (Decision, error) {
	d, err := s.draft(ctx, who, name, edit)
	if err != nil {
		return Decision{}, err
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	return q.Apply(s.o.Engine.Preview(ctx, d.after)), nil
}

// Save writes the edit to the workload's annotations. Giving an unmanaged workload a policy enrols it.
func (s *Service) Save(ctx context.Context, who *auth.Identity, name string, edit Edit) error {
	d, err := s.draft(ctx, who, name, edit)
	if err != nil {
		return err
	}
	// A caller who hangs up must not leave a change without its journal entry.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), actionTimeout)
	defer cancel()
	// Even an edit that seems to change nothing is written and recorded, as the snapshot may be a moment old.
	if err := s.o.Editor.Edit(ctx, d.after.ID, d.annotations); err != nil {
		return fmt.Errorf("editing %s: %w", d.after.ID, err)
	}
	message := who.Name + " changed " + strings.Join(d.changes, ", ")
	if len(d.changes) == 0 {
		message = fmt.Sprintf("%s saved the settings as they were (%s)", who.Name, strings.Join(slices.Sorted(maps.Keys(edit)), ", "))
	}
	if err := s.o.Journal.Add(journal.Entry{Action: journal.Edited, Target: d.after.ID, Actor: who.Name, Message: message}); err != nil {
		return fmt.Errorf("the settings were saved, but not recorded in the journal: %w", err)
	}
	// A check that follows should judge by the new settings. The change stands even if the watch is slow.
	saved := Written(d.after)
	_ = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, watchLag, true, func(context.Context) (bool, error) {
		view, ok := s.o.Engine.View(d.after.ID)
		return !ok || maps.Equal(Written(view.Target), saved), nil
	})
	return nil
}
