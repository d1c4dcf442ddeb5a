package main

import (
	"context"

	"github.com/skeg-sh/skeg/approvals"
)

func (a *app) wireApprovals() (err error) {
	a.approvals, err = approvals.New(a.store, a.journal, a.metrics)
	a.background(func(ctx context.Context) { a.approvals.Run(ctx, a.engine.Wake) })
	return err
}

func (a *app) wireSlack() error { return nil }
