package helm

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v3/pkg/chart"

	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/registry"
)

var hookAnnotation = regexp.MustCompile(`(?m)^[^#\n]*helm\.sh/hook["']?\s*:(.*)$`)

// edit gives the next revision the stored manifest and hooks, with the images replaced and nothing else.
func (f *preflight) edit(next *record, fresh *rendering) error {
	if template := f.hookNotStored(fresh); template != "" {
		return provider.Blockedf("%s declares a hook for this %s that the release has not stored, and it cannot be rendered because %s. Run one helm upgrade, which stores it",
			template, strings.ToLower(f.name), f.editing)
	}
	edits := map[*document]map[int]replacement{}
	for _, st := range f.steps {
		for _, u := range st.unseen {
			if mine, err := f.owns(st, u); err != nil {
				return err
			} else if mine {
				st.images[u] = st.guess(u, f.change.Undo)
			}
		}
		for u, ref := range st.images {
			if edits[u.document] == nil {
				edits[u.document] = map[int]replacement{}
			}
			ref.Name = u.ref.Name // a post-renderer's registry stays
			edits[u.document][u.offset] = replacement{len(u.ref.String()), ref.String()}
		}
	}
	inManifest := map[int]replacement{}
	for d, replacements := range edits {
		if d.hook != nil {
			next.hooks[slices.Index(f.hooks, d.hook)].Manifest = replace(d.text, replacements)
			continue
		}
		for offset, r := range replacements {
			inManifest[d.offset+offset] = r
		}
	}
	next.manifest = replace(f.manifest, inManifest)
	return nil
}

type replacement struct {
	length int
	text   string
}

func replace(text string, byOffset map[int]replacement) string {
	var edited strings.Builder
	at := 0
	for _, offset := range slices.Sorted(maps.Keys(byOffset)) {
		if offset >= at {
			edited.WriteString(text[at:offset] + byOffset[offset].text)
			at = offset + byOffset[offset].length
		}
	}
	return edited.String() + text[at:]
}

// guess is the new image of a use whose template is not at hand. It keeps the form that the template gave the old one.
func (st *step) guess(u *use, exact bool) registry.Ref {
	ref := st.To
	if !exact && u.ref.Digest != "" && len(st.slot.digest) > 0 {
		ref.Digest = cmp.Or(ref.Digest, st.Digest)
	}
	if u.ref.Tag == "" && u.ref.Digest != "" && ref.Digest != "" {
		ref.Tag = ""
	}
	return ref
}

// owns reports whether a use whose template is not at hand comes from the step's
// value. It is an error if another value could be its source and moves elsewhere.
func (f *preflight) owns(st *step, u *use) (bool, error) {
	s := st.slot
	var rivals []valuePath
	for _, other := range f.slots {
		along := f.step(other)
		if slices.Contains(other.uses, u) && (along == nil || !along.To.Same(st.To)) {
			rivals = append(rivals, other.repository)
		}
	}
	if len(s.uses) > 1 {
		rivals = append(rivals, f.untracked(s, u)...)
	}
	if len(rivals) == 0 {
		return true, nil
	}
	named := func(p valuePath) bool { return f.templateReads(u.document, p) }
	if named(s.repository) != slices.ContainsFunc(rivals, named) {
		return named(s.repository), nil
	}
	// A chart's own value is a likelier source than one of its subcharts'.
	here := u.document.chart()
	isHere := func(p valuePath) bool { return p[0] == "global" || slices.Equal(f.subchartOf(p), here) }
	if u.document.source != "" && isHere(s.repository) != slices.ContainsFunc(rivals, isHere) {
		return isHere(s.repository), nil
	}
	return false, provider.Blockedf("%s in %s could come from %s or from %s, and the chart cannot be rendered to tell, because %s. List both in keel.images with the same policy",
		u.ref, u.document.name(), s.Repository, rivals[0], f.editing)
}

// templateReads reports whether a document's stored template reads a value, or passes its table on as to a library chart.
func (f *preflight) templateReads(d *document, p valuePath) bool {
	i := slices.IndexFunc(f.chart.Templates, func(t chart.File) bool { return f.templatePath(t) == d.source })
	if i < 0 {
		return false
	}
	paths := regexp.QuoteMeta(p.expression())
	if len(p) > 1 {
		paths += "|" + regexp.QuoteMeta(p.parent().expression())
	}
	reads, _ := regexp.Match(`(`+paths+`)[^\w.]`, f.chart.Templates[i].Data) // an error is no match
	return reads
}

// untracked lists the values outside keel.images that could give the same image as a slot.
func (f *preflight) untracked(s *slot, u *use) []valuePath {
	text := s.repository.text(f.values)
	if text == "" {
		return nil
	}
	return slices.DeleteFunc(pathsTo(text, f.values, nil), func(p valuePath) bool {
		if len(s.tag) > 0 {
			if tag := append(slices.Clone(p.parent()), s.tag.leaf()).text(f.values); tag != "" && !strings.Contains(u.ref.String(), tag) {
				return true
			}
		}
		tracked := slices.ContainsFunc(f.slots, func(other *slot) bool { return slices.Equal(other.repository, p) })
		// Helm copies the globals into each subchart's values.
		return tracked || slices.Contains(p[1:], "global") || p.switchedOff(f.values) || !f.reaches(p, f.subchartOf(p), u.document)
	})
}

// hookNotStored names a template that declares more hooks for the operation than the release
// has stored, as one inside `if .Release.IsUpgrade` does after an install.
func (f *preflight) hookNotStored(fresh *rendering) string {
	missing := map[string]int{}
	for _, hook := range fresh.Hooks {
		if f.runs(hook) {
			missing[hook.Path]++
		}
	}
	for _, t := range f.chart.Templates {
		name := f.templatePath(t)
		failure, failed := fresh.Failures[name]
		if !failed {
			continue
		}
		for _, events := range hookAnnotation.FindAllStringSubmatch(cmp.Or(failure.Text, string(t.Data)), -1) {
			if strings.Contains(events[1], f.before.String()) || strings.Contains(events[1], f.after.String()) {
				missing[name]++
			}
		}
	}
	for _, hook := range f.hooks {
		if f.runs(hook) {
			missing[hook.Path]--
		}
	}
	for _, name := range slices.Sorted(maps.Keys(missing)) {
		if missing[name] > 0 {
			return name
		}
	}
	return ""
}
