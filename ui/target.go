package ui

import (
	"net/http"

	"github.com/gorilla/mux"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/target"
)

const (
	shownTags    = 15
	shownEntries = 8
)

type targetPage struct {
	*control.Detail
	Target   *target.Target
	Status   target.Status
	Steps    []step
	Requests []requestCard
	Tags     []slotTags
	Pager    pager
}

// Managed is false for a workload that could be enrolled.
func (p targetPage) Managed() bool { return p.Status.State != target.Unmanaged }

// Resumable reports whether a resume could lift something. A pause in the settings is lifted only there.
func (p targetPage) Resumable() bool {
	s := p.Status
	return s.Paused || s.State == target.Held && s.Gate != pausedGate || s.State == target.Blocked && len(p.Decision.Problems) == 0
}

// Timeline is the latest of the history.
func (p targetPage) Timeline() []journal.Entry {
	return p.History.Entries[:min(len(p.History.Entries), shownEntries)]
}

// Undoable reports whether the latest update reached the target and still stands.
func (p targetPage) Undoable() bool {
	u := p.Status.Update
	return u != nil && !u.Undo && u.Stage != target.RolledBack && u.Stage != target.Writing && u.Stage != target.Proposed
}

// slotTags is one slot's part of a decision.
type slotTags struct {
	target.SlotReport
	Rows  []tagRow
	Total int
}

type tagRow struct {
	policy.Verdict
	Look look
}

func tagsOf(t *target.Target, d control.Decision) (slots []slotTags) {
	for i, report := range d.Slots {
		slot := slotTags{SlotReport: report, Total: d.VerdictTotals[i]}
		running, _ := t.Slot(report.Name)
		for _, verdict := range report.Verdicts {
			row := tagRow{verdict, look{"Ruled out", "plain", "cross"}}
			switch {
			case verdict.Tag == report.Candidate:
				row.Look = look{"Chosen", "info", "up"}
			case verdict.Tag == running.Ref.Version():
				row.Look = look{"Running", "good", "check"}
			case verdict.Admitted:
				row.Look = look{"Passed over", "plain", "dash"}
			}
			slot.Rows = append(slot.Rows, row)
		}
		slots = append(slots, slot)
	}
	return slots
}

func (c *call) targetName() string { return mux.Vars(c.r)["id"] }

func showTarget(c *call) error {
	params := c.params()
	q := control.VerdictQuery{Tag: params.Text("tag"), Paging: params.Paging(shownTags)}
	if err := params.Err(); err != nil {
		return err
	}
	detail, err := c.control.Target(c.r.Context(), c.who, c.targetName(), q)
	if err != nil {
		return err
	}
	t, report := detail.View.Target, detail.Decision.Report
	page := targetPage{Detail: detail, Target: t, Status: report.Status, Steps: steps(t, report), Tags: tagsOf(t, detail.Decision)}
	most := 0
	for _, slot := range page.Tags {
		most = max(most, slot.Total)
	}
	page.Pager = c.pager(q.Paging, most)

	open, err := c.control.Approvals(c.r.Context(), c.who, approvals.Query{Target: t.ID, Statuses: approvals.OpenStatuses(), Limit: requestsPerPage})
	if err != nil {
		return err
	}
	if page.Requests, err = c.cards(open.Requests); err != nil {
		return err
	}
	for i := range page.Requests {
		page.Requests[i].OnTarget = true
	}
	return render(c, "target", frame{Title: t.ID.Name(), Section: "/dashboard", Watch: t.ID}, page)
}

func actOnTarget(c *call) error {
	if c.r.PostForm.Has("request") {
		return c.answerRequests(showTarget)
	}
	ctx, name := c.r.Context(), c.targetName()
	var outcome, failure string
	var err error
	switch action := c.r.PostFormValue("action"); action {
	case "check":
		outcome, failure, err = "Checked just now.", "The check failed", c.control.Check(ctx, c.who, name)
	case "pause":
		outcome, failure, err = "Updates are paused.", "Not paused", c.pause()
	case "resume":
		outcome, failure, err = "Updates are resumed.", "Not resumed", c.control.Resume(ctx, c.who, name)
	case "rollback":
		outcome, failure, err = "The rollback has started.", "Not rolled back", c.rollBack()
	default:
		return control.Invalid("action is %.80q: use check, pause, resume or rollback", action)
	}
	if err != nil {
		c.refuse(failure, err)
		return showTarget(c)
	}
	return c.done(c.r.URL.RequestURI(), "%s", outcome)
}

func (c *call) pause() error {
	until, err := control.ParseUntil(c.r.PostFormValue("until"))
	if err != nil {
		return err
	}
	return c.control.Pause(c.r.Context(), c.who, c.targetName(), until)
}

// rollBack undoes only the update that the person was shown.
func (c *call) rollBack() error {
	view, err := c.control.Find(c.r.Context(), c.who, c.targetName())
	if err != nil {
		return err
	}
	if u := view.Status.Update; u != nil && u.ID != c.r.PostFormValue("update") {
		return &control.Error{Status: http.StatusConflict, Message: "there has been another update since the page was shown: " + target.Describe(u.Moves)}
	}
	return c.control.Rollback(c.r.Context(), c.who, c.targetName())
}
