package cli

import (
	"context"
	"fmt"
	"net/http"

	"github.com/spf13/cobra"

	"github.com/skeg-sh/skeg/internal/operate"
)

// BackupCommand returns the subcommand that saves a running Skeg's store.
func BackupCommand() *cobra.Command {
	s := &session{output: asTable}
	cmd := &cobra.Command{
		Use: "backup FILE", Short: "Save a consistent copy of a running Skeg's store", Args: cobra.ExactArgs(1),
		ValidArgsFunction: cobra.FixedCompletions(nil, cobra.ShellCompDirectiveDefault),
	}
	s.adopt(s.remote(cmd, func(ctx context.Context, c *client, args []string) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.base.JoinPath(operate.BackupPath).String(), nil)
		if err != nil {
			return err
		}
		c.http.Timeout = 0 // a large store through a port-forward may take long
		response, err := c.http.Do(request)
		if err != nil {
			return fmt.Errorf("asking Skeg at %s: %w", c.name, err)
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			return c.refusal(response)
		}
		if err := operate.Save(response.Body, args[0]); err != nil {
			return err
		}
		fmt.Fprintln(s.stderr, "Saved and verified", args[0])
		return nil
	}))
	return cmd
}
