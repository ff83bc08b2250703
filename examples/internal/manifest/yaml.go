package manifest

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	yamltree "gopkg.in/yaml.v3"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"sigs.k8s.io/yaml"
)

// yamlDocuments splits and converts as kubectl does, so that yes and 0644 mean what they do there.
func yamlDocuments(data []byte) ([]json.RawMessage, error) {
	if err := checkYAML(data); err != nil {
		return nil, err
	}
	// The reader loses a last line that has no newline and exactly fills its buffer.
	lines := bufio.NewReaderSize(bytes.NewReader(data), len(data)+1)
	var documents []json.RawMessage
	for reader := utilyaml.NewYAMLReader(lines); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return documents, nil
		}
		if err == nil {
			document, err = yaml.YAMLToJSON(document)
		}
		if err != nil {
			return nil, fmt.Errorf("document %d: %w", len(documents)+1, err)
		}
		documents = append(documents, document)
	}
}

// checkYAML looks at the file before any alias is expanded. The converter's own guards fall short:
// it counts aliases but not their bytes, and its strict mode takes a key that overrides a merge
// (<<) for a duplicate.
func checkYAML(data []byte) error {
	checker := yamlChecker{anchors: map[*yamltree.Node]int{}}
	for decoder := yamltree.NewDecoder(bytes.NewReader(data)); ; {
		var root yamltree.Node
		err := decoder.Decode(&root)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = checker.visit(&root)
		}
		if err != nil {
			return err
		}
	}
}

type yamlChecker struct {
	// size is about how many bytes the file so far has with its aliases expanded.
	size int
	// anchors has the expanded size of each anchored node that has ended.
	anchors map[*yamltree.Node]int
}

func (c *yamlChecker) visit(node *yamltree.Node) error {
	start := c.size
	c.size += len(node.Value) + 1
	if node.Kind == yamltree.AliasNode {
		size, ended := c.anchors[node.Alias]
		if !ended {
			return fmt.Errorf("line %d: alias *%s is inside its own anchor", node.Line, node.Value)
		}
		if c.size += size; c.size > maxSize {
			return fmt.Errorf("line %d: aliases expand the file to more than %d MiB", node.Line, maxMiB)
		}
	}
	if node.Kind == yamltree.MappingNode {
		if err := checkKeys(node); err != nil {
			return err
		}
	}
	for _, child := range node.Content {
		if err := c.visit(child); err != nil {
			return err
		}
	}
	if node.Anchor != "" {
		c.anchors[node] = c.size - start
	}
	return nil
}

func checkKeys(mapping *yamltree.Node) error {
	lines := map[string]int{}
	for i := 0; i < len(mapping.Content); i += 2 {
		key := mapping.Content[i]
		line := key.Line
		if key.Kind == yamltree.AliasNode {
			key = key.Alias
		}
		if key.Kind != yamltree.ScalarNode {
			return fmt.Errorf("line %d: a key must be a string; is this a {{ template }} that was not rendered?", line)
		}
		if first, seen := lines[key.Value]; seen && key.Tag != "!!merge" {
			return fmt.Errorf("line %d: duplicate key %q, first on line %d", line, key.Value, first)
		}
		lines[key.Value] = line
	}
	return nil
}
