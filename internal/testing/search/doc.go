// Package search holds a test and nothing else. It runs the engine against a small model of a kubelet,
// tries every order of a bounded number of events, and prints the shortest that breaks a promise:
//
//  1. Done means that the container has the target's image name and env value, and has not been told
//     to stop. Only a crash that no status shows yet is excused.
//  2. In a gated pod, no sync that begins with the pod Ready stops the container, and the pod does
//     not turn Ready on a container that an update has told to stop or is about to.
//  3. Left in peace from any state, the pod reaches Done with its gate open, or a true stall.
//
// A sync takes any version of the pod that is no older than its last, and publishes a status of the
// container as it is then. Only then does it stop a container with another image name, wait for the exit,
// pull and start. It leaves a running container of the right name, even one that was told to stop.
//
// The events are changes of target, crashes, a pause of the kubelet, its restart at any point of a
// sync, and time passing. The controller can be slow, miss any status and lose any reply. The model assumes that:
//
//   - A container that was told to stop exits within its termination grace period.
//   - A status is on the server before its sync goes on, and a write lands at the time that it was made.
//   - A kubelet that cannot be asked catches up within SettlePeriod, that grace period and a minute.
//     It sees a change of a closed gate within SettlePeriod of the first moment at which it
//     can answer neither by a generation nor by an echo.
//   - A running container is ready, and status calls each content by one name.
//
// In a script, "a/0" is an image and a label's value. A capital is another name for the same content,
// "x" cannot be pulled, and "a@a" has a digest. "#2" is the second container to start.
//
//	go test ./internal/testing/search -v -deep
//	go test ./internal/testing/search -v -run 'Promise/^echo$/images' -bounds 2,1,1,1 -records
package search
