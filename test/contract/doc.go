// Package contract holds the fake API server to the behaviour of real ones. Every test makes the
// same assertions on the fake at each version and, when PODUPDATE_KUBECONFIG names one, on a real
// server:
//
//	hack/real-apiserver 1.34.3 -- go test ./test/contract
package contract
