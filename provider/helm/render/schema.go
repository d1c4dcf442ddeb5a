package render

import (
	"bytes"
	"strings"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// violations checks values as Helm does, except that it follows no reference
// out of the schema: Helm's own check would read any file or URL that a chart names.
func violations(schemaJSON []byte, values map[string]any) []string {
	if len(schemaJSON) == 0 {
		return nil
	}
	err := validate(schemaJSON, values)
	if err == nil {
		return nil
	}
	var lines []string
	for line := range strings.Lines(err.Error()) {
		if !strings.HasPrefix(line, "jsonschema validation failed") {
			lines = append(lines, strings.Trim(line, "- \n"))
		}
	}
	return lines
}

func validate(schemaJSON []byte, values map[string]any) error {
	const location = "file:///values.schema.json"
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(schemaJSON))
	if err != nil {
		return err
	}
	dropOutsideReferences(document)
	compiler := jsonschema.NewCompiler()
	compiler.UseLoader(jsonschema.SchemeURLLoader{})
	if err := compiler.AddResource(location, document); err != nil {
		return err
	}
	schema, err := compiler.Compile(location)
	if err != nil {
		return err
	}
	return schema.Validate(values)
}

func dropOutsideReferences(node any) {
	switch node := node.(type) {
	case []any:
		for _, item := range node {
			dropOutsideReferences(item)
		}
	case map[string]any:
		if reference, ok := node["$ref"].(string); ok && !strings.HasPrefix(reference, "#") {
			delete(node, "$ref")
		}
		for _, item := range node {
			dropOutsideReferences(item)
		}
	}
}
