package kubeblocks

// WriteRestarts reports whether d.Write itself restarts a container.
func (d Decision) WriteRestarts() bool { return len(d.step.Restarts()) > 0 }
