package main

import (
	"context"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/approvals/slack"
)

func (a *app) wireApprovals() (err error) {
	a.approvals, err = approvals.New(a.store, a.journal, a.metrics)
	a.background(func(ctx context.Context) { a.approvals.Run(ctx, a.engine.Wake) })
	return err
}

func (a *app) wireSlack() error {
	c, err := config[slack.Config](a)
	if err != nil || c.AppToken == "" {
		return err
	}
	if c.API.BotToken == "" {
		a.log.Error("voting in Slack is off: SLACK_APP_TOKEN needs SLACK_BOT_TOKEN beside it")
		return nil
	}
	bot, err := slack.New(c, slack.Options{Approvals: a.approvals, Store: a.store, Journal: a.journal, Views: a.engine.Views, Log: a.log})
	if err != nil {
		return err
	}
	a.background(bot.Run)
	return nil
}
