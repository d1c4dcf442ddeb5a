package locate

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/provider/git/yamledit"
)

// marker is Flux's comment {"$imagepolicy": "namespace:name[:part]"}. The policy need not exist: it only groups values.
type marker struct{ policy, part string }

func markerOf(n *yamledit.Node) marker {
	var comment struct {
		Policy string `json:"$imagepolicy"`
	}
	if text := n.Comment(); !strings.HasPrefix(text, "{") || json.Unmarshal([]byte(text), &comment) != nil {
		return marker{}
	}
	parts := append(strings.SplitN(comment.Policy, ":", 3), "")
	if len(parts) < 3 {
		return marker{}
	}
	return marker{policy: parts[0] + ":" + parts[1], part: parts[2]}
}

// marked lists a document's marked scalars by policy and part.
func marked(root *yamledit.Node) map[marker][]*yamledit.Node {
	found := map[marker][]*yamledit.Node{}
	for n := range root.Scalars() {
		if m := markerOf(n); m.policy != "" {
			found[m] = append(found[m], n)
		}
	}
	return found
}

// companions moves what the place's document marks with the same policy and holds the same version.
func (s *search) companions(p *place) []yamledit.Edit {
	policy := markerOf(p.at.Node).policy
	if policy == "" {
		return nil
	}
	var edits []yamledit.Edit
	all := marked(p.at.Root())
	for _, n := range all[marker{policy, ""}] {
		if name, holds := splitImage(n.Text()); s.names(name) && holds == p.holds {
			edits = append(edits, s.whole(value{n, p.at.origin}).edits...)
		}
	}
	for _, n := range all[marker{policy, "tag"}] {
		if n.Text() == p.holds.tag && s.To.Version() != "" {
			edits = append(edits, yamledit.Set(n, s.To.Version()))
		}
	}
	for _, n := range all[marker{policy, "digest"}] {
		if n.Text() == p.holds.digest {
			edits = append(edits, yamledit.Set(n, s.To.Digest))
		}
	}
	return edits
}

// inMarkers looks through every file that the search has read.
func (s *search) inMarkers() (*place, error) {
	var places []*place
	s.steps = 0 // these have been counted
	for _, name := range slices.Sorted(maps.Keys(s.reads)) {
		docs, err := s.load(name)
		if err != nil {
			return nil, err
		}
		for _, doc := range docs {
			found, err := s.markedIn(doc)
			if err != nil {
				return nil, err
			}
			places = append(places, found...)
		}
	}
	return s.theOne(places)
}

func (s *search) markedIn(doc value) (places []*place, err error) {
	all := marked(doc.Node)
	for n := range doc.Scalars() {
		m, at := markerOf(n), value{n, doc.origin}
		if m.policy == "" {
			continue
		}
		names, tags, digests := all[marker{m.policy, "name"}], all[marker{m.policy, "tag"}], all[marker{m.policy, "digest"}]
		if m.part == "" {
			if name, _ := splitImage(n.Text()); s.names(name) {
				places = append(places, s.whole(at))
			}
			continue
		}
		if m.part != "tag" && (m.part != "digest" || len(tags) > 0) {
			continue
		}
		// The edits are its companions.
		p := &place{at: at}
		if len(tags) > 0 {
			p.holds.tag = n.Text()
		}
		if len(digests) > 0 {
			p.holds.digest = digests[0].Text()
		}
		if len(names) > 0 && !s.names(names[0].Text()) || len(names) == 0 && (p.holds == version{} || !s.expects(p.holds)) {
			continue
		}
		if (s.To.Digest != "") != (len(digests) > 0) && (len(digests) == 0 || len(tags) == 0) {
			return nil, fmt.Errorf("the markers at %s cannot express %s: mark both a :tag and a :digest", at, versionOf(s.To))
		}
		places = append(places, p)
	}
	return places, nil
}
