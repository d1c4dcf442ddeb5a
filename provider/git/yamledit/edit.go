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

// Spot is what an edit changes: a value, or what is to be added under one.
type Spot struct {
	Node *Node
	Key  string
}

// Spot is equal for edits that compete. A new item of a sequence goes by its first value.
func (e Edit) Spot() Spot {
	n, keys := e.node.descend(e.keys)
	switch {
	case e.value == nil:
		keys = []string{"-"}
	case e.append:
		keys = append(slices.Clip(keys), e.value.children[1].value)
	}
	return Spot{n, strings.Join(keys, "\n")}
}

// Agrees reports whether two edits of one Spot put the same there.
func (e Edit) Agrees(other Edit) bool {
	return e.value == other.value || e.value != nil && other.value != nil && same(e.value, other.value, nil)
}

// Changes reports whether the edit would change anything, or why it cannot be made.
// It parses nothing, so Apply may still refuse.
func (e Edit) Changes() (bool, error) {
	c, err := e.at(e.node).prepare()
	return c != nil, err
}

// Apply returns the file with the edits made. Each document is parsed once, however many values are set in it.
func (f *File) Apply(edits ...Edit) (*File, error) {
	edited := &File{prefix: f.prefix, docs: slices.Clone(f.docs)}
	var removals []*Node
	sets, byNode := map[*document][]*Edit{}, map[*Node]*Edit{}
	for _, e := range edits {
		if e.value == nil {
			removals = append(removals, e.node)
		} else if e = e.at(e.node); byNode[e.node] != nil {
			byNode[e.node].value = joined(byNode[e.node].value, e.value)
		} else {
			byNode[e.node], sets[e.node.doc] = &e, append(sets[e.node.doc], &e)
		}
	}
	var err error
	for doc, edits := range sets {
		if edited.docs[doc.index], err = doc.with(edits...); err != nil {
			return nil, fmt.Errorf("line %d: %w", f.Line(edits[0].node), err)
		}
	}
	// Removals go last, and from the back, so that the other nodes keep their places.
	slices.SortFunc(removals, func(a, b *Node) int { return cmp.Or(a.doc.index-b.doc.index, b.start-a.start) })
	for _, old := range slices.Compact(removals) {
		doc := edited.docs[old.doc.index]
		n, err := doc.find(old)
		if err == nil {
			edited.docs[doc.index], err = doc.with(&Edit{node: n})
		}
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", f.Line(old), err)
		}
	}
	return edited, nil
}

// joined adds one new value to another. Of two scalars the second wins.
func joined(first, second *Node) *Node {
	if first.IsScalar() || first.kind != second.kind {
		return second
	}
	if first.IsMap() {
		for i := 0; i < len(first.children); i += 2 {
			if first.children[i].value == second.children[0].value {
				first.children[i+1] = joined(first.children[i+1], second.children[1])
				return first
			}
		}
	}
	first.children = append(first.children, second.children...)
	return first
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

// descend follows the keys that exist, and returns the others.
func (n *Node) descend(keys []string) (*Node, []string) {
	for ; len(keys) > 0; keys = keys[1:] {
		next := n.Get(keys[0])
		if next == nil {
			break
		}
		n = next
	}
	return n, keys
}

// at restates the edit from n, past the keys that exist, with the missing ones wrapped around the value.
func (e Edit) at(n *Node) Edit {
	n, keys := n.descend(e.keys)
	value := e.value
	if e.append {
		value = &Node{kind: yaml.SequenceNode, children: []*Node{value}}
	}
	for _, key := range slices.Backward(keys) {
		value = &Node{kind: yaml.MappingNode, children: []*Node{scalar(key), value}}
	}
	return Edit{node: n, value: value}
}

// change is an edit worked out: the text to put in, and what the node must then read as.
type change struct {
	node    *Node
	splices []splice
	meaning
}

// meaning is a node that takes another's place or, if extends is true, adds to its children.
type meaning struct {
	meant   *Node
	extends bool
}

// prepare returns nil if the value is there already.
func (e Edit) prepare() (c *change, err error) {
	n := e.node
	c = &change{node: n, meaning: meaning{meant: e.value}}
	switch {
	case e.value == nil:
		if c.node = n.parent; c.node == nil || c.node.IsScalar() {
			return nil, errors.New("a whole document cannot be removed")
		}
		first := n.index
		if c.node.IsMap() {
			first--
		}
		c.meant = &Node{kind: c.node.kind, children: slices.Concat(c.node.children[:first], c.node.children[n.index+1:])}
		c.splices, err = c.node.without(first, n.index)
	case e.value.IsScalar() && n.IsScalar():
		if !n.null && n.value == e.value.value {
			return nil, nil
		}
		c.splices, err = n.replaced(e.value)
	case n.null:
		c.splices, err = n.filled(e.value)
	case n.kind == e.value.kind:
		c.extends = true
		c.splices, err = n.extended(e.value)
	default:
		err = errors.New("the value there is of another kind")
	}
	return c, err
}

// with makes edits of different nodes, and checks that they did just what was meant.
func (d *document) with(edits ...*Edit) (*document, error) {
	// Where two collections end together, the inner one is extended first.
	slices.SortFunc(edits, func(a, b *Edit) int { return b.node.depth() - a.node.depth() })
	var splices []splice
	changes := map[*Node]meaning{}
	for _, e := range edits {
		c, err := e.prepare()
		if err != nil {
			return nil, err
		} else if c == nil {
			continue
		}
		splices, changes[c.node] = append(splices, c.splices...), c.meaning
		for outer := c.node.parent; outer != nil; outer = outer.parent {
			if outer.IsScalar() {
				changes[outer] = meaning{}
			}
		}
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Or(a.from-b.from, a.rank()-b.rank()) })
	var text strings.Builder
	at := 0
	for _, s := range splices {
		if s.from < at {
			return nil, errLayout
		}
		text.WriteString(d.text[at:s.from] + s.text)
		at = s.to
	}
	text.WriteString(d.text[at:])
	doc, err := parseDocument(text.String(), d.index)
	if err != nil || len(split(doc.text)) > len(split(d.text)) || !same(d.root, doc.root, changes) {
		return nil, errLayout
	}
	return doc, nil
}

func (n *Node) depth() (depth int) {
	for ; n != nil; n = n.parent {
		depth++
	}
	return depth
}

// same reports whether got is old but for the changes. An empty meaning marks a scalar whose embedded YAML changes.
func same(old, got *Node, changes map[*Node]meaning) bool {
	children := old.children
	switch c, changed := changes[old]; {
	case !changed:
	case c.extends:
		children = slices.Concat(children, c.meant.children)
	case c.meant != nil:
		return same(c.meant, got, nil)
	default:
		inner, err := got.Embedded()
		return err == nil && same(old.embedded.Load(), inner, changes)
	}
	return old.kind == got.kind && old.value == got.value && old.null == got.null &&
		slices.EqualFunc(children, got.children, func(a, b *Node) bool { return same(a, b, changes) })
}
