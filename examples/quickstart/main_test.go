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
	// Phase: Waiting (Draining): the gate is closed, and the kubelet has yet to show that it has seen that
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
	//
	// # Roll a new image out to a StatefulSet, one pod at a time
	// 0 of 3 updated, 3 available: pod web-2: Waiting (Draining): the gate is closed, and the kubelet has yet to show that it has seen that
	// 0 of 3 updated, 2 available: pod web-2: Waiting (GracePeriod): the pod is unready, and its clients have time to leave
	// 0 of 3 updated, 2 available: pod web-2: Waiting (Restarting): the old container app is still running
	// 1 of 3 updated, 2 available: pod web-2: Waiting (PodUnavailable): the pod is not ready: the status of pod readiness gate "InPlaceUpdateReady" is not "True", but False
	// 1 of 3 updated, 3 available: pod web-1: Waiting (Draining): the gate is closed, and the kubelet has yet to show that it has seen that
	// 1 of 3 updated, 2 available: pod web-1: Waiting (GracePeriod): the pod is unready, and its clients have time to leave
	// 1 of 3 updated, 2 available: pod web-1: Waiting (Restarting): the old container app is still running
	// 2 of 3 updated, 2 available: pod web-1: Waiting (PodUnavailable): the pod is not ready: the status of pod readiness gate "InPlaceUpdateReady" is not "True", but False
	// 2 of 3 updated, 3 available: pod web-0: Waiting (Draining): the gate is closed, and the kubelet has yet to show that it has seen that
	// 2 of 3 updated, 2 available: pod web-0: Waiting (GracePeriod): the pod is unready, and its clients have time to leave
	// 2 of 3 updated, 2 available: pod web-0: Waiting (Restarting): the old container app is still running
	// 3 of 3 updated, 2 available: pod web-0: Waiting (PodUnavailable): the pod is not ready: the status of pod readiness gate "InPlaceUpdateReady" is not "True", but False
	// 3 of 3 updated, 3 available: Done
}
