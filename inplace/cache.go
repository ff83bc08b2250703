package inplace

import (
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/target"
)

const cacheSize = 1024

// A TargetCache prepares each template once, so that a controller can ask for its target in every
// reconcile. The zero value is ready to use. It is safe for concurrent use, and must not be copied.
//
// It goes by the content of the template and of the options, so a change to either is always seen,
// also one made in place. A target has the functions of the options that it was asked for with.
// Errors are not kept.
//
// It keeps 1024 targets or 8 MiB of templates, whichever is less, and the least recently used goes first.
// Each distinct set of options counts. A controller with more in use at once needs several caches, such
// as one for each namespace.
type TargetCache struct {
	once  sync.Once
	cache *target.Cache
}

// ForTemplate is [NewTarget], cached.
func (c *TargetCache) ForTemplate(template *corev1.PodTemplateSpec, options TargetOptions) (*Target, error) {
	return exported(c.internal().New(template, target.Options(options)))
}

// ForRevision is [NewTargetFromRevision], cached. Only the revision's data counts.
func (c *TargetCache) ForRevision(revision *appsv1.ControllerRevision, options TargetOptions) (*Target, error) {
	return exported(c.internal().FromRevision(revision, target.Options(options)))
}

// internal keeps nothing between calls for a nil cache.
func (c *TargetCache) internal() *target.Cache {
	if c == nil {
		return target.NewCache(1)
	}
	c.once.Do(func() { c.cache = target.NewCache(cacheSize) })
	return c.cache
}
