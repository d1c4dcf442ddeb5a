package sandbox

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"

	"sigs.k8s.io/controller-runtime/pkg/envtest"
)

// Tool is a program that the sandbox fetches on first use.
type Tool struct {
	program  string
	folder   string // under the tools folder; tools that come together share it
	packages string // from conda-forge
	module   string // for go install; empty if it comes with envtest's download
	// onPath allows whatever version is installed, for lack of micromamba.
	onPath bool
}

const controlPlanePackages = "kubernetes-server=1.34.3 etcd"

// The tools.
var (
	Etcd              = Tool{program: "etcd", folder: "control-plane", packages: controlPlanePackages}
	APIServer         = Tool{program: "kube-apiserver", folder: "control-plane", packages: controlPlanePackages}
	ControllerManager = Tool{program: "kube-controller-manager", folder: "control-plane", packages: controlPlanePackages, onPath: true}
	Kubectl           = Tool{program: "kubectl", folder: "kubectl", packages: "kubernetes-client=1.34.3", onPath: true}
	Helm              = Tool{program: "helm", folder: "helm3", packages: "kubernetes-helm=3.*", module: "helm.sh/helm/v3/cmd/helm@v3.22.1"}
	Helm4             = Tool{program: "helm", folder: "helm4", packages: "kubernetes-helm=4.*", module: "helm.sh/helm/v4/cmd/helm@v4.2.0"}
	Kustomize         = Tool{program: "kustomize", folder: "kustomize", packages: "kustomize", module: "sigs.k8s.io/kustomize/kustomize/v5@v5.8.1", onPath: true}
	Cosign            = Tool{program: "cosign", folder: "cosign", packages: "cosign", module: "github.com/sigstore/cosign/v3/cmd/cosign@v3.0.4"}
	Linter            = Tool{program: "golangci-lint", folder: "golangci-lint", packages: "golangci-lint=2.12.2", module: "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.12.2"}
)

// Path returns the program's file, after fetching it if need be into
// $SKEG_TOOLS, by default in the user's cache folder.
func (t Tool) Path() (string, error) {
	root, err := toolsFolder()
	if err != nil {
		return "", err
	}
	unlock, err := lock(filepath.Join(root, t.folder+".lock"))
	if err != nil {
		return "", err
	}
	defer unlock()
	path, err := t.fetch(root)
	if err != nil {
		return "", fmt.Errorf("cannot get %s: %w\nInstall micromamba, and %s will be fetched from conda-forge into %s", t.program, err, t.packages, root)
	}
	return path, nil
}

func (t Tool) fetch(root string) (string, error) {
	prefix := filepath.Join(root, t.folder)
	path, marker := filepath.Join(prefix, "bin", t.program), filepath.Join(prefix, "complete")
	if _, err := os.Stat(marker); err == nil {
		return path, nil
	}
	var install *exec.Cmd
	_, noMamba := exec.LookPath("micromamba")
	installed, notInstalled := exec.LookPath(t.program)
	switch {
	case noMamba == nil:
		args := []string{"create", "--quiet", "--yes", "--prefix", prefix, "--override-channels", "--channel", "conda-forge"}
		install = exec.Command("micromamba", append(args, strings.Fields(t.packages)...)...)
	case t.onPath && notInstalled == nil:
		return installed, nil
	case t == ControllerManager:
		return "", errors.New("it is not on PATH, and envtest's download lacks it")
	case t.module == "":
		return fromEnvtest(filepath.Join(root, "envtest"), t.program)
	default:
		install = exec.Command("go", "install", t.module)
		install.Env = append(os.Environ(), "GOBIN="+filepath.Dir(path))
	}
	fmt.Fprintln(os.Stderr, "sandbox: fetching", t.folder)
	if err := os.RemoveAll(prefix); err != nil { // what an interrupted fetch left
		return "", err
	}
	if _, err := output(install); err != nil {
		return "", err
	}
	return path, os.WriteFile(marker, nil, 0o600)
}

// fromEnvtest has envtest download its programs, which it does only on the way to starting them.
func fromEnvtest(dir, program string) (string, error) {
	unlock, err := lock(dir + ".lock")
	if err != nil {
		return "", err
	}
	defer unlock()
	link := filepath.Join(dir, "current")
	if _, err := os.Stat(link); err != nil {
		fmt.Fprintln(os.Stderr, "sandbox: fetching envtest's control plane")
		env := envtest.Environment{
			DownloadBinaryAssets: true, DownloadBinaryAssetsVersion: "1.34", BinaryAssetsDirectory: dir, UseExistingCluster: new(false),
		}
		if _, err := env.Start(); err != nil {
			return "", err
		}
		if err := errors.Join(env.Stop(), os.Symlink(filepath.Dir(env.ControlPlane.KubectlPath), link)); err != nil {
			return "", err
		}
	}
	return filepath.Join(link, program), nil
}

func toolsFolder() (string, error) {
	root := os.Getenv("SKEG_TOOLS")
	if root == "" {
		cache, err := os.UserCacheDir()
		if err != nil {
			return "", fmt.Errorf("set SKEG_TOOLS to a folder for the tools: %w", err)
		}
		root = filepath.Join(cache, "skeg-tools")
	}
	if err := os.MkdirAll(root, 0o700); err != nil {
		return "", err
	}
	return filepath.Abs(root)
}

// lock keeps other goroutines and processes out until unlock is called.
func lock(path string) (unlock func(), err error) {
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	if err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX); err != nil {
		file.Close()
		return nil, fmt.Errorf("locking %s: %w", path, err)
	}
	return func() { file.Close() }, nil
}

// output runs a command and returns its standard output. An error carries both outputs.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s: %w\n%s%s", cmd, err, out, &stderr)
	}
	return string(out), err
}
