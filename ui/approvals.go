package ui

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/gorilla/mux"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/control"
)

const requestsPerPage = 20

type approvalsPage struct {
	Tabs     []tab
	Requests []requestCard
	Pager    pager
	// Bulk is what can be done with some of the requests.
	Bulk    struct{ Vote, Archive, Delete bool }
	CSRF    string
	Comment string
}

// requestCard is a request with what the caller can do about it.
type requestCard struct {
	*approvals.Request
	CanVote, CanEdit bool
	// Voted is true once the caller has approved, and Barred says why they cannot.
	Voted  bool
	Barred string
	// Selectable is true on a page with a form for many, and OnTarget on its target's own.
	Selectable, OnTarget bool
	CSRF                 string
	// Ticked and Comment bring back what was sent with an answer that was refused.
	Ticked  bool
	Comment string
}

// Seen is what a vote carries: the request, and the digest that the page showed.
func (r requestCard) Seen() string { return r.ID + " " + r.Digest() }

func (c *call) cards(requests []*approvals.Request) ([]requestCard, error) {
	me, sent := control.Voter(c.who), c.r.PostForm["request"]
	cards := make([]requestCard, len(requests))
	for i, r := range requests {
		rights, err := c.control.Rights(c.r.Context(), c.who, r.Target.Namespace())
		if err != nil {
			return nil, err
		}
		card := requestCard{Request: r, CanEdit: rights.Edit, CSRF: c.who.CSRF}
		card.Voted = slices.ContainsFunc(r.Votes, func(v approvals.Vote) bool { return v.Voter.Is(me) })
		switch {
		case r.Status != approvals.Pending && r.Status != approvals.Approved:
		case !rights.Vote:
			card.Barred = "You may not vote in this namespace."
		case !me.Among(r.Approvers):
			card.Barred = "You are not among the approvers."
		default:
			card.CanVote = true
		}
		if slices.Contains(sent, card.Seen()) {
			card.Ticked, card.Comment = c.r.PostForm.Has("bulk"), c.r.PostFormValue("comment")
		}
		cards[i] = card
	}
	// The list comes by latest change, which would move a card at each vote of someone else's.
	slices.SortStableFunc(cards, func(a, b requestCard) int {
		if !a.Status.Open() || !b.Status.Open() {
			return 0
		}
		return cmp.Or(a.Deadline.Compare(b.Deadline), cmp.Compare(a.ID, b.ID))
	})
	return cards, nil
}

func showApprovals(c *call) error {
	params := c.params()
	q := params.ApprovalQuery(requestsPerPage)
	if err := params.Err(); err != nil {
		return err
	}
	if len(q.Statuses) == 0 {
		q.Statuses = []approvals.Status{approvals.Pending}
	}
	found, err := c.control.Approvals(c.r.Context(), c.who, q)
	if err != nil {
		return err
	}
	page := approvalsPage{Pager: c.pager(control.Paging{Offset: q.Offset, Limit: q.Limit}, found.Total), CSRF: c.who.CSRF}
	if page.Requests, err = c.cards(found.Requests); err != nil {
		return err
	}
	if page.Tabs, err = c.statusTabs(q); err != nil {
		return err
	}
	for i, card := range page.Requests {
		page.Requests[i].Selectable = card.CanVote || card.CanEdit
		page.Bulk.Vote = page.Bulk.Vote || card.CanVote
		page.Bulk.Archive = page.Bulk.Archive || card.CanEdit && card.Status.Open()
		page.Bulk.Delete = page.Bulk.Delete || card.CanEdit && !card.Status.Open()
	}
	if c.r.PostForm.Has("bulk") {
		page.Comment = c.r.PostFormValue("comment")
	}
	return render(c, "approvals", frame{Title: "Approvals", Section: "/approvals"}, page)
}

func (c *call) statusTabs(shown approvals.Query) (tabs []tab, err error) {
	add := func(value string, l look, statuses ...approvals.Status) {
		found, failure := c.control.Approvals(c.r.Context(), c.who, approvals.Query{Statuses: statuses, Namespace: shown.Namespace, Target: shown.Target, Limit: 1})
		err = cmp.Or(err, failure)
		tabs = append(tabs, c.tab("status", value, l, found.Total, slices.Contains(shown.Statuses, statuses[0])))
	}
	for _, status := range approvals.OpenStatuses() {
		add(string(status), statusLook(status), status)
	}
	add("closed", look{Label: "History"}, slices.DeleteFunc(approvals.Statuses(), approvals.Status.Open)...)
	return tabs, err
}

func actOnApprovals(c *call) error { return c.answerRequests(showApprovals) }

// answerRequests does one thing to each request of a form. Each stands alone: one that is refused does not stop the rest.
func (c *call) answerRequests(show handler) error {
	sent := c.r.PostForm["request"]
	outcome, act, err := c.requestAction()
	if err != nil {
		return err
	}
	if len(sent) == 0 || len(sent) > control.MaxLimit {
		c.refuse("Nothing was done", control.Invalid("select from 1 to %d requests", control.MaxLimit))
		return show(c)
	}
	var done []string
	for _, seen := range sent {
		id, digest, _ := strings.Cut(seen, " ")
		r, err := c.control.Approval(c.r.Context(), c.who, id)
		if err == nil {
			err = act(id, digest)
		}
		if err != nil {
			c.refuse("Not "+strings.ToLower(outcome), err)
		} else {
			done = append(done, r.Identifier())
		}
	}
	summary := fmt.Sprintf("%s %s.", outcome, plural(len(done), "request"))
	if len(done) == 1 {
		summary = fmt.Sprintf("%s %s.", outcome, done[0])
	}
	if len(done) == len(sent) {
		return c.done(c.r.URL.RequestURI(), "%s", summary)
	}
	if len(done) > 0 {
		c.notices = append(c.notices, notice{Text: summary})
	}
	return show(c)
}

func (c *call) requestAction() (outcome string, act func(id, digest string) error, err error) {
	ctx, action := c.r.Context(), c.r.PostFormValue("action")
	vote := func(id, digest string) error {
		if digest == "" {
			return control.Invalid("the vote does not say which digest it is for: reload the page")
		}
		// Browsers send a line end as two characters, and count it as one.
		comment := strings.ReplaceAll(c.r.PostFormValue("comment"), "\r\n", "\n")
		_, err := c.control.Vote(ctx, c.who, control.Ballot{Request: id, Approve: action == "approve", Comment: comment, Digest: digest})
		return err
	}
	switch action {
	case "approve":
		return "Approved", vote, nil
	case "reject":
		return "Rejected", vote, nil
	case "archive":
		return "Archived", func(id, _ string) error { _, err := c.control.Archive(ctx, c.who, id); return err }, nil
	case "delete":
		return "Deleted", func(id, _ string) error { return c.control.Delete(ctx, c.who, id) }, nil
	}
	return "", nil, control.Invalid("action is %.80q: use approve, reject, archive or delete", action)
}

type sourcePage struct {
	control.Source
	Problem string
}

// showSource is a page apart, as it waits for a registry. The script copies its answer into the request's card.
func showSource(c *call) error {
	id := mux.Vars(c.r)["id"]
	r, err := c.control.Approval(c.r.Context(), c.who, id)
	if err != nil {
		return err
	}
	var page sourcePage
	if page.Source, err = c.control.Source(c.r.Context(), c.who, id); err != nil {
		page.Problem = err.Error()
	}
	return render(c, "source", frame{Title: "Source of " + r.Identifier(), Section: "/approvals", Watch: r.Target, Still: true}, page)
}
