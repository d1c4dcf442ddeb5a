package cli

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

var cluster *sandbox.Cluster

func TestMain(m *testing.M) { os.Exit(sandbox.Main(m, &cluster)) }

func TestScripts(t *testing.T) { runScripts(t, testscript.Params{Dir: "testdata/scripts"}) }

// This one runs alone, as every other script would find its pod.
func TestPortForward(t *testing.T) {
	runScripts(t, testscript.Params{Files: []string{"testdata/forward.txtar"}})
}

// runScripts gives each script a namespace $NS, a registry $REGISTRY and $KUBECONFIG.
// Its files may use the first two.
func runScripts(t *testing.T, params testscript.Params) {
	binary, err := cluster.Binary()
	if err != nil {
		t.Fatal(err)
	}
	params.Setup = func(env *testscript.Env) error {
		e := cluster.NewEnv(env.T().(testing.TB))
		env.Values["env"] = e
		env.Vars = append(env.Vars, "NS="+e.NS, "REGISTRY="+e.Registry.Host, "KUBECONFIG="+e.Skeg.User.Kubeconfig, "HOME="+env.WorkDir,
			"SSL_CERT_FILE="+filepath.Join(e.Skeg.Dir, "ca.pem"), "AWS_EC2_METADATA_DISABLED=true", "REGISTRY_USER="+fakeregistry.User)
		fill := strings.NewReplacer("$NS", e.NS, "$REGISTRY_USER", fakeregistry.User, "$REGISTRY", e.Registry.Host)
		return filepath.WalkDir(env.WorkDir, func(path string, entry os.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			text, err := os.ReadFile(path)
			return cmp.Or(err, os.WriteFile(path, []byte(fill.Replace(string(text))), 0o600))
		})
	}
	params.Cmds = map[string]func(*testscript.TestScript, bool, []string){
		// skeg [exit=N] ARG... wants that exit code, or 0.
		"skeg": func(ts *testscript.TestScript, _ bool, args []string) {
			want := "<nil>"
			if code, found := strings.CutPrefix(args[0], "exit="); found {
				want, args = "exit status "+code, args[1:]
			}
			if got := fmt.Sprint(ts.Exec(binary, args...)); got != want {
				ts.Fatalf("got %s, want %s", got, want)
			}
		},
		// until REGEXP ARG... repeats a skeg command until its output matches.
		"until": func(ts *testscript.TestScript, _ bool, args []string) {
			if !sandbox.Within(sandbox.Patience, func() bool {
				return ts.Exec(binary, args[1:]...) == nil && regexp.MustCompile(args[0]).MatchString(ts.ReadFile("stdout"))
			}) {
				ts.Fatalf("the output never matched")
			}
		},
		"push": inSandbox(func(e *sandbox.Env, args []string) { e.Registry.Push(args[0], args[1:]...) }),
		"push-many": inSandbox(func(e *sandbox.Env, args []string) {
			for i := range 1100 {
				e.Registry.Tag(args[0], fmt.Sprint("0.0.", i), args[1])
			}
		}),
		"lock-registry": inSandbox(func(e *sandbox.Env, args []string) { e.Registry.SetPassword(args[0]) }),
		// deploy NAME TAG SETTING...
		"deploy":   inSandbox(func(e *sandbox.Env, args []string) { e.Deploy(args[0], args[1], sandbox.Settings(args[2:]...)) }),
		"want-tag": inSandbox(func(e *sandbox.Env, args []string) { e.WantTag(args[0], args[1]) }),
		// install NAME TAG KEEL
		"install": inSandbox(func(e *sandbox.Env, args []string) {
			e.Install(args[0], sandbox.Chart(e.Registry.Name(args[0]), args[1], args[2]))
		}),
		"new-namespace": func(ts *testscript.TestScript, _ bool, args []string) {
			e := ts.Value("env").(*sandbox.Env)
			ts.Setenv(args[0], e.NS)
			e.NS = e.NewNamespace()
			ts.Setenv("NS", e.NS)
		},
		"start": func(ts *testscript.TestScript, _ bool, args []string) {
			e := ts.Value("env").(*sandbox.Env)
			e.Start(args...)
			ts.Setenv("SKEG_URL", e.Skeg.URL)
			ts.Setenv("SKEG_USER", sandbox.AdminUser)
			ts.Setenv("SKEG_PASSWORD", sandbox.AdminPassword)
		},
		// account NAME sets $NAME to the kubeconfig of a ServiceAccount that has no rights.
		"account": func(ts *testscript.TestScript, _ bool, args []string) {
			e := ts.Value("env").(*sandbox.Env)
			user, err := cluster.ServiceAccount(e.T.Context(), e.NS, args[0])
			ts.Check(err)
			ts.Setenv(args[0], user.Kubeconfig)
		},
		"kubectl":    inSandbox(func(e *sandbox.Env, args []string) { e.Kubectl(args...) }),
		"run-as-pod": inSandbox(func(e *sandbox.Env, args []string) { runAsPod(e, args[0]) }),
		"wrote-nothing": inSandbox(func(e *sandbox.Env, _ []string) {
			requests := e.APIRequests()
			writes := slices.DeleteFunc(slices.Clone(requests), func(r sandbox.Request) bool {
				// A release's pre-flight is a dry run.
				return slices.Contains([]string{"get", "list", "watch"}, r.Verb) || strings.Contains(r.URI, "dryRun=All")
			})
			if len(requests) == 0 || len(writes) > 0 {
				e.T.Errorf("of %d requests, these wrote: %v", len(requests), writes)
			}
		}),
	}
	testscript.Run(t, params)
}

func inSandbox(do func(e *sandbox.Env, args []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) { do(ts.Value("env").(*sandbox.Env), args) }
}
