package manifest

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
)

const (
	maxMiB  = 8
	maxSize = maxMiB << 20
)

// ReadFile returns the one workload in a file. Its errors name the file.
func ReadFile(path string) (*Workload, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	workload, err := Read(file)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return workload, nil
}

// Read returns the one workload in a stream.
func Read(r io.Reader) (*Workload, error) {
	data, err := io.ReadAll(io.LimitReader(r, maxSize+1))
	if err != nil {
		return nil, err
	}
	if len(data) > maxSize {
		return nil, fmt.Errorf("the file is larger than %d MiB", maxMiB)
	}
	if data, err = toUTF8(data); err != nil {
		return nil, err
	}
	documents, err := toJSON(data)
	if err != nil {
		return nil, err
	}
	objects, err := objectsIn(documents)
	if err != nil {
		return nil, err
	}
	found, err := onlyWorkload(objects)
	if err != nil {
		return nil, err
	}
	workload, err := found.workload()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", found, err)
	}
	return workload, nil
}

func onlyWorkload(objects []*object) (*object, error) {
	var workloads []*object
	for _, o := range objects {
		if o.isWorkload() {
			workloads = append(workloads, o)
		}
	}
	switch {
	case len(objects) == 0:
		return nil, errors.New("the file holds no workload: it is empty")
	case len(workloads) == 0:
		return nil, fmt.Errorf("the file holds no workload, only %s; expected a Pod, a pod template or an object with spec.template", list(objects))
	case len(workloads) == 2:
		return nil, fmt.Errorf("the file holds two workloads (%s); keep one", list(workloads))
	case len(workloads) > 2:
		return nil, fmt.Errorf("the file holds %d workloads (%s); keep one", len(workloads), list(workloads))
	}
	return workloads[0], nil
}

func list(objects []*object) string {
	const shown = 4
	var names []string
	for _, o := range objects[:min(len(objects), shown)] {
		names = append(names, o.String())
	}
	if len(objects) > shown {
		names = append(names, fmt.Sprintf("%d more", len(objects)-shown))
	}
	return strings.Join(names, ", ")
}
