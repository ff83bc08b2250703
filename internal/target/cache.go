package target

import (
	"bytes"
	"hash/maphash"
	"reflect"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/lru"

	"github.com/podupdate/podupdate/internal/canon"
)

// A Cache keeps the targets that were last asked for. It finds one by the whole content of its
// template and options, never by a name or an address, so nothing in it can go stale.
type Cache struct {
	seed    maphash.Seed
	entries *lru.Cache
	keys    sync.Pool

	// adding orders the changes to entries, and guards bytes, which is the length of all their keys.
	adding sync.Mutex
	bytes  int
}

// maxCacheBytes bounds the keys of a cache. A key spells out a template, so it is a measure of its target.
const maxCacheBytes = 8 << 20

type entry struct {
	key    []byte
	target *Target
}

// The forms of a template, each the first byte of its keys.
const (
	typedForm byte = iota
	revisionForm
)

// NewCache returns a cache for size targets, which must be positive.
func NewCache(size int) *Cache {
	c := &Cache{seed: maphash.MakeSeed(), keys: sync.Pool{New: func() any { return &key{} }}}
	c.entries = lru.NewWithEvictionFunc(size, func(_ lru.Key, gone any) { c.bytes -= len(gone.(*entry).key) })
	return c
}

// New is like the function.
func (c *Cache) New(template *corev1.PodTemplateSpec, options Options) (*Target, error) {
	return c.get(typedForm, reflect.ValueOf(template), options, func() (*Target, error) { return New(template, options) })
}

// FromRevision is like the function.
func (c *Cache) FromRevision(revision *appsv1.ControllerRevision, options Options) (*Target, error) {
	prepare := func() (*Target, error) { return FromRevision(revision, options) }
	if revision == nil {
		return prepare()
	}
	data, err := dataOf(revision)
	if err != nil {
		return prepare()
	}
	return c.get(revisionForm, reflect.ValueOf(data), options, prepare)
}

func (c *Cache) get(form byte, template reflect.Value, options Options, prepare func() (*Target, error)) (*Target, error) {
	k := c.keys.Get().(*key)
	defer c.keys.Put(k)
	k.text = append(k.text[:0], form)
	k.add(reflect.ValueOf(options))
	if k.add(template); k.isFull() {
		k.text = nil
		return prepare()
	}
	hash := maphash.Bytes(c.seed, k.text)
	if found, ok := c.entries.Get(hash); ok && bytes.Equal(found.(*entry).key, k.text) {
		return found.(*entry).target.withOptions(options)
	}
	t, err := prepare()
	if err == nil {
		c.add(hash, &entry{bytes.Clone(k.text), t})
	}
	return t, err
}

func (c *Cache) add(hash uint64, e *entry) {
	c.adding.Lock()
	defer c.adding.Unlock()
	// Overwriting an entry would not tell of its end.
	c.entries.Remove(hash)
	c.entries.Add(hash, e)
	for c.bytes += len(e.key); c.bytes > maxCacheBytes; {
		c.entries.RemoveOldest()
	}
}

// withOptions returns a copy of t with options that differ from its own at most in their functions.
// Those cannot be compared, so each caller gets its own back, and preparing never calls one.
func (t Target) withOptions(options Options) (_ *Target, err error) {
	t.Options, err = options.completed()
	return &t, err
}

// isFull keeps an outsize template from being spelled to its end, or kept.
func (k *key) isFull() bool { return len(k.text) > canon.MaxBytes }
