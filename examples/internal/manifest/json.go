package manifest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"reflect"
	"strings"

	strictjson "sigs.k8s.io/json"
)

// toJSON returns each document of a YAML or JSON file as JSON.
func toJSON(data []byte) ([]json.RawMessage, error) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return yamlDocuments(data)
	}
	// YAML parsers refuse some valid JSON, such as \/, so JSON goes first.
	documents, err := jsonDocuments(data)
	if err != nil {
		// It may be YAML in flow style. If it is neither, a quoted first key shows that JSON was meant.
		documents, yamlErr := yamlDocuments(data)
		if yamlErr != nil && bytes.HasPrefix(bytes.TrimLeft(data, "{ \t\r\n"), []byte(`"`)) {
			return nil, err
		}
		return documents, yamlErr
	}
	for _, document := range documents {
		var value any
		duplicates, err := strictjson.UnmarshalStrict(document, &value, strictjson.DisallowDuplicateFields)
		if err != nil {
			return nil, fmt.Errorf("invalid JSON: %w", err)
		}
		if len(duplicates) > 0 {
			return nil, duplicates[0]
		}
	}
	return documents, nil
}

func jsonDocuments(data []byte) ([]json.RawMessage, error) {
	var documents []json.RawMessage
	for decoder := json.NewDecoder(bytes.NewReader(data)); ; {
		var document json.RawMessage
		var syntax *json.SyntaxError
		switch err := decoder.Decode(&document); {
		case errors.Is(err, io.EOF):
			return documents, nil
		case errors.As(err, &syntax):
			line := 1 + bytes.Count(data[:min(int(syntax.Offset), len(data))], []byte("\n"))
			return nil, fmt.Errorf("invalid JSON: line %d: %w", line, err)
		case err != nil:
			return nil, fmt.Errorf("invalid JSON: %w", err)
		}
		documents = append(documents, document)
	}
}

// decode matches keys by exact case, as the API server does. It words a wrong type for someone who
// reads YAML and not Go; path is where data lies in the file's object.
func decode[T any](data json.RawMessage, path string, into *T) error {
	err := strictjson.UnmarshalCaseSensitivePreserveInts(data, into)
	var wrong *json.UnmarshalTypeError
	if !errors.As(err, &wrong) {
		return err
	}
	if path = strings.Trim(path+"."+wrong.Field, "."); path != "" {
		path += ": "
	}
	return fmt.Errorf("%sexpected %s, found %s", path, describe(wrong.Type), wrong.Value)
}

func describe(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Struct, reflect.Map:
		return "a mapping"
	case reflect.Slice:
		return "a list"
	case reflect.String:
		return "a string (put it in quotes)"
	case reflect.Bool:
		return "true or false"
	default:
		return "a number of type " + t.Kind().String()
	}
}
