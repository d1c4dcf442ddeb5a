package ui

import (
	"strconv"

	"github.com/skeg-sh/skeg/internal/journal"
)

type auditPage struct {
	journal.Page
	Actions []journal.Action
	// Older links to the next page, which holds its place while entries arrive.
	Older string
}

func showAudit(c *call) error {
	params := c.params()
	q := params.HistoryFilter()
	q.Limit = pageSize
	if err := params.Err(); err != nil {
		return err
	}
	found, err := c.control.History(c.r.Context(), c.who, q)
	if err != nil {
		return err
	}
	page := auditPage{Page: found, Actions: journal.Actions()}
	if found.Next != 0 {
		page.Older = query(c.r.URL.Query()).With("before", strconv.FormatUint(found.Next, 10))
	}
	return render(c, "audit", frame{Title: "Audit log", Section: "/audit-logs"}, page)
}
