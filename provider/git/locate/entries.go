package locate

import (
	"cmp"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/provider/git/yamledit"
)

// entry is an item of images: a mapping for kustomize and Flux, or name[=newName][:tag][@digest] for Argo CD.
type entry struct {
	at            value
	name, newName string
	version
	// hides are earlier entries for the same name, which have no effect.
	hides []value
}

// entriesOf reads the images of a kustomization, or of whatever overrides one.
func entriesOf(holder value) []entry {
	var entries []entry
	latest := map[string]int{}
	for _, item := range holder.items("images") {
		e := entry{at: item, name: item.Get("name").Text(), newName: item.Get("newName").Text(), version: version{item.Get("newTag").Text(), item.Get("digest").Text()}}
		if item.IsScalar() {
			if name, image, renames := strings.Cut(item.Text(), "="); renames {
				e.name = name
				e.newName, e.version = splitImage(image)
			} else {
				e.name, e.version = splitImage(name)
			}
		}
		// Argo CD keeps the last of a name. Kustomize applies each in turn, so a later one wins unless the first renames.
		if i, again := latest[e.name]; again && (item.IsScalar() || entries[i].newName == "" && e.version != version{}) {
			e.hides = append(entries[i].hides, entries[i].at)
			entries[i] = entry{}
		}
		latest[e.name] = len(entries)
		entries = append(entries, e)
	}
	return slices.DeleteFunc(entries, func(e entry) bool { return e.name == "" })
}

// versionAt is the scalar that a marker would follow.
func (e *entry) versionAt() value {
	return value{cmp.Or(e.at.Get("newTag"), e.at.Get("digest"), e.at.Node), e.at.origin}
}

// transform applies one kustomization's entries. Kustomize matches names as they are spelt.
func transform(objects []*object, kustomization value, entries []entry) {
	byName := map[string][]int{}
	for i, e := range entries {
		byName[e.name] = append(byName[e.name], i)
	}
	for _, o := range objects {
		for _, u := range o.uses {
			pass := passage{kustomization: kustomization, name: u.name}
			for next := 0; ; next++ {
				matches := slices.DeleteFunc(slices.Concat(byName[u.name], byName[u.name+":"+u.tag]), func(i int) bool { return i < next })
				if len(matches) == 0 {
					break
				}
				next = slices.Min(matches)
				pass.entry = &entries[next]
				u.name = cmp.Or(pass.entry.newName, u.name)
				if pass.entry.version != (version{}) {
					u.version, u.setter, u.entry, u.passed = pass.entry.version, pass.entry.at, pass.entry, nil
				}
			}
			if kustomization.Node != nil {
				u.passed = append(u.passed, pass)
			}
		}
	}
}

// ofEntry rewrites an entry, and leaves it the only one of its name.
func (s *search) ofEntry(e *entry) *place {
	p, to := &place{at: e.versionAt(), holds: e.version}, versionOf(s.To)
	for _, hidden := range e.hides {
		p.edits = append(p.edits, yamledit.Remove(hidden.Node))
	}
	if e.at.IsScalar() {
		p.edits = append(p.edits, yamledit.Set(e.at.Node, strings.TrimSuffix(e.name+"="+e.newName, "=")+to.suffix()))
		return p
	}
	for _, field := range []yamledit.Pair{{Key: "newTag", Value: to.tag}, {Key: "digest", Value: to.digest}} {
		if old := e.at.Get(field.Key); field.Value != "" || markerOf(old).policy != "" {
			p.edits = append(p.edits, yamledit.Set(e.at.Node, field.Value, field.Key))
		} else if old.Text() != "" {
			p.edits = append(p.edits, yamledit.Remove(old))
		}
	}
	return p
}

// inEntries finds the entry that sets the image's version, going by its name alone.
func (s *search) inEntries(entries []entry) *place {
	for _, e := range slices.Backward(entries) {
		if s.names(cmp.Or(e.newName, e.name)) && e.version != (version{}) {
			return s.ofEntry(&e)
		}
	}
	return nil
}
