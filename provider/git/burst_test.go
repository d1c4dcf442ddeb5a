package git_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/skeg-sh/skeg/internal/sandbox/gitserver"
	"github.com/skeg-sh/skeg/provider"
)

const kustomization = "apps/kustomization.yaml"

// layouts add one workload, which runs reg.example/NAME:1.0, to the source under apps.
var layouts = map[string]func(f gitserver.Files, name string){
	"folder": func(f gitserver.Files, name string) { f["apps/"+name+".yaml"] = manifest(name, "1.0") },
	"file":   func(f gitserver.Files, name string) { f["apps/all.yaml"] += "---\n" + manifest(name, "1.0") },
	"entries": func(f gitserver.Files, name string) {
		f["apps/all.yaml"] += "---\n" + manifest(name, "0.1")
		f[kustomization] = cmp.Or(f[kustomization], "resources: [all.yaml]\nimages:\n") +
			fmt.Sprintf("- name: reg.example/%s\n  newTag: '1.0' # {\"$imagepolicy\": \"flux:%[1]s:tag\"}\n", name)
	},
	"new entries": func(f gitserver.Files, name string) {
		f["base/"+name+".yaml"], f[kustomization] = manifest(name, "1.0"), "resources: [../base]"
	},
	"patches": func(f gitserver.Files, name string) {
		f["base/"+name+".yaml"], f["apps/"+name+".yaml"] = manifest(name, "0.1"), manifest(name, "1.0")
		f[kustomization] = cmp.Or(f[kustomization], "resources: [../base]\npatches:\n") + "- path: " + name + ".yaml\n"
	},
	"values": func(f gitserver.Files, name string) {
		f["apps/Chart.yaml"] = "name: all"
		f["apps/values.yaml"] += fmt.Sprintf("%s:\n  image: {repository: reg.example/%[1]s, tag: '1.0'}\n", name)
	},
	"one entry": func(f gitserver.Files, name string) {
		f["apps/all.yaml"] += "---\n" + strings.Replace(manifest(name, "0.1"), "/"+name, "/all", 1)
		f[kustomization] = "resources: [all.yaml]\nimages: [{name: reg.example/all, newTag: '1.0'}]"
	},
}

// burst returns a rig, a function that updates all of its workloads at once, and one that checks the result.
func burst(t testing.TB, layout string, size int) (r *rig, run, check func()) {
	files, places := gitserver.Files{}, size
	for i := range size {
		layouts[layout](files, fmt.Sprint("app", i))
	}
	r = rigWith(t, files)
	var changes []provider.Change
	for i := range size {
		name := fmt.Sprint("app", i)
		image := name
		if layout == "one entry" {
			image, places = "all", 1
		}
		changes = append(changes, r.deployed(name, "reg.example/"+image+":1.0", "1.1"))
	}
	return r, func() { r.together(changes...) }, func() {
		updated := strings.Count(r.git("grep", "-hF", "1.1", "main"), "1.1")
		if pushes, fetches := r.repo.Pushes(), r.server.Fetches(); updated != places || pushes > 3 || fetches > 1 {
			t.Errorf("%d updated, in %d pushes and %d fetches", updated, pushes, fetches)
		}
	}
}

func TestABurstSharesAFetchAndAPush(t *testing.T) {
	t.Parallel()
	for layout := range layouts {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			_, run, check := burst(t, layout, 15)
			run()
			check()
		})
	}
}

// BenchmarkOneSource checks and writes every workload of one source. Ten times as many may take twelve times as long.
func BenchmarkOneSource(b *testing.B) {
	for _, layout := range slices.Sorted(maps.Keys(layouts)) {
		for _, size := range []int{100, 1000} {
			b.Run(fmt.Sprint(layout, "/", size), func(b *testing.B) {
				pushes := 0
				for b.Loop() {
					b.StopTimer()
					r, run, check := burst(b, layout, size)
					b.StartTimer()
					run()
					b.StopTimer()
					check()
					pushes += r.repo.Pushes()
					b.StartTimer()
				}
				b.ReportMetric(float64(pushes)/float64(b.N), "pushes/op")
			})
		}
	}
}
