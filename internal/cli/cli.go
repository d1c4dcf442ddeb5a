// Package cli is the command line. plan, explain and tags decide here, with the
// controller's own rules and no writes; the other commands ask a running Skeg.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/skeg-sh/skeg/internal/kube"
)

// The exit codes.
const (
	exitFailed = iota + 1
	exitUsage
	exitBlocked
	exitUnknown
	exitDenied
	exitRefused
)

type exitError struct {
	code int
	error
}

func (e *exitError) Unwrap() error { return e.error }

func exitf(code int, format string, args ...any) error {
	return &exitError{code, fmt.Errorf(format, args...)}
}

// ExitCode is the process's exit code.
func (e *exitError) ExitCode() int { return e.code }

// printable makes an error safe for a terminal, as it may quote what others wrote.
func printable(err error) error {
	if err == nil {
		return nil
	}
	lines := strings.Split(err.Error(), "\n")
	for i, line := range lines {
		lines[i] = plain(strings.TrimSpace(line))
	}
	code := exitFailed
	if exit, ok := errors.AsType[*exitError](err); ok {
		code = exit.code
	}
	return exitf(code, "%s", strings.Join(lines, "\n      "))
}

func exitFor(status int) int {
	switch status {
	case http.StatusBadRequest:
		return exitUsage
	case http.StatusNotFound:
		return exitUnknown
	case http.StatusUnauthorized, http.StatusForbidden:
		return exitDenied
	case http.StatusConflict:
		return exitRefused
	default:
		return exitFailed
	}
}

// Commands returns the subcommands.
func Commands(wire Wire) []*cobra.Command {
	var commands []*cobra.Command
	for _, build := range []func(*session) *cobra.Command{
		planCommand, explainCommand, tagsCommand, statusCommand, approvalsCommand, approveCommand, rejectCommand,
		checkCommand, pauseCommand, resumeCommand, rollbackCommand, historyCommand,
	} {
		s := &session{wire: wire, output: asTable}
		cmd := build(s)
		s.adopt(cmd)
		commands = append(commands, cmd)
	}
	return commands
}

// session is one run of a command: its streams, and the flags that commands share.
type session struct {
	wire           Wire
	stdin          io.Reader
	stdout, stderr io.Writer
	output         format

	kubeconfig, kubeContext string
	server                  serverFlags
}

// adopt gives a command what all have in common.
func (s *session) adopt(cmd *cobra.Command) {
	cmd.Flags().VarP(&s.output, "output", "o", "table or json")
	complete(cmd, "output", string(asTable), string(asJSON))
	cmd.Flags().StringVar(&s.kubeconfig, "kubeconfig", "", "the kubeconfig file (default $KUBECONFIG or ~/.kube/config)")
	cmd.Flags().StringVar(&s.kubeContext, "context", "", "the kubeconfig's context")

	usage := func(cmd *cobra.Command, err error) error {
		if err != nil {
			return printable(exitf(exitUsage, "%w\nusage: %s", err, cmd.UseLine()))
		}
		return nil
	}
	checkArgs := cmd.Args
	cmd.Args = func(cmd *cobra.Command, args []string) error { return usage(cmd, checkArgs(cmd, args)) }
	cmd.SetFlagErrorFunc(usage)
	cmd.PreRun = func(cmd *cobra.Command, _ []string) {
		s.stdin, s.stdout, s.stderr = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr()
	}
	if cmd.ValidArgsFunction == nil {
		cmd.ValidArgsFunction = cobra.NoFileCompletions
	}
}

// runs makes a command's body, whose watches and port-forward end with it.
func runs(body func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		ctx, cancel := context.WithCancel(cmd.Context())
		defer cancel()
		return printable(body(ctx, args))
	}
}

func complete[T ~string](cmd *cobra.Command, flag string, choices ...T) {
	words := make([]string, len(choices))
	for i, choice := range choices {
		words[i] = string(choice)
	}
	cobra.CheckErr(cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(words, cobra.ShellCompDirectiveNoFileComp)))
}

var errNoCluster = errors.New("no cluster is configured: pass --kubeconfig or set KUBECONFIG")

func (s *session) cluster() (*kube.Cluster, error) {
	config, err := s.restConfig()
	if err != nil {
		return nil, err
	}
	return kube.Connect(config, kube.Scope{})
}

func (s *session) restConfig() (*rest.Config, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath, rules.MigrationRules = s.kubeconfig, nil
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &clientcmd.ConfigOverrides{CurrentContext: s.kubeContext}).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errNoCluster
	} else if err != nil {
		return nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config.WarningHandler = rest.NoWarnings{}
	return config, nil
}

// format is the value of --output.
type format string

const (
	asTable format = "table"
	asJSON  format = "json"
)

func (f *format) String() string { return string(*f) }
func (f *format) Type() string   { return "format" }

func (f *format) Set(text string) error {
	if *f = format(strings.ToLower(strings.TrimSpace(text))); *f != asTable && *f != asJSON {
		return errors.New("use table or json")
	}
	return nil
}
