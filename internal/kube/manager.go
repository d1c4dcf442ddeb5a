package kube

import (
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Manager is the field manager of Skeg's writes.
const Manager = "skeg"

// PatchOp is one step of a JSON Patch.
type PatchOp struct {
	Op    string          `json:"op"`
	Path  string          `json:"path"`
	Value json.RawMessage `json:"value,omitempty"`
}

// StringOp is a step whose value is a string.
func StringOp(op, path, value string) PatchOp {
	raw, _ := json.Marshal(value) // a string always encodes
	return PatchOp{Op: op, Path: path, Value: raw}
}

// Disown returns the JSON Patch that removes Skeg's entry from an object's
// managed fields, or nil if it has none. While the entry stands, a server-side
// apply of another image (Helm 4, kubectl) fails with a conflict.
func Disown(fields []metav1.ManagedFieldsEntry) []byte {
	i := slices.IndexFunc(fields, func(f metav1.ManagedFieldsEntry) bool { return f.Manager == Manager })
	if i < 0 {
		return nil
	}
	entry := fmt.Sprint("/metadata/managedFields/", i)
	remove := PatchOp{Op: "remove", Path: entry}
	if len(fields) == 1 {
		// The server takes an empty list to mean "no change", and one empty entry to mean "none".
		remove = PatchOp{Op: "replace", Path: entry, Value: json.RawMessage("{}")}
	}
	patch, _ := json.Marshal([]PatchOp{StringOp("test", entry+"/manager", Manager), remove}) // valid by construction
	return patch
}
