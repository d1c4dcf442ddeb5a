package main

import (
	"context"
	"fmt"
	"io"
	"log/slog"

	"github.com/gorilla/mux"
	"github.com/prometheus/client_golang/prometheus"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/engine"
	"github.com/skeg-sh/skeg/internal/gate"
	"github.com/skeg-sh/skeg/internal/journal"
	"github.com/skeg-sh/skeg/internal/kube"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/store"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/kubernetes"
	"github.com/skeg-sh/skeg/registry"
	"github.com/skeg-sh/skeg/registry/cosign"
)

// app holds the parts as they are wired. Each wire method reads those before it and sets its own.
type app struct {
	env     map[string]string
	core    core
	log     *slog.Logger
	metrics *prometheus.Registry
	parser  *settings.Parser

	// What deciding needs. Without a cluster, only registry and workloads are set.
	cluster   *kube.Cluster
	registry  *registry.Client
	workloads *kubernetes.Provider
	releases  provider.Writer // nil unless HELM3_PROVIDER is on
	git       provider.Writer
	sources   []provider.Source

	// What only the controller has.
	store     *store.Store
	journal   *journal.Journal
	approvals *approvals.Service
	engine    *engine.Engine
	auth      *auth.Authenticator
	control   *control.Service
	router    *mux.Router
	loops     []func(context.Context)
}

// newApp reads the environment. It does no I/O.
func newApp(env map[string]string, logs io.Writer) (a *app, err error) {
	a = &app{env: env, metrics: prometheus.NewRegistry(), approvals: new(approvals.Service)}
	if a.core, err = config[core](a); err != nil {
		return nil, err
	}
	if a.log, err = a.core.logger(logs); err != nil {
		return nil, err
	}
	klog.SetSlogLogger(a.log)
	if a.parser, err = settings.NewParser(a.core.DefaultSchedule); err != nil {
		return nil, fmt.Errorf("POLL_DEFAULTSCHEDULE: %w", err)
	}
	return a, nil
}

// wireDeciding makes all that plan and the controller share. A nil config means no cluster.
func (a *app) wireDeciding(config *rest.Config, scope kube.Scope) (err error) {
	if config != nil {
		if a.cluster, err = kube.Connect(config, scope); err != nil {
			return err
		}
	}
	a.workloads = kubernetes.New(a.cluster, a.parser, a.log)
	if a.cluster == nil {
		return a.wireRegistry()
	}
	a.sources = []provider.Source{a.workloads}
	return inOrder(a.wireRegistry, a.wireHelm, a.wireGit)
}

// rules lists the gates in the order in which they are asked. Those that cost
// registry reads follow those that do not, and votes are asked for last, once
// only the window can hold the update.
func (a *app) rules() engine.Rules {
	rules := engine.Rules{
		Registry: a.registry, Observer: a.workloads,
		ImageGates:  []gate.ImageGate{gate.MinAge{}, gate.After{}, gate.Platform{Observer: a.workloads}},
		UpdateGates: []gate.UpdateGate{gate.NotifyOnly{DryRun: a.core.DryRun}},
	}
	if a.cluster != nil {
		rules.ImageGates = append(rules.ImageGates, gate.Signature{Keys: a.workloads, Verifier: cosign.NewVerifier(a.registry)})
		rules.UpdateGates = append(rules.UpdateGates, gate.NewPreflight(a.writerFor))
	}
	rules.UpdateGates = append(rules.UpdateGates, a.approvals, gate.Window{})
	return rules
}

func (a *app) writerFor(t *target.Target) provider.Writer {
	switch {
	case t.Settings.Git.WriteBack != settings.Direct:
		return a.git
	case t.ID.Kind() == target.Release:
		return a.releases
	}
	return a.workloads
}

// background adds a loop that runs from when the controller may act until it has drained.
func (a *app) background(loop func(context.Context)) { a.loops = append(a.loops, loop) }

func inOrder(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}
