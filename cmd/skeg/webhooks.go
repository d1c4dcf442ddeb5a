package main

import (
	"context"
	"net/http"
	"time"

	"cloud.google.com/go/compute/metadata"
	"github.com/coreos/go-oidc/v3/oidc"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/engine"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry/cloud"
	"github.com/skeg-sh/skeg/trigger/pubsub"
	"github.com/skeg-sh/skeg/trigger/webhook"
)

const googleTimeout = 10 * time.Second

// announcer takes pushes for the engine, and for approvals, which ask again about a tag that is announced again.
type announcer struct {
	*engine.Engine
	approvals *approvals.Service
}

func (a announcer) Push(ctx context.Context, pushes []target.Push) error {
	if err := a.approvals.Announced(pushes); err != nil {
		return err
	}
	return a.Engine.Push(ctx, pushes)
}

func (a *app) wireWebhooks() error {
	c, err := config[webhook.Config](a)
	if err != nil {
		return err
	}
	if c.Authenticated && c.Secret == "" && !a.auth.HasAdmin() {
		a.log.Warn("AUTHENTICATED_WEBHOOKS is on with no WEBHOOK_SECRET and no administrator's login, so every webhook will be refused")
	}
	keys := oidc.NewRemoteKeySet(oidc.ClientContext(context.Background(), &http.Client{Timeout: googleTimeout}), webhook.GoogleKeysURL)
	if err := webhook.Mount(a.router, c, webhook.Options{
		Engine: announcer{a.engine, a.approvals}, Logins: a.auth, GoogleKeys: keys, Log: a.log, Metrics: a.metrics,
	}); err != nil {
		return err
	}
	return a.wirePubSub()
}

func (a *app) wirePubSub() error {
	c, err := config[pubsub.Config](a)
	if err != nil || !c.Enabled() {
		return err
	}
	subscriber, err := pubsub.New(c, pubsub.Options{Engine: announcer{a.engine, a.approvals}, Tokens: cloud.GoogleTokens(), ClusterName: gkeClusterName, Log: a.log})
	if err != nil {
		return err
	}
	a.background(subscriber.Run)
	return nil
}

func gkeClusterName(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, googleTimeout)
	defer cancel()
	name, _ := metadata.InstanceAttributeValueWithContext(ctx, "cluster-name") // fails outside GKE
	return name
}
