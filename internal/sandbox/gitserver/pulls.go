package gitserver

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// Pull is a pull request, whichever host's API made it.
type Pull struct {
	Number                        int
	Repo, Head, Base, Title, Body string
	Closed, Merged, Conflicts     bool
}

type pulls struct {
	mu  sync.Mutex
	all []*Pull // by number, from 1
}

// Pulls lists the repository's pull requests, oldest first.
func (r *Repo) Pulls() []Pull {
	p := &r.server.pulls
	p.mu.Lock()
	defer p.mu.Unlock()
	var list []Pull
	for _, pull := range p.all {
		if pull.Repo == r.Name {
			list = append(list, *pull)
		}
	}
	return list
}

// EditPull changes a pull request, as a reviewer or the host would.
func (r *Repo) EditPull(number int, edit func(*Pull)) {
	r.server.pulls.mu.Lock()
	defer r.server.pulls.mu.Unlock()
	edit(r.server.pulls.all[number-1])
}

// Merge fast-forwards the base of a pull request, and deletes its branch.
func (r *Repo) Merge(number int) (err error) {
	r.EditPull(number, func(p *Pull) {
		if _, err = r.Git("fetch", "--quiet", ".", p.Head+":"+p.Base); err == nil {
			p.Closed, p.Merged = true, true
			_, err = r.Git("branch", "-D", p.Head)
		}
	})
	return err
}

// hostAPI is where the APIs of GitHub Enterprise, GitLab and Gitea differ.
type hostAPI struct {
	kind, path, header, scheme, edit string
	existsStatus                     int
	exists                           string
}

func (s *Server) routePulls(mux *http.ServeMux) {
	for _, api := range []hostAPI{
		{"github", "/api/v3/repos/{owner}/{name}/pulls", "Authorization", "Bearer ", http.MethodPatch, http.StatusUnprocessableEntity,
			`{"message":"Validation Failed","errors":[{"message":"A pull request already exists for this branch."}]}`},
		{"gitlab", "/api/v4/projects/{name}/merge_requests", "PRIVATE-TOKEN", "", http.MethodPut, http.StatusConflict,
			`{"message":["Another open merge request already exists for this source branch"]}`},
		{"gitea", "/api/v1/repos/{owner}/{name}/pulls", "Authorization", "token ", http.MethodPatch, http.StatusConflict,
			`{"message":"pull request already exists for these targets"}`},
	} {
		serve := func(w http.ResponseWriter, r *http.Request) {
			status, answer := s.answer(api, r)
			w.Header().Set("Content-Type", "application/json")
			w.WriteHeader(status)
			_ = json.NewEncoder(w).Encode(answer) // the client may have left
		}
		for _, pattern := range []string{"GET " + api.path, "POST " + api.path, "GET " + api.path + "/{number}", api.edit + " " + api.path + "/{number}"} {
			mux.HandleFunc(pattern, serve)
		}
	}
}

func (s *Server) answer(api hostAPI, r *http.Request) (int, any) {
	refuse := func(status int) (int, any) { return status, map[string]string{"message": http.StatusText(status)} }
	if r.Header.Get(api.header) != api.scheme+s.Token {
		return refuse(http.StatusUnauthorized)
	}
	var in map[string]string
	if r.Method != http.MethodGet && json.NewDecoder(r.Body).Decode(&in) != nil {
		return refuse(http.StatusBadRequest)
	}
	head, base, body, closed := in["head"], in["base"], in["body"], in["state"] == "closed"
	if api.kind == "gitlab" {
		head, base, body, closed = in["source_branch"], in["target_branch"], in["description"], in["state_event"] == "close"
	}
	repo := strings.TrimPrefix(r.PathValue("owner")+"/"+r.PathValue("name"), "/")
	s.pulls.mu.Lock()
	defer s.pulls.mu.Unlock()
	open := slices.DeleteFunc(slices.Clone(s.pulls.all), func(p *Pull) bool { return p.Closed || p.Repo != repo })
	switch {
	case r.PathValue("number") != "":
		number, _ := strconv.Atoi(r.PathValue("number"))
		if number < 1 || number > len(s.pulls.all) || s.pulls.all[number-1].Repo != repo {
			return refuse(http.StatusNotFound)
		}
		p := s.pulls.all[number-1]
		p.Title, p.Body, p.Closed = cmp.Or(in["title"], p.Title), cmp.Or(body, p.Body), p.Closed || closed
		return http.StatusOK, s.show(api, p)
	case r.Method == http.MethodGet:
		return http.StatusOK, s.search(api, r, open)
	case slices.ContainsFunc(open, func(p *Pull) bool { return p.Head == head && p.Base == base }):
		return api.existsStatus, json.RawMessage(api.exists)
	}
	if ahead, err := s.repo(repo).Git("rev-list", "refs/heads/"+base+"..refs/heads/"+head); err != nil || ahead == "" {
		return refuse(http.StatusUnprocessableEntity)
	}
	p := &Pull{Number: len(s.pulls.all) + 1, Repo: repo, Head: head, Base: base, Title: in["title"], Body: body}
	s.pulls.all = append(s.pulls.all, p)
	return http.StatusCreated, s.show(api, p)
}

func (s *Server) search(api hostAPI, r *http.Request, open []*Pull) []map[string]any {
	// Gitea cannot filter, and its administrator decides the size of a page.
	const giteaPage = 2
	query := r.URL.Query()
	page, _ := strconv.Atoi(query.Get("page"))
	found := []map[string]any{}
	for i, p := range open {
		if map[string]bool{
			"github": query.Get("head") == r.PathValue("owner")+":"+p.Head && query.Get("base") == p.Base,
			"gitlab": query.Get("source_branch") == p.Head && query.Get("target_branch") == p.Base,
			"gitea":  i/giteaPage+1 == max(page, 1),
		}[api.kind] {
			found = append(found, s.show(api, p))
		}
	}
	return found
}

func (s *Server) show(api hostAPI, p *Pull) map[string]any {
	state := "open"
	if p.Closed {
		state = "closed"
	}
	if api.kind != "gitlab" {
		side := func(ref string) map[string]any { return map[string]any{"ref": ref, "repo": map[string]int{"id": 1}} }
		return map[string]any{
			"number": p.Number, "html_url": fmt.Sprintf("%s/%s/pull/%d", s.URL, p.Repo, p.Number), "title": p.Title, "body": p.Body,
			"state": state, "merged": p.Merged, "mergeable": !p.Conflicts, "head": side(p.Head), "base": side(p.Base),
		}
	}
	if p.Merged {
		state = "merged"
	} else if !p.Closed {
		state = "opened"
	}
	return map[string]any{
		"iid": p.Number, "web_url": fmt.Sprintf("%s/%s/-/merge_requests/%d", s.URL, p.Repo, p.Number), "title": p.Title, "description": p.Body,
		"state": state, "has_conflicts": p.Conflicts, "source_branch": p.Head, "target_branch": p.Base, "source_project_id": 1, "target_project_id": 1,
	}
}
