package main

import (
	"cmp"
	"log/slog"

	"github.com/spf13/cobra"

	"github.com/skeg-sh/skeg/internal/cli"
)

func addCommands(root *cobra.Command) { root.AddCommand(cli.Commands(wirePlanner)...) }

// wirePlanner is the controller's wiring as far as deciding, so that a plan and the controller cannot disagree.
func wirePlanner(setup cli.Setup) (*cli.Planner, error) {
	env := environment()
	// The chart turns releases on, so a plan includes them unless told otherwise.
	env["HELM3_PROVIDER"] = cmp.Or(env["HELM3_PROVIDER"], "true")
	env["DOCKER_REGISTRY_CFG"] = cmp.Or(env["DOCKER_REGISTRY_CFG"], setup.DockerConfig)
	a, err := newApp(env, setup.Log)
	if err != nil {
		return nil, err
	}
	if !a.core.Debug {
		a.log = slog.New(slog.NewTextHandler(setup.Log, &slog.HandlerOptions{Level: slog.LevelWarn}))
	}
	scope, err := a.core.scope()
	if err != nil {
		return nil, err
	}
	if len(setup.Namespaces) > 0 {
		scope.Namespaces = setup.Namespaces
	}
	if err := a.wireDeciding(setup.Config, scope); err != nil {
		return nil, err
	}
	return &cli.Planner{Cluster: a.cluster, Parser: a.parser, Sources: a.sources, Rules: a.rules()}, nil
}
