package main

import (
	"github.com/skeg-sh/skeg/internal/api"
	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/control"
)

func (a *app) wireAPI() error {
	c, err := config[auth.Config](a)
	if err != nil {
		return err
	}
	if a.auth, err = auth.New(c, auth.Options{Store: a.store, Kubernetes: a.cluster.Client, Log: a.log}); err != nil {
		return err
	}
	a.control = control.New(control.Options{
		Engine: a.engine, Editor: a.workloads, Registry: a.registry, Approvals: a.approvals, Journal: a.journal, Parser: a.parser,
	})
	api.New(a.auth, a.control, a.log).Register(a.router)
	return nil
}
