package apiserver

import (
	"cmp"
	"errors"
	"slices"
	"strconv"
	"sync"

	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/podupdate/podupdate/fake/internal/stored"
)

var errOvertaken = errors.New("another write came first")

type objectKey struct {
	kind            *Kind
	namespace, name string
}

// object is one state of an object, with the write that made it once it is in the store.
type object struct {
	stored.Object
	revision *revision
}

// revision is what the store remembers of a write, for watches, snapshots and field ownership.
type revision struct {
	encodings
	key                  objectKey
	number               int
	labels               labels.Set
	fields               fields.Set
	deleted              bool
	manager, subresource string
	previous             *revision
}

func (r *revision) exists() bool { return r != nil && !r.deleted }

func (r *revision) asOf(number int) *revision {
	for r != nil && number > 0 && r.number > number {
		r = r.previous
	}
	return r
}

// store keeps every revision. A resourceVersion is a position in its log, counted from 1.
type store struct {
	mu      sync.Mutex
	live    map[objectKey]*object
	latest  map[objectKey]*revision
	log     []*revision
	changed chan struct{} // made when a watch waits, closed by the next write
}

func newStore() *store {
	return &store{live: map[objectKey]*object{}, latest: map[objectKey]*revision{}}
}

func (s *store) version() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.log)
}

func (s *store) get(key objectKey) *object {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.live[key]
}

// pods returns those of a namespace that the selector matches, in no order.
func (s *store) pods(namespace string, selector labels.Selector) (found []*object) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, o := range s.live {
		if key.kind.isPod() && key.namespace == namespace && selector.Matches(labels.Set(o.Meta.Labels)) {
			found = append(found, o)
		}
	}
	return found
}

// read returns the object's revision at asOf, or its latest for 0.
func (s *store) read(key objectKey, asOf int) *revision {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.latest[key].asOf(asOf)
}

// list returns the selected objects in order, and the resourceVersion that they stand at.
func (s *store) list(sel selection, asOf int) ([]*revision, int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	var found []*revision
	for _, r := range s.latest {
		if r = r.asOf(asOf); sel.matches(r) {
			found = append(found, r)
		}
	}
	slices.SortFunc(found, func(a, b *revision) int {
		return cmp.Or(cmp.Compare(a.key.namespace, b.key.namespace), cmp.Compare(a.key.name, b.key.name))
	})
	return found, cmp.Or(asOf, len(s.log))
}

// since returns the revisions after number or, if there are none, a channel that tells of the next.
func (s *store) since(number int) ([]*revision, <-chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if number < len(s.log) {
		return s.log[number:], nil
	}
	if s.changed == nil {
		s.changed = make(chan struct{})
	}
	return nil, s.changed
}

// swap replaces old with next, or with nothing if deleted is set.
func (s *store) swap(c *call, old, next *object, deleted bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	key := c.key()
	if s.live[key] != old {
		return errOvertaken
	}
	number := len(s.log) + 1
	next.Meta.ResourceVersion = strconv.Itoa(number)
	next.Doc = next.Doc.With("metadata", next.Doc.Child("metadata").With("resourceVersion", next.Meta.ResourceVersion).Plain())
	next.revision = &revision{
		key: key, number: number, encodings: encodingsOf(next), labels: next.Meta.Labels, fields: selectableFields(next),
		deleted: deleted, manager: c.manager, subresource: c.Subresource, previous: s.latest[key],
	}
	s.log, s.latest[key], s.live[key] = append(s.log, next.revision), next.revision, next
	if deleted {
		delete(s.live, key)
	}
	if s.changed != nil {
		close(s.changed)
		s.changed = nil
	}
	return nil
}
