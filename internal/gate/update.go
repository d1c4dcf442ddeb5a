package gate

import (
	"context"
	"fmt"
	"time"

	"github.com/skeg-sh/skeg/internal/target"
)

// NotifyOnly holds every update of a target in notify mode, or of all in a dry run.
type NotifyOnly struct{ DryRun bool }

// Name implements UpdateGate.
func (NotifyOnly) Name() string { return "mode" }

// Allow implements UpdateGate.
func (g NotifyOnly) Allow(_ context.Context, p Proposal, _ time.Time) (Answer, error) {
	cause := "the mode is notify"
	if g.DryRun {
		cause = "DRY_RUN is on"
	} else if !p.Target.Settings.NotifyOnly {
		return Answer{}, nil
	}
	reason := fmt.Sprintf("%s is available; nothing was changed, as %s", target.Describe(p.Moves), cause)
	return Answer{Outcome: Hold, State: target.Available, Reason: reason}, nil
}

// Window holds an update until the target's window opens.
type Window struct{}

// Name implements UpdateGate.
func (Window) Name() string { return "window" }

// Allow implements UpdateGate.
func (Window) Allow(_ context.Context, p Proposal, now time.Time) (Answer, error) {
	window := p.Target.Settings.Window
	if len(window) == 0 {
		return Answer{}, nil
	}
	if opens := window.Next(now); !opens.Equal(now) {
		reason := fmt.Sprintf("%s waits for the window %s, which opens at %s", p.Tag, window, Clock(opens))
		return Answer{Outcome: Hold, State: target.Waiting, Reason: reason, Again: opens}, nil
	}
	return Answer{Reason: fmt.Sprintf("the window %s is open", window)}, nil
}
