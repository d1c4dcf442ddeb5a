package git

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing/object"

	"github.com/skeg-sh/skeg/provider"
	"github.com/skeg-sh/skeg/provider/git/locate"
	"github.com/skeg-sh/skeg/provider/git/yamledit"
)

// claims are the edits of one commit, by what they change.
type claims map[locate.Spot]yamledit.Edit

func spotOf(s step, edit yamledit.Edit) locate.Spot {
	return locate.Spot{Path: s.Path, Spot: edit.Spot()}
}

// contest reports whether the step would put something else where an earlier one writes.
func (c claims) contest(s step) bool {
	return slices.ContainsFunc(s.Edits, func(edit yamledit.Edit) bool {
		earlier, claimed := c[spotOf(s, edit)]
		return claimed && !earlier.Agrees(edit)
	})
}

// lack reports whether the step has an edit that no earlier one makes.
func (c claims) lack(s step) bool {
	return slices.ContainsFunc(s.Edits, func(edit yamledit.Edit) bool { _, claimed := c[spotOf(s, edit)]; return !claimed })
}

// add returns the edits that are new.
func (c claims) add(s step) (added []yamledit.Edit) {
	for _, edit := range s.Edits {
		if _, claimed := c[spotOf(s, edit)]; !claimed {
			c[spotOf(s, edit)], added = edit, append(added, edit)
		}
	}
	return added
}

// draft is a commit in the making.
type draft struct {
	checkout
	claims
	jobs  []*job
	texts map[string]*yamledit.File
	edits map[string][]yamledit.Edit
}

// commit makes one commit of the jobs, or more where they do not fit in one. Each job gets its outcome.
func (b *batch) commit(ctx context.Context, jobs ...*job) {
	for len(jobs) > 0 {
		d := &draft{claims: claims{}, texts: map[string]*yamledit.File{}, edits: map[string][]yamledit.Edit{}}
		var later []*job
		for _, j := range jobs {
			var fits bool
			if fits, j.err = b.add(ctx, d, j); !fits && j.err == nil {
				later = append(later, j)
			}
		}
		// Halving finds the job that is to blame.
		if err := b.seal(d); len(d.jobs) > 1 && err != nil {
			b.commit(ctx, d.jobs[:len(d.jobs)/2]...)
			b.commit(ctx, d.jobs[len(d.jobs)/2:]...)
		} else if err != nil {
			d.jobs[0].err = err
		}
		jobs = later
	}
}

// add plans a job: on top of the batch's other commits or, for a pull request, always on the base's tip.
// It does not fit a draft that is for another branch, or that puts another version in the same place.
func (b *batch) add(ctx context.Context, d *draft, j *job) (fits bool, err error) {
	branch, err := j.baseBranch(b.refs)
	switch update, stacked := b.updates[branch]; {
	case err != nil, len(d.jobs) > 0 && branch != d.branch:
		return false, err
	case len(d.jobs) > 0:
	case stacked && !j.proposes():
		d.checkout, err = b.checkout(ctx, branch, b.refs, update.New)
	default:
		d.checkout, err = b.base(ctx, j.route, b.refs)
	}
	if err != nil {
		return false, err
	}
	all, err := j.plan(d.checkout)
	if err != nil || slices.ContainsFunc(all, d.contest) {
		return false, err
	}
	base := d.files.Commit
	if j.written = (written{branch: branch, files: all.files(), commit: base, tip: base, already: !all.change()}); j.already {
		return true, nil
	}
	for _, s := range all {
		if d.lack(s) {
			if err := b.writer.spare(ctx, j.route, d.checkout, s, true); err != nil {
				return false, err
			}
		}
	}
	if j.written.message, err = j.route.message(); err != nil {
		return false, err
	}
	for _, s := range all {
		if edits := d.add(s); len(edits) > 0 {
			d.texts[s.Path], d.edits[s.Path] = s.File, append(d.edits[s.Path], edits...)
		}
	}
	d.jobs = append(d.jobs, j)
	return true, nil
}

// seal makes the draft's commit, and adds it to the push.
func (b *batch) seal(d *draft) (err error) {
	if len(d.jobs) == 0 {
		return nil
	}
	first := d.jobs[0]
	for name, file := range d.texts {
		if d.texts[name], err = file.Apply(d.edits[name]...); err != nil {
			return provider.Blockedf("%s: %s cannot be edited: %v", first.at, name, err)
		}
	}
	edited, err := d.files.With(d.texts)
	if err != nil {
		return err
	}
	update, stacked := b.updates[d.branch]
	if first.proposes() {
		first.head = first.headFor(d.branch)
		update.Old = b.refs.Branches[first.head]
	} else if !stacked {
		update.Old = edited.Commit
	}
	author := object.Signature{Name: cmp.Or(first.Author.Name, "Skeg"), Email: cmp.Or(first.Author.Email, "skeg@localhost"), When: time.Now()}
	if update.New, err = edited.Committed(author, d.message(), b.sign); err != nil {
		return err
	}
	b.updates[cmp.Or(first.head, d.branch)] = update
	for _, j := range d.jobs {
		j.commit = update.New.Commit
	}
	return nil
}

// message keeps the template's first line first, for hosts that check it.
func (d *draft) message() string {
	var messages []string
	for _, j := range d.jobs {
		messages = append(messages, j.written.message)
	}
	if subject, _, _ := strings.Cut(messages[0], "\n"); len(messages) > 1 {
		messages = slices.Insert(messages, 0, fmt.Sprintf("%s, and %d more\n", subject, len(messages)-1))
	}
	return strings.Join(messages, "\n")
}
