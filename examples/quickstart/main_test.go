package main

func Example() {
	main()
	// Output:
	// # Open a new pod's readiness gate
	// Plan: UpToDate
	// Sent: patch pods/status
	// Phase: Done
	//
	// # Change an image
	// Plan: InPlace, restarting db
	//   spec.containers[db].image: postgres:16.3 → postgres:16.4 (Restart, ImageChanged)
	// Sent: patch pods/status
	// Phase: Waiting (Draining): the gate is closed, and the pod is still Ready
	// Sent: patch pods
	// Phase: Waiting (Restarting): the old container db is still running
	// Sent: patch pods/status
	// Phase: Done
	//
	// # Double the memory
	// Plan: InPlace, with no restart
	//   spec.containers[db].resources.limits.memory: 1Gi → 2Gi (Live, ResourcesChanged)
	//   spec.containers[db].resources.requests.memory: 1Gi → 2Gi (Live, ResourcesChanged)
	// Sent: patch pods
	// Sent: patch pods/resize
	// Phase: Waiting (Resizing): container db does not have its new size yet
	// Sent: patch pods
	// Phase: Done
	//
	// # Add a volume
	// Plan: Recreate
	//   spec.volumes: cannot change on a running pod (Recreate, ImmutableField)
	// Phase: NeedsRecreate (ImmutableField): spec.volumes: cannot change on a running pod
}
