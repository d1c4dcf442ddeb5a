// Package gitserver serves real Git repositories on loopback, over HTTP and SSH,
// for tests, benchmarks and the demo. It needs the git program.
package gitserver

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
)

// Server holds bare repositories. Over HTTP it wants Token as the password.
type Server struct {
	// URL is the root of the repositories and of the pull request APIs.
	URL   string
	Token string
	// TokenFile holds Token.
	TokenFile string

	dir, git string
	web      *httptest.Server
	pulls    pulls
	fetches  atomic.Int64
	closers  []io.Closer
	// busy is shared by the running services, whose hooks may outlast a client.
	busy sync.RWMutex
}

// Start serves repositories that it keeps under dir.
func Start(dir string) (*Server, error) {
	git, err := exec.LookPath("git")
	if err != nil {
		return nil, err
	}
	s := &Server{dir: dir, git: git, Token: rand.Text(), TokenFile: filepath.Join(dir, "token")}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := os.WriteFile(s.TokenFile, []byte(s.Token+"\n"), 0o600); err != nil {
		return nil, err
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/", s.serveGit)
	s.routePulls(mux)
	s.web = httptest.NewServer(mux)
	s.URL = s.web.URL
	return s, nil
}

// Close stops the listeners, and waits for Git.
func (s *Server) Close() {
	s.web.Close()
	for _, closer := range s.closers {
		closer.Close()
	}
	s.busy.Lock()
	defer s.busy.Unlock()
}

// Fetches counts the packs that were asked for over HTTP.
func (s *Server) Fetches() int { return int(s.fetches.Load()) }

// Credentials is a GIT_CREDENTIALS_FILE that lets every namespace write to every repository here.
func (s *Server) Credentials() string {
	return fmt.Sprintf(`credentials:
  - name: local
    repositories: ["%[1]s/**"]
    paths: ["."]
    namespaces: ["*"]
    token: {file: %[2]q}
    api: {kind: github}
`, s.URL, s.TokenFile)
}

func (s *Server) serveGit(w http.ResponseWriter, r *http.Request) {
	user, password, _ := r.BasicAuth()
	if password != s.Token {
		w.Header().Set("WWW-Authenticate", `Basic realm="git"`)
		http.Error(w, "Invalid username or password.", http.StatusUnauthorized)
		return
	}
	// CGI takes no chunked bodies.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	r.Body, r.ContentLength, r.TransferEncoding = io.NopCloser(bytes.NewReader(body)), int64(len(body)), nil
	if strings.HasSuffix(r.URL.Path, "/git-upload-pack") {
		s.fetches.Add(1)
	}
	s.busy.RLock()
	defer s.busy.RUnlock()
	env := append(s.env(), "GIT_PROJECT_ROOT="+s.dir, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER="+user)
	(&cgi.Handler{Path: s.git, Args: []string{"http-backend"}, Env: env, Stderr: io.Discard}).ServeHTTP(w, r)
}

// env keeps the machine's own Git settings out.
func (s *Server) env() []string {
	return []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.dir, "GIT_CONFIG_NOSYSTEM=1",
		"GIT_AUTHOR_NAME=Developer", "GIT_AUTHOR_EMAIL=dev@example.com",
		"GIT_COMMITTER_NAME=Developer", "GIT_COMMITTER_EMAIL=dev@example.com",
	}
}
