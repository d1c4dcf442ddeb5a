package locate

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/skeg-sh/skeg/provider/git/yamledit"
)

// layer is one source of Helm values.
type layer struct {
	// The values are under these keys of the node, and are mounted at a values path.
	value
	under, mount []string
	// parameters is true for Argo CD's list of names and values.
	parameters bool
	// kustomized is true if it came through kustomizations, which tell whether it is shared.
	kustomized bool
}

// option returns a setting from the last source that has it, as Argo CD's merge patches do.
func option(sources []value, keys ...string) value {
	for _, source := range slices.Backward(sources) {
		if found := source.get(keys...); found.Node != nil {
			return found
		}
	}
	return value{}
}

// argoSources returns the Application's source, then the override files that Argo CD reads.
func (s *search) argoSources() ([]value, error) {
	if s.Instance == "" {
		return nil, nil
	}
	sources := []value{s.spec}
	for _, name := range []string{".argocd-source.yaml", ".argocd-source-" + s.Instance + ".yaml"} {
		if !s.ChartElsewhere && s.has(s.Path, name) {
			docs, err := s.loadFrom(s.Path, name)
			if err != nil {
				return nil, err
			}
			sources = append(sources, docs[0])
		}
	}
	return sources, nil
}

// inChart stacks a chart's defaults, the Application's values files and its inline values.
func (s *search) inChart(sources []value) (*place, error) {
	var layers []layer
	files := []string{"values.yaml"}
	for _, file := range option(sources, "helm", "valueFiles").Items() {
		files = append(files, file.Text())
	}
	for _, file := range files {
		ref, rest, _ := strings.Cut(file, "/")
		if slices.Contains(s.Refs, ref) {
			file = "/" + rest
		} else if s.ChartElsewhere || strings.HasPrefix(ref, "$") || strings.HasSuffix(ref, ":") {
			continue
		}
		name, err := Clean(s.Path, file)
		if err != nil {
			return nil, err
		}
		for _, name := range s.matching(name) {
			docs, err := s.load(name)
			if err != nil {
				return nil, err
			}
			layers = append(layers, layer{value: docs[0]})
		}
	}
	inline, err := inlineLayers(sources)
	if err != nil {
		return nil, err
	}
	return s.inValues(append(layers, inline...))
}

// matching lists the files that a name stands for, which may be a glob, or missing.
func (s *search) matching(pattern string) []string {
	if s.has(".", pattern) {
		return []string{pattern}
	}
	return slices.DeleteFunc(slices.Clone(s.files.List(path.Dir(pattern))), func(name string) bool {
		matches, _ := path.Match(pattern, name) // a malformed pattern matches nothing
		return !matches
	})
}

func inlineLayers(sources []value) ([]layer, error) {
	var layers []layer
	for _, source := range sources {
		if values := source.get("helm", "valuesObject"); values.IsMap() {
			layers = append(layers, layer{value: values})
		}
	}
	if text := option(sources, "helm", "values"); len(layers) == 0 && text.Text() != "" {
		docs, err := text.embedded()
		if err != nil {
			return nil, err
		}
		layers = append(layers, layer{value: docs[0]})
	}
	for _, source := range slices.Backward(sources) {
		if source.Get("helm", "parameters") != nil {
			return append(layers, layer{value: source.get("helm"), parameters: true}), nil
		}
	}
	return layers, nil
}

// inReleases looks in the values of Flux HelmReleases.
func (s *search) inReleases(releases []*object) (*place, error) {
	var places []*place
	missing := fmt.Errorf("%w: there is no HelmRelease %s", ErrNotFound, s.HelmRelease)
	for _, release := range releases {
		if len(releases) > 1 && s.HelmRelease == "" && s.Values != nil && release.name() != s.Name {
			continue
		}
		p, err := s.inRelease(release)
		if errors.Is(err, ErrNotFound) {
			missing = err
		} else if err != nil {
			return nil, err
		} else {
			places = append(places, p)
		}
	}
	switch len(places) {
	case 0:
		return nil, missing
	case 1:
		return places[0], nil
	}
	return nil, s.ambiguous(places)
}

func (s *search) inRelease(release *object) (*place, error) {
	var specs []value
	for _, l := range release.layers {
		specs = append(specs, l.value)
	}
	for _, renderer := range slices.Backward(option(specs, "postRenderers").items()) {
		if p := s.inEntries(entriesOf(renderer.get("kustomize"))); p != nil && s.owns(p.at) {
			return p, nil
		} else if p != nil {
			s.note(p)
			return nil, sharedError(p.at)
		}
	}
	var below, above []layer
	for _, from := range option(specs, "valuesFrom").items() {
		docs, err := s.valuesFrom(release, from)
		if err != nil {
			return nil, err
		}
		if at := from.Get("targetPath").Text(); at != "" {
			// Its content does not matter: one value is set from elsewhere, over all others.
			what := fmt.Sprintf("%s %s, through valuesFrom at %s,", from.Get("kind").Text(), from.Get("name").Text(), from)
			above = append(above, layer{value: value{from.Get("targetPath"), &origin{outside: what}}, mount: splitKey(at)})
		} else if len(docs) > 0 {
			below = append(below, layer{value: docs[0]})
		}
	}
	layers := slices.Concat(below, release.layers, above)
	for i := range layers {
		layers[i].kustomized = true
	}
	return s.inValues(layers)
}

// valuesFrom reads a ConfigMap's values, if it is in Git.
func (s *search) valuesFrom(release *object, from value) ([]value, error) {
	key := cmp.Or(from.Get("valuesKey").Text(), "values.yaml")
	for _, o := range slices.Backward(s.objects[[2]string{"configmap", from.Get("name").Text()}]) {
		if from.Get("kind").Text() != o.kind || from.Get("targetPath") != nil || o.namespace != "" && release.namespace != "" && o.namespace != release.namespace {
			continue
		}
		if file := o.generated[key]; file != "" {
			return s.loadFrom(".", file)
		}
		if text := o.doc.get("data", key); text.Node != nil {
			return text.embedded()
		}
	}
	return nil, nil
}

func sharedError(at value) error {
	return fmt.Errorf("%s may be shared with other environments; set the image in a patch or values file of this one, mark the line with $imagepolicy, or set gitPath to the file", at)
}

var keyPart = regexp.MustCompile(`(\\.|[^.\[\]\\])+`)

// splitKey reads a values path: a.b, a[0].b or a.0.b, with \. for a dot.
func splitKey(text string) []string {
	keys := keyPart.FindAllString(text, -1)
	for i, key := range keys {
		keys[i] = strings.ReplaceAll(key, `\`, "")
	}
	return keys
}

// set writes a value in the layer, beside those that it has.
func (l layer) set(keys []string, text string) ([]yamledit.Edit, bool) {
	if l.parameters {
		return l.setParameter(keys, text), true
	}
	if len(keys) < len(l.mount) || !slices.Equal(keys[:len(l.mount)], l.mount) {
		return nil, false
	}
	node, keys := l.Node, slices.Concat(l.under, keys[len(l.mount):])
	for i := 0; i < len(keys); i++ {
		// A list is never added to a layer, as it would replace the whole list below.
		if index, err := strconv.Atoi(keys[i]); err == nil && !node.Get(keys[:i]...).IsMap() {
			items := node.Get(keys[:i]...).Items()
			if index < 0 || index >= len(items) {
				return nil, false
			}
			node, keys, i = items[index], keys[i+1:], -1
		}
	}
	return []yamledit.Edit{yamledit.Set(node, text, keys...)}, true
}

func (l layer) setParameter(keys []string, text string) []yamledit.Edit {
	for _, item := range slices.Backward(l.Get("parameters").Items()) {
		if slices.Equal(splitKey(item.Get("name").Text()), keys) {
			edits := []yamledit.Edit{yamledit.Set(item, text, "value")}
			// Without this, Helm would take the tag for a number.
			if _, err := strconv.Atoi(text); err == nil {
				edits = append(edits, yamledit.Enable(item, "forceString"))
			}
			return edits
		}
	}
	return []yamledit.Edit{yamledit.Append(l.Node, "parameters", yamledit.Pair{Key: "name", Value: strings.Join(keys, ".")}, yamledit.Pair{Key: "value", Value: text})}
}
