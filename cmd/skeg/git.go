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
	options := git.Options{Cluster: a.cluster.Dynamic, Log: a.log, Metrics: a.metrics}
	if releases, ok := a.releases.(interface {
		Images(target.ID) []settings.Image
	}); ok {
		options.Images = releases.Images
	}
	a.git = git.New(c, options)
	return nil
}
