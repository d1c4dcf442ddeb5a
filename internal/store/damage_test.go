package store

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	bolt "go.etcd.io/bbolt"
)

func TestADamagedPageIsNamedAndNeverCrashes(t *testing.T) {
	s := open(t, t.TempDir())
	defer s.Close()
	// Large values, some of them replaced, make overflow pages both in use and free.
	for _, count := range []int{100, 30} {
		check(t, s.Write(func(tx *bolt.Tx) error {
			for i := range count {
				check(t, Put(tx, "b", fmt.Sprint(i), bytes.Repeat([]byte{0xff}, i*i)))
			}
			return nil
		}))
	}
	var good bytes.Buffer
	check(t, s.Backup(&good))
	path := filepath.Join(t.TempDir(), FileName)
	check(t, os.WriteFile(path, good.Bytes(), 0o600))
	check(t, Verify(path))

	random, pageSize, refused := rand.NewChaCha8([32]byte{}), os.Getpagesize(), 0
	for page := 2; page < good.Len()/pageSize; page++ {
		for _, offset := range []int{12, 16} { // the page's length, and its first element
			bad := bytes.Clone(good.Bytes())
			_, _ = random.Read(bad[page*pageSize+offset:][:16]) // it never fails
			check(t, os.WriteFile(path, bad, 0o600))
			if err := Verify(path); err != nil {
				if refused++; !strings.Contains(err.Error(), path+" is damaged") {
					t.Errorf("page %d: %v", page, err)
				}
			}
		}
	}
	if refused == 0 {
		t.Error("no damage was found")
	}
}
