package main

import (
	"context"

	"github.com/spf13/cobra"
)

func (a *app) wireOperate() error { return nil }

func (a *app) lead(context.Context) (func(), error) { return func() {}, nil }

func operateCommands() []*cobra.Command { return nil }
