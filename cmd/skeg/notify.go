package main

func (a *app) wireNotify() error { return nil }
