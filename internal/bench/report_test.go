//go:build bench

package bench

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
)

const (
	seconds = "s"
	// overhead is how much faster than the job its time may grow.
	overhead = 1.2
)

// value is one measurement. If the time ran out, done of wanted says how far the work got.
type value struct {
	number       float64
	unit         string
	done, wanted int
}

func amount(number float64, unit string) value { return value{number: number, unit: unit} }
func took(d time.Duration) value               { return amount(d.Seconds(), seconds) }

func cutOff(after time.Duration, done, wanted int) value {
	return value{after.Seconds(), seconds, done, wanted}
}

func (v value) whole() bool { return v.done == v.wanted }

// unfinished finds a run that was cut off, which an average of the others would hide.
func unfinished(values []value) int {
	return slices.IndexFunc(values, func(v value) bool { return !v.whole() })
}

// mean compares sizes fairly. A long run includes the machine's slow spells, which the median of short runs would leave out.
func mean(values []value) value {
	if i := unfinished(values); i >= 0 {
		return values[i]
	}
	var sum float64
	for _, v := range values {
		sum += v.number
	}
	return amount(sum/float64(len(values)), values[0].unit)
}

func median(values []value) value {
	if i := unfinished(values); i >= 0 {
		return values[i]
	}
	slices.SortFunc(values, func(a, b value) int { return cmp.Compare(a.number, b.number) })
	return values[len(values)/2]
}

func (v value) String() string {
	switch {
	case !v.whole():
		return fmt.Sprintf("%d of %d in %.0f s", v.done, v.wanted, v.number)
	case v.unit == seconds && v.number < 1:
		return round(1000*v.number) + " ms"
	}
	return strings.TrimSpace(round(v.number) + " " + v.unit)
}

// round keeps three digits, or all of a whole part that has more.
func round(x float64) string {
	if x >= 100 {
		return strconv.Itoa(int(math.Round(x)))
	}
	return strconv.FormatFloat(x, 'g', 3, 64)
}

// row is one figure at one size.
type row struct {
	size   int
	runs   map[column][]value
	values map[column]value // the mean of runs
}

type report struct {
	figures []string
	rows    map[string][]row
}

func newReport() *report { return &report{rows: map[string][]row{}} }

func (r *report) add(figure string, size int, c column, v value) {
	rows := r.rows[figure]
	if rows == nil {
		r.figures = append(r.figures, figure)
	}
	i, found := slices.BinarySearchFunc(rows, size, func(r row, size int) int { return r.size - size })
	if !found {
		rows = slices.Insert(rows, i, row{size, map[column][]value{}, map[column]value{}})
	}
	rows[i].runs[c] = append(rows[i].runs[c], v)
	rows[i].values[c], r.rows[figure] = mean(rows[i].runs[c]), rows
	fmt.Printf("    %s at %d, %s: %s\n", figure, size, c, v)
}

// growth is Skeg's time at a row over its time at the one before, and the most that it may be.
func growth(rows []row, i int) (factor, allowed float64) {
	if i == 0 {
		return 0, 0
	}
	now, before := rows[i].values[skeg], rows[i-1].values[skeg]
	if now.unit != seconds || before.unit != seconds {
		return 0, 0
	}
	return now.number / before.number, overhead * float64(rows[i].size) / float64(rows[i-1].size)
}

// print writes a Markdown table.
func (r *report) print(out io.Writer) {
	w := tabwriter.NewWriter(out, 0, 0, 1, ' ', 0)
	line := func(cells ...string) { fmt.Fprintf(w, "| %s\t|\n", strings.Join(cells, "\t| ")) }
	header := []string{"Figure", "Size", "Skeg", "Growth", "Reference", "Skeg / reference", "Peer, default", "Peer, POLL=false", "Better peer / Skeg"}
	line(header...)
	line(slices.Repeat([]string{"---"}, len(header))...)
	for _, figure := range r.figures {
		for i, row := range r.rows[figure] {
			factor, _ := growth(r.rows[figure], i)
			line(figure, strconv.Itoa(row.size), row.cell(skeg), times(factor), row.cell(reference), row.overReference(),
				row.cell(peerDefault), row.cell(peerBest), row.lead())
		}
	}
	w.Flush()
}

func times(factor float64) string {
	if factor == 0 {
		return ""
	}
	return round(factor) + "x"
}

func (r row) cell(c column) string {
	if v, ok := r.values[c]; ok {
		return v.String()
	}
	return ""
}

func (r row) overReference() string {
	if floor, ok := r.values[reference]; ok {
		return times(r.values[skeg].number / floor.number)
	}
	return ""
}

// lead compares times and memory. A peer that was cut off gives only a lower bound.
func (r row) lead() string {
	own, ok := r.values[skeg]
	var peers []value
	for _, c := range []column{peerDefault, peerBest} {
		if v, ran := r.values[c]; ran {
			peers = append(peers, v)
		}
	}
	if !ok || peers == nil || own.unit != seconds && own.unit != "MiB" {
		return ""
	}
	better := slices.MinFunc(peers, func(a, b value) int { return cmp.Compare(a.number, b.number) })
	if !better.whole() {
		return "over " + times(better.number/own.number)
	}
	return times(better.number / own.number)
}

// faults lists what Skeg did not finish, and the times that grew faster than the job.
func (r *report) faults() (faults []string) {
	for _, figure := range r.figures {
		for i, row := range r.rows[figure] {
			if v := row.values[skeg]; !v.whole() {
				faults = append(faults, fmt.Sprintf("%s at %d: only %s", figure, row.size, v))
			} else if factor, allowed := growth(r.rows[figure], i); factor > allowed {
				faults = append(faults, fmt.Sprintf("%s at %d: the time grew %s, and may grow %s", figure, row.size, times(factor), times(allowed)))
			}
		}
	}
	return faults
}
