package approvals

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/target"
)

var _ gate.Keeper = (*Service)(nil)

// Name is the gate's name.
func (*Service) Name() string { return "approvals" }

// Allow passes a proposal whose images have their votes on disk. It judges by
// the target's present settings, not by those that Keep last stored.
// A zero Service answers as if nobody had voted, for commands that have no store.
func (s *Service) Allow(_ context.Context, p gate.Proposal, now time.Time) (gate.Answer, error) {
	settings := p.Target.Settings
	if settings.Approvals == 0 {
		return gate.Answer{}, nil
	}
	hold := func(state target.State, again time.Time, format string, args ...any) (gate.Answer, error) {
		return gate.Answer{Outcome: gate.Hold, State: state, Reason: p.Tag + " " + fmt.Sprintf(format, args...), Again: again}, nil
	}
	if !hasDigests(p.Moves) {
		return hold(target.Blocked, time.Time{}, "needs approvals, which are for a digest, and its digest is unknown: let Skeg read the registry")
	}
	b := newBook(s.liveOf(p.Target.ID), now)
	b.requests = slices.DeleteFunc(b.requests, func(r *Request) bool { return r.UID != p.Target.UID })
	b.age()
	r := b.byTag(p.Tag)
	if r == nil || !r.covers(p.Moves) {
		r = draft(p, now)
	}
	switch by := b.rejection(p.Target, r); {
	case by == r:
		return hold(target.Held, time.Time{}, "was rejected by %s", by.Rejection.Voter)
	case by != nil:
		return hold(target.Held, time.Time{}, "is no newer than %s, which was rejected by %s", by.Tag, by.Rejection.Voter)
	case r.Status == Expired:
		return hold(target.Waiting, r.AskAgain, "was not approved by its deadline, and is asked about again at %s", r.AskAgain.UTC().Format(time.RFC3339))
	case r.Status == Archived:
		return hold(target.Waiting, r.AskAgain, "needs approvals, and its request was dismissed; the next poll or webhook asks again, as does resume")
	}
	votes := len(admitted(r.Votes, settings.Approvers))
	if votes < settings.Approvals {
		return hold(target.Waiting, r.Deadline, "has %s", tally(votes, settings.Approvals))
	}
	return gate.Answer{Outcome: gate.Pass, Reason: p.Tag + " has " + tally(votes, settings.Approvals)}, nil
}

// Favoured lists the tags that have their votes.
func (s *Service) Favoured(id target.ID) (tags []string) {
	for _, r := range s.liveOf(id) {
		if r.Status == Approved && r.VotesRequired > 0 {
			tags = append(tags, r.Tag)
		}
	}
	return tags
}

// Awaited lists the tags that have votes, enough or not. They must stay on offer however many newer ones come.
func (s *Service) Awaited(id target.ID) (tags []string) {
	for _, r := range s.liveOf(id) {
		if len(r.Votes) > 0 && (r.Status == Pending || r.Status == Approved) {
			tags = append(tags, r.Tag)
		}
	}
	return tags
}

// Keep brings a target's requests in line with a decision. It does not wait for
// the disk, as Allow passes nothing on the strength of what it stores.
func (s *Service) Keep(st gate.Standing, now time.Time) error {
	s.mu.RLock()
	live, queued := s.live[st.ID], s.queued[st.ID]
	s.mu.RUnlock()
	asks := st.Target != nil && st.Target.Settings.Approvals > 0 && len(st.Reached) > 0
	if len(live) == 0 && queued == nil && !asks {
		return nil
	}

	next := &standing{target: st.Target, reached: slices.Clone(st.Reached), wanted: map[string]bool{}}
	if st.Target != nil {
		for _, r := range live {
			next.wanted[r.Tag] = st.Wanted(r.Tag)
		}
		if queued != nil {
			for tag := range queued.wanted {
				next.wanted[tag] = st.Wanted(tag)
			}
		}
	}
	for _, p := range st.Reached {
		next.wanted[p.Tag] = true
	}
	// Memory can tell that nothing is to be done only if nothing is on its way to the disk.
	if queued == nil {
		trial := newBook(live, now)
		if trial.keep(next); len(trial.changes) == 0 {
			return nil
		}
	}
	s.mu.Lock()
	s.queued[st.ID] = next
	s.mu.Unlock()
	return s.queue(func(tx *bolt.Tx) error {
		err := s.edit(tx, st.ID, now, func(b *book) { b.keep(next) })
		tx.OnCommit(func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			if s.queued[st.ID] == next {
				delete(s.queued, st.ID)
			}
		})
		return err
	})
}

// Wrote closes the request of a proposal that was written.
func (s *Service) Wrote(p gate.Proposal, updateID string, now time.Time) error {
	if len(s.liveOf(p.Target.ID)) > 0 {
		s.store.Later(func(tx *bolt.Tx) error {
			return s.edit(tx, p.Target.ID, now, func(b *book) { b.wrote(p, updateID) })
		})
	}
	return nil
}

// Resume clears a target's rejections, and ends the wait after an expiry or a dismissal.
func (s *Service) Resume(id target.ID, by string, now time.Time) error {
	if len(s.liveOf(id)) == 0 {
		return nil
	}
	return s.store.Write(func(tx *bolt.Tx) error {
		return s.edit(tx, id, now, func(b *book) {
			for _, r := range b.requests {
				switch r.Status {
				case Rejected:
					b.close(r, Archived, "the target was resumed by "+by, by)
				case Expired, Archived:
					b.release(r)
				}
			}
		})
	})
}

// Targets lists those with open requests.
func (s *Service) Targets() []target.ID {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.live))
}

// queue lets a write share a later commit. While commits fail it waits instead,
// so that the failure shows on the target and writes do not pile up.
func (s *Service) queue(apply func(*bolt.Tx) error) error {
	if s.store.Err() != nil {
		return s.store.Write(apply)
	}
	s.store.Later(apply)
	return nil
}

// catchUp waits for queued decisions, so that whoever has seen a target wait for votes finds its request.
func (s *Service) catchUp() {
	s.mu.RLock()
	behind := len(s.queued) > 0
	s.mu.RUnlock()
	if behind && s.store.Err() == nil {
		_ = s.store.Flush() // what is stored can be read all the same
	}
}
