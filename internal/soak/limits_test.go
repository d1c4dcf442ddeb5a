//go:build soak && linux

package soak

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/skeg-sh/skeg/internal/api"
	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/target"
)

// trial is one Skeg that is given input past a stated limit. It must name the
// limit within sandbox.Patience, stay under sandbox.MemoryLimit, and go on serving others.
type trial struct{ *sandbox.Env }

func try(t *testing.T, name string, exceed func(trial)) {
	t.Run(name, func(t *testing.T) {
		e := trial{cluster.NewEnv(t)}
		e.Registry.Push("bystander", firstTag, "1.1.0")
		e.Deploy("bystander", firstTag, minor())
		exceed(e)
		e.Announce("bystander", "1.1.0")
		e.WantTag("bystander", "1.1.0")
		peak, err := e.Skeg.Process.PeakMemory()
		e.Check(err)
		t.Logf("peak memory: %d MiB", peak>>20)
	})
}

// wantReason waits until a target's state is explained with the text.
func (e trial) wantReason(kind target.Kind, name, text string) {
	e.T.Helper()
	e.WantStatus(kind, name, fmt.Sprintf("to mention %q", text), func(s target.Status) bool { return strings.Contains(s.Reason+s.Error, text) })
}

func (e trial) wantCode(what string, resp sandbox.Response, want int) {
	e.T.Helper()
	if resp.Status != want {
		e.T.Errorf("%s gave %d, want %d: %.300s", what, resp.Status, want, resp.Body)
	}
}

func filler(bytes int) string { return strings.Repeat("x", bytes) }

func TestLimitsOfRequests(t *testing.T) {
	try(t, "sizes", func(e trial) {
		e.Start()
		const post, tooLarge, bad = http.MethodPost, http.StatusRequestEntityTooLarge, http.StatusBadRequest
		path, form := "/targets/deployment/"+e.NS+"/bystander", []string{"Content-Type", "application/x-www-form-urlencoded"}
		e.wantCode("a webhook", e.Call(post, "/v1/webhooks/native", `{"name":"`+filler(1<<20)+`"}`), tooLarge)
		e.wantCode("a deep webhook", e.Call(post, "/v1/webhooks/registry", strings.Repeat(`{"events":[`, 90_000)), bad)
		e.wantCode("a body", e.Admin(post, "/v1/approvals", api.Ballot{Comment: filler(64 << 10)}), tooLarge)
		e.wantCode("a parameter", e.Admin(http.MethodGet, "/v1/targets?q="+filler(513), nil), bad)
		e.wantCode("a page", e.Admin(http.MethodGet, "/v1/targets?limit=1001", nil), bad)
		e.wantCode("a setting", e.Admin(http.MethodPatch, "/v1"+path+"/settings", map[string]string{"filter": filler(4097)}), bad)
		e.wantCode("a form", e.Call(post, "/user/login", "user="+filler(256<<10), form...), bad)
		e.wantCode("headers", e.Call(http.MethodGet, "/healthz", nil, "X-Filler", filler(72<<10)), http.StatusRequestHeaderFieldsTooLarge)
	})
	try(t, "slow senders", func(e trial) {
		e.Start()
		const head = "POST /v1/webhooks/native HTTP/1.1\r\nHost: skeg\r\nContent-Length: 100\r\n"
		for _, conn := range []net.Conn{e.send(head), e.send(head + "\r\n{")} {
			if _, err := io.Copy(io.Discard, conn); err != nil {
				e.T.Errorf("a request that never ends should be hung up on: %v", err)
			}
		}
	})
	try(t, "event streams", func(e trial) {
		e.Start()
		for i := range 65 {
			req, err := http.NewRequestWithContext(e.T.Context(), http.MethodGet, e.Skeg.URL+"/v1/events", nil)
			e.Check(err)
			req.SetBasicAuth(sandbox.AdminUser, sandbox.AdminPassword)
			resp, err := http.DefaultClient.Do(req)
			e.Check(err)
			defer resp.Body.Close()
			if refused := resp.StatusCode == http.StatusTooManyRequests; refused != (i == 64) {
				e.T.Fatalf("stream %d gave %s", i+1, resp.Status)
			}
		}
	})
	try(t, "votes", func(e trial) {
		e.Registry.Push("web", firstTag, "1.1.0")
		e.Deploy("web", firstTag, minor("approvals=2"))
		e.Start()
		e.Announce("web", "1.1.0")
		id := "deployment/" + e.NS + "/web:1.1.0"
		e.Vote("approve", id, "first")
		for what, ballot := range map[string]api.Ballot{
			"a voter":   {Identifier: id, Voter: filler(257)},
			"a comment": {Identifier: id, Voter: "second", Comment: filler(2001)},
		} {
			e.wantCode(what, e.Admin(http.MethodPost, "/v1/approvals", ballot), http.StatusBadRequest)
		}
	})
}

// send opens a connection to Skeg, and writes the start of a request.
func (e trial) send(text string) net.Conn {
	conn, err := net.Dial("tcp", e.Skeg.Port.Addr)
	e.Check(err)
	e.T.Cleanup(func() { conn.Close() })
	e.Check(conn.SetDeadline(time.Now().Add(sandbox.Patience)))
	_, err = io.WriteString(conn, text)
	e.Check(err)
	return conn
}

func TestLimitsOfTagsOnOffer(t *testing.T) {
	try(t, "ten times those that are kept", func(e trial) {
		e.Registry.Push("web", firstTag, "1.1.0")
		for i := range 10_000 {
			e.Registry.Tag("web", fmt.Sprint("1.2.", i), "1.1.0")
		}
		e.Deploy("web", firstTag, minor("trigger=poll", "minAge=1h"))
		e.Start()
		e.wantReason(target.Deployment, "web", "1.2.9999")
		for i := range 1280 {
			e.Announce("web", fmt.Sprint("1.2.", i))
		}
		e.Registry.Push("web", "1.3.0")
		e.Announce("web", "1.3.0")
		e.wantReason(target.Deployment, "web", "1.3.0")
	})
}

func TestLimitsOfSettings(t *testing.T) {
	try(t, "annotations", func(e trial) {
		many := minor()
		for i := range 512 {
			many[fmt.Sprint("keel.sh/policy.c", i)] = "patch"
		}
		e.Deploy("many", firstTag, many)
		e.Deploy("long", firstTag, minor("filter="+strings.Repeat("(x*)*", 40_000)))
		e.Start()
		e.wantReason(target.Deployment, "many", "the limit is 512")
		e.wantReason(target.Deployment, "long", "the limit is 4096")
	})
	t.Run("plan -f", func(t *testing.T) {
		e := cluster.NewEnv(t)
		out, err := e.Command("plan", "--offline", "-f", e.File("big.yaml", "# "+filler(32<<20)))
		if err == nil || !strings.Contains(out, "limit of 32 MiB") {
			t.Errorf("a large manifest gave %v: %.300s", err, out)
		}
	})
}
