// Package record reads and writes the two annotations that hold all of an update's state.
// Their fields are those of [Fixed], [Values] and [Contents] for the stamp, and of [Progress]. Every later
// release must read what this one writes: see docs/format.md.
//
// The stamp says which template was last applied. The progress record says what is unfinished: a
// [Record] reads it, and only the named transitions of a [Draft] change it.
package record

import (
	"encoding/json"
	"fmt"
	"strings"
)

const (
	// Prefix starts every key of ours.
	Prefix = "podupdate.io/"
	// Version is that of the stamp, and the first of the progress record.
	Version = 1
	// progressVersion is the version of the progress record that is written.
	progressVersion = 3
	// MaxBytes is the largest annotation that is read: half of what a pod may have in all.
	MaxBytes = 128 << 10

	stampKey    = Prefix + "stamp"
	progressKey = Prefix + "progress"
)

// Keys are the names of one owner's annotations.
type Keys struct{ Stamp, Progress string }

// KeysOf returns the keys of an owner. The workload itself has the empty name.
func KeysOf(owner string) Keys {
	if owner == "" {
		return Keys{stampKey, progressKey}
	}
	return Keys{stampKey + "." + owner, progressKey + "." + owner}
}

// IsProgressKey reports whether key names any owner's progress record.
func IsProgressKey(key string) bool {
	rest, ok := strings.CutPrefix(key, progressKey)
	return ok && (rest == "" || rest[0] == '.')
}

// decode reads text into a record, of which version is a field.
func decode[T any](text string, into *T, version *int) error {
	return decodeUpTo(Version, text, into, version)
}

func decodeUpTo[T any](newest int, text string, into *T, version *int) error {
	if len(text) > MaxBytes {
		return fmt.Errorf("it has %d bytes; the limit is %d", len(text), MaxBytes)
	}
	err := json.Unmarshal([]byte(text), into)
	switch {
	case *version > newest:
		return fmt.Errorf("it has version %d, from a newer release; this one reads up to version %d", *version, newest)
	case err != nil:
		return fmt.Errorf("it is corrupt: %w", err)
	case *version < Version:
		return corrupt("it has no version")
	}
	return nil
}

func corrupt(format string, args ...any) error {
	return fmt.Errorf("it is corrupt: "+format, args...)
}

func inAnnotation(key string, err error) error {
	return fmt.Errorf("cannot use annotation %s: %w", key, err)
}

// encode cannot fail: records hold only strings, numbers and times.
func encode[T any](record T) string {
	data, _ := json.Marshal(record)
	return string(data)
}
