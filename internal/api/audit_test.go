package api

import (
	"bufio"
	"encoding/csv"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/target"
)

func TestAuditHasKeelsKindsAndActions(t *testing.T) {
	r := newRig(t)
	r.equal("empty", r.call(200, "admin", "GET", "/v1/audit?limit=0", "").Body, `{"total":0,"limit":-1,"offset":-1,"data":[]}`+"\n")
	day := time.Date(2026, 3, 7, 12, 0, 0, 0, time.UTC)
	check(t, r.journal.Add(journal.Entry{Time: day, Action: journal.Written, Target: "statefulset/shop/db"}))
	check(t, r.journal.Add(journal.Entry{Time: day.AddDate(0, 0, 1), Action: journal.Healthy, Target: "release/shop/till"}))
	r.ask("statefulset/shop/db")
	const written, healthy, asked = "statefulset statefulset/shop/db preparing deployment update", "chart chart/shop/till release update", "approval statefulset/shop/db:1.1.0 requested"
	for query, want := range map[string][]string{
		"":                                {asked, healthy, written},
		"filter=*&limit=-1&offset=1":      {healthy, written},
		"filter=approval":                 {asked},
		"filter=StatefulSet,webhook":      {written},
		"filter=chart,approval":           {asked, healthy},
		"filter=webhook":                  {},
		"filter=approval&action=healthy":  {},
		"until=2026-03-07":                {written},
		"since=2026-03-07T14:00:01+02:00": {asked, healthy},
		"since=1h":                        {asked},
	} {
		got := convert(get[List[auditEntry]](r, "admin", "/v1/audit?"+query).Data, func(e auditEntry) string { return e.ResourceKind + " " + e.Identifier + " " + e.Action })
		r.equal(query, got, fmt.Sprint(want))
	}
	r.refused(400, "use a date", "admin", "GET", "/v1/audit?since=03/07/2026", "")
}

func TestTheDocumentListsEveryActionAndState(t *testing.T) {
	r := newRig(t)
	s, err := spec()
	check(t, err)
	schemas := s.Components.Schemas
	r.equal("actions", schemas["Action"].Value.Enum, fmt.Sprint(journal.Actions()))
	r.equal("states", schemas["State"].Value.Enum, fmt.Sprint(control.States()))
	r.equal("kinds", schemas["Kind"].Value.Enum, fmt.Sprint(target.Kinds()))
	r.equal("settings", len(schemas["Settings"].Value.Properties), fmt.Sprint(len(control.EditableKeys())))
}

func TestExportsStayTextInASpreadsheet(t *testing.T) {
	r := newRig(t)
	for typed, want := range map[string]string{
		"=1+1": "'=1+1", " @SUM(A1)": "' @SUM(A1)", "-2+3": "'-2+3", "\t+1": "'\t+1", "a;=1+1": "a;'=1+1", "a\n=1": "a\n'=1",
		"1.10": "'1.10", `fine, "really" = ok`: `fine, "really" = ok`, "größe": "größe",
	} {
		check(t, r.journal.Add(journal.Entry{Action: journal.Approved, Target: "deployment/shop/cart", Voter: typed, Comment: typed, Message: typed}))
		rows, err := csv.NewReader(r.call(200, "viewer", "GET", "/v1/audit/export", "").Body).ReadAll()
		check(t, err)
		if row := rows[1]; row[5] != want || row[7] != want || row[8] != want {
			t.Errorf("%q is exported as %q, want %q", typed, row, want)
		}
	}
}

// listen opens an event stream, and returns a function that reads the next data, or "" at the end.
func (r *rig) listen(req *http.Request) func() string {
	server := httptest.NewServer(r.router)
	r.t.Cleanup(server.Close)
	own, err := http.NewRequestWithContext(r.t.Context(), http.MethodGet, server.URL+"/v1/events", nil)
	check(r.t, err)
	own.Header = req.Header
	resp, err := (&http.Client{Timeout: time.Minute}).Do(own) //nolint:bodyclose // the test's context ends it
	check(r.t, err)
	lines := bufio.NewScanner(resp.Body)
	return func() string {
		for lines.Scan() {
			if data, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				return data
			}
		}
		check(r.t, lines.Err())
		return ""
	}
}

func TestEventsTellOfVisibleTargetsOnly(t *testing.T) {
	r := newRig(t)
	next := r.listen(r.request("viewer", http.MethodGet, "/", ""))
	r.equal("ready", next(), "{}")
	r.changes <- []target.ID{"deployment/bank/ledger"}
	r.changes <- []target.ID{"deployment/bank/ledger", "deployment/shop/cart"}
	r.equal("a status", next(), `{"targets":["deployment/shop/cart"]}`)
	r.ask("deployment/bank/vault")
	r.ask("deployment/shop/till")
	r.equal("a request", next(), `{"targets":["deployment/shop/till"]}`)
}

func TestAStreamEndsWithItsLogin(t *testing.T) {
	r := newRig(t)
	r.server.heartbeat = 10 * time.Millisecond
	login, browser := httptest.NewRecorder(), httptest.NewRequest(http.MethodGet, "/", nil)
	check(t, r.server.auth.LoginPassword(login, browser, "admin", "password"))
	for _, cookie := range login.Header().Values("Set-Cookie") {
		browser.Header.Add("Cookie", strings.Split(cookie, ";")[0])
	}
	next := r.listen(browser)
	r.equal("ready", next(), "{}")
	check(t, r.server.auth.Logout(httptest.NewRecorder(), browser))
	r.equal("after logout", next(), "")
}

func TestOneCallerCannotOpenStreamsWithoutEnd(t *testing.T) {
	r := newRig(t)
	for range control.MaxStreams {
		_, err := r.server.control.Changes(t.Context(), &auth.Identity{Name: "admin", Method: auth.Basic, Rights: auth.AllRights()})
		check(t, err)
	}
	r.refused(429, "64 event streams", "admin", "GET", "/v1/events", "")
}
