package yamledit

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// Edit is one change to the File that its node came from.
type Edit struct {
	node   *Node
	keys   []string
	value  *Node // what to put there, or to append; nil to remove
	append bool
}

// Pair is an entry of a new mapping.
type Pair struct{ Key, Value string }

func scalar(value string) *Node { return &Node{kind: yaml.ScalarNode, value: value} }

// Set makes the value under the keys, or with no keys the node itself, this
// string. Missing keys are added at the end of their mapping.
func Set(n *Node, value string, keys ...string) Edit {
	return Edit{node: n, keys: keys, value: scalar(value)}
}

// Enable is Set for the boolean true.
func Enable(n *Node, keys ...string) Edit {
	return Edit{node: n, keys: keys, value: &Node{kind: yaml.ScalarNode, value: "true", style: yaml.TaggedStyle}}
}

// Append adds a mapping to the sequence under a key, which is added if it is missing.
func Append(n *Node, key string, pairs ...Pair) Edit {
	item := &Node{kind: yaml.MappingNode}
	for _, pair := range pairs {
		item.children = append(item.children, scalar(pair.Key), scalar(pair.Value))
	}
	return Edit{node: n, keys: []string{key}, value: item, append: true}
}

// Remove takes an item out of its sequence, or a value out of its mapping. It must not be the only one.
func Remove(n *Node) Edit { return Edit{node: n} }

// Apply returns the file with the edits made.
func (f *File) Apply(edits ...Edit) (*File, error) {
	// Removals go last, and from the back, so that the other nodes keep their places.
	edits = slices.Clone(edits)
	slices.SortStableFunc(edits, func(a, b Edit) int { return cmp.Compare(a.turn(), b.turn()) })
	edited := &File{prefix: f.prefix, docs: slices.Clone(f.docs)}
	for _, edit := range edits {
		doc := edited.docs[edit.node.doc.index]
		node, err := doc.find(edit.node)
		if err == nil {
			edited.docs[doc.index], err = edit.at(node).apply()
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", f.Line(edit.node), err)
		}
	}
	return edited, nil
}

func (e Edit) turn() int {
	if e.value != nil {
		return -1
	}
	return len(e.node.doc.text) - e.node.start
}

// find returns the node that stands where n stood in an earlier version of the document.
func (d *document) find(n *Node) (*Node, error) {
	if n.parent == nil {
		return d.root, nil
	}
	parent, err := d.find(n.parent)
	switch {
	case err != nil:
		return nil, err
	case parent.IsScalar():
		return parent.Embedded()
	case n.index >= len(parent.children):
		return nil, errors.New("the value was removed by another edit")
	}
	return parent.children[n.index], nil
}

// at restates the edit from n, past the keys that exist, with the missing ones wrapped around the value.
func (e Edit) at(n *Node) Edit {
	keys := e.keys
	for len(keys) > 0 && n.Get(keys[0]) != nil {
		n, keys = n.Get(keys[0]), keys[1:]
	}
	value := e.value
	if e.append {
		value = &Node{kind: yaml.SequenceNode, children: []*Node{value}}
	}
	for _, key := range slices.Backward(keys) {
		value = &Node{kind: yaml.MappingNode, children: []*Node{scalar(key), value}}
	}
	return Edit{node: n, value: value}
}

func (e Edit) apply() (*document, error) {
	n, changed, meant := e.node, e.node, e.value
	var text string
	var err error
	switch {
	case e.value == nil:
		if changed = n.parent; changed == nil || changed.IsScalar() {
			return nil, errors.New("a whole document cannot be removed")
		}
		first := n.index
		if changed.IsMap() {
			first--
		}
		meant = &Node{kind: changed.kind, children: slices.Concat(changed.children[:first], changed.children[n.index+1:])}
		text, err = changed.without(first, n.index)
	case e.value.IsScalar() && n.IsScalar():
		if !n.null && n.value == e.value.value {
			return n.doc, nil
		}
		text, err = n.replaced(e.value)
	case n.null:
		text, err = n.filled(e.value)
	case n.kind == e.value.kind:
		meant = &Node{kind: n.kind, children: slices.Concat(n.children, e.value.children)}
		text, err = n.extended(e.value)
	default:
		err = errors.New("the value there is of another kind")
	}
	if err != nil {
		return nil, err
	}
	doc, err := parseDocument(text, n.doc.index)
	if err != nil || len(split(text)) > len(split(n.doc.text)) || !same(n.doc.root, doc.root, changed, meant) {
		return nil, errLayout
	}
	return doc, nil
}

// same reports whether got is old with nothing changed, but for meant in the place of changed.
func same(old, got, changed, meant *Node) bool {
	if old == changed {
		return same(meant, got, nil, nil)
	}
	for inner := changed; inner != nil && old.IsScalar(); inner = inner.parent {
		if inner.parent == old {
			embedded, err := got.Embedded()
			return err == nil && same(inner, embedded, changed, meant)
		}
	}
	return old.kind == got.kind && old.value == got.value && old.null == got.null &&
		slices.EqualFunc(old.children, got.children, func(a, b *Node) bool { return same(a, b, changed, meant) })
}

func (d *document) splice(from, to int, text string) string {
	return d.text[:from] + text + d.text[to:]
}

// replaced is the document's text with a scalar's token changed.
func (n *Node) replaced(value *Node) (string, error) {
	from, to, err := n.span()
	switch {
	case err != nil:
		return "", err
	case n.isBlockScalar():
		return n.doc.splice(from, to, value.value), nil
	case n.blank():
		return n.doc.splice(from, to, " "+value.inline(n.style)), nil
	}
	return n.doc.splice(from, to, value.inline(n.style)), nil
}

// filled is the document's text with a collection in the place of a null.
func (n *Node) filled(value *Node) (string, error) {
	if n.parent.isFlow() {
		return n.replaced(value)
	}
	from, to, err := n.span()
	if err != nil {
		return "", err
	}
	indent, at := 0, n.limit
	if n.parent != nil {
		if n.parent.IsScalar() {
			return "", errLayout
		}
		indent, at = n.parent.column()+2, n.after()
	}
	text := n.doc.withLines(at, value.block(indent))
	if !n.blank() {
		text = strings.TrimRight(text[:from], " ") + text[to:]
	}
	return text, nil
}

// extended is the document's text with more entries at the end of a collection.
func (n *Node) extended(more *Node) (string, error) {
	if !n.isFlow() {
		return n.doc.withLines(n.after(), more.block(n.column())), nil
	}
	at, err := n.lastInFlow()
	if err != nil {
		return "", err
	}
	// Quotes keep a JSON file JSON.
	text := more.inline(yaml.DoubleQuotedStyle)
	text = text[1 : len(text)-1]
	if len(n.children) > 0 {
		text = ", " + text
	}
	return n.doc.splice(at, at, text), nil
}

// without is the document's text less a collection's children from first to last.
func (n *Node) without(first, last int) (string, error) {
	text, head, tail := n.doc.text, n.children[first], n.children[last]
	if len(n.children) == last-first+1 {
		return "", errors.New("the only entry cannot be removed")
	}
	if n.isFlow() {
		if first == 0 {
			return n.doc.splice(head.start, n.children[last+1].start, ""), nil
		}
		_, from, fromErr := n.children[first-1].span()
		_, to, toErr := tail.span()
		if err := cmp.Or(fromErr, toErr); err != nil {
			return "", err
		}
		return n.doc.splice(from, to, ""), nil
	}
	from := lineStart(text, head.start)
	if n.IsMap() && strings.TrimSpace(text[from:head.start]) != "" {
		// The key shares its line with a dash, which the next key takes over.
		return n.doc.splice(head.start, n.children[min(last+1, len(n.children)-1)].start, ""), nil
	}
	return n.doc.splice(from, max(from, tail.after()), ""), nil
}

// withLines inserts lines with the document's own line ends. A text with no final line end gets none.
func (d *document) withLines(at int, lines []string) string {
	eol := "\n"
	if strings.Contains(d.text, "\r\n") {
		eol = "\r\n"
	}
	if at > 0 && d.text[at-1] != '\n' {
		return d.splice(at, at, eol+strings.Join(lines, eol))
	}
	return d.splice(at, at, strings.Join(lines, eol)+eol)
}

// inline writes a new node on one line.
func (n *Node) inline(style yaml.Style) string {
	if n.style == yaml.TaggedStyle {
		return n.value
	}
	if n.IsScalar() {
		return quote(n.value, style)
	}
	var parts []string
	for i, child := range n.children {
		if text := child.inline(yaml.DoubleQuotedStyle); n.IsMap() && i%2 == 1 {
			parts[len(parts)-1] += ": " + text
		} else {
			parts = append(parts, text)
		}
	}
	if n.IsMap() {
		return "{" + strings.Join(parts, ", ") + "}"
	}
	return "[" + strings.Join(parts, ", ") + "]"
}

// block writes a new collection as lines.
func (n *Node) block(indent int) []string {
	var lines []string
	pad := strings.Repeat(" ", indent)
	for _, item := range n.Items() {
		entry := item.block(indent + 2)
		entry[0] = pad + "- " + entry[0][indent+2:]
		lines = append(lines, entry...)
	}
	for key, value := range n.Pairs() {
		if head := pad + quote(key, 0) + ":"; value.IsScalar() {
			lines = append(lines, head+" "+value.inline(0))
		} else {
			lines = append(append(lines, head), value.block(indent+2)...)
		}
	}
	return lines
}
