package sandbox

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/internal/target"
)

const (
	// Patience is how long a test waits for what should happen.
	Patience = 45 * time.Second
	// Quiet is how long it watches for what should not: a few of Polled's polls.
	Quiet = 3 * time.Second
)

// Env is one test's namespace, registry and Skeg. Its methods fail the test on
// any error, so they belong on the test's goroutine.
type Env struct {
	T        testing.TB
	Cluster  *Cluster
	NS       string
	Registry *fakeregistry.Registry
	Skeg     *Skeg // kept to NS by RESTRICTED_NAMESPACE

	kubelet *Kubelet
}

// NewEnv prepares an Env, and starts no Skeg yet. Any number can run side by side.
func (c *Cluster) NewEnv(t testing.TB) *Env {
	t.Helper()
	e := &Env{T: t, Cluster: c, Registry: fakeregistry.New()}
	t.Cleanup(e.Registry.Close)
	e.NS = e.NewNamespace()
	e.Skeg = e.NewSkeg()
	return e
}

// NewNamespace makes one more namespace.
func (e *Env) NewNamespace() string {
	e.T.Helper()
	name := e.Cluster.uniqueName("team")
	e.Check(e.Cluster.CreateNamespace(e.T.Context(), name))
	return name
}

// In returns the Env with another namespace as NS. The Skeg and the registry are the same.
func (e *Env) In(namespace string) *Env {
	return &Env{T: e.T, Cluster: e.Cluster, NS: namespace, Registry: e.Registry, Skeg: e.Skeg}
}

// NewSkeg prepares one more installation for the namespace, with its own data.
func (e *Env) NewSkeg() *Skeg {
	e.T.Helper()
	s, err := e.Cluster.NewSkeg(e.T.Context(), e.Registry)
	e.Check(err)
	s.Env = append(s.Env, "RESTRICTED_NAMESPACE="+e.NS)
	s.Capped = os.Getenv("SKEG_UNCAPPED") == "" // the race detector maps far more than the cap
	e.T.Cleanup(func() {
		s.Close()
		log := s.Log()
		for _, sign := range []string{"WARNING: DATA RACE", "\nfatal error: ", "\npanic: "} {
			if at := strings.Index(log, sign); at >= 0 {
				e.T.Errorf("skeg broke down:\n%.6000s", log[at:])
			}
		}
		if e.T.Failed() && log != "" {
			e.T.Logf("the end of skeg's log:\n%s", tail(log))
		}
	})
	return s
}

// Check fails the test on an error.
func (e *Env) Check(err error) {
	e.T.Helper()
	if err != nil {
		e.T.Fatal(err)
	}
}

// Eventually waits until check returns nil, and fails with its last error.
func (e *Env) Eventually(check func() error) {
	e.T.Helper()
	var err error
	Within(Patience, func() bool { err = check(); return err == nil })
	e.Check(err)
}

// Consistently fails if check returns an error at any time during Quiet.
func (e *Env) Consistently(check func() error) {
	e.T.Helper()
	var err error
	Within(Quiet, func() bool { err = check(); return err != nil })
	e.Check(err)
}

// Start runs Skeg with more variables, such as "DRY_RUN=true", and waits until
// it is ready. After Kill or Stop, it starts again on the same data and address.
func (e *Env) Start(env ...string) {
	e.T.Helper()
	e.Check(e.Skeg.Start(env...))
}

// StartFails runs a Skeg that must refuse to start, and returns what it printed.
func (e *Env) StartFails(env ...string) string {
	e.T.Helper()
	before := len(e.Skeg.Log())
	e.Check(e.Skeg.Launch(env...))
	var exit *exec.ExitError
	if err := e.Skeg.Process.Wait(Patience); !errors.As(err, &exit) {
		e.T.Fatalf("skeg should have failed, and got: %v", err)
	}
	return e.Skeg.Log()[before:]
}

// Kill ends Skeg with SIGKILL.
func (e *Env) Kill() { e.Skeg.Process.Kill() }

// Stop ends Skeg with SIGTERM, and wants a clean exit.
func (e *Env) Stop() {
	e.T.Helper()
	e.Check(e.Skeg.Process.Stop())
}

// WantLog waits until Skeg has printed the text.
func (e *Env) WantLog(text string) {
	e.T.Helper()
	if !Within(Patience, func() bool { return strings.Contains(e.Skeg.Log(), text) }) {
		e.T.Fatalf("skeg never printed %q", text)
	}
}

// Command runs a subcommand of skeg to its end, and returns both of its outputs.
func (e *Env) Command(args ...string) (string, error) {
	e.T.Helper()
	cmd, err := e.Skeg.Command(args...)
	e.Check(err)
	out, err := cmd.CombinedOutput()
	return string(out), err
}

// APIRequests lists what Skeg has asked of the API server.
func (e *Env) APIRequests() []Request {
	e.T.Helper()
	requests, err := e.Skeg.User.Requests()
	e.Check(err)
	return requests
}

// Call is Skeg.Call.
func (e *Env) Call(method, path string, body any, headers ...string) Response {
	e.T.Helper()
	resp, err := e.Skeg.Call(method, path, body, headers...)
	e.Check(err)
	return resp
}

// Admin is Skeg.Admin.
func (e *Env) Admin(method, path string, body any, headers ...string) Response {
	e.T.Helper()
	resp, err := e.Skeg.Admin(method, path, body, headers...)
	e.Check(err)
	return resp
}

// AdminGet decodes the JSON of a GET, which must answer 200.
func (e *Env) AdminGet(path string, into any) {
	e.T.Helper()
	e.Check(json.Unmarshal(e.wantOK(e.Skeg.Admin(http.MethodGet, path, nil)), into))
}

// WantStatus waits until the status of a target of the namespace is as want says in words.
func (e *Env) WantStatus(kind target.Kind, name, want string, is func(target.Status) bool) {
	e.T.Helper()
	e.Eventually(func() error {
		status, err := e.Skeg.Status(target.NewID(kind, e.NS, name))
		if err == nil && !is(status) {
			err = fmt.Errorf("want %s %s, and it is %s: %.500s (error %.500q, update %+v)", name, want, status.State, status.Reason, status.Error, status.Update)
		}
		return err
	})
}

// WantState waits until a target of the namespace has a state, and a reason that mentions the text.
func (e *Env) WantState(kind target.Kind, name string, state target.State, reason string) {
	e.T.Helper()
	e.WantStatus(kind, name, fmt.Sprintf("%s with %q", state, reason), func(s target.Status) bool {
		return s.State == state && strings.Contains(s.Reason, reason)
	})
}

// ServeGit is Skeg.ServeGit, until the test ends.
func (e *Env) ServeGit() *gitserver.Server {
	e.T.Helper()
	server, err := e.Skeg.ServeGit()
	e.Check(err)
	e.T.Cleanup(server.Close)
	return server
}

// Announce sends an anonymous native webhook, which must answer 200.
func (e *Env) Announce(repo, tag string) {
	e.T.Helper()
	e.wantOK(e.Skeg.Announce(e.Registry.Name(repo), tag))
}

// Vote waits for an approval request to exist, and sends "approve" or "reject" in a voter's name.
func (e *Env) Vote(action, identifier, voter string) {
	e.T.Helper()
	var resp Response
	var err error
	Within(Patience, func() bool {
		resp, err = e.Skeg.Vote(action, identifier, voter)
		return resp.Status != http.StatusNotFound
	})
	e.wantOK(resp, err)
}

func (e *Env) wantOK(resp Response, err error) []byte {
	e.T.Helper()
	body, err := Accepted(resp, err)
	e.Check(err)
	return body
}

// Try runs a tool as the cluster's administrator, and returns its standard
// output. An error carries both outputs.
func (e *Env) Try(tool Tool, args ...string) (string, error) {
	return e.Skeg.RunTool(tool, args...)
}

// Run is Try for a command that must succeed.
func (e *Env) Run(tool Tool, args ...string) string {
	e.T.Helper()
	out, err := e.Try(tool, args...)
	e.Check(err)
	return out
}

// Kubectl runs kubectl in the namespace.
func (e *Env) Kubectl(args ...string) string {
	e.T.Helper()
	return e.Run(Kubectl, append([]string{"--namespace", e.NS}, args...)...)
}

// Helm runs Helm 3 in the namespace.
func (e *Env) Helm(args ...string) string {
	e.T.Helper()
	return e.Run(Helm, append([]string{"--namespace", e.NS}, args...)...)
}

// Helm4 runs Helm 4 in the namespace.
func (e *Env) Helm4(args ...string) string {
	e.T.Helper()
	return e.Run(Helm4, append([]string{"--namespace", e.NS}, args...)...)
}

// Folder writes files into a new folder and returns it.
func (e *Env) Folder(files map[string]string) string {
	e.T.Helper()
	dir := e.T.TempDir()
	e.Check(WriteFiles(dir, files))
	return dir
}

// File writes one file and returns its path.
func (e *Env) File(name, text string) string {
	e.T.Helper()
	return filepath.Join(e.Folder(map[string]string{name: text}), name)
}

// Install installs a chart's files with Helm 3, and returns their folder.
func (e *Env) Install(release string, files map[string]string, args ...string) string {
	e.T.Helper()
	dir := e.Folder(files)
	// Validation would download and parse the server's whole schema for each release.
	e.Helm(append([]string{"install", release, dir, "--disable-openapi-validation"}, args...)...)
	return dir
}
