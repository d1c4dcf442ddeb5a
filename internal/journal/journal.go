package journal

import (
	"context"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/store"
)

const (
	entriesBucket = "journal"
	// rowsBucket repeats what the index needs of each entry, so that building it decodes none.
	rowsBucket  = "journal-rows"
	followBatch = 500
)

// Journal appends entries to the store and hands them to readers in order.
type Journal struct {
	store *store.Store

	indexMu sync.Mutex
	index   index

	mu    sync.Mutex
	grown chan struct{} // closed and replaced when entries are committed
}

// New opens the journal in a store.
func New(s *store.Store) *Journal { return &Journal{store: s, grown: make(chan struct{})} }

// Append adds an entry in the transaction of the change that it tells of, so
// that neither is stored without the other.
func (j *Journal) Append(tx *bolt.Tx, e Entry) error {
	entries, err := tx.CreateBucketIfNotExists([]byte(entriesBucket))
	if err != nil {
		return err
	}
	entries.FillPercent = 1 // keys only rise
	if e.Seq, err = entries.NextSequence(); err != nil {
		return err
	}
	if e.Time.IsZero() {
		e.Time = time.Now()
	}
	raw, err := json.Marshal(e)
	if err != nil {
		return err
	}
	rows, err := tx.CreateBucketIfNotExists([]byte(rowsBucket))
	if err != nil {
		return err
	}
	rows.FillPercent = 1
	tx.OnCommit(j.announce)
	key := seqKey(e.Seq)
	return errors.Join(entries.Put(key, raw), rows.Put(key, encodeRow(e)))
}

// Add stores an entry on its own, and returns once it is on disk.
func (j *Journal) Add(e Entry) error {
	return j.store.Write(func(tx *bolt.Tx) error { return j.Append(tx, e) })
}

// Last is the Seq of the newest entry.
func (j *Journal) Last() (seq uint64, err error) {
	err = j.store.View(func(tx *bolt.Tx) error {
		if entries := tx.Bucket([]byte(entriesBucket)); entries != nil {
			seq = entries.Sequence()
		}
		return nil
	})
	return seq, err
}

// After returns up to limit entries that follow seq, oldest first.
func (j *Journal) After(seq uint64, limit int) (found []Entry, err error) {
	err = j.store.View(func(tx *bolt.Tx) error {
		entries := tx.Bucket([]byte(entriesBucket))
		if entries == nil {
			return nil
		}
		c := entries.Cursor()
		for key, raw := c.Seek(seqKey(seq + 1)); key != nil && len(found) < limit; key, raw = c.Next() {
			e, err := decode(key, raw)
			if err != nil {
				return err
			}
			found = append(found, e)
		}
		return nil
	})
	return found, err
}

// Follow hands over the entries after seq, in batches, as they are committed.
// It returns when the context ends or handle fails.
func (j *Journal) Follow(ctx context.Context, seq uint64, handle func([]Entry) error) error {
	for ctx.Err() == nil {
		j.mu.Lock()
		grown := j.grown
		j.mu.Unlock()
		batch, err := j.After(seq, followBatch)
		if err != nil {
			return err
		}
		if len(batch) > 0 {
			if err := handle(batch); err != nil {
				return err
			}
			seq = batch[len(batch)-1].Seq
			continue
		}
		select {
		case <-grown:
		case <-ctx.Done():
		}
	}
	return nil
}

func (j *Journal) announce() {
	j.mu.Lock()
	defer j.mu.Unlock()
	close(j.grown)
	j.grown = make(chan struct{})
}

func decode(key, raw []byte) (e Entry, err error) {
	if err := json.Unmarshal(raw, &e); err != nil {
		return e, fmt.Errorf("reading journal entry %d: %w", binary.BigEndian.Uint64(key), err)
	}
	return e, nil
}

func seqKey(seq uint64) []byte { return binary.BigEndian.AppendUint64(nil, seq) }
