package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/skeg-sh/skeg/internal/api"
	"github.com/skeg-sh/skeg/internal/target"
)

func checkCommand(s *session) *cobra.Command {
	return s.action("check", "Poll now, and act on what is found", nil)
}

func pauseCommand(s *session) *cobra.Command {
	var pause api.Pause
	cmd := s.action("pause", "Hold a target's updates until resume, or until a time", &pause)
	cmd.Flags().StringVar(&pause.Until, "until", "", "a date, a time or a duration (36h, 7d)")
	return cmd
}

func resumeCommand(s *session) *cobra.Command {
	return s.action("resume", "Lift a pause, and the hold on a failed, undone or rejected version", nil)
}

func rollbackCommand(s *session) *cobra.Command {
	return s.action("rollback", "Undo a target's latest update, and hold that version", nil)
}

// action makes a command that posts to each target and shows where it then stands.
func (s *session) action(name, short string, pause *api.Pause) *cobra.Command {
	cmd := &cobra.Command{
		Use: name + " TARGET...", Short: short, Args: cobra.MinimumNArgs(1), ValidArgsFunction: s.completeWith(targetNames),
		Example: "  skeg " + name + " deployment/shop/cart",
	}
	return s.remote(cmd, func(ctx context.Context, c *client, args []string) error {
		stop := s.progress(func() string { return "Waiting for Skeg" })
		targets, err := each(args, func(typed string) (api.Target, error) {
			path, err := targetPath(typed)
			if err != nil {
				return api.Target{}, err
			}
			return post[api.Target](ctx, c, path+"/"+name, pause)
		})
		stop()
		if len(targets) == 0 {
			return err
		}
		var result outcome
		for _, t := range targets {
			result.add(t.Status)
		}
		if name == "check" {
			err = errors.Join(err, result.err())
		}
		return errors.Join(show(s, targets, printTargets), err)
	})
}

// each does something for every name, so that one mistake does not stop the others.
func each[T any](names []string, do func(name string) (T, error)) (done []T, failures error) {
	for _, name := range names {
		result, err := do(name)
		if err != nil {
			failures = errors.Join(failures, err)
			continue
		}
		done = append(done, result)
	}
	return done, failures
}

// outcome counts the decisions that a script should stop for.
type outcome struct{ blocked, undecided int }

func (o *outcome) add(status target.Status) {
	if status.State == target.Blocked {
		o.blocked++
	} else if status.Error != "" {
		o.undecided++
	}
}

func (o outcome) err() error {
	switch {
	case o.blocked > 0:
		return exitf(exitBlocked, "%s blocked", count(o.blocked, "target"))
	case o.undecided > 0:
		return exitf(exitFailed, "%s could not be checked", count(o.undecided, "target"))
	default:
		return nil
	}
}
