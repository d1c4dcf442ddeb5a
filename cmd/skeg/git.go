package main

func (a *app) wireGit() error { return nil }
