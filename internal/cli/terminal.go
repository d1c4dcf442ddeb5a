package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"time"
	"unicode"

	"golang.org/x/term"
)

// steers reports whether a character could move the cursor, recolour or reorder what a terminal shows.
func steers(r rune) bool {
	return unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

// plain spells out the control characters of text that others wrote, such as \x1b.
func plain(text string) string {
	var out strings.Builder
	for _, r := range text {
		if steers(r) {
			out.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// page is output for people. All text passes through plain.
type page struct{ w *tabwriter.Writer }

// row writes cells that line up with those of the rows around it.
func (p page) row(cells ...string) {
	for i, cell := range cells {
		cells[i] = plain(cell)
	}
	fmt.Fprintln(p.w, strings.Join(cells, "\t"))
}

func (p page) line(format string, args ...any) { p.row(fmt.Sprintf(format, args...)) }

// field writes a labelled value, if there is one.
func (p page) field(label, value string) {
	if value != "" {
		p.row(label+":", value)
	}
}

func (p page) section(title string) {
	p.row()
	p.row(title)
}

// show writes a result as JSON, or for people.
func show[T any](s *session, result T, forPeople func(page, T)) error {
	if s.output == asJSON {
		return writeJSON(s.stdout, result)
	}
	p := page{tabwriter.NewWriter(s.stdout, 0, 0, 2, ' ', 0)}
	forPeople(p, result)
	return p.w.Flush()
}

func writeJSON[T any](w io.Writer, result T) error {
	text, err := json.MarshalIndent(result, "", "  ")
	if err != nil {
		return err
	}
	// JSON leaves DEL, C1 controls and direction marks as they are.
	var safe strings.Builder
	for _, r := range string(text) {
		if r >= 0x7f && steers(r) {
			fmt.Fprintf(&safe, `\u%04x`, r)
		} else {
			safe.WriteRune(r)
		}
	}
	_, err = fmt.Fprintln(w, safe.String())
	return err
}

func (s *session) warn(format string, args ...any) {
	fmt.Fprintln(s.stderr, "skeg:", plain(fmt.Sprintf(format, args...)))
}

// progress keeps one line of standard error current, if that is a terminal, until stop is called.
func (s *session) progress(status func() string) (stop func()) {
	file, isFile := s.stderr.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		return func() {}
	}
	return showProgress(file, status)
}

func showProgress(w io.Writer, status func() string) (stop func()) {
	const clearLine = "\r\x1b[K"
	done := make(chan struct{})
	var drawing sync.WaitGroup
	drawing.Go(func() {
		defer fmt.Fprint(w, clearLine)
		for {
			select {
			case <-done:
				return
			case <-time.After(100 * time.Millisecond):
				fmt.Fprint(w, clearLine+plain(status()))
			}
		}
	})
	return func() { close(done); drawing.Wait() }
}

func cell(text string) string { return cmp.Or(text, "-") }

func count(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return strconv.Itoa(n) + " " + noun
}
