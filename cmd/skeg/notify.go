package main

import "github.com/skeg-sh/skeg/internal/notify"

func (a *app) wireNotify() error {
	c, err := config[notify.Config](a)
	if err != nil {
		return err
	}
	notifier, err := notify.New(c, a.store, a.journal, a.log, a.metrics)
	if err != nil {
		return err
	}
	a.background(notifier.Run)
	return nil
}
