package ui

import (
	"strings"
	"time"

	"github.com/skeg-sh/skeg/internal/control"
	"github.com/skeg-sh/skeg/registry"
)

const (
	shownUsers    = 3
	shownVersions = 4
)

type imagesPage struct {
	Hosts  []hostRow
	Images []imageRow
	Pager  pager
}

type hostRow struct {
	registry.HostStatus
	Look    look
	Limited bool
}

// imageRow is an image with its lists cut short.
type imageRow struct {
	control.Image
	MoreTargets, MoreVersions int
}

func newHostRow(host registry.HostStatus) hostRow {
	row := hostRow{host, look{"Answering", "good", "check"}, host.LimitedUntil.After(time.Now())}
	switch {
	case row.Limited:
		row.Look = look{"Rate limited", "warn", "clock"}
	case host.LastError != "" && !host.LastErrorAt.Before(host.LastAnswer):
		row.Look = look{"Failing", "bad", "alert"}
	case host.LastAnswer.IsZero():
		row.Look = look{"No answer yet", "plain", "dash"}
	}
	return row
}

// searchFor is the part of a repository's name that every spelling of it has.
func searchFor(r registry.Repository) string {
	if r.Host() == registry.DockerHub {
		return strings.TrimPrefix(r.Path(), "library/")
	}
	return string(r)
}

func showImages(c *call) error {
	params := c.params()
	search, paging := params.Text("q"), params.Paging(pageSize)
	if err := params.Err(); err != nil {
		return err
	}
	found, err := c.control.Images(c.r.Context(), c.who, search, paging)
	if err != nil {
		return err
	}
	hosts, err := c.control.Registries(c.r.Context(), c.who)
	if err != nil {
		return err
	}
	page := imagesPage{Pager: c.pager(paging, found.Total)}
	for _, host := range hosts {
		page.Hosts = append(page.Hosts, newHostRow(host))
	}
	for _, image := range found.Images {
		row := imageRow{*image, max(0, image.TargetCount-shownUsers), max(0, len(image.Versions)-shownVersions)}
		row.Targets, row.Versions = row.Targets[:image.TargetCount-row.MoreTargets], row.Versions[:len(row.Versions)-row.MoreVersions]
		page.Images = append(page.Images, row)
	}
	return render(c, "images", frame{Title: "Images", Section: "/tracked-images"}, page)
}
