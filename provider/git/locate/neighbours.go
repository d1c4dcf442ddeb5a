package locate

import (
	"fmt"
	"maps"
	"slices"
	"strings"
)

// gateKeys are the settings, in lower case, that make a workload wait.
var gateKeys = []string{"approvals", "approvers", "mode", "paused", "window", "minage", "after", "soak", "verifykey"}

// gates reads those settings, and a policy of never, as far as the files show them.
func (o *object) gates() map[string]string {
	gates := map[string]string{}
	for _, field := range []string{"labels", "annotations"} {
		for _, metadata := range o.metadata {
			for key, value := range metadata.Get(field).Pairs() {
				key, text := strings.ToLower(key), strings.ToLower(strings.TrimSpace(value.Text()))
				name, ours := strings.CutPrefix(key, "keel.sh/")
				if delete(gates, key); ours && (slices.Contains(gateKeys, name) && !slices.Contains([]string{"", "0", "false"}, text) || name == "policy" && text == "never") {
					gates[key] = text
				}
			}
		}
	}
	return gates
}

// gatedNeighbour refuses an entry that would take another workload past a gate which this one has not been through.
func gatedNeighbour(objects []*object, o *object, e *entry) error {
	passed := o.gates()
	for _, other := range objects {
		if !slices.ContainsFunc(other.uses, func(u *use) bool { return u.entry == e }) {
			continue
		}
		gates := other.gates()
		for _, key := range slices.Sorted(maps.Keys(gates)) {
			if gates[key] != passed[key] {
				return fmt.Errorf("the entry at %s would also move %s %s, past its %s; give both the same setting, or each its own patch", e.at, other.kind, other.name(), key)
			}
		}
	}
	return nil
}
