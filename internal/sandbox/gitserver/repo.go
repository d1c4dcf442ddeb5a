package gitserver

import (
	"bytes"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// Files maps paths to contents.
type Files map[string]string

// Link begins the content of a file that is a symbolic link to the rest.
const Link = "\x00link:"

// Repo is one bare repository. Its default branch is main.
type Repo struct {
	// Name is its path on the server, such as acme/deploy.
	Name string
	// URL is its HTTP address, and Dir its folder.
	URL, Dir string

	server *Server
}

// Create makes a repository with one commit.
func (s *Server) Create(name string, files Files) (*Repo, error) {
	r := s.repo(name)
	if err := os.MkdirAll(filepath.Join(r.Dir, "hooks"), 0o700); err != nil {
		return nil, err
	}
	if _, err := r.Git("init", "--quiet", "--bare", "--template=", "--initial-branch=main"); err != nil {
		return nil, err
	}
	if err := r.Hook("post-receive", "cat >/dev/null; printf x >>pushes"); err != nil {
		return nil, err
	}
	return r, r.commit("main", "", files)
}

func (s *Server) repo(name string) *Repo {
	return &Repo{Name: name, URL: s.URL + "/" + name + ".git", Dir: filepath.Join(s.dir, name+".git"), server: s}
}

// Git runs a command in the repository and returns what it printed.
func (r *Repo) Git(args ...string) (string, error) { return r.run("", args...) }

func (r *Repo) run(input string, args ...string) (string, error) {
	cmd := exec.Command(r.server.git, args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stdin, cmd.Stderr = r.Dir, r.server.env(), strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("git %s: %w: %s", strings.Join(args, " "), err, &stderr)
	}
	return string(out), nil
}

// Commit adds or replaces files on an existing branch, as a developer would.
func (r *Repo) Commit(branch string, files Files) error {
	return r.commit(branch, "from refs/heads/"+branch+"^0\n", files)
}

func (r *Repo) commit(branch, from string, files Files) error {
	var in strings.Builder
	fmt.Fprintf(&in, "commit refs/heads/%s\ncommitter Developer <dev@example.com> now\ndata <<END\nEdit the manifests\nEND\n%s", branch, from)
	for name, content := range files {
		mode := "100644"
		if to, ok := strings.CutPrefix(content, Link); ok {
			mode, content = "120000", to
		}
		fmt.Fprintf(&in, "M %s inline %q\ndata %d\n%s\n", mode, name, len(content), content)
	}
	_, err := r.run(in.String(), "fast-import", "--quiet", "--date-format=now")
	return err
}

// Read returns a file as it is on a branch.
func (r *Repo) Read(branch, name string) (string, error) {
	return r.Git("cat-file", "blob", branch+":"+name)
}

// Checkout writes the files of a branch into an empty folder.
func (r *Repo) Checkout(branch, dir string) error {
	_, err := r.Git("clone", "--quiet", "--shared", "--template=", "--branch", branch, ".", dir)
	return err
}

// Hook installs a shell script as one of Git's hooks, such as pre-receive.
func (r *Repo) Hook(name, script string) error {
	// Git writes it: a file that this process has open while it forks cannot be run.
	_, err := r.run("#!/bin/sh\n"+script+"\n", "-c", `alias.put=!f() { cat >"$1" && chmod +x "$1"; }; f`, "put", "hooks/"+name)
	return err
}

// Pushes counts the pushes that were accepted.
func (r *Repo) Pushes() int {
	r.server.busy.Lock()
	defer r.server.busy.Unlock()
	marks, _ := os.ReadFile(filepath.Join(r.Dir, "pushes")) // missing until the first push
	return len(marks)
}
