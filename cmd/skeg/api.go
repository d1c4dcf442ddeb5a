package main

import (
	"context"

	"github.com/skeg-sh/skeg/internal/api"
	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/journal"
)

func (a *app) wireAPI() error {
	c, err := config[auth.Config](a)
	if err != nil {
		return err
	}
	if a.auth, err = auth.New(c, auth.Options{Store: a.store, Kubernetes: a.cluster.Client, Log: a.log}); err != nil {
		return err
	}
	if !a.auth.Offers().Any() {
		a.log.Info("no login is configured, so the API and the dashboard are closed")
	}
	a.control = control.New(control.Options{
		Engine: a.engine, Editor: a.workloads, Registry: a.registry, Approvals: a.approvals, Journal: a.journal, Parser: a.parser,
	})
	server := api.New(a.auth, a.control, a.log)
	server.Register(a.router)
	if a.core.Debug {
		server.RegisterDebug(a.router)
	}
	return a.wireRetention()
}

func (a *app) wireRetention() error {
	c, err := config[journal.Config](a)
	if err != nil {
		return err
	}
	keep, err := c.Retention()
	if err != nil {
		return err
	}
	a.background(func(ctx context.Context) { a.journal.Retain(ctx, keep, a.log) })
	return nil
}
