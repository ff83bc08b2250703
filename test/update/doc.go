// Package update runs one set of update scenarios through the program examples/update: always on
// the simulated kubelet of package fake, and on a real node when one is named.
//
// The emergencies, such as a rollback during a slow stop, run on a real node alone. Package oracle
// judges them.
package update
