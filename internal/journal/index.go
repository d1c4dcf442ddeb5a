package journal

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"time"

	bolt "go.etcd.io/bbolt"

	"github.com/skeg-sh/skeg/internal/target"
)

const secondsPerDay = 24 * 60 * 60

// index finds entries without reading them. It lives in memory and catches up
// when it is asked, so an append pays nothing for it and writes only to the end
// of the file's trees.
type index struct {
	// first is the Seq at position 0. Seqs have no gaps, as only the oldest entries are pruned.
	first uint64
	// times is the latest time up to each position, so it never falls.
	times []int64
	lists map[scope]postings
	// days counts by namespace, and for all of them under "".
	days    map[string]map[dayAction]int
	targets map[target.ID]struct{}
}

// scope is a place (a target's id, a namespace, or "" for all) and a person ("" for anyone).
type scope struct{ place, person string }

// postings holds the rising positions of a scope's entries, for each action.
type postings []posting

type posting struct {
	action    Action
	positions []uint32
}

type dayAction struct {
	day    int64
	action Action
}

func encodeRow(e Entry) []byte {
	row := binary.BigEndian.AppendUint64(nil, uint64(e.Time.UnixNano()))
	return append(row, strings.Join([]string{string(e.Action), string(e.Target), e.Actor, e.Voter}, "\x00")...)
}

func rowTime(row []byte) int64 { return int64(binary.BigEndian.Uint64(row)) }

// indexed runs read with an index of exactly the entries that tx sees.
func (j *Journal) indexed(read func(*bolt.Tx, *index) error) error {
	j.indexMu.Lock()
	defer j.indexMu.Unlock()
	return j.store.View(func(tx *bolt.Tx) error {
		if rows := tx.Bucket([]byte(rowsBucket)); rows != nil {
			if err := j.index.catchUp(rows.Cursor()); err != nil {
				return err
			}
		}
		return read(tx, &j.index)
	})
}

func (x *index) catchUp(rows *bolt.Cursor) error {
	oldest, _ := rows.First()
	if oldest == nil {
		*x = index{}
		return nil
	}
	if first := binary.BigEndian.Uint64(oldest); first != x.first {
		*x = index{first: first, lists: map[scope]postings{}, days: map[string]map[dayAction]int{}, targets: map[target.ID]struct{}{}}
	}
	for key, row := rows.Seek(seqKey(x.first + uint64(len(x.times)))); key != nil; key, row = rows.Next() {
		fields := strings.SplitN(string(row[min(8, len(row)):]), "\x00", 4)
		if len(fields) < 4 {
			return fmt.Errorf("journal entry %d is damaged", binary.BigEndian.Uint64(key))
		}
		x.add(rowTime(row), Action(fields[0]), target.ID(fields[1]), strings.ToLower(fields[2]), strings.ToLower(fields[3]))
	}
	return nil
}

func (x *index) add(nanos int64, action Action, id target.ID, actor, voter string) {
	position, latest := uint32(len(x.times)), nanos
	if position > 0 {
		latest = max(nanos, x.times[position-1])
	}
	x.times = append(x.times, latest)
	x.targets[id] = struct{}{}

	people := []string{"", actor, voter}
	slices.Sort(people)
	places := slices.Compact([]string{"", id.Namespace(), string(id)})
	for _, person := range slices.Compact(people) {
		for _, place := range places {
			x.post(scope{place, person}, action, position)
		}
	}
	for _, namespace := range slices.Compact([]string{"", id.Namespace()}) {
		if x.days[namespace] == nil {
			x.days[namespace] = map[dayAction]int{}
		}
		x.days[namespace][dayAction{nanos / int64(time.Second) / secondsPerDay, action}]++
	}
}

func (x *index) post(s scope, action Action, position uint32) {
	lists := x.lists[s]
	for i := range lists {
		if lists[i].action == action {
			lists[i].positions = append(lists[i].positions, position)
			return
		}
	}
	x.lists[s] = append(lists, posting{action, []uint32{position}})
}

// union is a set of positions, as rising lists that share none.
type union [][]uint32

// within keeps the positions from low up to, but not including, high.
func (u union) within(low, high uint32) (kept union) {
	for _, list := range u {
		from, _ := slices.BinarySearch(list, low)
		to, _ := slices.BinarySearch(list, high)
		if from < to {
			kept = append(kept, list[from:to])
		}
	}
	return kept
}

// from counts the positions that are at least low.
func (u union) from(low uint32) (n int) {
	for _, list := range u {
		at, _ := slices.BinarySearch(list, low)
		n += len(list) - at
	}
	return n
}
