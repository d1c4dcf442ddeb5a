package control

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"strings"

	"github.com/skeg-sh/skeg/approvals"
	"github.com/skeg-sh/skeg/internal/auth"
	"github.com/skeg-sh/skeg/internal/target"
	"github.com/skeg-sh/skeg/registry"
)

// ApprovalQuery reads status (also "open" and "closed"), namespace, target, offset and limit.
func (p *Params) ApprovalQuery(limit int) approvals.Query {
	paging := p.Paging(limit)
	q := approvals.Query{Namespace: p.Text("namespace"), Target: p.target("target"), Offset: paging.Offset, Limit: paging.Limit}
	for _, chosen := range Choices(p, "status", append(approvals.Statuses(), "open", "closed")) {
		for _, status := range approvals.Statuses() {
			if status == chosen || chosen == "open" && status.Open() || chosen == "closed" && !status.Open() {
				q.Statuses = append(q.Statuses, status)
			}
		}
	}
	return q
}

func (p *Params) target(name string) target.ID {
	text := p.Text(name)
	if text == "" {
		return ""
	}
	id, err := target.ParseID(text)
	if err != nil {
		p.errs = append(p.errs, err)
	}
	return id
}

// Approvals lists the requests that match and that the caller may see. It sets q.Allow itself.
func (s *Service) Approvals(ctx context.Context, who *auth.Identity, q approvals.Query) (approvals.Page, error) {
	everywhere, denied := who.Can(ctx, auth.View, auth.Everywhere)
	if q.Allow = nil; !everywhere {
		q.Allow = func(namespace string) (allowed bool) {
			if denied == nil {
				allowed, denied = who.Can(ctx, auth.View, namespace)
			}
			return allowed
		}
	}
	page, err := s.o.Approvals.List(q)
	if err = cmp.Or(err, denied); err != nil {
		return approvals.Page{}, err
	}
	return page, nil
}

// Approval finds a request by its id or its identifier.
func (s *Service) Approval(ctx context.Context, who *auth.Identity, name string) (*approvals.Request, error) {
	unknown := refusal(http.StatusNotFound, "there is no approval request %.200q", name)
	r, err := s.o.Approvals.Get(name)
	if errors.Is(err, approvals.ErrUnknown) {
		return nil, unknown
	} else if err != nil {
		return nil, err
	}
	if allowed, err := who.Can(ctx, auth.View, r.Target.Namespace()); !allowed {
		return nil, cmp.Or(err, unknown)
	}
	return r, nil
}

func (s *Service) approvalFor(ctx context.Context, who *auth.Identity, name string, right auth.Right) (*approvals.Request, error) {
	r, err := s.Approval(ctx, who, name)
	if err != nil {
		return nil, err
	}
	return r, require(ctx, who, right, r.Target.Namespace())
}

// Ballot is a vote as a caller hands it in.
type Ballot struct {
	// Request is an id or an identifier.
	Request string
	Approve bool
	// Voter counts only from the Basic administrator. Everyone else votes as themselves.
	Voter           string
	Comment, Digest string
}

// Voter is the person whom the caller's own votes count as.
func Voter(who *auth.Identity) approvals.Voter {
	return approvals.Voter{Name: who.Name, Email: who.Email, Aliases: who.Aliases, Groups: who.Groups}
}

// Vote counts a ballot, and returns once it is on disk.
func (s *Service) Vote(ctx context.Context, who *auth.Identity, b Ballot) (*approvals.Request, error) {
	r, err := s.approvalFor(ctx, who, b.Request, auth.Vote)
	if err != nil {
		return nil, err
	}
	voter := Voter(who)
	if name := strings.TrimSpace(b.Voter); name != "" && who.MayNameVoter() {
		voter = approvals.Voter{Name: name}
	}
	return s.o.Approvals.Vote(approvals.Ballot{ID: r.ID, Approve: b.Approve, Voter: voter, Actor: who.Name, Comment: b.Comment, Digest: b.Digest})
}

// Archive closes a request. It needs the right to edit, as it clears someone else's rejection.
func (s *Service) Archive(ctx context.Context, who *auth.Identity, name string) (*approvals.Request, error) {
	r, err := s.approvalFor(ctx, who, name, auth.Edit)
	if err != nil {
		return nil, err
	}
	return s.o.Approvals.Archive(r.ID, who.Name)
}

// Delete is Archive that keeps no record but the journal's.
func (s *Service) Delete(ctx context.Context, who *auth.Identity, name string) error {
	r, err := s.approvalFor(ctx, who, name, auth.Edit)
	if err != nil {
		return err
	}
	return s.o.Approvals.Delete(r.ID, who.Name)
}

// Source is where an image says that it was built from. It is the image's own claim.
type Source struct {
	URL      string `json:"url,omitempty"`
	Revision string `json:"revision,omitempty"`
}

// Source asks the registry about the first image of a request. It is empty if the image says nothing, or the target is gone.
func (s *Service) Source(ctx context.Context, who *auth.Identity, name string) (source Source, err error) {
	r, err := s.Approval(ctx, who, name)
	if err != nil {
		return source, err
	}
	view, ok := s.o.Engine.View(r.Target)
	if !ok || r.Digest() == "" {
		return source, nil
	}
	move := r.Moves[0]
	slot, ok := view.Target.Slot(move.Slot)
	if !ok {
		return source, nil
	}
	ctx, cancel := context.WithTimeout(ctx, actionTimeout)
	defer cancel()
	source.URL, source.Revision, err = s.o.Registry.Source(ctx, registry.Query{Repository: move.To.Repository, Access: slot.Access}, move.Digest)
	if err != nil {
		return Source{}, refusal(http.StatusBadGateway, "reading the image's source: %v", err)
	}
	return source, nil
}
