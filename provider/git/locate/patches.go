package locate

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/labels"
)

// patchAll applies a level's patches. Most name their object, and need look at no other.
func (s *search) patchAll(objects []*object, l level) error {
	byName := sync.OnceValue(func() map[string][]*object {
		named := map[string][]*object{}
		for _, o := range objects {
			for _, name := range slices.Compact(slices.Clone(o.names)) {
				named[name] = append(named[name], o)
			}
		}
		return named
	})
	among := func(name string) []*object {
		if s.standIns || name == "" || regexp.QuoteMeta(name) != name {
			return objects
		}
		return byName()[name]
	}
	for _, patch := range slices.Concat(l.list("patchesStrategicMerge"), l.list("patches"), l.list("patchesJson6902")) {
		if err := s.patch(among, l.dir, patch); err != nil {
			return err
		}
	}
	return nil
}

// patch applies what a strategic merge or JSON patch does to images and values.
func (s *search) patch(among func(name string) []*object, dir string, patch value) error {
	var docs []value
	var err error
	switch {
	case patch.Get("patch") != nil:
		docs, err = patch.get("patch").embedded()
	case strings.Contains(patch.Text(), "\n"):
		docs, err = patch.embedded()
	default:
		docs, err = s.loadFrom(dir, cmp.Or(patch.Text(), patch.Get("path").Text()))
	}
	for _, doc := range docs {
		name, namespace := doc.Get("metadata", "name").Text(), doc.Get("metadata", "namespace").Text()
		selects := func(o *object) bool {
			return o.kind == doc.Get("kind").Text() && slices.Contains(o.names, name) && o.mayBeIn(func(text string) bool { return namespace == "" || text == namespace })
		}
		if target := patch.get("target"); target.Node != nil {
			name, selects = target.Get("name").Text(), selector(target)
		}
		for _, o := range among(name) {
			if o.kind == remoteKind && doc.Get("metadata", "name").Text() == s.Name {
				s.patchRemote(o, doc)
			}
			if o.kind != remoteKind && selects(o) {
				o.merge(doc)
				for _, op := range doc.items() {
					o.operate(op)
				}
			}
		}
	}
	return err
}

// patchRemote turns a remote base's stand-in into the workload once a patch gives that its image.
func (s *search) patchRemote(o *object, doc value) {
	for _, patched := range objectsOf([]value{doc}) {
		if u := patched.use(s.Slot); u != nil && strings.EqualFold(patched.kind, s.Kind) && u.setter.Node != nil {
			*o = *patched
		}
	}
}

// mayBeIn goes by the namespace that the object has now, or had in its manifest.
func (o *object) mayBeIn(namespace func(string) bool) bool {
	return o.namespace == "" || namespace(o.namespace) || namespace(cmp.Or(o.doc.Get("metadata", "namespace").Text(), "default"))
}

// selector reads a patch's or a replacement's target.
func selector(target value) func(*object) bool {
	matcher := func(key string) func(string) bool {
		pattern, err := regexp.Compile("^(?:" + cmp.Or(target.Get(key).Text(), ".*") + ")$")
		return func(text string) bool { return err == nil && pattern.MatchString(text) }
	}
	kind, name, namespace := matcher("kind"), matcher("name"), matcher("namespace")
	selected := func(o *object, key, field string) bool {
		set := labels.Set{}
		for k, v := range o.doc.Get("metadata", field).Pairs() {
			set[k] = v.Text()
		}
		selector, err := labels.Parse(target.Get(key).Text())
		return err == nil && selector.Matches(set)
	}
	return func(o *object) bool {
		return kind(o.kind) && slices.ContainsFunc(o.names, name) && o.mayBeIn(namespace) &&
			selected(o, "labelSelector", "labels") && selected(o, "annotationSelector", "annotations")
	}
}

// operate applies one operation of a JSON patch.
func (o *object) operate(op value) {
	if name := op.Get("op").Text(); name != "add" && name != "replace" {
		return
	}
	pointer := op.Get("path").Text()
	if keys, ok := strings.CutPrefix(pointer+"/", "/spec/values/"); ok {
		o.layers = append(o.layers, layer{value: op, under: []string{"value"}, mount: strings.FieldsFunc(keys, func(r rune) bool { return r == '/' })})
		return
	}
	_, inPod, _ := strings.Cut(pointer, "/template/spec/")
	list, rest, _ := strings.Cut(inPod, "/")
	position, field, _ := strings.Cut(rest, "/")
	listed := slices.DeleteFunc(slices.Clone(o.uses), func(u *use) bool { return u.list != list })
	index, err := strconv.Atoi(position)
	switch {
	case list != "containers" && list != "initContainers" && list != "volumes":
	case field == "":
		for _, item := range append(op.items("value"), op.get("value")) {
			if u := o.mergeItem(list, item); item.IsMap() && !slices.Contains(o.uses, u) {
				o.uses = append(o.uses, u)
			}
		}
	case (field == "image" || field == "image/reference") && err == nil && index >= 0 && index < len(listed):
		listed[index].set(op.get("value"))
	}
}

// replace notes the images that a replacement writes to.
func (s *search) replace(objects []*object, l level) error {
	for _, replacement := range l.own.items("replacements") {
		all := []value{replacement}
		if file := replacement.Get("path").Text(); file != "" {
			docs, err := s.loadFrom(l.dir, file)
			if err != nil {
				return err
			}
			all = append(docs[0].items(), docs[0])
		}
		for _, r := range all {
			for _, target := range r.items("targets") {
				noteReplaced(objects, target)
			}
		}
	}
	return nil
}

func noteReplaced(objects []*object, target value) {
	selects := selector(target.get("select"))
	for _, field := range target.Get("fieldPaths").Items() {
		for _, o := range objects {
			if !strings.HasSuffix(field.Text(), ".image") || !selects(o) {
				continue
			}
			for _, u := range o.uses {
				if !strings.Contains(field.Text(), "[name=") || strings.Contains(field.Text(), "[name="+u.slot+"]") {
					u.replacedBy = target
				}
			}
		}
	}
}
