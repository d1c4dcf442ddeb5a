package yamledit_test

import (
	"flag"
	"fmt"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
	kubeyaml "sigs.k8s.io/yaml"

	"github.com/skeg-sh/skeg/provider/git/yamledit"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may still choose another
	os.Exit(m.Run())
}

var tags = rapid.OneOf(rapid.StringMatching(`\w[\w.-]{0,12}`), rapid.StringMatching(`[0-9][0-9._exo-]{0,8}`),
	rapid.SampledFrom([]string{"1.10", "no", "Y", "null", "true", "0o17", "1e3", "2026-01-02", "1:30", ""}))

// layout draws a mapping with one @ where a value goes, and the keys that lead to it.
func layout(t *rapid.T, indent string, depth int) (text string, keys []string) {
	count := rapid.IntRange(1, 4).Draw(t, "entries")
	chosen := rapid.IntRange(0, count-1).Draw(t, "chosen")
	for i := range count {
		key := fmt.Sprint("k", i)
		text += rapid.SampledFrom([]string{"", "\n", "# é\n", indent + "# tag: old\n"}).Draw(t, "before") + indent + key + ":"
		comment := rapid.SampledFrom([]string{"", "  ", " # old"}).Draw(t, "comment") + "\n"
		switch {
		case i != chosen:
			text += rapid.SampledFrom([]string{" old", " [old, {a: b}]", "", " 'a # b'", " |\n" + indent + "  old\n" + indent + "  # x", "\n" + indent + "- old"}).Draw(t, "other") + comment
		case depth > 0:
			inner, innerKeys := layout(t, indent+strings.Repeat(" ", rapid.IntRange(1, 4).Draw(t, "step")), depth-1)
			text, keys = text+comment+inner, append([]string{key}, innerKeys...)
		case rapid.Bool().Draw(t, "flow"):
			text, keys = text+" {ü: old, v: @ }"+comment, []string{key, "v"}
		default:
			text, keys = text+rapid.SampledFrom([]string{" @", "   @", " &a @"}).Draw(t, "value")+comment, []string{key}
		}
	}
	return text, keys
}

// The reference reader is the one that Kubernetes and Helm use.
func TestAnEditChangesOneValueAndNoOtherByte(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, keys := layout(t, "", rapid.IntRange(0, 3).Draw(t, "depth"))
		text = rapid.SampledFrom([]string{"", "\uFEFF", "---\n"}).Draw(t, "start") + text
		if rapid.Bool().Draw(t, "crlf") {
			text = strings.ReplaceAll(text, "\n", "\r\n")
		}
		head, tail, _ := strings.Cut(text, "@")
		before := head + rapid.SampledFrom([]string{"old", "'old'", `"old"`, "1.9", "~"}).Draw(t, "old") + tail
		adding := rapid.Bool().Draw(t, "adding")
		if adding {
			keys[len(keys)-1] = "added"
		}
		tag := tags.Draw(t, "tag")
		file, err := yamledit.Parse([]byte(before))
		if err == nil {
			file, err = file.Apply(yamledit.Set(file.Docs()[0], tag, keys...))
		}
		if err != nil {
			t.Fatalf("%q: %v", before, err)
		}
		after := string(file.Bytes())
		if adding && !isInsertion(before, after) || !adding && (!strings.HasPrefix(after, head) || !strings.HasSuffix(after, tail)) {
			t.Fatalf("%q became %q", before, after)
		}
		var want, got map[string]any
		if kubeyaml.Unmarshal([]byte(before), &want) != nil || kubeyaml.Unmarshal([]byte(after), &got) != nil {
			t.Fatalf("%q or %q cannot be read", before, after)
		}
		parent := want
		for _, key := range keys[:len(keys)-1] {
			parent = parent[key].(map[string]any)
		}
		if parent[keys[len(keys)-1]] = tag; !reflect.DeepEqual(got, want) {
			t.Fatalf("%q reads as %v, want %v", after, got, want)
		}
	})
}

func isInsertion(before, after string) bool {
	common := 0
	for common < len(before) && before[common] == after[common] {
		common++
	}
	return strings.HasSuffix(after, before[common:])
}

func FuzzEdit(f *testing.F) {
	for i, example := range examples {
		f.Add(example.before, "1.10", uint(i))
	}
	f.Fuzz(func(t *testing.T, text, value string, pick uint) {
		file, err := yamledit.Parse([]byte(text))
		if err != nil {
			return
		}
		if string(file.Bytes()) != text {
			t.Fatalf("read back as %q", file.Bytes())
		}
		scalars := func(file *yamledit.File) (all []*yamledit.Node) {
			for _, root := range file.Docs() {
				all = slices.AppendSeq(all, root.Scalars())
			}
			return all
		}
		before := scalars(file)
		if len(before) == 0 {
			return
		}
		chosen := int(pick % uint(len(before)))
		node := before[chosen]
		node.Comment()
		for i, edit := range (edits{yamledit.Set(node, value), yamledit.Remove(node), yamledit.Set(node.Root(), value, "a", "b"), addImage(node.Root())[0]}) {
			edited, err := file.Apply(edit)
			if err != nil {
				continue
			}
			reread, err := yamledit.Parse(edited.Bytes())
			if err != nil {
				t.Fatalf("edit %d wrote %q: %v", i, edited.Bytes(), err)
			}
			if i == 0 && !slices.EqualFunc(before, scalars(reread), func(old, got *yamledit.Node) bool {
				return old == node && got.Text() == value || old != node && got.Text() == old.Text()
			}) {
				t.Fatalf("wrote %q", edited.Bytes())
			}
		}
	})
}
