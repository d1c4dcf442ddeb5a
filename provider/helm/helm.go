// Package helm finds the Helm releases that have a keel: block, and upgrades
// them in place by overriding the values that the block names.
//
// It guarantees that:
//   - no revision is written unless it changes the image that was decided on;
//   - only objects that the new values change are patched, and none is created or deleted, hooks aside;
//   - a revision of someone else's is never undone;
//   - a record gains nothing outside its own namespace, unless that is trusted.
//
// Helm's SDK renders the charts and defines the records. Its action package is
// not used: it could be given neither the stored chart (it would delete the
// subcharts' objects and look up any Secret), nor its own storage, nor its own
// client, and what is left of it would cost 8 MiB of memory.
package helm

import (
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/helm/render"
)

// requestTimeout bounds each request, since an upgrade as a whole is never cancelled.
const requestTimeout = 30 * time.Second

// Config is the administrator's settings.
type Config struct {
	Enabled bool   `env:"HELM3_PROVIDER"`
	Driver  string `env:"HELM_DRIVER" envDefault:"secret"`
	// Trusted namespaces may reach beyond themselves. "*" is all of them.
	Trusted []string `env:"TRUSTED_NAMESPACES"`
	// MaxHistory is how many revisions an upgrade leaves. Zero keeps all.
	MaxHistory  int           `env:"HELM_MAX_HISTORY" envDefault:"10"`
	HookTimeout time.Duration `env:"HELM_HOOK_TIMEOUT" envDefault:"5m"`
}

// Options are what a Provider works with.
type Options struct {
	Cluster *kube.Cluster
	Parser  *settings.Parser
	// Workloads tells whether a release's workloads still have its images.
	Workloads provider.Observer
	Log       *slog.Logger
}

// Provider is the Source and the Writer of releases.
type Provider struct {
	Options
	config   Config
	records  *records
	catalog  *catalog
	renderer *render.Pool
	plans    planCache
	// work bounds the bytes of the records that are being planned or written.
	work *semaphore.Weighted
	// leading is false in a process that only plans.
	leading atomic.Bool

	mu       sync.Mutex // guards releases, their histories and the calls to the sink
	releases map[target.ID]*history
	watch    *watch // nil until Run
}

var (
	_ provider.Source = (*Provider)(nil)
	_ provider.Writer = (*Provider)(nil)
)

// New checks the settings and makes a Provider. It sends no request.
func New(config Config, options Options) (*Provider, error) {
	records, err := newRecords(options.Cluster, config.Driver)
	switch {
	case err != nil:
		return nil, err
	case config.MaxHistory < 0:
		return nil, fmt.Errorf("HELM_MAX_HISTORY is %d: write how many revisions to keep, or 0 for all", config.MaxHistory)
	case config.HookTimeout <= 0:
		return nil, fmt.Errorf("HELM_HOOK_TIMEOUT is %s: write how long a hook may run, such as 5m", config.HookTimeout)
	}
	config.Trusted = strings.Fields(strings.ToLower(strings.Join(config.Trusted, " ")))
	for _, namespace := range config.Trusted {
		if namespace != "*" && len(validation.IsDNS1123Label(namespace)) > 0 {
			return nil, fmt.Errorf("TRUSTED_NAMESPACES has %q: write namespaces' names with commas between, or * for all", namespace)
		}
	}
	return &Provider{
		Options:  options,
		config:   config,
		records:  records,
		catalog:  &catalog{cluster: options.Cluster},
		renderer: render.NewPool(),
		work:     semaphore.NewWeighted(workBytes),
		releases: map[target.ID]*history{},
	}, nil
}

// Lead says that this is the one process that upgrades releases. From then on Run, which
// otherwise writes nothing, recovers the upgrades that a crash has left pending.
func (p *Provider) Lead() {
	p.leading.Store(true)
	p.mu.Lock()
	defer p.mu.Unlock()
	for id, h := range p.releases {
		if h.shown.unfinished() {
			p.watch.queue.Add(id)
		}
	}
}

// Images returns the entries of a release's keel.images, which say where in the values each slot is.
func (p *Provider) Images(id target.ID) []settings.Image {
	p.mu.Lock()
	defer p.mu.Unlock()
	if h := p.releases[id]; h != nil {
		return h.images
	}
	return nil
}

func (p *Provider) trusts(namespace string) bool {
	return slices.Contains(p.config.Trusted, namespace) || slices.Contains(p.config.Trusted, "*")
}
