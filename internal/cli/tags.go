package cli

import (
	"context"
	"errors"
	"strings"

	"github.com/spf13/cobra"

	"github.com/skeg-sh/skeg/internal/engine"
	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

func tagsCommand(s *session) *cobra.Command {
	var verdicts verdictFlags
	cmd := &cobra.Command{
		Use: "tags IMAGE[:RUNNING]", Short: "Try a policy on a repository", Args: cobra.ExactArgs(1),
		Long:    "Show what a policy would choose for a workload that runs the image, and why each other tag loses. No cluster is needed.",
		Example: "  skeg tags nginx:1.25.3-alpine --policy minor\n  skeg tags ghcr.io/example/app:main-9 --policy 'glob:main-*' --order newest",
	}
	values := map[string]*string{
		"policy":          cmd.Flags().String("policy", "major", "the policy to try"),
		"filter":          cmd.Flags().String("filter", "", "a regexp that tags must match"),
		"extract":         cmd.Flags().String("extract", "", "a template over the filter's groups, judged in the tag's place"),
		"order":           cmd.Flags().String("order", "", strings.Join(policy.Orders(), ", ")),
		"ignoreTags":      cmd.Flags().String("ignore-tags", "", "globs of tags never to take (comma list)"),
		"matchTag":        cmd.Flags().String("match-tag", "false", "with force, take only re-pushes of the running tag"),
		"matchPreRelease": cmd.Flags().String("match-pre-release", "true", "the suffix must stay the same"),
	}
	for _, name := range []string{"match-tag", "match-pre-release"} {
		cmd.Flags().Lookup(name).NoOptDefVal = "true"
	}
	complete(cmd, "policy", append(policy.Names(), "semver:", "glob:", "regexp:")...)
	complete(cmd, "order", policy.Orders()...)
	verdicts.addTo(cmd)
	cmd.RunE = runs(func(ctx context.Context, args []string) error {
		annotations := map[string]string{}
		for key, value := range values {
			annotations[settings.Prefix+key] = *value
		}
		verdicts.all = verdicts.all || s.output == asJSON
		return s.tags(ctx, args[0], annotations, verdicts)
	})
	return cmd
}

// tags decides for an imagined workload, so that the answer is the controller's.
func (s *session) tags(ctx context.Context, image string, annotations map[string]string, verdicts verdictFlags) error {
	ref, err := registry.ParseRef(image)
	if err != nil {
		return &exitError{exitUsage, err}
	}
	planner, err := s.planner("")
	if err != nil {
		return err
	}
	t := &target.Target{
		ID: target.NewID(target.Deployment, "default", "example"), Settings: planner.Parser.Workload(nil, annotations),
		Slots: []target.Slot{{Name: "app", Ref: ref}},
	}
	for _, problem := range t.Settings.Problems {
		err = errors.Join(err, exitf(exitUsage, "%s", strings.TrimPrefix(problem.Message, settings.Prefix)))
	}
	if err != nil {
		return err
	} else if !t.Settings.Managed {
		return exitf(exitUsage, "--policy is empty; try minor")
	}
	logins, err := s.dockerConfig(ctx, t)
	if err != nil {
		return err
	}
	if planner, err = s.planner(logins); err != nil {
		return err
	}
	stop := s.progress(func() string { return "Asking " + ref.Repository.Host() })
	report := final(engine.NewPlanner(planner.Rules).Plan(ctx, t))
	if stop(); report.Error != "" || report.State == target.Blocked {
		return errors.New(report.Reason)
	}
	report.ID = ""
	return show(s, Explanation{Decision: verdicts.apply(report)}, func(p page, e Explanation) {
		if change := target.Describe(e.Moves); change != "" {
			p.line("Skeg would update %s", change)
		} else {
			p.line("Skeg would not update: %s", e.Reason)
		}
		printVerdicts(p, e.Decision, 0)
	})
}
