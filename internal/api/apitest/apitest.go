// Package apitest checks answers against the OpenAPI document. Only tests import it.
package apitest

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/getkin/kin-openapi/routers/gorillamux"
)

// Spec is a valid OpenAPI document.
type Spec struct {
	*openapi3.T
	routers.Router
}

// Load reads and validates a document.
func Load(document string) (*Spec, error) {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(document))
	if err != nil {
		return nil, err
	}
	if err := doc.Validate(context.Background()); err != nil {
		return nil, err
	}
	router, err := gorillamux.NewRouter(doc)
	return &Spec{doc, router}, err
}

// Check says how an answer departs from the document, also by a field that the document lacks.
func (s *Spec) Check(r *http.Request, status int, header http.Header, body []byte) error {
	route, params, err := s.FindRoute(r)
	if err != nil {
		return fmt.Errorf("the document has no %s %s: %w", r.Method, r.URL.Path, err)
	}
	err = openapi3filter.ValidateResponse(r.Context(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, PathParams: params, Route: route},
		Status:                 status, Header: header, Body: io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
	if err != nil || status != http.StatusOK || !strings.HasPrefix(header.Get("Content-Type"), "application/json") {
		return err
	}
	var value any
	if err := json.Unmarshal(body, &value); err != nil {
		return err
	}
	return undocumented(route.Operation.Responses.Status(status).Value.Content.Get("application/json").Schema.Value, value)
}

// CheckRequest says how a request departs from the document.
func (s *Spec) CheckRequest(r *http.Request) error {
	route, params, err := s.FindRoute(r)
	if err != nil {
		return err
	}
	return openapi3filter.ValidateRequest(r.Context(), &openapi3filter.RequestValidationInput{
		Request: r, PathParams: params, Route: route,
		Options: &openapi3filter.Options{AuthenticationFunc: openapi3filter.NoopAuthenticationFunc, SkipSettingDefaults: true},
	})
}

func undocumented(schema *openapi3.Schema, value any) (err error) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			err = errors.Join(err, undocumented(schema.Items.Value, item))
		}
	case map[string]any:
		known := properties(schema)
		for name, field := range value {
			if known[name] != nil {
				err = errors.Join(err, undocumented(known[name].Value, field))
			} else if len(known) > 0 {
				return fmt.Errorf("the field %q is not in the document", name)
			}
		}
	}
	return err
}

func properties(schema *openapi3.Schema) openapi3.Schemas {
	all := openapi3.Schemas{}
	maps.Copy(all, schema.Properties)
	for _, part := range schema.AllOf {
		maps.Copy(all, properties(part.Value))
	}
	return all
}
