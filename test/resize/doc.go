// Package resize runs the same resizes on the fake and on a real node, and judges them by the
// containers' cgroups. It also runs examples/resize.
package resize
