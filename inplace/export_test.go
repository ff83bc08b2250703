package inplace

import "github.com/podupdate/podupdate/internal/target"

// CacheOfSize returns a cache that a test can fill.
func CacheOfSize(size int) *TargetCache {
	c := &TargetCache{}
	c.once.Do(func() { c.cache = target.NewCache(size) })
	return c
}
