package store

import (
	"crypto/rand"
	"errors"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	bolt "go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"
)

const (
	// FileName is the store's name in the data folder.
	FileName = "skeg.db"
	// Format rises when a release stores something that an earlier one would misread.
	Format = 1

	metaBucket  = "meta"
	formatKey   = "format"
	lockTimeout = 5 * time.Second
)

// Open opens or creates the store in a folder. A file that is damaged, or of a
// newer format, is refused and left as it is.
func Open(dir string, log *slog.Logger) (*Store, error) {
	path := filepath.Join(dir, FileName)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("making the data folder (set XDG_DATA_HOME to a writable one): %w", err)
	}
	if info, err := os.Stat(path); err == nil && info.Size() > 0 {
		if err := Verify(path); err != nil {
			return nil, err
		}
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{Timeout: lockTimeout, FreelistType: bolt.FreelistMapType})
	if err != nil {
		return nil, fmt.Errorf("opening %s: %w", path, err)
	}
	db.AllocSize = 1 << 20 // grow in small steps, so that a small volume can be used to its end
	s := &Store{
		db: db, log: log,
		urgent: make(chan struct{}, 1), pending: make(chan struct{}, 1),
		closing: make(chan struct{}), closed: make(chan struct{}),
	}
	go s.run()
	if _, err := s.once(formatKey, strconv.Itoa(Format)); err != nil {
		_ = s.Close() // it would only repeat err
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return s, nil
}

// Verify reads a whole store file, and says why this release cannot use it.
func Verify(path string) (err error) {
	damaged := func(cause any) error {
		return fmt.Errorf("%s is damaged (%v): restore a backup, or move the file away to start empty", path, cause)
	}
	// bbolt panics on a bad page, and faults on one that lies past the end of the file.
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil {
			err = damaged(cause)
		}
	}()
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	db, err := bolt.Open(path, 0o600, &bolt.Options{ReadOnly: true, PreLoadFreelist: true, Timeout: lockTimeout})
	switch {
	case errors.Is(err, bolterrors.ErrTimeout):
		return fmt.Errorf("%s is in use by another process", path)
	case errors.Is(err, os.ErrPermission):
		return err
	case err != nil:
		return damaged(err)
	}
	defer db.Close()
	return db.View(func(tx *bolt.Tx) error {
		if tx.Size() > info.Size() {
			return damaged("it is cut short")
		}
		if err := readable(tx); err != nil {
			return damaged(err)
		}
		var first error
		for err := range tx.Check() {
			if first == nil {
				first = damaged(err)
			}
		}
		if name, _ := tx.Cursor().First(); first != nil || name == nil {
			return first
		}
		format, err := strconv.Atoi(string(Get(tx, metaBucket, formatKey)))
		if err != nil {
			return fmt.Errorf("%s is not a Skeg store: move it away, or use another data folder", path)
		}
		if format > Format {
			return fmt.Errorf("%s has format %d, and this release reads up to %d: run the newer Skeg that wrote it, or restore a backup", path, format, Format)
		}
		return nil
	})
}

// readable touches all that Tx.Check will. That runs on a goroutine of its
// own, where a fault or a page of absurd length would end the process.
func readable(tx *bolt.Tx) error {
	pages := int(tx.Size()) / tx.DB().Info().PageSize
	for id := 2; id < pages; id++ { // after the two meta pages
		page, err := tx.Page(id)
		if err != nil {
			return err
		}
		if page.Type == "free" {
			continue
		}
		if id += page.OverflowCount; id >= pages {
			return fmt.Errorf("page %d reaches past the end", page.ID)
		}
	}
	return tx.ForEach(func(_ []byte, b *bolt.Bucket) error {
		return b.ForEach(func(key, value []byte) error {
			crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value) // reads every byte
			return nil
		})
	})
}

// Random returns the secret value kept under a name, which it makes on first use.
func (s *Store) Random(name string) (string, error) {
	return s.once("random/"+name, rand.Text()+rand.Text())
}

// once stores a value unless the key has one, and returns the one that stands.
func (s *Store) once(key, value string) (stored string, err error) {
	err = s.View(func(tx *bolt.Tx) error { stored = string(Get(tx, metaBucket, key)); return nil })
	if err != nil || stored != "" {
		return stored, err
	}
	err = s.Write(func(tx *bolt.Tx) error {
		if stored = string(Get(tx, metaBucket, key)); stored != "" {
			return nil
		}
		stored = value
		return Put(tx, metaBucket, key, []byte(value))
	})
	return stored, err
}
