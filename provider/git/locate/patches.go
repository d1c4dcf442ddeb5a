package locate

import (
	"cmp"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
)

// patch applies what a strategic merge or JSON patch does to images and values.
func (s *search) patch(objects []*object, dir string, patch value) error {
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
		selects := func(o *object) bool {
			return o.kind == doc.Get("kind").Text() && slices.Contains(o.names, doc.Get("metadata", "name").Text())
		}
		if target := patch.get("target"); target.Node != nil {
			selects = selector(target)
		}
		for _, o := range objects {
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
	for _, patched := range pick(objectsOf([]value{doc}), s.Kind, "", "") {
		if u := patched.use(s.Slot); u != nil && u.setter.Node != nil {
			*o = *patched
		}
	}
}

// selector reads a patch's or a replacement's target.
func selector(target value) func(*object) bool {
	matcher := func(key string) func(string) bool {
		pattern, err := regexp.Compile("^(?:" + cmp.Or(target.Get(key).Text(), ".*") + ")$")
		return func(text string) bool { return err == nil && pattern.MatchString(text) }
	}
	kind, name := matcher("kind"), matcher("name")
	selected := func(o *object, key, field string) bool {
		set := labels.Set{}
		for k, v := range o.doc.Get("metadata", field).Pairs() {
			set[k] = v.Text()
		}
		selector, err := labels.Parse(target.Get(key).Text())
		return err == nil && selector.Matches(set)
	}
	return func(o *object) bool {
		return kind(o.kind) && slices.ContainsFunc(o.names, name) && selected(o, "labelSelector", "labels") && selected(o, "annotationSelector", "annotations")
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
