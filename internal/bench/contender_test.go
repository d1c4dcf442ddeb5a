//go:build bench

package bench

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

// column is whose result a value is.
type column string

const (
	skeg        column = "skeg"
	reference   column = "reference"
	peerDefault column = "peer-default"
	peerBest    column = "peer-best" // POLL=false
)

// Who takes part in a scenario. The peer's best goes before its default, which
// is likelier to be cut off and leave work half done.
var (
	everyone = []column{skeg, peerBest, peerDefault}
	pollers  = []column{skeg, peerDefault}
	skegOnly = []column{skeg}
)

// thrice gives Skeg three turns, as one run of bulk work can take twice as long as the next.
func thrice(who []column) []column { return append([]column{skeg, skeg}, who...) }

// shortRuns is how often a smaller size runs in each of those turns, so that it too meets the machine's slow spells.
const shortRuns = 3

// contender is one binary in one configuration, with an empty data folder, for one scenario.
type contender struct {
	*sandbox.Env
	rig    *rig
	column column
	limit  time.Duration
}

// heat is a scenario that has been set up at one size.
type heat struct {
	namespace string
	who       []column
	run       func(t *testing.T, c *contender)
}

// race gives one of those in a heat its turn, if it can take part.
func (r *rig) race(t *testing.T, h heat, turn int) {
	column := h.who[turn]
	if column != skeg && (r.Peer == "" || !slices.Contains(r.PeerSizes, r.size)) {
		return
	}
	runs := 1
	if several := slices.Contains(h.who[1:], skeg); several && column == skeg && r.size < slices.Max(r.Sizes) {
		runs = shortRuns
	}
	for range runs {
		t.Run(fmt.Sprintf("%d/%s", r.size, column), func(t *testing.T) {
			c := &contender{Env: r.env(t, h.namespace), rig: r, column: column, limit: patience}
			if column != skeg {
				c.becomePeer()
			}
			h.run(t, c)
		})
	}
}

func (r *rig) env(t *testing.T, namespace string) *sandbox.Env {
	e := &sandbox.Env{T: t, Cluster: r.cluster, NS: namespace, Registry: r.registry}
	e.Skeg = e.NewSkeg()
	e.Skeg.Capped = false // memory is measured here, and a peer may need more
	return e
}

func (c *contender) becomePeer() {
	metadata := httptest.NewServer(http.NotFoundHandler())
	c.T.Cleanup(metadata.Close)
	s := c.Skeg
	c.limit, s.Binary, s.URL = c.rig.PeerLimit, c.rig.Peer, "http://127.0.0.1:9300"
	s.Env = append(s.Env, "GCE_METADATA_HOST="+metadata.Listener.Addr().String())
	if c.column == peerBest {
		s.Env = append(s.Env, "POLL=false")
	}
	c.Check(os.MkdirAll(s.DataDir, 0o700))
}

// launch starts the process, and returns when it did.
func (c *contender) launch(env ...string) time.Time {
	start := time.Now()
	if c.column == skeg {
		env = append(env, fmt.Sprint("MEMORY_LIMIT=", sandbox.MemoryLimit)) // as the chart sets it
		if c.rig.Profiles != "" {
			env = append(env, "DEBUG=true")
			go c.profile()
		}
		c.Check(c.Skeg.Launch(env...))
		return start
	}
	cmd, err := c.Skeg.Command("--no-incluster", "--kubeconfig", c.Skeg.User.Kubeconfig)
	c.Check(err)
	cmd.Env = append(cmd.Env, env...)
	c.Skeg.Process, err = sandbox.Spawn(cmd, c.Skeg.LogPath())
	c.Check(err)
	return start
}

// start launches the process, and waits until it knows the workloads and has gone quiet.
func (c *contender) start(workloads int, env ...string) {
	c.launch(env...)
	c.Check(c.Skeg.Process.Await(func() bool {
		var known []struct{}
		body, err := sandbox.Accepted(c.Skeg.Admin(http.MethodGet, "/v1/resources", nil))
		return err == nil && json.Unmarshal(body, &known) == nil && len(known) >= workloads
	}))
	c.settle()
}

// settle waits until the process uses no CPU to speak of, but not for one that never rests.
func (c *contender) settle() {
	sandbox.Within(min(c.limit/4, time.Minute), func() bool {
		before := c.cpu()
		time.Sleep(500 * time.Millisecond)
		return c.cpu()-before < 0.015
	})
}

// profile saves Skeg's CPU profile in short pieces, which go tool pprof merges, and its latest heap profile.
func (c *contender) profile() {
	prefix := filepath.Join(c.rig.Profiles, strings.ReplaceAll(c.T.Name(), "/", "-"))
	save := func(profile, file string) {
		body, err := sandbox.Accepted(c.Skeg.Admin(http.MethodGet, "/debug/pprof/"+profile, nil))
		if err != nil {
			time.Sleep(20 * time.Millisecond) // it is not listening yet, or no longer
		} else if err := os.WriteFile(file, body, 0o600); err != nil {
			fmt.Fprintln(os.Stderr, err)
		}
	}
	for piece := 0; c.T.Context().Err() == nil; piece++ {
		save("profile?seconds=2", fmt.Sprintf("%s-%03d.pprof", prefix, piece))
		save("heap", prefix+".heap")
	}
}

// cpu is the seconds used so far.
func (c *contender) cpu() float64 {
	proc, err := procfs.NewProc(c.Skeg.Process.PID())
	c.Check(err)
	stat, err := proc.Stat()
	c.Check(err)
	return stat.CPUTime()
}

func (c *contender) peakMemory() value {
	peak, err := c.Skeg.Process.PeakMemory()
	c.Check(err)
	return amount(float64(peak)/(1<<20), "MiB")
}

func (c *contender) await(tag string, count int, start time.Time) value {
	return c.rig.arrivals.await(tag, count, start, c.limit)
}

func (c *contender) record(figure string, v value) {
	c.rig.report.add(figure, c.rig.size, c.column, v)
}

// recordBeside also records what Skeg's result is measured against.
func (c *contender) recordBeside(figure string, v, against value) {
	if c.record(figure, v); c.column == skeg {
		c.rig.report.add(figure, c.rig.size, reference, against)
	}
}

// recordRequests counts what the API server was asked while a clock ran. Unlike a time, that does not follow the machine's speed.
func (c *contender) recordRequests(figure string, start time.Time, clock value) {
	if !clock.whole() {
		return
	}
	during := slices.DeleteFunc(c.APIRequests(), func(r sandbox.Request) bool {
		return r.At.Before(start) || r.At.Sub(start).Seconds() > clock.number
	})
	c.record(figure+": API server requests for a workload", amount(float64(len(during))/float64(c.rig.size), ""))
}
