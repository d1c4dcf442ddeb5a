package cli

import (
	"bufio"
	"encoding/json"
	"io"
	"strings"
	"testing"
)

const unruly = "é\x1b[2J\r\n\t\u009b\u202e\x7f"

func TestOthersTextCannotSteerTheTerminal(t *testing.T) {
	var out strings.Builder
	s := &session{stdout: &out}
	if err := show(s, unruly, func(p page, text string) { p.row(text, "next") }); err != nil || out.String() != `é\x1b[2J\r\n\t\u009b\u202e\x7f  next`+"\n" {
		t.Errorf("got %q, %v", out.String(), err)
	}

	out.Reset()
	var back string
	if err := writeJSON(&out, unruly); err != nil || strings.ContainsFunc(strings.TrimSpace(out.String()), steers) {
		t.Errorf("got %q, %v", out.String(), err)
	}
	if err := json.Unmarshal([]byte(out.String()), &back); err != nil || back != unruly {
		t.Errorf("read back %q, %v", back, err)
	}
}

func TestProgressClearsItsLine(t *testing.T) {
	screen, w := io.Pipe()
	stop := showProgress(w, func() string { return "Checked 1 of 2." })
	lines := bufio.NewReader(screen)
	if first, _ := lines.ReadString('.'); first != "\r\x1b[KChecked 1 of 2." {
		t.Errorf("got %q", first)
	}
	go func() { stop(); w.Close() }()
	if rest, _ := io.ReadAll(lines); !strings.HasSuffix(string(rest), "\r\x1b[K") {
		t.Errorf("got %q", rest)
	}
}

func TestOversizedManifestIsRefused(t *testing.T) {
	s := &session{stdin: strings.NewReader(strings.Repeat("#", maxManifest+1))}
	if _, err := s.readManifests([]string{"-"}); err == nil || !strings.Contains(err.Error(), "limit of 32 MiB") {
		t.Errorf("got %v", err)
	}
}
