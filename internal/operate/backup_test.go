package operate

import (
	"bytes"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/store"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, dir string) *store.Store {
	t.Helper()
	s, err := store.Open(dir, slog.New(slog.DiscardHandler))
	must(t, err)
	return s
}

// count writes the same number under two keys, which a torn copy would tell apart.
func count(s *store.Store, n int) error {
	return s.Write(func(tx *bolt.Tx) error {
		if err := store.Put(tx, "left", "n", []byte(strconv.Itoa(n))); err != nil {
			return err
		}
		return store.Put(tx, "right", "n", []byte(strconv.Itoa(n)))
	})
}

func counted(t *testing.T, dir string) (n int) {
	t.Helper()
	s := open(t, dir)
	defer s.Close()
	must(t, s.View(func(tx *bolt.Tx) (err error) {
		left, right := store.Get(tx, "left", "n"), store.Get(tx, "right", "n")
		if !bytes.Equal(left, right) {
			t.Errorf("the store is torn: %s and %s", left, right)
		}
		n, err = strconv.Atoi(string(left))
		return err
	}))
	return n
}

func download(t *testing.T, s *store.Store) []byte {
	t.Helper()
	dir, answer := t.TempDir(), httptest.NewRecorder()
	BackupHandler(s, dir).ServeHTTP(answer, httptest.NewRequest(http.MethodGet, BackupPath, nil))
	if left, _ := os.ReadDir(dir); answer.Code != http.StatusOK || len(left) > 0 {
		t.Fatalf("the backup answered %d and left %v", answer.Code, left)
	}
	return answer.Body.Bytes()
}

func TestBackupDuringWritesHasAllThatCameBefore(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	must(t, count(s, 1))
	var writer sync.WaitGroup
	writer.Go(func() {
		for n := 2; n <= 30; n++ {
			if err := count(s, n); err != nil {
				t.Error(err)
			}
		}
	})
	backups := [][]byte{download(t, s), download(t, s)}
	writer.Wait()
	var last int
	for _, backup := range append(backups, download(t, s)) {
		dir := t.TempDir()
		_, err := Restore(bytes.NewReader(backup), dir)
		must(t, err)
		n := counted(t, dir)
		if n < last {
			t.Errorf("a later backup has %d, after one with %d", n, last)
		}
		last = n
	}
	if last != 30 {
		t.Errorf("the last backup has %d, want 30", last)
	}
}

func TestRestore(t *testing.T) {
	dir := t.TempDir()
	s := open(t, dir)
	original, err := Identity(s)
	must(t, err)
	must(t, count(s, 1))
	backup := download(t, s)
	must(t, count(s, 2))
	if _, err := Restore(bytes.NewReader(backup), dir); err == nil || !strings.Contains(err.Error(), "stop Skeg") {
		t.Errorf("restoring under a running store gave %v", err)
	}
	must(t, s.Close())

	path := filepath.Join(dir, store.FileName)
	for name, bad := range map[string][]byte{"empty": nil, "cut": backup[:len(backup)/2], "a web page": bytes.Repeat([]byte("<p>Log in</p>"), 5000)} {
		if _, err := Restore(bytes.NewReader(bad), dir); err == nil || !strings.Contains(err.Error(), "nothing was changed") {
			t.Errorf("restoring a backup that is %s gave %v", name, err)
		}
		if err := Save(bytes.NewReader(bad), path); err == nil {
			t.Errorf("saved a backup that is %s", name)
		}
	}
	if files, _ := os.ReadDir(dir); counted(t, dir) != 2 || len(files) != 1 {
		t.Fatalf("refused backups changed the folder: %v", files)
	}

	must(t, os.WriteFile(path, []byte("damaged"), 0o600))
	kept, err := Restore(bytes.NewReader(backup), dir)
	must(t, err)
	if old, _ := os.ReadFile(kept); string(old) != "damaged" || counted(t, dir) != 1 {
		t.Errorf("want the backup in place and the old file in %q, which has %q", kept, old)
	}
	s = open(t, dir)
	defer s.Close()
	if restored, err := Identity(s); err != nil || restored == original {
		t.Errorf("the restored store could take its original's Lease (error: %v)", err)
	}
}
