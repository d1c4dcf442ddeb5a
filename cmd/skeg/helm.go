package main

import (
	"context"

	"github.com/skeg-sh/skeg/provider/helm"
)

func (a *app) wireHelm() error {
	c, err := config[helm.Config](a)
	if err != nil || !c.Enabled {
		return err
	}
	releases, err := helm.New(c, helm.Options{Cluster: a.cluster, Parser: a.parser, Workloads: a.workloads, Log: a.log})
	if err != nil {
		return err
	}
	for _, name := range []string{"HELM_KUBECONTEXT", "HELM_KUBETOKEN", "HELM_KUBEAPISERVER"} {
		if a.env[name] != "" {
			a.log.Warn(name + " is ignored: releases are read from the same cluster as workloads")
		}
	}
	a.releases, a.sources = releases, append(a.sources, releases)
	if !a.core.DryRun {
		a.background(func(context.Context) { releases.Lead() })
	}
	return nil
}
