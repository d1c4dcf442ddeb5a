// Package locate finds the one place in a repository that controls an image, and
// edits it. It follows what kustomize, Helm, Argo CD and Flux would do with the
// files, without running them, so nothing is fetched or executed. Every error is
// something that a person has to fix.
package locate

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/provider/git/yamledit"
	"github.com/skeg-sh/skeg/registry"
)

// Files is a repository at one commit. Paths are clean and relative to its root, which is ".".
type Files interface {
	// Type is zero for a regular file, or has fs.ModeDir, fs.ModeSymlink or fs.ModeIrregular.
	Type(name string) (mode fs.FileMode, exists bool)
	// List returns the paths in a folder.
	List(dir string) []string
	YAML(name string) (*yamledit.File, error)
}

// Source says where to look, and what the GitOps controller adds to the files.
type Source struct {
	// Path is the folder that the controller renders.
	Path string
	// Chosen is the user's folder or file, if any, and Key a values path within it.
	Chosen, Key string

	// Owner names the controller's object for people.
	Owner string
	// Spec is, as YAML, the Application's source or the Flux Kustomization's spec.
	Spec []byte
	// Instance is the name by which Argo CD knows the Application. It is empty for Flux.
	Instance string
	// Refs are the Application's $names for this repository.
	Refs []string
	// ChartElsewhere is true if only values files are in this repository.
	ChartElsewhere bool
	// HelmRelease names the Flux object whose values hold the image.
	HelmRelease, HelmReleaseNamespace string
}

// Request is the move of one image.
type Request struct {
	// Kind, in any letter case, Namespace and Name identify the workload. Slot is a target.Slot's key.
	Kind, Namespace, Name, Slot string
	// Together lists the slots that move to the same image.
	Together []string
	// Values has the values paths of a release's image, and is nil for a workload.
	Values *settings.Image
	// Expected lists what Git may hold now, the running image first.
	Expected []registry.Ref
	To       registry.Ref
}

// Result is the edited file.
type Result struct {
	Path    string
	File    *yamledit.File
	Changed bool
}

// ErrNotFound means that nothing under the source sets the image.
var ErrNotFound = errors.New("found nothing that sets the image")

const leftAlone = "someone changed it, so Skeg leaves it alone until the two agree"

// Clean resolves a path against a folder of the repository. A leading / means the root.
func Clean(dir, name string) (string, error) {
	if strings.HasPrefix(name, "/") {
		dir = "."
	}
	clean := path.Join(".", dir, name)
	if !fs.ValidPath(clean) {
		return "", fmt.Errorf("the path %q leaves the repository", name)
	}
	return clean, nil
}

// Within reports whether a clean path is the folder or lies under it.
func Within(dir, name string) bool {
	return dir == "." || name == dir || strings.HasPrefix(name, dir+"/")
}

// Edit moves an image. Once the file is known, the Result names it even beside an error.
func Edit(files Files, source Source, request Request) (Result, error) {
	s := &search{files: files, Source: source, Request: request, reads: map[string]int{}}
	p, err := s.find()
	if err != nil {
		return Result{}, err
	}
	result := Result{Path: p.at.path}
	if !s.expects(p.holds) {
		return result, fmt.Errorf("%s holds %.150s, but the cluster runs %s: %s", p.at, p.holds, versionOf(s.Expected[0]), leftAlone)
	}
	if p.at.readOnly != "" {
		return result, fmt.Errorf("the image is set by %s", p.at.readOnly)
	}
	if result.File, err = p.at.file.Apply(slices.Concat(s.companions(p), p.edits)...); err != nil {
		return result, fmt.Errorf("%s cannot be edited: %w", p.at.path, err)
	}
	result.Changed = !bytes.Equal(result.File.Bytes(), p.at.file.Bytes())
	return result, nil
}

// search is the state of one Edit.
type search struct {
	Source
	Request
	files Files
	spec  value
	// only is the file that the user chose.
	only string
	// reads counts how often the controller would read each file.
	reads   map[string]int
	steps   int
	skipped []string // symbolic links
}

func (s *search) find() (*place, error) {
	spec, err := yamledit.Parse(s.Spec)
	if err != nil {
		return nil, fmt.Errorf("reading %s: %w", s.Owner, err)
	}
	s.spec = value{spec.Docs()[0], &origin{outside: s.Owner}}
	if s.Chosen != "" {
		mode, err := s.typeOf(s.Chosen)
		switch name := path.Base(s.Chosen); {
		case err != nil:
			return nil, err
		case mode.IsDir():
			s.Path = s.Chosen
		case slices.Contains(kustomizationNames, name), strings.HasPrefix(name, ".argocd-source"):
			s.Path = path.Dir(s.Chosen)
		default:
			s.only = s.Chosen
			return s.inChosenFile()
		}
	}
	return s.orMarkers(s.inFolder())
}

// inChosenFile still follows the controller, so that an edit which something else would hide is refused.
func (s *search) inChosenFile() (*place, error) {
	docs, err := s.load(s.only)
	if err != nil {
		return nil, err
	}
	clear(s.reads)
	if s.Owner != "" && !slices.ContainsFunc(docs, isOwner) {
		p, err := s.inFolder()
		var overridden *overriddenError
		switch {
		case errors.As(err, &overridden):
			return nil, err
		case err == nil && p.at.path != s.only:
			return nil, fmt.Errorf("gitPath names %s, but the image is set by %s; name that, or remove gitPath", s.only, p.at)
		case s.reads[s.only] > 0 && !errors.Is(err, ErrNotFound):
			return p, err
		}
	}
	s.reads, s.Path, s.spec.Node = map[string]int{s.only: 1}, s.only, nil
	p, err := s.inObjects(objectsOf(docs))
	for _, doc := range docs {
		if !errors.Is(err, ErrNotFound) {
			break
		}
		// Of a file of manifests, the missing workload is the better account.
		if found, docErr := s.inDocument(doc); !errors.Is(docErr, ErrNotFound) || doc.Get("kind") == nil && len(docs) == 1 {
			p, err = found, docErr
		}
	}
	return s.orMarkers(p, err)
}

// isOwner is true of a manifest of the controller's own, whose overrides are in Git after all.
func isOwner(doc value) bool {
	return slices.Contains([]string{"Application", "ApplicationSet", "Kustomization"}, doc.Get("kind").Text()) && doc.Get("spec") != nil
}

func (s *search) inDocument(doc value) (*place, error) {
	switch kind := doc.Get("kind").Text(); {
	case doc.Get("apiVersion") == nil || kind == "":
		return s.inValues([]layer{{value: doc}})
	case kind == "Application" && (s.Instance == "" || strings.HasSuffix("_"+s.Instance, "_"+doc.Get("metadata", "name").Text())):
		var layers []layer
		var entries []entry
		for _, source := range append(doc.items("spec", "sources"), doc.get("spec", "source")) {
			inline, err := inlineLayers([]value{source})
			if err != nil {
				return nil, err
			}
			layers, entries = append(layers, inline...), append(entries, entriesOf(source.get("kustomize"))...)
		}
		if p := s.inEntries(entries); p != nil {
			return p, nil
		}
		return s.inValues(layers)
	case kind == "Kustomization":
		if p := s.inEntries(entriesOf(doc.get("spec"))); p != nil {
			return p, nil
		}
	}
	return nil, ErrNotFound
}

func (s *search) inFolder() (*place, error) {
	if !s.ChartElsewhere {
		if _, err := s.typeOf(s.Path); err != nil {
			return nil, err
		}
	}
	sources, err := s.argoSources()
	if err != nil {
		return nil, err
	}
	isChart := s.has(s.Path, "Chart.yaml") && s.HelmRelease == "" && option(sources, "kustomize").Node == nil
	if isChart || s.ChartElsewhere {
		return s.inChart(sources)
	}
	objects, err := s.render(sources)
	if err != nil {
		return nil, err
	}
	p, err := s.inObjects(objects)
	if errors.Is(err, ErrNotFound) && s.Owner == "" && s.has(s.Path, "values.yaml") {
		return s.inChart(nil)
	}
	return p, err
}

// orMarkers falls back on Flux's markers where the structure shows nothing.
func (s *search) orMarkers(p *place, err error) (*place, error) {
	if !errors.Is(err, ErrNotFound) {
		return p, err
	}
	if p, markerErr := s.inMarkers(); !errors.Is(markerErr, ErrNotFound) {
		return p, markerErr
	}
	if len(s.skipped) > 0 {
		err = fmt.Errorf("%w (symbolic links are not followed: %s)", err, some(s.skipped))
	}
	return nil, fmt.Errorf("looking for %s in %s: %w; set gitPath to the file (FILE#KEY for Helm values), or add a $imagepolicy marker", s.To.Name, s.Path, err)
}

// some joins the first few of a list.
func some(names []string) string {
	const most = 8
	if len(names) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
	}
	return strings.Join(names, ", ")
}
