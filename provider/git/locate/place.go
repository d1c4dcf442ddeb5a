package locate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/provider/git/yamledit"
	"github.com/skeg-sh/skeg/registry"
)

// version is the tag and digest that a place holds. If both are empty, something else supplies them.
type version struct{ tag, digest string }

func versionOf(ref registry.Ref) version { return version{ref.Version(), ref.Digest} }

func (v version) String() string { return strings.Trim(v.tag+"@"+registry.ShortDigest(v.digest), "@") }

// suffix is what follows the repository in a reference.
func (v version) suffix() string { return registry.Ref{Tag: v.tag, Digest: v.digest}.String() }

// stands reports whether the version can be what the reference came from:
// a chart may drop the tag beside a digest, and an admission webhook may add a digest.
func (v version) stands(ref registry.Ref) bool {
	if v.digest == "" {
		return v.tag == ref.Version()
	}
	return v.digest == ref.Digest && (v.tag == ref.Tag || v.tag == "" || ref.Tag == "")
}

// splitImage takes a reference apart without judging it, since a base may use a placeholder.
func splitImage(text string) (name string, v version) {
	name, v.digest, _ = strings.Cut(strings.TrimSpace(text), "@")
	if colon := strings.LastIndexByte(name, ':'); colon > strings.LastIndexByte(name, '/') {
		name, v.tag = name[:colon], name[colon+1:]
	}
	return name, v
}

func (v version) orLatest() version {
	if v == (version{}) {
		v.tag = "latest"
	}
	return v
}

func (s *search) expects(v version) bool {
	return v == version{} || v.stands(s.To) || slices.ContainsFunc(s.Expected, v.stands)
}

// names reports whether the text is the image's repository, however it is spelt.
func (s *search) names(name string) bool {
	// Most text is no image, and this is far cheaper than parsing.
	if !strings.HasSuffix(name, string(s.To.Repository[strings.LastIndexByte(string(s.To.Repository), '/')+1:])) {
		return false
	}
	ref, err := registry.ParseRef(name)
	return err == nil && ref.Repository == s.To.Repository
}

// place is where an image is set, with the edits that move it. They are all in one file.
type place struct {
	at    value
	holds version
	edits []yamledit.Edit
	// key is the values path, for people.
	key string
	// from is what holds the version, if the edits override it and do not change it.
	from value
	// loose stands for the images whose tag a chart may take from this place, although no value says so.
	loose []Spot
}

func (p *place) String() string { return strings.TrimSpace(p.at.String() + " " + p.key) }

// whole is a scalar that holds a full reference. The name keeps its spelling.
func (s *search) whole(at value) *place {
	name, holds := splitImage(at.Text())
	to := version{s.To.Tag, s.To.Digest}
	return &place{at: at, holds: holds.orLatest(), edits: []yamledit.Edit{yamledit.Set(at.Node, name+to.suffix())}}
}

// overriddenError means that no edit in Git could have an effect.
type overriddenError struct{ by string }

func (e *overriddenError) Error() string {
	return fmt.Sprintf("%s sets the image itself, which overrides Git; remove it there, or set gitPath to the file that holds that object", e.by)
}

// inGit refuses a place that is part of the controller's object.
func inGit(p *place) (*place, error) {
	if p.at.outside != "" {
		return nil, &overriddenError{by: p.at.outside}
	}
	return p, nil
}

// theOne picks among places that might each be meant.
func (s *search) theOne(places []*place) (*place, error) {
	if len(places) == 0 {
		return nil, ErrNotFound
	}
	for _, likely := range []func(*place) bool{
		func(p *place) bool { return s.expects(p.holds) },
		func(p *place) bool { return markerOf(p.at.Node).policy != "" },
	} {
		if kept := slices.DeleteFunc(slices.Clone(places), func(p *place) bool { return !likely(p) }); len(kept) > 0 {
			places = kept
		}
	}
	s.note(places...)
	first := places[0]
	for _, p := range places[1:] {
		policy := markerOf(p.at.Node).policy
		linked := policy != "" && policy == markerOf(first.at.Node).policy && p.at.Root() == first.at.Root()
		if p.at.path != first.at.path || !linked && (p.at.Node != first.at.Node || !p.at.IsScalar()) {
			return nil, s.ambiguous(places)
		}
		first.edits = append(first.edits, p.edits...)
	}
	return inGit(first)
}

func (s *search) ambiguous(places []*place) error {
	s.note(places...)
	return fmt.Errorf("%s could be set by any of %s; choose one with gitPath (FILE#KEY for Helm values) or a $imagepolicy marker",
		s.To.Name, some(places))
}
