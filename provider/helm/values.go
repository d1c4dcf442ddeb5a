package helm

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// values is a tree of Helm values, with numbers as json.Number so that they are
// written back digit for digit. Trees share branches, so none is ever changed.
type values = map[string]any

func decodeValues(raw json.RawMessage) (tree values, err error) {
	if len(raw) > 0 {
		decoder := json.NewDecoder(bytes.NewReader(raw))
		decoder.UseNumber()
		err = decoder.Decode(&tree)
	}
	return tree, err
}

// overlay is what templates see: maps merge, all else replaces, and null removes.
// Helm's own function for this logs the values that clash.
func overlay(defaults, user values) values {
	merged := values{}
	maps.Copy(merged, defaults)
	for key, value := range user {
		switch value := value.(type) {
		case nil:
			delete(merged, key)
		case values:
			below, _ := merged[key].(values)
			merged[key] = overlay(below, value)
		default:
			merged[key] = value
		}
	}
	return merged
}

// valuePath leads into values by keys and list indexes.
type valuePath []string

var (
	pathStep   = regexp.MustCompile(`(?:\\.|[^.\[\]])+`)
	identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)
)

// parsePath reads a.b, a[0].b and a.0.b. As in helm --set, `\.` is a dot within a key.
func parsePath(text string) valuePath {
	path := pathStep.FindAllString(strings.TrimPrefix(text, ".Values."), -1)
	for i, step := range path {
		path[i] = strings.ReplaceAll(step, `\.`, ".")
	}
	return path
}

func (p valuePath) leaf() string      { return p[len(p)-1] }
func (p valuePath) parent() valuePath { return p[:len(p)-1] }
func (p valuePath) String() string    { return strings.Join(p, ".") }

func (p valuePath) startsWith(prefix valuePath) bool {
	return len(p) >= len(prefix) && slices.Equal(p[:len(prefix)], prefix)
}

// get returns nil where the path leads nowhere.
func (p valuePath) get(tree any) any {
	for _, step := range p {
		tree = child(tree, step)
	}
	return tree
}

func child(node any, step string) any {
	switch node := node.(type) {
	case values:
		return node[step]
	case []any:
		if i, ok := index(node, step); ok {
			return node[i]
		}
	}
	return nil
}

func index(list []any, step string) (int, bool) {
	i, err := strconv.Atoi(step)
	return i, err == nil && i >= 0 && i < len(list)
}

// text is the string or number at the path, or empty.
func (p valuePath) text(tree any) string {
	switch value := p.get(tree).(type) {
	case string:
		return strings.TrimSpace(value)
	case json.Number:
		return value.String()
	}
	return ""
}

// set returns the user's values with one more. A user's list replaces the
// chart's whole, so a list on the way is first copied from the effective values.
func (p valuePath) set(user, effective any, value string) any {
	if len(p) == 0 {
		return value
	}
	if list, ok := effective.([]any); ok {
		if own, ok := user.([]any); ok {
			list = own
		}
		list = slices.Clone(list)
		if i, ok := index(list, p[0]); ok {
			list[i] = p[1:].set(list[i], list[i], value)
		}
		return list
	}
	own, _ := user.(values)
	table := values{}
	maps.Copy(table, own)
	table[p[0]] = p[1:].set(own[p[0]], child(effective, p[0]), value)
	return table
}

// switchedOff reports whether a table on the path says enabled: false, as charts do for optional parts.
func (p valuePath) switchedOff(tree any) bool {
	for _, step := range p {
		if tree = child(tree, step); child(tree, "enabled") == false {
			return true
		}
	}
	return false
}

// expression is how a template reads the path.
func (p valuePath) expression() string {
	if !slices.ContainsFunc(p, func(step string) bool { return !identifier.MatchString(step) }) {
		return ".Values." + p.String()
	}
	text := "(index .Values"
	for _, step := range p {
		if _, err := strconv.Atoi(step); err != nil {
			step = strconv.Quote(step)
		}
		text += " " + step
	}
	return text + ")"
}

// readIn reports whether a template's text reads the path, or passes its table on as to a library chart.
func (p valuePath) readIn(text []byte) bool {
	paths := regexp.QuoteMeta(p.expression())
	if len(p) > 1 {
		paths += "|" + regexp.QuoteMeta(p.parent().expression())
	}
	reads, _ := regexp.Match(`(`+paths+`)[^\w.]`, text) // an error is no match
	return reads
}

// pathsTo lists the paths at which a text stands.
func pathsTo(text string, node any, at valuePath) (paths []valuePath) {
	switch node := node.(type) {
	case string:
		if node == text {
			return []valuePath{slices.Clone(at)}
		}
	case values:
		for _, key := range slices.Sorted(maps.Keys(node)) {
			paths = append(paths, pathsTo(text, node[key], append(at, key))...)
		}
	case []any:
		for i, item := range node {
			paths = append(paths, pathsTo(text, item, append(at, fmt.Sprint(i)))...)
		}
	}
	return paths
}
