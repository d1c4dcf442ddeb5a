//go:build !linux

package sandbox

import "os/exec"

// tieToParent leaves the child in the parent's process group, where Ctrl-C reaches it.
func tieToParent(*exec.Cmd) {}
