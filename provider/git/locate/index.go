package locate

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/skeg-sh/skeg/provider/git/yamledit"
)

// Index answers for one commit. What does not depend on the image is worked out
// once, so a source's thousandth workload costs no more than its second.
type Index struct {
	files Files

	mu          sync.Mutex // guards the fields below, and what they lead to
	specs       cache[string, *yamledit.File]
	docs        cache[string, []value]
	renderings  cache[renderKey, *rendering]
	stacks      cache[string, *values]
	marks       cache[*yamledit.Node, map[marker][]*yamledit.Node]
	fileMarkers cache[string, map[string][]value]
}

// NewIndex reads nothing yet.
func NewIndex(files Files) *Index { return &Index{files: files} }

type cache[K comparable, V any] map[K]V

func (c *cache[K, V]) get(key K, build func() V) V {
	v, known := (*c)[key]
	if !known {
		if v = build(); *c == nil {
			*c = cache[K, V]{}
		}
		(*c)[key] = v
	}
	return v
}

// Spot is a value in a file, or a place for a new one. Files with the same content share their nodes.
type Spot struct {
	Path string
	yamledit.Spot
}

func (v value) spot(key string) Spot {
	return Spot{v.path, yamledit.Spot{Node: v.Node, Key: key}}
}

type renderKey struct{ path, owner, instance, spec string }

// rendering is the objects of a folder or a file.
type rendering struct {
	err error
	// reads counts how often the controller would read each file.
	reads   map[string]int
	entered map[string]bool // folders
	skipped []string        // symbolic links
	// remote is true if some objects come from a remote base or a chart.
	remote bool
	// controller is true of a file that holds the controller's own objects.
	controller bool

	// objects are by kind in lower case, and again by kind and each name that they have had.
	objects map[[2]string][]*object
	// passing lists the images that a new entry of a kustomization would set.
	passing map[Spot][]*use
	markers map[string][]value
}

// rendered runs build in a search of its own, and files the objects.
func (s *search) rendered(standIns bool, build func(*search) ([]*object, error)) *rendering {
	r := &rendering{reads: map[string]int{}, entered: map[string]bool{}, objects: map[[2]string][]*object{}, passing: map[Spot][]*use{}}
	var objects []*object
	objects, r.err = build(&search{Index: s.Index, Source: s.Source, Request: s.Request, spec: s.spec, rendering: r, loaded: r.reads, standIns: standIns})
	for _, o := range objects {
		for _, name := range slices.Compact(slices.Sorted(slices.Values(append([]string{""}, o.names...)))) {
			key := [2]string{strings.ToLower(o.kind), name}
			r.objects[key] = append(r.objects[key], o)
		}
		for _, u := range o.uses {
			u.of = o
			for _, pass := range u.passed {
				r.passing[pass.spot()] = append(r.passing[pass.spot()], u)
			}
		}
	}
	return r
}

// pick returns the objects that may be the named one. A variable stands for anything.
func (r *rendering) pick(kind, namespace, name string) []*object {
	return slices.DeleteFunc(slices.Clone(r.objects[[2]string{strings.ToLower(kind), name}]), func(o *object) bool {
		return o.name() != name && name != "" || o.namespace != "" && o.namespace != namespace && namespace != "" && !strings.Contains(o.namespace, "${")
	})
}

// stacked merges layers of Helm values.
func (x *Index) stacked(layers []layer) *values {
	var key strings.Builder
	for _, l := range layers {
		fmt.Fprintf(&key, "%p %q %q;", l.Node, l.path, l.mount)
	}
	return x.stacks.get(key.String(), func() *values { return &values{layers: layers, root: stack(layers)} })
}

// lastName is the last part of an image's name, which every spelling of it shares.
func lastName(image string) string {
	name, _ := splitImage(image)
	return name[strings.LastIndexByte(name, '/')+1:]
}
