package main

func (a *app) wireHelm() error { return nil }
