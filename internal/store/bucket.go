package store

import (
	"encoding/json"
	"fmt"

	bolt "go.etcd.io/bbolt"
)

// Get returns a value that is valid until the transaction ends, or nil.
func Get(tx *bolt.Tx, bucket, key string) []byte {
	if b := tx.Bucket([]byte(bucket)); b != nil {
		return b.Get([]byte(key))
	}
	return nil
}

// Put stores a value, making the bucket if need be.
func Put(tx *bolt.Tx, bucket, key string, value []byte) error {
	b, err := tx.CreateBucketIfNotExists([]byte(bucket))
	if err != nil {
		return err
	}
	return b.Put([]byte(key), value)
}

// Delete removes a key if it is there.
func Delete(tx *bolt.Tx, bucket, key string) error {
	if b := tx.Bucket([]byte(bucket)); b != nil {
		return b.Delete([]byte(key))
	}
	return nil
}

// Table is a bucket of JSON values of one type.
type Table[T any] string

// Get reads one value, or nil if there is none.
func (t Table[T]) Get(tx *bolt.Tx, key string) (*T, error) {
	raw := Get(tx, string(t), key)
	if raw == nil {
		return nil, nil
	}
	return t.decode(key, raw)
}

// Put stores one value.
func (t Table[T]) Put(tx *bolt.Tx, key string, value *T) error {
	raw, err := json.Marshal(value)
	if err != nil {
		return err
	}
	return Put(tx, string(t), key, raw)
}

// Delete removes one value.
func (t Table[T]) Delete(tx *bolt.Tx, key string) error { return Delete(tx, string(t), key) }

// Each visits every value in the order of the keys.
func (t Table[T]) Each(tx *bolt.Tx, visit func(key string, value *T) error) error {
	b := tx.Bucket([]byte(t))
	if b == nil {
		return nil
	}
	return b.ForEach(func(key, raw []byte) error {
		value, err := t.decode(string(key), raw)
		if err != nil {
			return err
		}
		return visit(string(key), value)
	})
}

func (t Table[T]) decode(key string, raw []byte) (*T, error) {
	value := new(T)
	if err := json.Unmarshal(raw, value); err != nil {
		return nil, fmt.Errorf("%s is damaged at %s %q: %w", FileName, string(t), key, err)
	}
	return value, nil
}
