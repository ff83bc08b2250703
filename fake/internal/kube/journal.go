package kube

import (
	"sync"
)

// Journal collects entries until a test takes them.
type Journal[T any] struct {
	mu      sync.Mutex
	entries []T
}

// Add appends an entry.
func (j *Journal[T]) Add(entry T) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.entries = append(j.entries, entry)
}

// Take returns the entries and forgets them.
func (j *Journal[T]) Take() []T {
	j.mu.Lock()
	defer j.mu.Unlock()
	entries := j.entries
	j.entries = nil
	return entries
}
