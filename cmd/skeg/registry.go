package main

import (
	"github.com/skeg-sh/skeg/registry"
	"github.com/skeg-sh/skeg/registry/cloud"
)

func (a *app) wireRegistry() error {
	options := registry.Options{Log: a.log, Metrics: a.metrics}
	if a.cluster != nil {
		options.Secrets = a.cluster.Client.Core
	}
	clouds, err := config[cloud.Config](a)
	if err != nil {
		return err
	}
	if options.Clouds, err = cloud.New(clouds); err != nil {
		return err
	}
	c, err := config[registry.Config](a)
	if err != nil {
		return err
	}
	a.registry, err = registry.New(c, options)
	return err
}
