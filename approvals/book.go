package approvals

import (
	"fmt"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

// The time between a request's expiry and the next asking is the length of its deadline, within these bounds.
// The lower one keeps a vote that is just too late from landing on the next request.
const minRest, maxRest = 10 * time.Second, time.Hour

// book is a working copy of one target's live requests, with the changes made to it. It does no I/O.
type book struct {
	now      time.Time
	requests []*Request // in the order of opening; the slices inside are shared, and never changed in place
	changes  []change
}

type change struct {
	request *Request
	entry   journal.Entry // without an Action, nobody is told
}

func newBook(live []*Request, now time.Time) *book {
	b := &book{now: now}
	for _, r := range live {
		working := *r
		b.requests = append(b.requests, &working)
	}
	return b
}

func (b *book) open() []*Request {
	return slices.DeleteFunc(slices.Clone(b.requests), func(r *Request) bool { return !r.Status.Open() })
}

func (b *book) note(r *Request, e journal.Entry) { b.changes = append(b.changes, change{r, e}) }

func (b *book) close(r *Request, status Status, reason, actor string) {
	r.Status, r.Reason, r.AskAgain = status, reason, time.Time{}
	action := journal.Archived
	switch status {
	case Superseded:
		action = journal.Superseded
	case Expired:
		action = journal.Expired
	}
	b.note(r, journal.Entry{Action: action, Actor: actor, Message: fmt.Sprintf("The request for %s is closed: %s", r.Tag, reason)})
}

// dismissal is until when a request that a person closes stays unasked, unless a poll or a
// webhook offers its tag first. Clearing a rejection is a wish to be asked, so that has no wait.
func (b *book) dismissal(r *Request) time.Time {
	switch r.Status {
	case Pending, Approved:
		return b.now.Add(r.Deadline.Sub(r.CreatedAt))
	case Archived:
		return r.AskAgain
	}
	return time.Time{}
}

// release lets a resting request's images be asked about again.
func (b *book) release(r *Request) {
	r.AskAgain = time.Time{}
	b.note(r, journal.Entry{})
}

// age applies what time alone does to requests.
func (b *book) age() {
	for _, r := range b.requests {
		if r.overdue(b.now) {
			b.close(r, Expired, "its deadline passed with "+tally(len(r.Votes), r.VotesRequired), "")
			r.AskAgain = r.Deadline.Add(min(max(r.Deadline.Sub(r.CreatedAt), minRest), maxRest))
		}
		if r.resting() && !b.now.Before(r.AskAgain) {
			b.release(r)
		}
	}
}

// byTag finds the one live request for a tag.
func (b *book) byTag(tag string) *Request {
	for _, r := range b.requests {
		if r.Tag == tag && r.live() {
			return r
		}
	}
	return nil
}

// outranks reports whether one request is for a newer image in a slot that both
// would move. Where names give no order, the one asked about later is newer.
func (b *book) outranks(t *target.Target, newer, older *Request) bool {
	for _, m := range newer.Moves {
		slot, ok := t.Slot(m.Slot)
		if !ok || newer.Tag == older.Tag || !slices.ContainsFunc(older.Moves, func(o target.Move) bool { return o.Slot == m.Slot }) {
			continue
		}
		if p := t.Settings.For(slot.Name).Policy; p != nil {
			if order, ok := p.Compare(newer.Tag, older.Tag); ok {
				// A rejection also holds the same version under another spelling.
				return order > 0 || order == 0 && newer.Status == Rejected
			}
		}
		position := slices.Index(b.requests, older)
		return position >= 0 && !slices.Contains(b.requests[:position], newer)
	}
	return false
}

// rejection returns the rejected request that holds r back, if there is one.
func (b *book) rejection(t *target.Target, r *Request) *Request {
	for _, other := range b.requests {
		if other.Status == Rejected && (other == r || b.outranks(t, other, r)) {
			return other
		}
	}
	return nil
}
