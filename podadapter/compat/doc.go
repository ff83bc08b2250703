// Package compat has the context-free pod adapters that OpenKruise's controllers are written
// against, so that a fork can replace its own adapter file with aliases:
//
//	type (
//		Adapter              = compat.Adapter
//		AdapterWithPatch     = compat.AdapterWithPatch
//		AdapterRuntimeClient = compat.AdapterRuntimeClient
//		AdapterTypedClient   = compat.AdapterTypedClient
//		AdapterInformer      = compat.AdapterInformer
//	)
//
// New code should use package podadapter, whose calls can be cancelled; each adapter's ForUpdater
// returns one of those. Its error helpers work on the errors of this package too. Unlike it, these
// adapters pass an empty namespace on to the client, as the fixtures of many tests need.
//
// # The update methods lose data
//
// UpdatePod and UpdatePodStatus send a whole pod, and so drop every field that the caller's version
// of k8s.io/api lacks. On a newer cluster, UpdatePodStatus silently clears such status fields, and
// UpdatePod is refused for a pod that uses such a spec field. Move each caller to a patch method, or
// for conditions to package condition.
//
// # Arguments
//
// [AdapterRuntimeClient] writes the server's answer into the pod that it is given, because
// existing callers rely on that. The other two leave their arguments alone.
package compat
