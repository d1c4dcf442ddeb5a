package journal

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/backoff"
	"github.com/skeg-sh/skeg/internal/settings"
)

const (
	pruneEvery = time.Hour
	// pruneBatch keeps each commit short, as votes share it.
	pruneBatch = 2000
	minEntries = 1000
)

// Config holds the settings of the retention.
type Config struct {
	Age     string `env:"JOURNAL_RETENTION" envDefault:"90d"`
	Entries uint64 `env:"JOURNAL_MAX_ENTRIES" envDefault:"200000"`
}

// Retention reads the settings. It refuses limits so low that they may have been
// meant as none, or would remove entries before the notifications have read them.
func (c Config) Retention() (Retention, error) {
	age, err := settings.ParseDuration(c.Age)
	if err != nil || age < 24*time.Hour {
		return Retention{}, fmt.Errorf("JOURNAL_RETENTION is %q: use a duration of a day or more, such as 90d", c.Age)
	}
	if c.Entries < minEntries {
		return Retention{}, fmt.Errorf("JOURNAL_MAX_ENTRIES is %d: use %d or more", c.Entries, minEntries)
	}
	return Retention{age, c.Entries}, nil
}

// Retention says how much history is kept. An entry goes when either limit is passed.
type Retention struct {
	Age     time.Duration
	Entries uint64
}

// Retain prunes now and every hour, until the context ends.
func (j *Journal) Retain(ctx context.Context, keep Retention, log *slog.Logger) {
	for {
		if err := j.Prune(ctx, keep, time.Now()); err != nil {
			log.Error("old history could not be removed", "error", err)
		}
		if !backoff.Sleep(ctx, pruneEvery) {
			return
		}
	}
}

// Prune removes the oldest entries that are past the retention.
func (j *Journal) Prune(ctx context.Context, keep Retention, now time.Time) error {
	for ctx.Err() == nil {
		var keys [][]byte
		if err := j.store.View(func(tx *bolt.Tx) error { keys = outdated(tx, keep, now); return nil }); err != nil || len(keys) == 0 {
			return err
		}
		err := j.store.Write(func(tx *bolt.Tx) error {
			entries, rows := tx.Bucket([]byte(entriesBucket)), tx.Bucket([]byte(rowsBucket))
			for _, key := range keys {
				if err := errors.Join(entries.Delete(key), rows.Delete(key)); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

func outdated(tx *bolt.Tx, keep Retention, now time.Time) (keys [][]byte) {
	rows := tx.Bucket([]byte(rowsBucket))
	if rows == nil {
		return nil
	}
	last, cutoff := tx.Bucket([]byte(entriesBucket)).Sequence(), now.Add(-keep.Age)
	c := rows.Cursor()
	for key, row := c.First(); key != nil && len(keys) < pruneBatch; key, row = c.Next() {
		if last-binary.BigEndian.Uint64(key) < keep.Entries && !time.Unix(0, rowTime(row)).Before(cutoff) {
			break
		}
		keys = append(keys, slices.Clone(key))
	}
	return keys
}
