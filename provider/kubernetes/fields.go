package kubernetes

import (
	"encoding/json"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/skeg-sh/skeg/internal/target"
)

// fieldSet is a tree of managed fields.
type fieldSet map[string]fieldSet

type fieldSets []fieldSet

// appliedFields returns the fields that manifests own, as opposed to people.
func appliedFields(entries []metav1.ManagedFieldsEntry) (sets fieldSets) {
	for _, entry := range entries {
		manifest := entry.Operation == metav1.ManagedFieldsOperationApply || entry.Manager == "kubectl-client-side-apply" || entry.Manager == "helm"
		var set fieldSet
		if manifest && entry.FieldsV1 != nil && json.Unmarshal(entry.FieldsV1.GetRawBytes(), &set) == nil {
			sets = append(sets, set)
		}
	}
	return sets
}

// ownImage reports whether one of the sets holds a slot's image.
func (sets fieldSets) ownImage(workload target.Kind, slot target.SlotKind, name string) bool {
	return slices.ContainsFunc(sets, func(set fieldSet) bool {
		list, field := imagePath(slot)
		for _, step := range append(podPath(workload), list) {
			set = set["f:"+step]
		}
		if set != nil && len(set) == 0 {
			return true // a custom resource's list is owned whole
		}
		set = set[`k:{"name":"`+name+`"}`]
		for _, step := range field {
			set = set["f:"+step]
		}
		return set != nil
	})
}
