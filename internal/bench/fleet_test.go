//go:build bench

package bench

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/skeg-sh/skeg/internal/sandbox"
	"github.com/skeg-sh/skeg/internal/sandbox/fakeregistry"
)

const (
	// inFlight is enough requests at once to keep the API server busy.
	inFlight = 24
	oldTags  = 50
	// patience bounds whatever is not the peer's to do.
	patience = 5 * time.Minute
)

// layout is what the fleet's workloads follow, and how.
type layout struct {
	repo     string // empty gives each its own
	settings string
}

var (
	shared = layout{"base", "policy=minor"}
	gated  = layout{"base", "policy=minor approvals=1"}
	apart  = layout{"", "policy=minor"}
	polled = layout{"", "policy=minor trigger=poll"}
)

// fleet is a namespace of Deployments, made once and rearranged for each scenario.
type fleet struct {
	namespace string
	size      int
	client    kubernetes.Interface
	registry  *fakeregistry.Registry
	arrivals  *arrivals

	layout layout // zero until the workloads exist
	major  int    // of the version that they run
	minor  int    // of the latest version made
}

func newFleet(e *sandbox.Env, size int) *fleet {
	config := rest.CopyConfig(e.Cluster.Config)
	config.ContentType = runtime.ContentTypeProtobuf
	client, err := kubernetes.NewForConfig(config)
	e.Check(err)
	return &fleet{namespace: e.NS, size: size, client: client, registry: e.Registry, arrivals: watchArrivals(e.T.Context(), client)}
}

func name(i int) string { return fmt.Sprint("svc", i) }

func (f *fleet) repo(i int) string { return cmp.Or(f.layout.repo, name(i)) }

// nextMajor is a new version that no policy here would move to.
func (f *fleet) nextMajor() string {
	f.major++
	return fmt.Sprintf("%d.0.0", f.major)
}

// nextMinor is a new version that is an update.
func (f *fleet) nextMinor() string {
	f.minor++
	return fmt.Sprintf("%d.%d.0", f.major, f.minor)
}

// release pushes a tag to each repository that the fleet follows.
func (f *fleet) release(tag string) string {
	if f.layout.repo != "" {
		f.registry.Push(f.layout.repo, tag)
		return tag
	}
	for i := range f.size {
		f.registry.Push(name(i), tag)
	}
	return tag
}

// ensure is arrange for a scenario that leaves most workloads alone.
func (f *fleet) ensure(t *testing.T, l layout) {
	if f.layout != l {
		f.arrange(t, l)
	}
}

// arrange gives every workload the layout and an image with no update. That takes
// one bare patch each, so its time is the floor for updating them all.
func (f *fleet) arrange(t *testing.T, l layout) (floor value) {
	if f.layout == (layout{}) {
		f.populate(t)
	}
	f.layout = l
	tag := f.release(f.nextMajor())
	start := time.Now()
	check(t, each(f.size, inFlight, func(i int) error { return f.patch(t, i, tag) }))
	return f.reached(t, tag, f.size, start)
}

func (f *fleet) populate(t *testing.T) {
	const tag = "0.0.0"
	for i := range f.size {
		f.registry.Push(name(i), tag)
		f.alias(name(i), tag, oldTags)
	}
	f.create(t, f.namespace, f.size, name, tag, func(int) map[string]string { return nil })
}

// alias gives a repository more tags, all older than any that runs.
func (f *fleet) alias(repo, of string, count int) {
	for i := range count {
		f.registry.Tag(repo, fmt.Sprintf("0.%d.%d", 1+i/100, i%100), of)
	}
}

// create makes Deployments of an ordinary size, and waits for the watch to show them.
func (f *fleet) create(t *testing.T, namespace string, count int, name func(int) string, tag string, annotations func(int) map[string]string) {
	var variables []corev1.EnvVar
	for i := range 20 {
		variables = append(variables, corev1.EnvVar{Name: fmt.Sprint("OPTION_", i), Value: "https://service.example.com/some/path"})
	}
	check(t, each(count, inFlight, func(i int) error {
		d := sandbox.Deployment(name(i), f.registry.Ref("app", tag), annotations(i))
		d.Spec.Template.Spec.Containers[0].Env = variables
		_, err := f.client.AppsV1().Deployments(namespace).Create(t.Context(), d, metav1.CreateOptions{})
		return err
	}))
	f.reached(t, tag, count, time.Now())
}

// patch sets one workload's image and annotations, straight at the API server.
func (f *fleet) patch(t *testing.T, i int, tag string) error {
	annotations, err := json.Marshal(sandbox.Settings(strings.Fields(f.layout.settings)...))
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `[{"op":"add","path":"/metadata/annotations","value":%s},
		{"op":"replace","path":"/spec/template/spec/containers/0/image","value":%q}]`, annotations, f.registry.Ref(f.repo(i), tag))
	_, err = f.client.AppsV1().Deployments(f.namespace).Patch(t.Context(), name(i), types.JSONPatchType, patch, metav1.PatchOptions{})
	return err
}

// reached is arrivals.await for changes that the benchmark itself has made.
func (f *fleet) reached(t *testing.T, tag string, count int, start time.Time) value {
	t.Helper()
	result := f.arrivals.await(tag, count, start, patience)
	if !result.whole() {
		t.Fatalf("setting up %s reached only %s", tag, result)
	}
	return result
}

// each calls do for 0 to n-1, some at once, and returns the first error.
func each(n, atOnce int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(atOnce)
	for i := range n {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}
