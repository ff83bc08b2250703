package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/podupdate/podupdate/examples/internal/cli"
	"github.com/podupdate/podupdate/examples/internal/manifest"
)

const stdin = "-"

// A bundle is the workloads of one file. No two have the same ID.
type bundle []*manifest.Workload

func nameOf(path string) string {
	if path == stdin {
		return "standard input"
	}
	return path
}

func warn(w io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintf(w, "update: warning: "+format+"\n", args...)
}

func read(ctx context.Context, path string, warnings io.Writer) (b bundle, err error) {
	file := os.Stdin
	if path != stdin {
		if file, err = os.Open(path); err != nil {
			return nil, cli.BadInput("%w", err)
		}
		defer func() { _ = file.Close() }()
	}
	// An interrupt does not end a read from a terminal or a pipe.
	var workloads []*manifest.Workload
	done := make(chan error, 1)
	go func() {
		var err error
		workloads, err = manifest.Read(file)
		done <- err
	}()
	select {
	case <-ctx.Done():
		return nil, errors.New("interrupted")
	case err := <-done:
		if err != nil {
			return nil, cli.BadInput("%s: %w", nameOf(path), err)
		}
	}

	index, nameless := map[manifest.ID]int{}, map[manifest.ID]int{}
	for _, w := range workloads {
		if w.Name == "" && len(workloads) > 1 {
			// Such as a Job with generateName. Its place in the file is all that tells it apart.
			nameless[w.ID]++
			w.Name = fmt.Sprintf("#%d", nameless[w.ID])
		}
		where := nameOf(path)
		if len(workloads) > 1 {
			where += ": " + w.String()
		}
		for _, field := range w.Unknown {
			warn(warnings, "%s: the field %s is misspelt, or newer than this program", where, field)
		}
		if i, again := index[w.ID]; again {
			warn(warnings, "%s is given again; the last one counts, as with kubectl apply", where)
			b[i] = w
			continue
		}
		index[w.ID], b = len(b), append(b, w)
	}
	return b, nil
}

// A pair is a workload before and after. One side is nil if it is added or removed.
type pair struct{ from, to *manifest.Workload }

// match pairs workloads in the new file's order, with the removed ones last. A workload with no
// namespace gets one when it is applied, so it also matches its only namesake in any.
func match(from, to bundle) (pairs []pair) {
	left := map[manifest.ID]*manifest.Workload{}
	for _, w := range from {
		left[w.ID] = w
	}
	oldNames, newNames := from.byName(), to.byName()
	for _, w := range to {
		old := left[w.ID]
		if before := oldNames[withoutNamespace(w.ID)]; len(before) == 1 && len(newNames[withoutNamespace(w.ID)]) == 1 &&
			(w.Namespace == "" || before[0].Namespace == "") {
			old = before[0]
		}
		if old != nil {
			delete(left, old.ID)
		}
		pairs = append(pairs, pair{old, w})
	}
	for _, w := range from {
		if left[w.ID] != nil {
			pairs = append(pairs, pair{from: w})
		}
	}
	return pairs
}

// isUpdate reports whether applying to would update the object from.
func isUpdate(from, to *manifest.Workload) bool {
	return match(bundle{from}, bundle{to})[0].from != nil
}

func (b bundle) byName() map[manifest.ID]bundle {
	names := map[manifest.ID]bundle{}
	for _, w := range b {
		id := withoutNamespace(w.ID)
		names[id] = append(names[id], w)
	}
	return names
}

func withoutNamespace(id manifest.ID) manifest.ID {
	id.Namespace = ""
	return id
}
