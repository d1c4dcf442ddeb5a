package operate

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/skeg-sh/skeg/internal/store"
)

// BackupPath is the route that serves a backup.
const BackupPath = "/v1/backup"

// A restored store has a new value here, so that it cannot pass for its original.
const restoreBucket, restoreKey = "operate", "restore"

// Identity is a store's name as a holder of Leases.
func Identity(s *store.Store) (string, error) {
	name := "lease"
	if err := s.View(func(tx *bolt.Tx) error { name += string(store.Get(tx, restoreBucket, restoreKey)); return nil }); err != nil {
		return "", err
	}
	return s.Random(name)
}

// BackupHandler serves a consistent copy of the store. The copy is made in dir
// first: a slow download would otherwise keep the store from growing.
func BackupHandler(s *store.Store, dir string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		file, err := snapshot(s, dir)
		if err != nil {
			http.Error(w, "cannot copy the store: "+err.Error(), http.StatusInternalServerError)
			return
		}
		defer file.Close()
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(time.Hour)) // at worst, the server's own applies
		w.Header().Set("Content-Type", "application/octet-stream")
		w.Header().Set("Content-Disposition", `attachment; filename="`+store.FileName+`"`)
		w.Header().Set("Cache-Control", "no-store")
		r.Header.Del("Range") // each request makes a new copy, so parts would not fit together
		http.ServeContent(w, r, "", time.Time{}, file)
	})
}

// snapshot returns a copy that has no name, and so takes no room once closed.
func snapshot(s *store.Store, dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "backup-")
	if err != nil {
		return nil, err
	}
	if err := errors.Join(os.Remove(file.Name()), s.Backup(file)); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}

// Save writes a backup to a file, which it replaces only with a whole and sound one.
func Save(backup io.Reader, path string) error {
	staged, err := stage(backup, filepath.Dir(path))
	if err != nil {
		return err
	}
	defer os.RemoveAll(filepath.Dir(staged))
	return os.Rename(staged, path)
}

// Restore makes a backup the store of a data folder. It returns where the store
// that was there is kept, or "".
func Restore(backup io.Reader, dir string) (kept string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	staged, err := stage(backup, dir)
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(filepath.Dir(staged))
	if err := markRestored(filepath.Dir(staged)); err != nil {
		return "", err
	}
	path := filepath.Join(dir, store.FileName)
	if _, err := os.Stat(path); err == nil {
		if inUse(path) {
			return "", fmt.Errorf("%s is in use: stop Skeg, then restore", path)
		}
		kept = path + ".before-" + time.Now().UTC().Format("20060102T150405.000Z")
		if err := os.Rename(path, kept); err != nil {
			return "", err
		}
	}
	return kept, os.Rename(staged, path)
}

// stage writes a backup into a new folder under dir, and verifies it.
func stage(backup io.Reader, dir string) (path string, err error) {
	folder, err := os.MkdirTemp(dir, ".staged-")
	if err != nil {
		return "", err
	}
	defer func() {
		if err != nil {
			os.RemoveAll(folder)
		}
	}()
	path = filepath.Join(folder, store.FileName)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY, 0o600)
	if err != nil {
		return "", err
	}
	size, err := io.Copy(file, backup)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return "", fmt.Errorf("copying the backup: %w", err)
	}
	if size == 0 {
		return "", errors.New("the backup is empty, so nothing was changed")
	}
	if err := store.Verify(path); err != nil {
		return "", fmt.Errorf("the backup is unusable, so nothing was changed: %w", err)
	}
	return path, nil
}

func markRestored(dir string) error {
	s, err := store.Open(dir, slog.New(slog.DiscardHandler))
	if err != nil {
		return err
	}
	err = s.Write(func(tx *bolt.Tx) error { return store.Put(tx, restoreBucket, restoreKey, []byte(rand.Text())) })
	return errors.Join(err, s.Close())
}

// inUse tries the file's lock. A damaged file fails in other ways, and may be replaced.
func inUse(path string) bool {
	db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true, Timeout: 200 * time.Millisecond})
	if err == nil {
		db.Close()
	}
	return errors.Is(err, bolterrors.ErrTimeout)
}
