package git

import (
	"crypto/sha256"
	"fmt"
	"strings"

	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/forge"
	"github.com/skeg-sh/skeg/provider/git/remote"
)

const defaultMessage = `{{if .Rollback}}Roll back{{else}}Update{{end}} {{.Target}}: {{.Summary}}
{{range .Images}}
{{.Slot}}: {{.From}} -> {{.To}}{{end}}
`

// messageData is what a message template may use.
type messageData struct {
	Target, Kind, Namespace, Name, Summary string
	Rollback                               bool
	Images                                 []imageData
}

type imageData struct{ Slot, Repository, From, To, OldVersion, NewVersion, Digest string }

func (r *route) message() (string, error) {
	id := r.change.Target.ID
	data := messageData{
		Target: string(id), Kind: string(id.Kind()), Namespace: id.Namespace(), Name: id.Name(),
		Summary: target.Describe(r.change.Moves), Rollback: r.change.Undo,
	}
	for _, m := range r.change.Moves {
		image := imageData{Slot: inert(m.Slot), Repository: m.To.Name, From: m.From.String(), To: m.To.String(), Digest: m.Digest}
		image.OldVersion, image.NewVersion = m.Versions()
		data.Images = append(data.Images, image)
	}
	var text strings.Builder
	if err := r.template.Execute(&text, data); err != nil {
		return "", r.unusable("message", err)
	}
	if strings.TrimSpace(text.String()) == "" {
		return "", provider.Blockedf("the message of the Git credential %s comes out empty", r.Name)
	}
	return strings.TrimSpace(text.String()) + "\n", nil
}

// inert keeps a release's values path, the only free text in a commit, from reading
// as a trailer, a mention or a command such as "[skip ci]" or "fixes #1".
func inert(text string) string {
	return strings.Map(func(r rune) rune {
		if r <= ' ' || r > '~' || strings.ContainsRune("#@!:`", r) {
			return '_'
		}
		return r
	}, text)
}

// code shows text in Markdown as it is, on one line.
func code(text string) string {
	return "`" + strings.ReplaceAll(remote.Tidy(text, ""), "`", "'") + "`"
}

const proposalPrefix = "skeg/"

// headFor names the target's branch. The hash keeps namesakes in other clusters, which deploy other paths, apart.
func (r *route) headFor(base string) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%q", []string{base, r.source.Path, r.source.Chosen, r.source.Instance, r.source.ValueFile}))
	return fmt.Sprintf("%s%s-%x", proposalPrefix, r.change.Target.ID, sum[:4])
}

func (r *route) proposal(w written) forge.Proposal {
	title, _, _ := strings.Cut(w.message, "\n")
	var body strings.Builder
	fmt.Fprintf(&body, "Skeg proposes this for %s.\n\n", code(string(r.change.Target.ID)))
	for _, m := range r.change.Moves {
		fmt.Fprintf(&body, "- %s: %s to %s", code(m.Slot), code(m.From.String()), code(m.To.String()))
		if m.Digest != "" && m.To.Digest == "" {
			fmt.Fprintf(&body, " (%s)", code(m.Digest))
		}
		body.WriteString("\n")
	}
	if notes := r.change.Target.Settings.ReleaseNotes; notes != "" {
		fmt.Fprintf(&body, "\nRelease notes: %s\n", code(notes))
	}
	body.WriteString("\nClosing it unmerged rejects this version. A newer version replaces it, along with any other commit on this branch.")
	return forge.Proposal{Head: w.head, Base: w.branch, Title: fmt.Sprintf("%.250s", title), Body: body.String()}
}
