package podadapter

import (
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter/internal/patcher"
)

// NewRuntime returns an adapter that reads and writes through a controller-runtime client. A
// manager's client reads from a cache; use [NewRuntimeWithReader] there.
func NewRuntime(c client.Client) AdapterWithPatch {
	return NewRuntimeWithReader(c, c)
}

// NewRuntimeWithReader returns an adapter that writes through c and reads through reader. Pass the
// manager's GetAPIReader: a read usually follows a conflict, when the cache is known to be behind.
// A nil reader means c.
func NewRuntimeWithReader(c client.Client, reader client.Reader) AdapterWithPatch {
	if reader == nil {
		reader = c
	}
	return patcher.Runtime(c, reader)
}
