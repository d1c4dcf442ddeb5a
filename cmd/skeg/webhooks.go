package main

import (
	"net/http"

	"github.com/skeg-sh/skeg/trigger/webhook"
)

func (a *app) wireWebhooks() error {
	c, err := config[webhook.Config](a)
	if err != nil {
		return err
	}
	admin := func(r *http.Request) bool { return a.auth.Admin(r) == nil }
	return webhook.Mount(a.router, c, webhook.Options{Engine: a.engine, Admin: admin, Log: a.log, Metrics: a.metrics})
}
