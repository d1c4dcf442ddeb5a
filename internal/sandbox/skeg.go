package sandbox

import (
	"bytes"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"time"

	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/internal/target"
)

// The administrator's login.
const (
	AdminUser     = "admin"
	AdminPassword = "sandbox-password"
)

// MemoryLimit is the chart's default limit, in bytes.
const MemoryLimit = 512 << 20

const caFile = "ca.pem"

// Skeg is one installation: an address, a data folder and a user, which outlive
// its process. Change the fields only while it is stopped.
type Skeg struct {
	Binary  string // empty means the cluster's
	User    *User  // who it is to the API server
	URL     string
	Port    *Port
	Dir     string // its home, with the log and ca.pem
	DataDir string
	// Env is its whole environment. Of two values for a name, the later wins.
	Env []string
	// Capped holds each of its processes to MemoryLimit. It needs Linux.
	Capped  bool
	Process *Process // the latest one

	cluster *Cluster
	client  *http.Client
}

// Response is an HTTP answer, read whole.
type Response struct {
	Status int
	Header http.Header
	Body   []byte
}

// Accepted returns the body of a call's answer, or an error unless its status is 200.
func Accepted(resp Response, err error) ([]byte, error) {
	if err == nil && resp.Status != http.StatusOK {
		err = fmt.Errorf("skeg answered %d: %s", resp.Status, resp.Body)
	}
	return resp.Body, err
}

// NewSkeg prepares an installation that trusts the registry and may do everything in the cluster.
func (c *Cluster) NewSkeg(ctx context.Context, registry *fakeregistry.Registry) (s *Skeg, err error) {
	s = &Skeg{
		cluster: c, Dir: c.path(c.uniqueName("skeg")),
		client: &http.Client{
			Timeout: time.Minute, Transport: &http.Transport{MaxIdleConnsPerHost: 64},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
	}
	if s.User, err = c.ServiceAccount(ctx, adminsNamespace, c.uniqueName("admin")); err != nil {
		return nil, err
	}
	if err := WriteFiles(s.Dir, map[string]string{caFile: string(registry.CA())}); err != nil {
		return nil, err
	}
	if s.Port, err = FreePort(); err != nil {
		return nil, err
	}
	s.URL, s.DataDir = "http://"+s.Port.Addr, filepath.Join(s.Dir, "data")
	s.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "XDG_DATA_HOME=" + s.DataDir, "SSL_CERT_FILE=" + s.CAPath(),
		"BASIC_AUTH_USER=" + AdminUser, "BASIC_AUTH_PASSWORD=" + AdminPassword, "AWS_EC2_METADATA_DISABLED=true",
	}
	return s, nil
}

// Command prepares to run the binary in the installation's environment.
func (s *Skeg) Command(args ...string) (*exec.Cmd, error) {
	binary := s.Binary
	if binary == "" {
		var err error
		if binary, err = s.cluster.Binary(); err != nil {
			return nil, err
		}
	}
	if s.Capped {
		binary, args = "prlimit", slices.Concat([]string{fmt.Sprint("--data=", MemoryLimit), binary}, args)
	}
	cmd := exec.Command(binary, args...)
	cmd.Dir, cmd.Env = s.Dir, slices.Concat([]string{"KUBECONFIG=" + s.User.Kubeconfig}, s.Env)
	return cmd, nil
}

// Launch starts the server with more variables, and does not wait for it.
func (s *Skeg) Launch(env ...string) error {
	if s.Process != nil && !s.Process.Exited() {
		return fmt.Errorf("skeg already runs on %s", s.URL)
	}
	cmd, err := s.Command("--no-incluster", "--kubeconfig", s.User.Kubeconfig, "--listen", s.Port.Addr)
	if err != nil {
		return err
	}
	cmd.Env = append(cmd.Env, env...)
	s.HangUp()
	s.Process, err = Spawn(cmd, s.LogPath())
	return err
}

// Start launches the server and waits until it is ready.
func (s *Skeg) Start(env ...string) error {
	if err := s.Launch(env...); err != nil {
		return err
	}
	return s.Process.Await(s.Ready)
}

// Ready reports whether /readyz answers 200.
func (s *Skeg) Ready() bool {
	resp, err := s.Call(http.MethodGet, "/readyz", nil)
	return err == nil && resp.Status == http.StatusOK
}

// Close kills the process and frees the address.
func (s *Skeg) Close() {
	s.Process.Kill()
	s.Port.Close()
}

// CAPath is the file with the registry's certificate.
func (s *Skeg) CAPath() string { return filepath.Join(s.Dir, caFile) }

// LogPath is the file that all of its runs print to.
func (s *Skeg) LogPath() string { return filepath.Join(s.Dir, "skeg.log") }

// Log is all that it has printed.
func (s *Skeg) Log() string { return readLog(s.LogPath()) }

// Call sends a request with no login, and follows no redirect. A string or
// []byte body goes as it is, any other as JSON. Headers are name, value pairs.
func (s *Skeg) Call(method, path string, body any, headers ...string) (Response, error) {
	var raw []byte
	var err error
	switch body := body.(type) {
	case nil:
	case []byte:
		raw = body
	case string:
		raw = []byte(body)
	default:
		if raw, err = json.Marshal(body); err != nil {
			return Response{}, err
		}
	}
	req, err := http.NewRequest(method, s.URL+path, bytes.NewReader(raw))
	if err != nil {
		return Response{}, err
	}
	req.Header.Set("Content-Type", "application/json")
	for pair := range slices.Chunk(headers, 2) {
		req.Header.Set(pair[0], pair[1])
	}
	resp, err := s.client.Do(req)
	if err != nil {
		return Response{}, err
	}
	defer resp.Body.Close()
	raw, err = io.ReadAll(resp.Body)
	return Response{Status: resp.StatusCode, Header: resp.Header, Body: raw}, err
}

// Admin is Call as the administrator.
func (s *Skeg) Admin(method, path string, body any, headers ...string) (Response, error) {
	login := "Basic " + base64.StdEncoding.EncodeToString([]byte(AdminUser+":"+AdminPassword))
	return s.Call(method, path, body, append([]string{"Authorization", login}, headers...)...)
}

// Announce sends an anonymous native webhook for a repository's full name.
func (s *Skeg) Announce(name, tag string) (Response, error) {
	return s.Call(http.MethodPost, "/v1/webhooks/native", map[string]string{"name": name, "tag": tag})
}

// Vote sends "approve" or "reject" in a voter's name.
func (s *Skeg) Vote(action, identifier, voter string) (Response, error) {
	return s.Admin(http.MethodPost, "/v1/approvals", map[string]string{"action": action, "identifier": identifier, "voter": voter})
}

// Status asks for a target's status.
func (s *Skeg) Status(id target.ID) (status target.Status, err error) {
	body, err := Accepted(s.Admin(http.MethodGet, "/v1/targets/"+string(id), nil))
	if err == nil {
		err = json.Unmarshal(body, &status)
	}
	return status, err
}

// ServeGit starts a Git server that the installation may write to from its next start. Close it when done.
func (s *Skeg) ServeGit() (*gitserver.Server, error) {
	server, err := gitserver.Start(filepath.Join(s.Dir, "git"))
	if err != nil {
		return nil, err
	}
	s.Env = append(s.Env, "GIT_CREDENTIALS_FILE="+filepath.Join(s.Dir, "git.yaml"))
	return server, WriteFiles(s.Dir, map[string]string{"git.yaml": server.Credentials()})
}

// HangUp closes the connections that earlier calls left open.
func (s *Skeg) HangUp() { s.client.CloseIdleConnections() }

// RunTool runs a tool as the cluster's administrator, in the installation's
// home and trusting its registry. It returns the standard output.
func (s *Skeg) RunTool(tool Tool, args ...string) (string, error) {
	path, err := tool.Path()
	if err != nil {
		return "", err
	}
	cmd := exec.Command(path, args...)
	cmd.Env = []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + s.Dir, "KUBECONFIG=" + s.cluster.Kubeconfig, "KUBECACHEDIR=" + s.cluster.path("cache"),
		"SSL_CERT_FILE=" + s.CAPath(), "COSIGN_PASSWORD=",
	}
	return output(cmd)
}
