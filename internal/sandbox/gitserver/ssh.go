package gitserver

import (
	"crypto/ed25519"
	"encoding/pem"
	"errors"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/gliderlabs/ssh"
	gossh "golang.org/x/crypto/ssh"
	"golang.org/x/crypto/ssh/knownhosts"
)

// SSH is a way in to a Server's repositories with a key.
type SSH struct {
	// URL is the root of the repositories.
	URL string
	// KeyFile is the only key that may log in, and KnownHostsFile has the host's.
	KeyFile, KnownHostsFile string
}

// ListenSSH starts an SSH server, with new keys, that runs git-upload-pack and git-receive-pack.
func (s *Server) ListenSSH() (*SSH, error) {
	dir, err := os.MkdirTemp(s.dir, "ssh")
	if err != nil {
		return nil, err
	}
	access := &SSH{KeyFile: filepath.Join(dir, "key"), KnownHostsFile: filepath.Join(dir, "known_hosts")}
	host, hostErr := newKey(filepath.Join(dir, "host"))
	user, userErr := newKey(access.KeyFile)
	if err := errors.Join(hostErr, userErr); err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	server := &ssh.Server{
		Handler:          s.serveSSH,
		HostSigners:      []ssh.Signer{host},
		PublicKeyHandler: func(_ ssh.Context, key ssh.PublicKey) bool { return ssh.KeysEqual(key, user.PublicKey()) },
	}
	s.closers = append(s.closers, listener, server)
	go server.Serve(listener) //nolint:errcheck // it ends when closed
	address := listener.Addr().String()
	access.URL = "ssh://git@" + address
	return access, os.WriteFile(access.KnownHostsFile, []byte(knownhosts.Line([]string{address}, host.PublicKey())+"\n"), 0o600)
}

func newKey(file string) (gossh.Signer, error) {
	_, key, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	block, err := gossh.MarshalPrivateKey(key, "")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(file, pem.EncodeToMemory(block), 0o600); err != nil {
		return nil, err
	}
	return gossh.NewSignerFromKey(key)
}

func (s *Server) serveSSH(session ssh.Session) {
	status := 0
	if s.runService(session) != nil {
		status = 1
	}
	_ = session.Exit(status) // the client may have left
}

func (s *Server) runService(session ssh.Session) error {
	args := session.Command()
	if len(args) != 2 || args[0] != "git-upload-pack" && args[0] != "git-receive-pack" {
		return errors.ErrUnsupported
	}
	cmd := exec.Command(s.git, strings.TrimPrefix(args[0], "git-"), filepath.Join(s.dir, filepath.Clean("/"+args[1])))
	cmd.Env, cmd.Stdout, cmd.Stderr = s.env(), session, session.Stderr()
	// With a pipe, Run does not wait for the client to close its side.
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	}
	go func() {
		defer stdin.Close()
		_, _ = io.Copy(stdin, session) // Git reports a short input
	}()
	s.busy.RLock()
	defer s.busy.RUnlock()
	return cmd.Run()
}
