package ui

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func TestEmptyAndErrorStates(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.get("/").leadsTo("/dashboard").shows("Nothing needs you", "Nothing is managed yet")
	s.get("/approvals/").leadsTo("/approvals?").shows("No update is waiting")
	s.get("/tracked-images").shows("No image is tracked yet")
	s.get("/audit-logs").shows("Nothing has happened yet")

	s.add(cart, target.Status{State: target.Unmanaged})
	s.get("/dashboard").shows("Choose from 1 workload")
	s.get("/dashboard?q=cart").shows("No target matches", "Show 1 unmanaged")
	s.get("/dashboard?state=stuck").want(http.StatusBadRequest).shows(`state is "stuck"`)
	s.get("/audit-logs?since=yesterday").want(http.StatusBadRequest).shows(`since is "yesterday"`)
	s.get("/targets/Deployment/Shop/Cart").want(http.StatusOK).shows("Enrol")
	for _, typed := range []string{"deployment/shop/crat", "cart", "shop/cart"} {
		equal(t, "suggestion", s.get("/targets/"+typed).want(http.StatusNotFound).values("a", "href", "class", "button primary"), []string{cartPage})
	}
	s.get("/nowhere").want(http.StatusNotFound).shows("no page at this address")
	s.get("/v1/nowhere", "Accept", "*/*").want(http.StatusNotFound).hides("<html")
	s.starting = true
	s.get("/dashboard").want(http.StatusServiceUnavailable).shows("still reading the cluster")
}

func TestOverviewFiltersSortsAndPages(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.add("deployment/shop/api", target.Status{State: target.Current}, "policy=minor")
	s.add("deployment/shop/paused", target.Status{State: target.Held, Gate: pausedGate}, "policy=minor")
	s.add("deployment/shop/plain", target.Status{State: target.Unmanaged})
	s.add("statefulset/data/db", target.Status{State: target.Blocked}, "policy=minor")
	r := s.ask(s.add(cart, target.Status{State: target.Waiting, Gate: approvalsGate}, "policy=minor", "approvals=2"), "")
	for query, want := range map[string]string{
		"": "db paused cart api", "sort=name": "api cart db paused", "sort=name&order=desc": "paused db cart api",
		"q=+CART+": "cart", "namespace=data": "db", "kind=deployment&state=held": "paused", "state=unmanaged": "plain", "limit=2&offset=2": "cart api",
	} {
		var names []string
		for _, id := range s.get("/dashboard?"+query).values("tr", "id") {
			names = append(names, target.ID(id).Name())
		}
		equal(t, query, strings.Join(names, " "), want)
	}
	page := s.get("/dashboard?namespace=shop&sort=name&limit=1&offset=1").shows("2–2 of 3", "1.0.0 → 1.1.0 has 0 of 2 approvals")
	equal(t, "what needs a person", page.values("li", "id"), []string{"need-" + r.ID, "need-statefulset/data/db"})
	equal(t, "next page", page.values("a", "href", "rel", "next"), []string{"?limit=1&namespace=shop&offset=2&sort=name"})
	if links := page.values("a", "href"); !slices.Contains(links, "?limit=1&namespace=shop&order=desc&sort=name") {
		t.Errorf("no link reverses the order and keeps the filter: %v", links)
	}
}

func TestVoteIsForTheDigestShown(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	workload := s.add(cart, target.Status{State: target.Waiting}, "policy=minor", "approvals=2")
	first := s.ask(workload, "first")
	shown := s.get(cartPage).shows(first.Digest()).values("input", "value", "name", "request")[0]
	second := s.ask(workload, "pushed again")

	s.post(cartPage, "action", "approve", "request", shown).want(http.StatusConflict).shows("Not approved", second.Digest())
	s.post("/approvals", "action", "approve", "request", second.Identifier()+" "+first.Digest()).want(http.StatusConflict)
	s.post("/approvals", "action", "approve", "request", second.Identifier()).want(http.StatusBadRequest)
	long := strings.Repeat("x", approvals.MaxComment+1)
	s.post("/approvals", "action", "approve", "request", seen(second), "comment", long).want(http.StatusBadRequest).shows(long)
	equal(t, "votes", len(must(s.approvals.Get(second.ID)).Votes), 0)

	s.post(cartPage, "action", "approve", "request", seen(second), "comment", "read\r\nthe notes").leadsTo(cartPage).
		shows("Approved "+cart+":1.1.0.", "You approved", "1 of 2")
	equal(t, "comment", must(s.approvals.Get(second.ID)).Votes[0].Comment, "read\nthe notes")
	s.get(cartPage).hides("Approved " + cart)
}

func TestAnswerManyRequests(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	ask := func(name string, pairs ...string) string {
		return seen(s.ask(s.add(target.NewID(target.Deployment, "shop", name), target.Status{}, append(pairs, "policy=minor", "approvals=1")...), name))
	}
	a, b, c, guarded := ask("a"), ask("b"), ask("c"), ask("guarded", "approvers=security")
	s.post("/approvals", "action", "approve").want(http.StatusBadRequest).shows("select from 1")
	tooMany := append(slices.Repeat([]string{"request", a}, control.MaxLimit+1), "action", "reject")
	s.post("/approvals", tooMany...).want(http.StatusBadRequest).shows("select from 1 to 1000 requests")
	s.post("/approvals", "action", "approve", "bulk", "true", "comment", "release train", "request", a, "request", guarded, "request", b).
		want(http.StatusForbidden).shows("Approved 2 requests.", "only security may vote", "release train", "You are not among the approvers", "Pending 2 Approved 2")
	s.post("/approvals?status=rejected", "action", "reject", "request", c).leadsTo("/approvals?status=rejected").shows("Rejected by admin", "Archive and ask again")
	s.post("/approvals", "action", "archive", "request", c).leadsTo("/approvals").shows("Rejected 0 History 1")
	s.post("/approvals", "action", "delete", "request", c).leadsTo("/approvals").shows("History 0")
}

func TestActions(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	workload := s.add(cart, target.Status{State: target.Current}, "policy=minor", "minAge=72h")
	s.get(cartPage).shows("Minimum age 3d", "1.1.0 Chosen", "1.0.1 Passed over", "1.0.0 Running", "2.0.0 Ruled out").hides("Roll back", "Resume")
	s.get(cartPage + "?tag=2.0").shows("2.0.0").hides("1.0.1")
	s.views[0].Status.Update = &target.Update{ID: "second", Stage: target.Healthy, Moves: []target.Move{moveOf(workload, "1.1.0", "")}}

	s.post(cartPage, "action", "pause", "until", "soon").want(http.StatusBadRequest).shows(`until is "soon"`)
	s.post(cartPage, "action", "rollback", "update", "first").want(http.StatusConflict).shows("another update")
	s.post(cartPage, "action", "restart").want(http.StatusBadRequest)
	shown := s.get(cartPage).values("input", "value", "name", "update")[0]
	for _, action := range []string{"check", "pause", "resume", "rollback"} {
		s.post(cartPage, "action", action, "until", " 2999-01-31 ", "update", shown).leadsTo(cartPage)
	}
	equal(t, "calls", s.calls, []string{"check " + cart, "pause " + cart + " admin 2999-01-31", "resume " + cart + " admin", "rollback " + cart + " admin"})
}

func TestEditorPreviewsThenSavesOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	const editor = cartPage + "/settings"
	s.add(cart, target.Status{State: target.Current}, "policy=patch", "approvals=3")
	// The form was opened when one approval was enough.
	form := func(action, policy string) answer {
		return s.post(editor, "action", action, "policy", policy, "was.policy", "patch", "approvals", "1", "was.approvals", "1")
	}
	form("preview", "patch").shows("1.0.1 Chosen")
	form("preview", " Major ").shows("2.0.0 Chosen")
	form("preview", "minr").shows("minr", "minor").hides("Chosen")
	equal(t, "typed policy", form("save", "minr").want(http.StatusBadRequest).values("input", "value", "name", "policy"), []string{"minr"})
	form("save", "patch").leadsTo(cartPage).shows("Nothing was changed.")
	equal(t, "edits before saving", s.edits, nil)
	form("save", "major").leadsTo(cartPage).shows("The settings are saved.", "admin changed policy from patch to major")
	equal(t, "edits", s.edits, map[string]string{"keel.sh/policy": "major"})

	s.add("release/shop/chart", target.Status{State: target.Current}, "policy=minor")
	s.get("/targets/release/shop/chart").shows("keel: block").hides("/settings")
	s.get("/targets/release/shop/chart/settings").want(http.StatusForbidden).shows("keel: block")

	var keys []string
	for _, f := range fields() {
		keys = append(keys, f.Key)
	}
	equal(t, "fields", slices.Sorted(slices.Values(keys)), slices.Sorted(slices.Values(control.EditableKeys())))
}

func TestRegistriesShowErrorsAndLimits(t *testing.T) {
	t.Parallel()
	s, now := loggedIn(t, ""), time.Now()
	s.hosts = []registry.HostStatus{
		{Host: "limited.example.com", LimitedUntil: now.Add(3 * time.Hour), RateLimit: 5000, RateRemaining: 12},
		{Host: "down.example.com", LastAnswer: now.Add(-time.Hour), LastError: "connection refused", LastErrorAt: now},
		{Host: "back.example.com", LastAnswer: now, LastError: "timed out", LastErrorAt: now.Add(-time.Hour)},
	}
	for i := range 5 {
		s.add(target.NewID(target.Deployment, fmt.Sprint("team", i), "cart"), target.Status{State: target.Current}, "policy=minor")
	}
	s.get("/tracked-images").shows("limited.example.com Rate limited resumes in 3h", "12 of 5,000", "down.example.com Failing", "back.example.com Answering", "team2/cart 2 more")
	equal(t, "search for nginx", searchFor(must(registry.ParseRef("nginx")).Repository), "nginx")
}

func TestAuditLogFiltersPagesAndExports(t *testing.T) {
	t.Parallel()
	s := loggedIn(t, "")
	s.record(pageSize+2, 1)
	s.check(s.journal.Add(journal.Entry{Action: journal.Paused, Target: cart, Actor: "reviewer"}))
	equal(t, "by person", s.get("/audit-logs?actor=Reviewer").values("tr", "id"), []string{"entry-53"})
	equal(t, "date fields", s.get("/audit-logs?since=7d&until=2999-01-31").values("input", "name", "type", "date"), []string{"until"})
	first := s.get("/audit-logs?action=healthy")
	s.record(1, 1)
	older := s.get("/audit-logs" + first.values("a", "href", "rel", "next")[0])
	equal(t, "older", older.values("tr", "id"), []string{"entry-2", "entry-1"})
	equal(t, "export", older.values("a", "href", "id", "csv"), []string{"/v1/audit/export?action=healthy&format=csv"})
}

func TestStepsPlaceAnUpdate(t *testing.T) {
	t.Parallel()
	gated := &target.Target{Settings: &settings.Settings{Approvals: 1}}
	update := func(stage target.Stage) *target.Update {
		return &target.Update{Stage: stage, Moves: []target.Move{{To: registry.Ref{Tag: "2"}}}}
	}
	undone := &target.Update{Stage: target.RolledBack, Undo: true, Moves: []target.Move{{From: registry.Ref{Tag: "2"}, To: registry.Ref{Tag: "1"}}}}
	for _, c := range []struct {
		status target.Status
		gates  []target.GateReport
		want   string
	}{
		{status: target.Status{State: target.Current}, want: "plain plain plain plain plain"},
		{status: target.Status{State: target.Blocked, Update: update(target.Healthy)}, want: "bad plain plain plain plain"},
		{status: target.Status{State: target.Waiting, Candidate: "3", Gate: "minAge", Update: update(target.Healthy)}, want: "good warn plain plain plain"},
		{status: target.Status{State: target.Waiting, Candidate: "3", Gate: approvalsGate}, want: "good good warn plain plain"},
		{target.Status{State: target.Waiting, Candidate: "3", Gate: "window"}, []target.GateReport{{Name: approvalsGate, Tag: "3", Passed: true}}, "good warn good plain plain"},
		{status: target.Status{State: target.Available, Candidate: "3"}, want: "good good plain info plain"},
		{status: target.Status{State: target.Updating, Update: update(target.Proposed)}, want: "good good good warn plain"},
		{status: target.Status{State: target.Updating, Candidate: "2", Update: update(target.Rolling)}, want: "good good good good busy"},
		{status: target.Status{State: target.Held, Candidate: "2", Update: update(target.Failed)}, want: "good good good good bad"},
		{status: target.Status{State: target.Held, Candidate: "2", Update: undone}, want: "good good good good hold"},
		{status: target.Status{State: target.Current, Update: update(target.Healthy)}, want: "good good good good good"},
	} {
		var tones []string
		for _, step := range steps(gated, target.Report{Status: c.status, Gates: c.gates}) {
			tones = append(tones, step.Tone)
		}
		equal(t, fmt.Sprintf("%+v", c.status), strings.Join(tones, " "), c.want)
	}
}

func TestChartStacksFailuresOnUpdates(t *testing.T) {
	t.Parallel()
	c := newChart([]control.Day{{Updates: 20, Failures: 10}, {}})
	equal(t, "grid", c.Grid, []gridLine{{0, 40}, {50, 20}, {100, 0}})
	b := c.Bars[0]
	equal(t, "bar", []percent{b.X, b.UpdatesY, b.UpdatesH, b.FailuresY, b.FailuresH}, []percent{10, 50, 50, 25, 25})
}

func TestRelativeTimes(t *testing.T) {
	t.Parallel()
	for from, want := range map[time.Duration]string{
		0: "just now", -20 * time.Minute: "20m ago", 24 * time.Hour: "in 24h", -47 * time.Hour: "47h ago", 7 * 24 * time.Hour: "in 7d",
	} {
		equal(t, from.String(), relative(time.Now().Add(from)), want)
	}
}
