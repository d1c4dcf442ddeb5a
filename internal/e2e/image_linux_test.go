package e2e

import (
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/skeg-sh/skeg/internal/sandbox"
)

// imageRoot lays out what the Dockerfile copies and what a container runtime adds.
func imageRoot(e *sandbox.Env) string {
	root := e.Folder(map[string]string{
		"etc/ssl/certs/ca-certificates.crt": string(e.Registry.CA()),
		"dev/null":                          "",
		"var/run/secrets/kubernetes.io/serviceaccount/token":  e.Skeg.User.Token,
		"var/run/secrets/kubernetes.io/serviceaccount/ca.crt": string(cluster.Config.CAData),
	})
	for _, dir := range []string{"bin", "data", "proc/self"} {
		e.Check(os.MkdirAll(filepath.Join(root, dir), 0o700))
	}
	binary, err := cluster.Binary()
	e.Check(err)
	// Not os.WriteFile: a child that another test forks meanwhile would keep the file open for writing.
	e.Check(exec.Command("cp", binary, filepath.Join(root, "bin/skeg")).Run())
	e.Check(os.Symlink("skeg", filepath.Join(root, "bin/keel")))
	e.Check(os.Symlink("/bin/skeg", filepath.Join(root, "proc/self/exe")))
	chmodFolders := func(mode os.FileMode) {
		e.Check(filepath.WalkDir(root, func(path string, entry os.DirEntry, err error) error {
			if err != nil || !entry.IsDir() || entry.Name() == "data" {
				return err
			}
			return os.Chmod(path, mode)
		}))
	}
	chmodFolders(0o500)
	e.T.Cleanup(func() { chmodFolders(0o700) })
	return root
}

func TestRunsAsTheImageDoes(t *testing.T) {
	t.Parallel()
	e := cluster.NewEnv(t)
	e.Registry.Push("web", "1.0.0", "1.1.0")
	// The zone must come from the binary: this root has no zone files.
	e.Deploy("web", "1.0.0", sandbox.Polled("policy=minor", "window=00:00-12:00 Europe/Berlin; 12:00-00:00 Europe/Berlin"))
	e.Install("released", sandbox.Chart(e.Registry.Name("web"), "1.0.0", `policy: minor, trigger: poll`))

	root := imageRoot(e)
	host, port, err := net.SplitHostPort(strings.TrimPrefix(cluster.Config.Host, "https://"))
	e.Check(err)
	const uid = 666
	e.Skeg.Process, err = sandbox.Spawn(&exec.Cmd{
		Path: "/bin/keel", Args: []string{"/bin/keel", "--listen", e.Skeg.Port.Addr}, Dir: "/",
		Env: []string{
			"KUBERNETES_SERVICE_HOST=" + host, "KUBERNETES_SERVICE_PORT=" + port, "RESTRICTED_NAMESPACE=" + e.NS, "HELM3_PROVIDER=true",
			"BASIC_AUTH_USER=" + sandbox.AdminUser, "BASIC_AUTH_PASSWORD=" + sandbox.AdminPassword, "REGISTRY_CLOUDS=none",
		},
		SysProcAttr: &syscall.SysProcAttr{
			Chroot: root, Cloneflags: syscall.CLONE_NEWUSER,
			UidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getuid(), Size: 1}},
			GidMappings: []syscall.SysProcIDMap{{ContainerID: uid, HostID: os.Getgid(), Size: 1}},
		},
	}, e.Skeg.LogPath())
	if err != nil {
		t.Fatalf("this test needs user namespaces, which the kernel or AppArmor may forbid: %v", err)
	}
	defer e.Kill()
	e.Check(e.Skeg.Process.Await(e.Skeg.Ready))

	e.WantTag("web", "1.1.0")
	e.WantTag("released", "1.1.0")
	if page := e.Admin(http.MethodGet, "/dashboard", nil); !strings.Contains(string(page.Body), "released") {
		t.Errorf("the dashboard answered %d: %.500s", page.Status, page.Body)
	}
	_, err = sandbox.Accepted(e.Skeg.Admin(http.MethodGet, "/v1/backup", nil))
	e.Check(err)
	e.Stop()
	if files, _ := os.ReadDir(filepath.Join(root, "data")); len(files) != 1 || files[0].Name() != "skeg.db" {
		t.Errorf("/data holds %v, want only the store", files)
	}
}
