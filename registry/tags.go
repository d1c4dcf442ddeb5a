package registry

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"
)

const (
	tagsPath     = "tags/list"
	pageSize     = 1000 // ECR refuses more
	maxPages     = 2500
	maxTags      = 250_000
	maxPageBytes = 32 << 20
)

var firstTagsPage = fmt.Sprintf("%s?n=%d", tagsPath, pageSize)

// listing is a tag list, and enough of its pages to recognise them unread.
type listing struct {
	list  *TagList
	pages []page
}

type page struct {
	sum  [sha256.Size]byte
	last string // its last tag, if it is full
}

// Tags implements Reader.
func (c *Client) Tags(ctx context.Context, q Query) (*TagList, error) {
	return read(ctx, c, q, func(s *session) (*TagList, error) {
		l, err := s.tags.get(ctx, q.Since, s.list)
		return l.list, err
	})
}

func (s *session) list(ctx context.Context, last listing) (listing, error) {
	l := lister{known: last.pages}
	guessed := false
	err := s.walk(ctx, firstTagsPage, "", func(body []byte, next string) (string, error) {
		sum := sha256.Sum256(body)
		if slices.ContainsFunc(l.pages, func(p page) bool { return p.sum == sum }) {
			if guessed { // the registry does not page at all
				return "", nil
			}
			return "", errPagingLoop
		}
		p, err := l.add(body, sum)
		// Nexus can leave out the Link, so a full page is never taken for the last.
		if guessed = next == "" && p.last != ""; guessed {
			next = firstTagsPage + "&last=" + url.QueryEscape(p.last)
		}
		return next, err
	})
	if err != nil {
		return listing{}, err
	}
	s.scanned()
	if slices.Equal(l.pages, last.pages) {
		return last, nil
	}
	if _, err := l.decode(); err != nil {
		return listing{}, err
	}
	slices.Sort(l.tags)
	tags := slices.Compact(l.tags)
	if last.list != nil && slices.Equal(tags, last.list.Tags) {
		return listing{last.list, l.pages}, nil
	}
	return listing{&TagList{Tags: slices.Clone(tags)}, l.pages}, nil
}

func (s *session) scanned() {
	s.client.scans.WithLabelValues(s.host.name, string(s.repository)).Inc()
}

// lister gathers pages, and decodes none until one differs from last time.
type lister struct {
	known, pages []page
	unread       [][]byte
	tags         []string
}

func (l *lister) add(body []byte, sum [sha256.Size]byte) (p page, err error) {
	l.unread = append(l.unread, body)
	if at := len(l.pages); at < len(l.known) && l.known[at].sum == sum {
		p = l.known[at]
	} else {
		p.sum, l.known = sum, nil
		p.last, err = l.decode()
	}
	l.pages = append(l.pages, p)
	return p, err
}

// decode reads the waiting pages, and returns the last tag if the last of them is full.
func (l *lister) decode() (last string, err error) {
	for _, body := range l.unread {
		var answer struct {
			Name string   `json:"name"`
			Tags tagArray `json:"tags"`
		}
		if err := json.Unmarshal(body, &answer); errors.Is(err, errTooManyTags) {
			return "", err
		} else if err != nil || answer.Name == "" && answer.Tags == nil {
			return "", errors.New("the answer is not a tag list")
		}
		if last = ""; len(answer.Tags) == pageSize {
			last = answer.Tags[pageSize-1]
		}
		l.tags = append(l.tags, slices.DeleteFunc(answer.Tags, func(tag string) bool { return !ValidTag(tag) })...)
		if len(l.tags) > maxTags {
			return "", errTooManyTags
		}
	}
	l.unread = nil
	return last, nil
}

// tagArray is counted before it is decoded, as short tags take many times their size.
type tagArray []string

func (t *tagArray) UnmarshalJSON(list []byte) error {
	if bytes.Count(list, []byte(",")) >= maxTags {
		return errTooManyTags
	}
	return json.Unmarshal(list, (*[]string)(t))
}

var (
	errTooManyTags = fmt.Errorf("the list is over the limit of %d tags", maxTags)
	errPagingLoop  = errors.New("the pages go round in a loop")
)

// walk reads a paged list. visit is given each page and the path of the next, and returns the path to go on with.
func (s *session) walk(ctx context.Context, first, accept string, visit func(body []byte, next string) (string, error)) error {
	base, _, _ := strings.Cut(first, "?")
	var seen []string
	for next := first; next != ""; {
		body, header, done, err := s.fetch(ctx, request{http.MethodGet, next, accept, maxPageBytes})
		if err != nil && len(seen) > 0 && errors.Is(err, ErrNotFound) { // the list exists, so this must not pass for "not found"
			return fmt.Errorf("%s: page %d of %s is missing", s.repository, len(seen)+1, base)
		} else if err != nil {
			return err
		}
		seen = append(seen, next)
		if next, err = nextPage(header, base); err == nil {
			next, err = visit(body, next)
		}
		done()
		switch {
		case err != nil:
		case slices.Contains(seen, next):
			err = errPagingLoop
		case next != "" && len(seen) == maxPages:
			err = fmt.Errorf("the list is over the limit of %d pages", maxPages)
		}
		if err != nil {
			return fmt.Errorf("%s: reading %s: %w", s.repository, base, err)
		}
	}
	return nil
}

var (
	linkPattern     = regexp.MustCompile(`<([^>]*)>([^<]*)`)
	relationPattern = regexp.MustCompile(`(?i)\brel\s*=\s*"?(\w+)`)
)

// nextPage reads the Link header. Artifactory, Nexus and proxies get its host or
// its prefix wrong, so a link to the same kind of list gives only its query.
func nextPage(header http.Header, base string) (string, error) {
	for _, link := range linkPattern.FindAllStringSubmatch(strings.Join(header.Values("Link"), ","), -1) {
		if rel := relationPattern.FindStringSubmatch(link[2]); rel != nil && !strings.EqualFold(rel[1], "next") {
			continue
		}
		target, err := url.Parse(link[1])
		if err != nil {
			return "", errors.New("the link to the next page is not a URL")
		}
		if strings.HasPrefix(target.Path, "/") && path.Base(target.Path) != path.Base(base) {
			return target.RequestURI(), nil
		}
		return base + "?" + target.RawQuery, nil
	}
	return "", nil
}
