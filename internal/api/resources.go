package api

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/internal/target"
)

const maxVotesRequired = 100

type resource struct {
	Provider    string            `json:"provider"`
	Identifier  target.ID         `json:"identifier"`
	Name        string            `json:"name"`
	Namespace   string            `json:"namespace"`
	Kind        target.Kind       `json:"kind"`
	Policy      string            `json:"policy"`
	Images      []string          `json:"images"`
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
	Status      replicas          `json:"status"`
}

type replicas struct {
	Total       int32 `json:"replicas"`
	Updated     int32 `json:"updatedReplicas"`
	Ready       int32 `json:"readyReplicas"`
	Available   int32 `json:"availableReplicas"`
	Unavailable int32 `json:"unavailableReplica"` // Keel's spelling
}

type trackedImage struct {
	Image        string `json:"image"`
	Trigger      string `json:"trigger"`
	PollSchedule string `json:"pollSchedule"`
	Provider     string `json:"provider"`
	Namespace    string `json:"namespace"`
	Policy       string `json:"policy"`
	Registry     string `json:"registry"`

	Identifier target.ID `json:"identifier"`
}

// keelList lists rows made from the matching targets. As in Keel, there is no limit unless one is asked for, and none is null.
func keelList[T any](s *Server, c call, rows func(target.View) []T) ([]T, error) {
	p := c.params()
	q := p.TargetQuery()
	paging := q.Paging
	if q.Paging = (control.Paging{}); p.Text("limit") == "" {
		paging.Limit = 0
	}
	if err := p.Err(); err != nil {
		return nil, err
	}
	page, err := s.control.Targets(c.Context(), c.who, q)
	if err != nil {
		return nil, err
	}
	var all []T
	for _, v := range page.Views {
		all = append(all, rows(v)...)
	}
	c.w.Header().Set(totalHeader, strconv.Itoa(len(all)))
	return control.Window(all, paging), nil
}

func (s *Server) resources(c call) ([]resource, error) {
	return keelList(s, c, func(v target.View) []resource {
		t := v.Target
		if t.ID.Kind() == target.Release {
			return nil
		}
		labels, annotations := map[string]string{}, map[string]string{}
		maps.Copy(labels, t.Labels)
		maps.Copy(annotations, t.Annotations)
		// It repeats the whole manifest, with the values of environment variables.
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		containers := slices.DeleteFunc(slices.Clone(t.Slots), func(slot target.Slot) bool {
			return slot.Kind == target.InitContainer && !t.Settings.InitContainers || slot.Kind == target.ImageVolume && !t.Settings.ImageVolumes
		})
		return []resource{{
			Provider: provider(t.ID), Identifier: t.ID, Name: t.ID.Name(), Namespace: t.ID.Namespace(), Kind: t.ID.Kind(),
			Policy: cmp.Or(policyOf(t), "nil policy"), Images: convert(containers, imageOf),
			Labels: labels, Annotations: annotations, Status: replicas(t.Replicas),
		}}
	})
}

func (s *Server) tracked(c call) ([]trackedImage, error) {
	return keelList(s, c, func(v target.View) []trackedImage {
		t := v.Target
		return convert(control.Tracked(v), func(slot target.Slot) trackedImage {
			image := slot.Ref
			image.Name, image.Tag = image.Repository.Path(), image.Version()
			return trackedImage{
				Image: image.String(), Trigger: triggerOf(t), PollSchedule: t.Settings.Schedule.Text, Provider: provider(t.ID), Namespace: t.ID.Namespace(),
				Policy: t.Settings.For(slot.Name).Policy.String(), Registry: image.Repository.Host(), Identifier: t.ID,
			}
		})
	})
}

func provider(id target.ID) string {
	if id.Kind() == target.Release {
		return "helm3"
	}
	return "kubernetes"
}

// subject is the part that the bodies of Keel's PUT routes share.
type subject struct {
	Identifier string `json:"identifier"`
	Provider   string `json:"provider"`
}

// Updated answers a change of settings.
type Updated struct {
	Status string `json:"status"`
}

func (s *Server) put(c call, on subject, edit control.Edit) (Updated, error) {
	if keyword(on.Identifier) == "" {
		return Updated{}, control.Invalid("identifier is empty: give one such as deployment/shop/cart")
	}
	if p := keyword(on.Provider); p != "" && p != "kubernetes" {
		return Updated{}, control.Invalid("provider is %.80q: only kubernetes can be edited, as a release's settings live in its values", on.Provider)
	}
	return Updated{"updated"}, s.control.Save(c.Context(), c.who, on.Identifier, edit)
}

func (s *Server) setPolicy(c call) (Updated, error) {
	b, err := body[struct {
		subject
		Policy string `json:"policy"`
	}](c)
	if err != nil {
		return Updated{}, err
	}
	return s.put(c, b.subject, control.Edit{"policy": b.Policy})
}

func (s *Server) setTrigger(c call) (Updated, error) {
	b, err := body[struct {
		subject
		Trigger  string `json:"trigger"`
		Schedule string `json:"schedule"`
	}](c)
	if err != nil {
		return Updated{}, err
	}
	if keyword(b.Trigger) == "" {
		return Updated{}, control.Invalid("trigger is empty: use default or poll")
	}
	return s.put(c, b.subject, control.Edit{"trigger": b.Trigger, "pollSchedule": b.Schedule})
}

func (s *Server) setVotesRequired(c call) (Updated, error) {
	b, err := body[struct {
		subject
		VotesRequired scalar `json:"votesRequired"`
	}](c)
	if err != nil {
		return Updated{}, err
	}
	// A missing number is not read as zero, which would let every waiting update go.
	votes, err := strconv.Atoi(strings.TrimSpace(string(b.VotesRequired)))
	if err != nil || votes < 0 || votes > maxVotesRequired {
		return Updated{}, control.Invalid("votesRequired is %.80q: use a whole number from 0 to %d", b.VotesRequired, maxVotesRequired)
	}
	return s.put(c, b.subject, control.Edit{"approvals": strconv.Itoa(votes)})
}
