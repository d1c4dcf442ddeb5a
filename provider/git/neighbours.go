package git

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

// spare refuses an edit that would take any other live slot past its own settings.
// If settled is true, it also waits for those on which the engine has yet to decide.
func (w *Writer) spare(ctx context.Context, r *route, at checkout, s step, settled bool) error {
	// A tag may stand by itself, and be that of several repositories.
	repository := string(s.move.To.Repository)
	for _, image := range []string{repository, ":" + cmp.Or(s.Tag, s.move.From.Version())} {
		c, err := w.census(ctx, r, at, image)
		if err != nil {
			return err
		}
		beside, err := w.beside(ctx, r, at, c)
		if err != nil {
			return err
		}
		for _, spot := range s.Writes {
			for _, o := range slices.Concat(c.readers[spot], beside[spot]) {
				if why, err := w.objection(r.change, s, o, settled); err != nil {
					return err
				} else if why != "" {
					return provider.Blockedf("editing %s would also move %s (%s), %s; give both the same settings, or each a value of its own in Git, named by gitPath if it is one of several",
						s.Where, o.id, o.slot, why)
				}
			}
		}
		for _, o := range c.unread {
			if image != repository || !o.MayHide(s.Plan) {
				continue
			}
			if why, err := w.objection(r.change, s, o.occupant, settled); err != nil {
				return err
			} else if why != "" {
				return provider.Blockedf("editing %s might also move %s (%s), %s; Skeg cannot tell, as %v", s.Where, o.id, o.slot, why, o.Unread)
			}
		}
	}
	return nil
}

// objection says why another slot may not move with the step, and is empty if it may.
func (w *Writer) objection(change provider.Change, s step, o occupant, settled bool) (why string, err error) {
	t, other := change.Target, w.fleet.get(o.id)
	if other == nil || o.id == t.ID && slices.ContainsFunc(change.Moves, func(m target.Move) bool { return m.Slot == o.slot }) {
		return "", nil
	}
	if !change.Undo {
		why = policyObjection(t, other, o.slot, s.move)
	}
	if o.id != t.ID {
		status := w.status(o.id)
		if settled && status.State == target.Waiting && status.Running+status.Gate+status.Error == "" {
			return "", fmt.Errorf("%s also sets the image of %s, which is not ready: %s", s.Where, o.id, status.Reason)
		}
		why = cmp.Or(stopped(other, status, s.move), why, gateObjection(t, other, change.Undo))
	}
	return why, nil
}

// hasSay is false for a workload with no policy and no gate, which follows whatever its files tie it to.
func hasSay(t *target.Target) bool {
	return t.Settings.Managed || stopped(t, target.Status{}, target.Move{}) != "" || gateObjection(&target.Target{Settings: &settings.Settings{}}, t, false) != ""
}

// stopped says why a target may not move now, whatever another has been through.
func stopped(t *target.Target, status target.Status, move target.Move) string {
	_, version := move.Versions()
	switch s, u := t.Settings, status.Update; {
	case len(t.Problems()) > 0:
		return "whose settings cannot be read"
	case s.Paused || time.Now().Before(s.PausedUntil) || status.Paused:
		return "which is paused"
	case u != nil && u.Undo && !u.Stage.Ended() && slices.ContainsFunc(u.Moves, func(m target.Move) bool { return m.From.Same(move.To) }):
		return "which is being rolled back from that version"
	case s.NotifyOnly:
		return "whose mode is notify"
	case (status.State == target.Held || status.Gate == gate.Platform{}.Name()) && slices.Contains([]string{version, move.To.Version()}, status.Candidate):
		return "which is held: " + status.Reason
	}
	return ""
}

// policyObjection says why another slot's rules would not take the move.
func policyObjection(t, other *target.Target, key string, move target.Move) string {
	slot, _ := other.Slot(key)
	mine, _ := t.Slot(move.Slot)
	rules, own := other.Settings.For(slot.Name), t.Settings.For(mine.Name).Policy
	p, running, tag := rules.Policy, slot.Ref.Version(), move.To.Version()
	switch {
	case rules.PinDigest && move.To.Digest == "":
		return "which has pinDigest"
	case p == nil, own != nil && p.Key() == own.Key():
		return ""
	case p.Never(), tag == running && !p.TakesRepush(running), tag != running && p.Pushed(running, tag, nil) == policy.Refused:
		return fmt.Sprintf("whose policy %s does not take %s", p, tag)
	}
	return ""
}

// gateObjection names a gate of the other target's that t's own do not make up for. A rollback passes no gates.
func gateObjection(t, other *target.Target, undo bool) string {
	passed, s, now := t.Settings, other.Settings, time.Now()
	outsider := func(name string) bool { return !slices.Contains(s.Approvers, name) }
	var key string
	switch {
	case s.Git.WriteBack == settings.PullRequest && passed.Git.WriteBack != settings.PullRequest:
		key = "writeBack: pr"
	case undo:
		return ""
	case s.Approvals > passed.Approvals:
		key = "approvals"
	case s.Approvals > 0 && len(s.Approvers) > 0 && (len(passed.Approvers) == 0 || slices.ContainsFunc(passed.Approvers, outsider)):
		key = "approvers"
	case s.MinAge > passed.MinAge:
		key = "minAge"
	case s.After != "" && (other.After() != t.After() || s.Soak > passed.Soak):
		key = "after"
	case s.VerifyKey != "" && (s.VerifyKey != passed.VerifyKey || other.ID.Namespace() != t.ID.Namespace()):
		key = "verifyKey"
	case len(s.Window) > 0 && s.Window.Next(now).After(now):
		key = "window"
	default:
		return ""
	}
	return "past its " + key
}
