package render

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"helm.sh/helm/v3/pkg/chart"
)

func TestMain(m *testing.M) {
	if len(os.Args) == 2 && os.Args[1] == Command {
		Serve()
		return
	}
	os.Exit(m.Run())
}

func request(t *testing.T, schema string, templates ...string) Request {
	t.Helper()
	c := chart.Chart{Metadata: &chart.Metadata{Name: "app"}, Values: map[string]any{"tag": "1.0"}, Schema: []byte(schema)}
	for i, text := range templates {
		c.Templates = append(c.Templates, &chart.File{Name: "templates/" + string(rune('a'+i)) + ".yaml", Data: []byte(text)})
	}
	raw, err := json.Marshal(c)
	if err != nil {
		t.Fatal(err)
	}
	return Request{Chart: raw, Config: json.RawMessage("null")}
}

func nothing(Query) (map[string]any, error) { return nil, nil }

func TestWhatCanBeRenderedIs(t *testing.T) {
	t.Parallel()
	out, err := NewPool().Render(t.Context(), request(t, "",
		`tag: "{{ include "library.name" . }}{{ .Values.tag }}"`,
		`{{ fail "no such version" }}`,
		`a: {{ .Values.missing.key }}`,
		`password: [hunter2`,
		`secret: "{{ (lookup "v1" "Secret" "shop" "db").data.key }} {{ len (lookup "v1" "Pod" "shop" "") }}"`,
		`home: {{ env "HOME" }}`,
		`host: "{{ getHostByName "localhost" }}"`,
	), func(q Query) (map[string]any, error) {
		if q == (Query{"v1", "Secret", "shop", "db"}) {
			return map[string]any{"data": map[string]any{"key": 10000000}}, nil
		}
		return nil, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	want := "---\n# Source: app/templates/a.yaml\ntag: \"1.0\"\n---\n# Source: app/templates/e.yaml\nsecret: \"10000000 0\"\n---\n# Source: app/templates/g.yaml\nhost: \"\"\n"
	if out.Manifest != want || !out.Stubbed {
		t.Errorf("stubbed: %v, manifest:\n%s", out.Stubbed, out.Manifest)
	}
	for name, want := range map[string]string{"b": "no such version", "c": "nil pointer", "d": "valid YAML", "f": `"env" not defined`} {
		got := out.Failures["app/templates/"+name+".yaml"]
		if !strings.Contains(got.Message, want) || got.Refusal != (name == "b") || strings.Contains(got.Message, "hunter2") {
			t.Errorf("%s failed with %+v, want %q", name, got, want)
		}
	}
}

func TestSchemaIsCheckedWithoutFollowingReferences(t *testing.T) {
	t.Parallel()
	var asked atomic.Bool
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { asked.Store(true) }))
	defer server.Close()
	schema := `{"properties": {"tag": {"$ref": "#/$defs/tag"}, "other": {"$ref": "` + server.URL + `/x.json#/y"}}, "$defs": {"tag": {"pattern": "^2"}}}`
	out, err := NewPool().Render(t.Context(), request(t, schema), nothing)
	if err != nil || len(out.Violations) != 1 || !strings.Contains(out.Violations[0], "/tag") || asked.Load() {
		t.Errorf("got %+v, %v; the server was asked: %v", out, err, asked.Load())
	}
}

func TestLimits(t *testing.T) {
	t.Parallel()
	pool := NewPool()
	for template, want := range map[string]string{
		`{{ $s := "x" }}{{ range until 28 }}{{ $s = print $s $s }}{{ end }}`:        "MiB of memory",
		`{{ $d := dict }}{{ $_ := set $d "self" $d }}{{ printf "%v" $d }}`:          "recursed",
		`{{ repeat 17000000 "#" }}`:                                                 "MiB of text",
		`{{ range until 300 }}{{ lookup "v1" "Secret" "shop" (print .) }}{{ end }}`: "more than 200 objects",
		`{{ range 9000000000000 }}{{ end }}`:                                        "took longer",
	} {
		if pool.timeout = maxTime; want == "took longer" {
			pool.timeout = 300 * time.Millisecond
		}
		var limit *LimitError
		if _, err := pool.Render(t.Context(), request(t, "", template), nothing); !errors.As(err, &limit) || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", template, err, want)
		}
	}
	pool.timeout = maxTime
	if out, err := pool.Render(t.Context(), request(t, "", "a: b"), nothing); err != nil || !strings.Contains(out.Manifest, "a: b") {
		t.Errorf("the next chart gave %+v, %v", out, err)
	}
}
