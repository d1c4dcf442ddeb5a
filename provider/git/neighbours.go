package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/locate"
	"github.com/skeg-sh/skeg/provider/git/owner"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

// censusWidth bounds the reads of owners for one census.
const censusWidth = 8

// census says where in one commit the live slots of a repository or a tag get their versions.
type census struct {
	readers map[locate.Spot][]occupant
	// unplaced have no owner and no gitRepository.
	unplaced []occupant
}

type censusKey struct {
	files         *remote.Snapshot
	branch, image string
}

func (w *Writer) census(ctx context.Context, r route, at checkout, image string) (*census, error) {
	live, err := w.fleet.running(ctx, image)
	if err != nil || len(live) == 0 {
		return &census{}, err
	}
	return w.censuses.Get(ctx, censusKey{at.files, at.branch, image}, func(ctx context.Context) (*census, error) {
		credentials, err := w.keyring.load()
		if err != nil {
			return nil, err
		}
		spots, unplaced := make([][]locate.Spot, len(live)), make([]bool, len(live))
		var group errgroup.Group
		group.SetLimit(censusWidth)
		for i, o := range live {
			t := w.fleet.get(o.id)
			if t == nil {
				continue
			}
			group.Go(func() error {
				sources, err := w.sources(ctx, t)
				if _, unplaced[i] = errors.AsType[*provider.BlockedError](err); unplaced[i] {
					return nil
				}
				for _, source := range sources {
					if source, ok := w.placed(t, source, credentials, r.at); ok && cmp.Or(source.Branch, at.defaultBranch) == at.branch {
						spots[i] = append(spots[i], w.reads(at, source, t, o.slot)...)
					}
				}
				return err
			})
		}
		err = group.Wait()
		c := &census{readers: map[locate.Spot][]occupant{}}
		for i, o := range live {
			for _, spot := range spots[i] {
				if known := c.readers[spot]; len(known) == 0 || known[len(known)-1] != o {
					c.readers[spot] = append(known, o)
				}
			}
			if unplaced[i] {
				c.unplaced = append(c.unplaced, o)
			}
		}
		return c, err
	})
}

// placed returns a neighbour's source if it is in the repository. Its own settings count only where
// a credential lets it write, or anyone could hold up another namespace by pointing at its files.
func (w *Writer) placed(t *target.Target, source owner.Source, credentials []*credential, in address) (owner.Source, bool) {
	git := t.Settings.Git
	if _, err := w.routesFrom(route{source: source, change: provider.Change{Target: t}}, credentials); err != nil {
		git = settings.Git{}
	}
	at, err := override(&source, git)
	return source, err == nil && at.host == in.host && strings.EqualFold(at.path(), in.path())
}

func (w *Writer) reads(at checkout, source owner.Source, t *target.Target, key string) []locate.Spot {
	slot, _ := t.Slot(key)
	request, err := route{change: provider.Change{Target: t}, images: w.imagesOf(t)}.request(target.Move{Slot: key, From: slot.Ref})
	if err != nil || slot.Ref.Repository == "" {
		return nil
	}
	return at.index.Reads(source.Source, request)
}

// spare refuses an edit that would take any other live slot past its own settings.
// If settled is true, it also waits for those on which the engine has yet to decide.
func (w *Writer) spare(ctx context.Context, r route, at checkout, s step, settled bool) error {
	t := r.change.Target
	// A tag may stand by itself, and be that of several repositories.
	for _, image := range []string{string(s.move.To.Repository), ":" + cmp.Or(s.Tag, s.move.From.Version())} {
		c, err := w.census(ctx, r, at, image)
		if err != nil {
			return err
		}
		var moved []occupant
		for _, spot := range s.Writes {
			moved = append(moved, c.readers[spot]...)
		}
		// With no controller to ask, what stands beside the target is taken to come from the same files.
		for _, o := range c.unplaced {
			if other := w.fleet.get(o.id); r.source.Owner == "" && other != nil && o.id.Namespace() == r.namespace() && other.Owner == t.Owner &&
				slices.ContainsFunc(w.reads(at, r.source, other, o.slot), func(spot locate.Spot) bool { return slices.Contains(s.Writes, spot) }) {
				moved = append(moved, o)
			}
		}
		for _, o := range moved {
			if err := w.cleared(r.change, s, o, settled); err != nil {
				return err
			}
		}
	}
	return nil
}

func (w *Writer) cleared(change provider.Change, s step, o occupant, settled bool) error {
	t, other := change.Target, w.fleet.get(o.id)
	if other == nil || o.id == t.ID && slices.ContainsFunc(change.Moves, func(m target.Move) bool { return m.Slot == o.slot }) {
		return nil
	}
	var why string
	if !change.Undo {
		why = policyObjection(t, other, o.slot, s.move)
	}
	if o.id != t.ID {
		status := w.status(o.id)
		if settled && status.State == target.Waiting && status.Running+status.Gate+status.Error == "" {
			return fmt.Errorf("%s also sets the image of %s, which is not ready: %s", s.Where, o.id, status.Reason)
		}
		why = cmp.Or(stopped(other, status, s.move), why, gateObjection(t, other, change.Undo))
	}
	if why == "" {
		return nil
	}
	return provider.Blockedf("editing %s would also move %s (%s), %s; give both the same settings, or each a value of its own in Git, named by gitPath if it is one of several",
		s.Where, o.id, o.slot, why)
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
