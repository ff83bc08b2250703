// Package podadapter sends one patch to a pod, to its resize subresource or to its status, and
// tells apart the ways in which the API server can say no.
//
// # Choosing an adapter
//
// The other packages of this module reach the cluster through [AdapterWithPatch] alone. Build one
// from the client that you already have:
//
//	podadapter.NewRuntimeWithReader(mgr.GetClient(), mgr.GetAPIReader()) // in a manager
//	podadapter.NewRuntime(c)                                             // any controller-runtime client
//	podadapter.NewTyped(clientset.CoreV1())                              // client-go
//
// They behave alike. None modifies its arguments, so a pod from an informer cache is safe to pass,
// and each returns a new pod that holds the server's answer and nothing else.
//
// There is no method that updates a whole pod or a whole status. Such a write erases every field
// that the caller's version of k8s.io/api lacks.
//
// # Reading an error
//
// API errors come back unchanged, so the helpers of k8s.io/apimachinery/pkg/api/errors work. Those
// helpers cannot separate the cases below, which share two status codes but call for different
// actions. At most one of these is true of an API error:
//
//	[IsPodMissing]         404  the pod is gone
//	[IsResizeUnsupported]  404  the server has no pods/resize
//	[IsPodReplaced]        422  another pod has taken the name
//	[IsRefused]            422  the change itself is invalid
//
// # Permissions
//
// GetPod needs get on pods. The patch methods need patch on pods, pods/resize and pods/status.
package podadapter
