package remote

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/transport"
	"github.com/go-git/go-git/v5/storage/memory"

	"github.com/skeg-sh/skeg/provider"
)

// ErrMoved means that someone else pushed to the branch first.
var ErrMoved = errors.New("someone else pushed to the branch meanwhile")

// Update moves a branch, if it is still at Old. A zero Old makes the branch.
type Update struct {
	Old Hash
	New *Snapshot
}

// contended matches what hosts say when two pushes meet.
var contended = regexp.MustCompile(`\block\b|failed to update ref|incorrect old value|reference already exists`)

// Push sends updates, by branch, in one push. It returns why each branch that was not moved was refused.
func (r *Remote) Push(ctx context.Context, updates map[string]Update) (refused map[string]error, err error) {
	refused = map[string]error{}
	var said bytes.Buffer
	var report *packp.ReportStatus
	err = session(ctx, r, r.transport.NewReceivePackSession, func(s transport.ReceivePackSession, advertised *packp.AdvRefs) error {
		request := packp.NewReferenceUpdateRequestFromCapabilities(advertised.Capabilities)
		if advertised.Capabilities.Supports(capability.Sideband64k) && request.Capabilities.Set(capability.Sideband64k) == nil {
			request.Progress = &said
		}
		var objects []plumbing.EncodedObject
		for branch, update := range updates {
			// Until the host confirms it.
			refused[branch] = ErrMoved
			if advertised.References[heads+branch] == update.Old {
				request.Commands = append(request.Commands, &packp.Command{Name: plumbing.NewBranchReferenceName(branch), Old: update.Old, New: update.New.Commit})
				objects = append(objects, update.New.unpushed...)
			}
		}
		if len(request.Commands) == 0 {
			return nil
		}
		var err error
		if request.Packfile, err = pack(objects); err != nil {
			return err
		}
		if report, err = s.ReceivePack(ctx, request); report != nil && report.UnpackStatus == "ok" {
			return nil
		}
		return err
	})
	if err != nil || report == nil {
		return refused, err
	}
	var now Refs
	for _, status := range report.CommandStatuses {
		branch := strings.TrimPrefix(status.ReferenceName.String(), heads)
		if status.Error() == nil {
			delete(refused, branch)
			continue
		}
		// Hosts word a lost race in many ways, so look at the branch too.
		if now.Branches == nil {
			if now, err = r.Refs(ctx); err != nil {
				return refused, err
			}
		}
		why := Tidy(status.Status+": "+said.String(), r.secret)
		refused[branch] = fmt.Errorf("%w (%s)", ErrMoved, why)
		if now.Branches[branch] == updates[branch].Old && !contended.MatchString(status.Status) {
			refused[branch] = provider.Blockedf("%s refused the push to %s (%s); if the branch is protected, let the credential push to it or use writeBack: pr", r.endpoint, branch, why)
		}
	}
	return refused, nil
}

func pack(objects []plumbing.EncodedObject) (io.ReadCloser, error) {
	store := memory.NewStorage()
	for _, o := range objects {
		if _, err := store.SetEncodedObject(o); err != nil {
			return nil, err
		}
	}
	var packed bytes.Buffer
	_, err := packfile.NewEncoder(&packed, store, false).Encode(slices.Collect(maps.Keys(store.Objects)), 0)
	return io.NopCloser(&packed), err
}
