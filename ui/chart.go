package ui

import (
	"fmt"

	"github.com/skeg-sh/skeg/internal/control"
)

const chartDays = 14

// chart is a stacked bar for each day. Its lengths are percentages, so it fits any width without stretching its text.
type chart struct {
	Updates, Failures int
	Grid              []gridLine
	Bars              []bar
	DayWidth, Width   percent
}

type percent float64

func (p percent) String() string { return fmt.Sprintf("%.2f%%", float64(p)) }

type gridLine struct {
	Y     percent
	Value int
}

type bar struct {
	control.Day
	Labelled             bool
	DayX, X, Middle      percent
	UpdatesY, UpdatesH   percent
	FailuresY, FailuresH percent
}

func newChart(days []control.Day) chart {
	c := chart{DayWidth: 100 / percent(len(days))}
	c.Width = c.DayWidth * .6
	highest := 0
	for _, day := range days {
		c.Updates, c.Failures = c.Updates+day.Updates, c.Failures+day.Failures
		highest = max(highest, day.Updates+day.Failures)
	}
	top := roundTop(highest)
	c.Grid = []gridLine{{0, top}, {50, top / 2}, {100, 0}}
	height := func(n int) percent {
		if n == 0 {
			return 0
		}
		return max(100*percent(n)/percent(top), 1.5) // one failure among a thousand updates must show
	}
	for i, day := range days {
		b := bar{Day: day, Labelled: (len(days)-1-i)%3 == 0, DayX: percent(i) * c.DayWidth, UpdatesH: height(day.Updates), FailuresH: height(day.Failures)}
		b.Middle = b.DayX + c.DayWidth/2
		b.X, b.UpdatesY, b.FailuresY = b.Middle-c.Width/2, 100-b.UpdatesH, 100-b.UpdatesH-b.FailuresH
		c.Bars = append(c.Bars, b)
	}
	return c
}

// roundTop is the lowest round, even number that is at least n.
func roundTop(n int) int {
	for scale := 1; ; scale *= 10 {
		for _, step := range []int{2, 4, 6, 8, 10, 12, 16} {
			if step*scale >= n {
				return step * scale
			}
		}
	}
}
