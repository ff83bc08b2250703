// Package update runs one set of update scenarios through the program examples/update: always on
// the simulated kubelet of package fake, and on a real node when one is named.
package update
