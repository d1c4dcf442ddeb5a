package main

import "github.com/skeg-sh/skeg/ui"

func (a *app) wireUI() error {
	ui.New(a.auth, a.control, a.log).Mount(a.router)
	return nil
}
