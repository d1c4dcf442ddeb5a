package sandbox

import (
	"os/exec"
	"syscall"
)

// tieToParent also takes the child out of the terminal's process group, so that
// on Ctrl-C the parent stops things in order.
func tieToParent(cmd *exec.Cmd) {
	if cmd.SysProcAttr == nil {
		cmd.SysProcAttr = &syscall.SysProcAttr{}
	}
	cmd.SysProcAttr.Pdeathsig, cmd.SysProcAttr.Setpgid = syscall.SIGKILL, true
}
