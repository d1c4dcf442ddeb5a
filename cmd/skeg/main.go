// Command skeg keeps Kubernetes workloads and Helm releases on the right image.
// Without a subcommand it runs the controller.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/skeg-sh/skeg/provider/helm/render"
)

func main() {
	// Charts are rendered in a child of this binary, which must stay small and quick to start.
	if len(os.Args) == 2 && os.Args[1] == render.Command {
		render.Serve()
		return
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	if err := rootCommand().ExecuteContext(ctx); err != nil {
		if message := err.Error(); message != "" {
			fmt.Fprintln(os.Stderr, "skeg:", message)
		}
		var coded interface{ ExitCode() int }
		if errors.As(err, &coded) {
			os.Exit(coded.ExitCode())
		}
		os.Exit(1)
	}
}

func rootCommand() *cobra.Command {
	var f flags
	root := &cobra.Command{
		Use:   "skeg",
		Short: "Keep Kubernetes workloads and Helm releases on the right image",
		Long: "Skeg keeps Kubernetes workloads and Helm releases on the right image.\n\n" +
			"Without a command it runs the controller, which environment variables configure.",
		Version:       currentBuild().Version,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE:          func(cmd *cobra.Command, _ []string) error { return serve(cmd.Context(), f) },
	}
	set := root.Flags()
	set.BoolVar(&f.inCluster, "incluster", true, "use the pod's ServiceAccount")
	set.BoolVar(&f.outside, "no-incluster", false, "use a kubeconfig")
	set.StringVar(&f.kubeconfig, "kubeconfig", "", "the kubeconfig for --no-incluster (default $KUBECONFIG, else ~/.kube/config)")
	set.StringVar(&f.listen, "listen", ":9300", "the address of the API, webhooks and dashboard")
	set.StringVar(&f.uiDir, "ui-dir", "", "ignored: the dashboard is built in")
	addCommands(root)
	root.AddCommand(operateCommands()...)
	return root
}
