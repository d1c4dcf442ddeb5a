package cli

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/skeg-sh/skeg/internal/engine"
	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
)

// Wire builds the controller's way of deciding, from the same variables, without its store.
type Wire func(Setup) (*Planner, error)

// Setup is what a command gives to Wire.
type Setup struct {
	// Config is nil where no cluster is used.
	Config *rest.Config
	// Namespaces, if any, replace those that the variables name.
	Namespaces []string
	// DockerConfig stands in for DOCKER_REGISTRY_CFG if that is unset.
	DockerConfig string
	Log          io.Writer
}

// Planner decides and never writes.
type Planner struct {
	Cluster *kube.Cluster
	Parser  *settings.Parser
	Sources []provider.Source
	Rules   engine.Rules
}

// fleet is the targets that were asked about, among all that they may name.
type fleet struct {
	*Planner
	asked, all []*target.Target
}

func (f *fleet) decider() *engine.Planner { return engine.NewPlanner(f.Rules, f.all...) }

// final words a decision for a command, which does not try again as the controller does.
func final(report target.Report) target.Report {
	report.Reason = strings.TrimSuffix(report.Reason, "; trying again")
	return report
}

// planner prepares to decide with no cluster.
func (s *session) planner(dockerConfig string) (*Planner, error) {
	return s.wire(Setup{DockerConfig: dockerConfig, Log: s.stderr})
}

// collector is a provider.Sink that only keeps the targets.
type collector struct {
	mu      sync.Mutex
	targets map[target.ID]*target.Target
}

func (c *collector) Set(t *target.Target) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.targets[t.ID] = t
}

func (c *collector) Delete(id target.ID) {
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.targets, id)
}

func (c *collector) Observed(target.ID) {}

func (c *collector) sorted() []*target.Target {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.SortedFunc(maps.Values(c.targets), func(a, b *target.Target) int { return cmp.Compare(a.ID, b.ID) })
}

// survey reads the targets of some namespaces, or of all, and those that they wait for.
func (s *session) survey(ctx context.Context, namespaces []string, dockerConfig string) (*fleet, error) {
	config, err := s.restConfig()
	if err != nil {
		return nil, err
	}
	defer s.progress(func() string { return "Reading the cluster" })()
	setup := Setup{Config: config, Namespaces: distinct(namespaces), DockerConfig: dockerConfig, Log: s.stderr}
	f, err := s.read(ctx, setup)
	if err != nil {
		return nil, err
	}
	asked := f.all
	for len(setup.Namespaces) > 0 {
		wider := distinct(append(awaited(f.all), setup.Namespaces...))
		if len(wider) == len(setup.Namespaces) {
			break
		}
		setup.Namespaces = wider
		more, err := s.read(ctx, setup)
		if err != nil {
			s.warn("a target named in after cannot be seen: %v", err)
			break
		}
		f = more
	}
	f.asked = asked
	return f, nil
}

func distinct(names []string) (kept []string) {
	for _, name := range names {
		if name = strings.ToLower(strings.TrimSpace(name)); name != "" {
			kept = append(kept, name)
		}
	}
	slices.Sort(kept)
	return slices.Compact(kept)
}

// awaited lists the namespaces of the targets that these come after.
func awaited(targets []*target.Target) (namespaces []string) {
	for _, t := range targets {
		namespaces = append(namespaces, t.After().Namespace())
	}
	return namespaces
}

func (s *session) read(ctx context.Context, setup Setup) (*fleet, error) {
	planner, err := s.wire(setup)
	if err != nil {
		return nil, err
	}
	// Sources retry for ever, where a person wants to hear at once of a wrong address or a missing right.
	probe, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	for _, namespace := range planner.Cluster.Scope.Watched() {
		_, err := planner.Cluster.Client.Apps.Deployments(namespace).List(probe, metav1.ListOptions{Limit: 1})
		if apierrors.IsForbidden(err) {
			return nil, exitf(exitDenied, "reading the cluster: %w; --namespace keeps a plan to the namespaces that you may read", err)
		} else if err != nil {
			return nil, fmt.Errorf("reading the cluster: %w", err)
		}
	}
	found := &collector{targets: map[target.ID]*target.Target{}}
	synced := make(chan struct{}, len(planner.Sources))
	for _, source := range planner.Sources {
		go source.Run(ctx, found, func() { synced <- struct{}{} })
	}
	for range planner.Sources {
		select {
		case <-synced:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return &fleet{Planner: planner, all: found.sorted()}, nil
}

// dockerConfig holds the caller's own `docker login` for the targets' registries,
// for images that no cluster vouches for.
func (s *session) dockerConfig(ctx context.Context, targets ...*target.Target) (string, error) {
	var hosts []string
	for _, t := range targets {
		for _, slot := range t.Tracked() {
			hosts = append(hosts, slot.Ref.Repository.Host())
		}
	}
	logins := map[string]*authn.AuthConfig{}
	for _, host := range distinct(hosts) {
		if login, err := dockerLogin(ctx, host); err != nil {
			s.warn("going on without the Docker login for %s: %v", host, err)
		} else if *login != (authn.AuthConfig{}) {
			logins[host] = login
		}
	}
	if len(logins) == 0 {
		return "", nil
	}
	text, err := json.Marshal(map[string]map[string]*authn.AuthConfig{"auths": logins})
	return string(text), err
}

func dockerLogin(ctx context.Context, host string) (*authn.AuthConfig, error) {
	where, err := name.NewRegistry(host)
	if err != nil {
		return nil, err
	}
	authenticator, err := authn.Resolve(ctx, authn.DefaultKeychain, where)
	if err != nil {
		return nil, err
	}
	return authn.Authorization(ctx, authenticator)
}
