package api

import (
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/api/apitest"
	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/auth/fakeoidc"
	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

var (
	spec   = sync.OnceValues(func() (*apitest.Spec, error) { return apitest.Load(OpenAPI) })
	digest = "sha256:" + strings.Repeat("ab", 32)
)

// cluster holds the targets that a test sets up, in place of the engine, which internal/e2e uses.
type cluster struct {
	control.Engine
	control.Registry
	views   []target.View
	edits   []map[string]string
	changes chan []target.ID
	// starting is true until the cluster has been read.
	starting bool
}

func (c *cluster) Ready() bool          { return !c.starting }
func (c *cluster) Views() []target.View { return slices.Clone(c.views) }

func (c *cluster) View(id target.ID) (target.View, bool) {
	if i, ok := c.find(id); ok {
		return c.views[i], true
	}
	return target.View{}, false
}

func (c *cluster) find(id target.ID) (int, bool) {
	return slices.BinarySearchFunc(c.views, id, func(v target.View, id target.ID) int { return strings.Compare(string(v.Target.ID), string(id)) })
}

func (c *cluster) Explain(id target.ID) (target.Report, bool) {
	v, ok := c.View(id)
	slot := target.SlotReport{Name: "app"}
	for i := range 2500 {
		slot.Verdicts = append(slot.Verdicts, policy.Verdict{Tag: fmt.Sprint("V", i)})
	}
	return target.Report{ID: id, Status: v.Status, Slots: []target.SlotReport{slot}}, ok
}

func (c *cluster) Changes(context.Context) <-chan []target.ID { return c.changes }

func (c *cluster) Edit(_ context.Context, id target.ID, annotations map[string]string) error {
	c.edits = append(c.edits, annotations)
	i, _ := c.find(id)
	edited := *c.views[i].Target
	edited.Labels, edited.Annotations = nil, maps.Clone(edited.Annotations)
	maps.Copy(edited.Annotations, annotations)
	maps.DeleteFunc(edited.Annotations, func(_, value string) bool { return value == "" })
	c.views[i].Target = &edited
	return nil
}

func (c *cluster) Hosts() []registry.HostStatus {
	return []registry.HostStatus{{Host: "bank.example"}, {Host: "shop.example", LastError: "bank/ledger: denied"}}
}

// rig is the API over a real store, journal, approvals and logins.
type rig struct {
	*cluster
	t         testing.TB
	server    *Server
	router    *mux.Router
	store     *store.Store
	journal   *journal.Journal
	approvals *approvals.Service
	parser    *settings.Parser
	provider  *fakeoidc.Provider
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newRig(t testing.TB) *rig {
	log := slog.New(slog.DiscardHandler)
	r := &rig{cluster: &cluster{changes: make(chan []target.ID)}, t: t, router: mux.NewRouter(), provider: fakeoidc.Start(t)}
	var err error
	r.store, err = store.Open(t.TempDir(), log)
	check(t, err)
	t.Cleanup(func() { _ = r.store.Close() })
	r.journal = journal.New(r.store)
	r.approvals, err = approvals.New(r.store, r.journal, prometheus.NewRegistry())
	check(t, err)
	r.parser, err = settings.NewParser("")
	check(t, err)
	logins, err := auth.New(auth.Config{User: "admin", Password: "password", OIDC: auth.OIDCConfig{
		Issuer: r.provider.URL, ClientID: fakeoidc.ClientID,
		ViewGroups: []string{"viewer=>shop"}, VoteGroups: []string{"voter=>shop"}, EditGroups: []string{"editor=>shop"},
	}}, auth.Options{Store: r.store, Log: log})
	check(t, err)
	r.server = New(logins, control.New(control.Options{
		Engine: r.cluster, Editor: r.cluster, Registry: r.cluster, Approvals: r.approvals, Journal: r.journal, Parser: r.parser,
	}), log)
	r.server.Register(r.router)
	return r
}

// add makes a target that runs NAMESPACE.example/NAME:1.0.0. Settings are key=value, without keel.sh/.
func (r *rig) add(id target.ID, state target.State, pairs ...string) *target.Target {
	t := &target.Target{ID: id, UID: "uid", Annotations: map[string]string{}}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		t.Annotations["keel.sh/"+key] = value
	}
	ref, err := registry.ParseRef(id.Namespace() + ".example/" + id.Name() + ":1.0.0")
	check(r.t, err)
	t.Settings, t.Slots = r.parser.Workload(nil, t.Annotations), []target.Slot{{Name: "app", Ref: ref}}
	i, _ := r.find(id)
	r.views = slices.Insert(r.views, i, target.View{Target: t, Status: target.Status{State: state, Reason: "a reason"}})
	return t
}

// ask adds a target whose 1.1.0 waits for two votes, and returns the request's identifier.
func (r *rig) ask(id target.ID) string {
	identifier := r.askLater(id)
	check(r.t, r.store.Flush())
	return identifier
}

func (r *rig) askLater(id target.ID) string {
	t := r.add(id, target.Waiting, "policy=minor", "approvals=2")
	move := target.Move{Slot: "app", From: t.Slots[0].Ref, To: t.Slots[0].Ref, Digest: digest, Trigger: "poll"}
	move.To.Tag = "1.1.0"
	proposal := gate.Proposal{Target: t, Tag: "1.1.0", Moves: []target.Move{move}}
	check(r.t, r.approvals.Keep(gate.Standing{ID: id, Target: t, Reached: []gate.Proposal{proposal}, Wanted: func(string) bool { return true }}, time.Now()))
	return strings.TrimPrefix(string(id), "release/") + ":1.1.0"
}

// request comes from admin, or from GROUP@example.com, whose group has its right in the namespace shop.
func (r *rig) request(who, method, path, body string) *http.Request {
	req := httptest.NewRequest(method, path, strings.NewReader(body))
	if who == "admin" {
		req.SetBasicAuth("admin", "password")
	} else {
		req.Header.Set("Authorization", "Bearer "+r.provider.Token(fakeoidc.Claims{"sub": who, "groups": who, "email": who + "@example.com", "email_verified": true}))
	}
	return req
}

// call wants a status, and an answer that agrees with the OpenAPI document.
func (r *rig) call(status int, who, method, path, body string) *httptest.ResponseRecorder {
	r.t.Helper()
	req, answer := r.request(who, method, path, body), httptest.NewRecorder()
	r.router.ServeHTTP(answer, req)
	if answer.Code != status {
		r.t.Fatalf("%s %s %.200s by %s: got %d %.300s, want %d", method, path, body, who, answer.Code, answer.Body, status)
	}
	s, err := spec()
	check(r.t, err)
	check(r.t, s.Check(req, answer.Code, answer.Header(), answer.Body.Bytes()))
	return answer
}

// refused wants a status, and an answer that names the cause.
func (r *rig) refused(status int, cause, who, method, path, body string) {
	r.t.Helper()
	if text := r.call(status, who, method, path, body).Body.String(); !strings.Contains(text, cause) {
		r.t.Errorf("%s %s %.200s: got %q, want %q in it", method, path, body, text, cause)
	}
}

func get[T any](r *rig, who, path string) T {
	r.t.Helper()
	return decode[T](r, r.call(http.StatusOK, who, http.MethodGet, path, ""))
}

func decode[T any](r *rig, answer *httptest.ResponseRecorder) (value T) {
	r.t.Helper()
	check(r.t, json.Unmarshal(answer.Body.Bytes(), &value))
	return value
}

// equal compares by the printed form.
func (r *rig) equal(what string, got any, want string) {
	r.t.Helper()
	if fmt.Sprint(got) != want {
		r.t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

func keys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }
