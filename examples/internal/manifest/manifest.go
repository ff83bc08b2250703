package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
)

// Read returns the workloads in a stream, in its order. There is at least one.
func Read(r io.Reader) ([]*Workload, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxSize {
		return nil, fmt.Errorf("the file is larger than %d MiB", maxMiB)
	}
	text, _, err := transform.String(unicode.BOMOverride(unicode.UTF8.NewDecoder()), string(data))
	if err != nil {
		return nil, err
	}
	objects, err := objectsIn(text)
	if err != nil {
		return nil, err
	}
	var workloads []*Workload
	var limit itemLimit
	for _, o := range objects {
		for _, place := range o.places() {
			w, err := o.workload(place, &limit)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", o, err)
			}
			workloads = append(workloads, w)
		}
	}
	switch {
	case len(objects) == 0:
		return nil, errors.New("the file holds no workload: it is empty")
	case len(workloads) == 0:
		return nil, fmt.Errorf("the file holds no workload, only %s; expected a Pod, a pod template or an object with spec.template", Names(objects))
	}
	return workloads, nil
}

// objectsIn reads with kubectl's decoder, so that yes, 0644 and a repeated key mean what they do there.
func objectsIn(text string) (objects []*object, err error) {
	if strings.Contains(text, "\r---") {
		// The decoder would drop every document but the first.
		return nil, errors.New("the file's lines end in CR alone; save it with LF or CRLF")
	}
	// Without the newline, the decoder drops a last line that exactly fills its buffer.
	decoder, size := utilyaml.NewYAMLOrJSONDecoder(strings.NewReader(text+"\n"), 4096), 0
	for n := 1; ; n++ {
		var document json.RawMessage
		if err = decoder.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if size += len(document); size > maxSize {
			return nil, fmt.Errorf("the file is larger than %d MiB as JSON, with its aliases expanded", maxMiB)
		} else if err == nil {
			objects, err = appendDocument(objects, document)
		}
		if err != nil {
			return nil, explain(err, n, objects, text)
		}
	}
}

// explain says where in the file a document failed, and what the usual causes are.
func explain(err error, n int, before []*object, text string) error {
	var syntax utilyaml.JSONSyntaxError
	switch {
	case errors.As(err, &syntax):
		line := 1 + strings.Count(text[:min(int(syntax.Offset), len(text))], "\n")
		return fmt.Errorf("invalid JSON: line %d: %w; if this is YAML that starts with {, put --- on a line before it", line, syntax)
	case strings.Contains(text, "\x00"):
		return errors.New("the file is not text in UTF-8, or in UTF-16 with a byte order mark")
	}
	// The decoder's own words for these do not name the cause, and an editor may not show it.
	for _, suspect := range []struct{ text, question string }{
		{"\n```", "is the YAML inside a Markdown ``` fence?"},
		{"\u00a0", "is a no-break space (U+00A0) standing for a space?"},
		{"\n\t", "is a line indented with a tab, which YAML forbids?"},
		{"\n//", "is there a // comment, which neither JSON nor YAML has?"},
		{"{{", "is this a {{ template }} that was not rendered?"},
	} {
		if strings.Contains("\n"+text, suspect.text) {
			err = fmt.Errorf("%.400s; %s", err.Error(), suspect.question)
		}
	}
	if len(before) > 0 {
		return fmt.Errorf("document %d, after %s: %w", n, before[len(before)-1], err)
	}
	return fmt.Errorf("document %d: %w", n, err)
}

// Names lists the first few, for a message.
func Names[T fmt.Stringer](all []T) string {
	const shown = 4
	var names []string
	for _, one := range all[:min(len(all), shown)] {
		names = append(names, one.String())
	}
	if len(all) > shown {
		names = append(names, fmt.Sprintf("%d more", len(all)-shown))
	}
	return strings.Join(names, ", ")
}
