package main

import (
	"context"
	"fmt"
	"net/http"
	"os"

	"github.com/spf13/cobra"

	"github.com/skeg-sh/skeg/internal/cli"
	"github.com/skeg-sh/skeg/internal/operate"
)

func (a *app) wireOperate() error {
	a.router.Handle(operate.BackupPath, a.auth.RequireAdmin(operate.BackupHandler(a.store, a.core.DataDir))).Methods(http.MethodGet)
	return nil
}

// lead returns once this instance may act. The permissions are checked meanwhile, as the Lease needs some too.
func (a *app) lead(ctx context.Context) (release func(), err error) {
	features, err := config[operate.Features](a)
	if err != nil {
		return nil, err
	}
	go operate.CheckPermissions(ctx, a.cluster, features, a.log)
	if features.Lease.Namespace == "" {
		return func() {}, nil
	}
	identity, err := operate.Identity(a.store)
	if err != nil {
		return nil, err
	}
	lease, err := operate.Acquire(ctx, features.Lease, a.cluster, identity, a.log)
	if err != nil {
		return nil, err
	}
	go func() {
		// A drain would go on writing beside the next holder. The store is safe against a sudden end.
		a.log.Error("stopping at once", "error", <-lease.Lost)
		os.Exit(1)
	}()
	return lease.Release, nil
}

func operateCommands() []*cobra.Command {
	return []*cobra.Command{cli.BackupCommand(), {
		Use:   "restore FILE",
		Short: "Put a backup in the data folder of a stopped Skeg",
		Long: "Put a backup in the data folder ($XDG_DATA_HOME, or /data) of a stopped Skeg.\n" +
			"FILE is - for standard input. The store that was there is kept beside it.",
		Args: cobra.ExactArgs(1),
		RunE: restore,
	}}
}

func restore(cmd *cobra.Command, args []string) error {
	c, err := config[core](&app{env: environment()})
	if err != nil {
		return err
	}
	backup := cmd.InOrStdin()
	if args[0] != "-" {
		file, err := os.Open(args[0])
		if err != nil {
			return err
		}
		defer file.Close()
		backup = file
	}
	kept, err := operate.Restore(backup, c.DataDir)
	if err != nil {
		return err
	}
	fmt.Fprintln(cmd.OutOrStdout(), "Restored the store in", c.DataDir)
	if kept != "" {
		fmt.Fprintln(cmd.OutOrStdout(), "The one before is kept as", kept)
	}
	return nil
}
