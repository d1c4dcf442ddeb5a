package main

import (
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider/git"
)

func (a *app) wireGit() error {
	c, err := config[git.Config](a)
	if err != nil {
		return err
	}
	options := git.Options{Cluster: a.cluster.Dynamic, Busy: a.cluster.Writes.Elsewhere, Log: a.log, Metrics: a.metrics}
	if releases, ok := a.releases.(interface {
		Images(target.ID) []settings.Image
	}); ok {
		options.Images = releases.Images
	}
	options.Status = func(id target.ID) (status target.Status) {
		if a.engine != nil { // a plan has none
			view, _ := a.engine.View(id)
			status = view.Status
		}
		return status
	}
	writer := git.New(c, options)
	for i, source := range a.sources {
		a.sources[i] = writer.Watch(source)
	}
	a.git = writer
	return nil
}
