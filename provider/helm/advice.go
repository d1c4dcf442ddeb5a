package helm

import (
	"bytes"
	"cmp"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/skeg-sh/skeg/provider"
)

// misses explains a template that gives another image than the one decided on.
func (f *preflight) misses(st *step, u, after *use) error {
	got := "no valid image in the same place"
	if after != nil {
		got = after.ref.String()
	}
	return provider.Blockedf("with the new values, %s gives %s, not %s: %s", u.document.name(), got, st.To, st.slot.advice())
}

// ignores explains a template whose image does not follow the value.
func (f *preflight) ignores(st *step, u *use) error {
	s := st.slot
	value := cmp.Or(s.Tag, s.Repository)
	if template, line := f.appVersionLine(s, u); line != "" {
		if len(s.tag) > 0 {
			setting := s.tag.expression() + " | default .Chart.AppVersion"
			if line = loneAppVersion.ReplaceAllLiteralString(line, "{{ "+setting+" }}"); !strings.Contains(line, setting) {
				line = anyAppVersion.ReplaceAllLiteralString(line, "("+setting+")")
			}
		} else {
			line = s.imageLine()
		}
		return provider.Blockedf("%s takes the image's tag from .Chart.AppVersion, so setting %s would not change it. Write this line in its place: %s", template, value, brief(line))
	}
	if u.ref.Digest != "" && s.value.Digest == "" {
		return provider.Blockedf("%s pins the image to a digest that wins over %s: add the digest's values path to the entry in keel.images, as in digest: %s",
			u.document.name(), value, append(slices.Clone(s.repository.parent()), "digest"))
	}
	cause := "from " + value
	if version := f.chart.Metadata.AppVersion; version != "" && u.ref.Tag == version {
		cause += " (it is the chart's AppVersion)"
	}
	return provider.Blockedf("%s does not take the image's tag %s, so setting that would not give %s: %s", u.document.name(), cause, st.To, s.advice())
}

func (s *slot) advice() string {
	return "correct the paths in keel.images, or write this line in the template: " + s.imageLine()
}

// imageLine is the line of a template that follows the slot's values.
func (s *slot) imageLine() string {
	within := func(p valuePath) string {
		if p.startsWith(s.subchart) {
			p = p[len(s.subchart):]
		}
		return p.expression()
	}
	image := fmt.Sprintf("{{ %s }}", within(s.repository))
	if s.Registry != "" {
		image = fmt.Sprintf("{{ %s }}/%s", within(parsePath(s.Registry)), image)
	}
	if len(s.tag) > 0 {
		image += fmt.Sprintf(":{{ %s | default .Chart.AppVersion }}", within(s.tag))
	}
	return `image: "` + image + `"`
}

var (
	anyAppVersion  = regexp.MustCompile(`\$?\w*\.Chart\.AppVersion`)
	loneAppVersion = regexp.MustCompile(`\{\{ *\.Chart\.AppVersion *\}\}`)
	aboutImage     = regexp.MustCompile(`(?i)image|repository|\$tag`)
	withFallback   = regexp.MustCompile(`\b(default|coalesce|or|ternary|if|else|with)\b|^\s*#|/\*`)
	namesAnImage   = regexp.MustCompile(`\.Values\b|image: *["']?[\w./:-]+:\w*\{\{`)
	elseBranch     = regexp.MustCompile(`\{\{-? *else\b`)
)

// appVersionLine finds the line that gives an image the chart's AppVersion and nothing else:
// in the use's own template, or else in the helpers that it could include.
func (f *preflight) appVersionLine(s *slot, u *use) (template, line string) {
	version := f.chart.Metadata.AppVersion
	if version == "" || !strings.Contains(u.ref.Tag, version) || len(u.document.chart()) > 0 {
		return "", ""
	}
	for _, helpers := range []bool{false, true} {
		for _, t := range f.chart.Templates {
			name := f.templatePath(t)
			if helpers && !strings.Contains(t.Name, "/_") || !helpers && name != u.document.source && u.document.source != "" {
				continue
			}
			if !bytes.Contains(t.Data, []byte("AppVersion")) {
				continue
			}
			previous := ""
			for line := range strings.Lines(string(t.Data)) {
				if anyAppVersion.MatchString(line) && aboutImage.MatchString(line) && !s.foreign(line) && !s.fallsBack(previous, line, t.Data) {
					return name, strings.TrimSpace(line)
				}
				previous = line
			}
		}
	}
	return "", ""
}

// foreign reports whether a template's line is about another image than the slot's.
func (s *slot) foreign(line string) bool {
	return namesAnImage.MatchString(line) && !s.repository.readIn([]byte(line)) && !strings.Contains(line, path.Base(s.ref.Name)+":")
}

// fallsBack reports whether a line's AppVersion may serve only where the value is empty.
func (s *slot) fallsBack(previous, line string, template []byte) bool {
	overridden := strings.Contains(line, ":=") && len(s.tag) > 0 && s.tag.readIn(template)
	return overridden || withFallback.MatchString(line) || elseBranch.MatchString(previous)
}
