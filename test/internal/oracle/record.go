//go:build linux

package oracle

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/podadapter"
)

// A recorder notes what the updaters write to one pod.
type recorder struct {
	podadapter.AdapterWithPatch
	log    *timeline
	traits Traits

	mu sync.Mutex
	// last is the answer to the latest write.
	last *corev1.Pod
	// restarted has the containers for which a restart was written since the last Done.
	restarted map[string]bool
}

// versionOf rests on the one etcd of hack/real-node, whose versions are numbers that grow.
func versionOf(pod *corev1.Pod) uint64 {
	version, _ := strconv.ParseUint(pod.ResourceVersion, 10, 64)
	return version
}

// seenBy reports whether the version has all the writes so far.
func (r *recorder) seenBy(pod *corev1.Pod) bool { return versionOf(pod) >= versionOf(r.last) }

func (r *recorder) note(answer *corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if !r.seenBy(answer) {
		return
	}
	for i, c := range answer.Spec.Containers {
		if old := r.last.Spec.Containers[i]; old.Image != c.Image || r.traits.restartsBetween(limitsIn(old), limitsIn(c)) {
			r.restarted[c.Name] = true
		}
	}
	r.last = answer
}

// as returns one updater's adapter. If stale, it reads nothing newer than cached.
func (r *recorder) as(who string, cached *corev1.Pod, stale bool) podadapter.AdapterWithPatch {
	return adapter{r, who, cached, stale}
}

type adapter struct {
	*recorder
	who    string
	cached *corev1.Pod
	stale  bool
}

func (a adapter) GetPod(ctx context.Context, namespace, name string) (*corev1.Pod, error) {
	if a.stale {
		return a.cached.DeepCopy(), nil
	}
	return a.recorder.GetPod(ctx, namespace, name)
}

func (a adapter) PatchPod(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, a.recorder.PatchPod, "pod", pod, patch, opts)
}

func (a adapter) PatchPodResource(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, a.recorder.PatchPodResource, "resize", pod, patch, opts)
}

func (a adapter) PatchPodStatus(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	return a.send(ctx, a.recorder.PatchPodStatus, "status", pod, patch, opts)
}

type patchFunc func(context.Context, *corev1.Pod, client.Patch, ...client.PatchOption) (*corev1.Pod, error)

func (a adapter) send(ctx context.Context, send patchFunc, to string, pod *corev1.Pod, patch client.Patch, opts []client.PatchOption) (*corev1.Pod, error) {
	body, err := patch.Data(pod)
	if err != nil {
		return nil, err
	}
	answer, err := send(ctx, pod, patch, opts...)
	// Annotations are JSON within JSON, which reads better without its escapes.
	text := strings.NewReplacer(`"uid":"`+string(pod.UID)+`",`, "", `\"`, "", `"`, "").Replace(string(body))
	switch {
	case apierrors.IsConflict(err):
		a.log.add(a.who, "  patch of %s at version %s met a conflict", to, pod.ResourceVersion)
	case err != nil:
		a.log.add(a.who, "  patch of %s at version %s refused: %v", to, pod.ResourceVersion, err)
	case len(new(client.PatchOptions).ApplyOptions(opts).DryRun) > 0:
		a.log.add(a.who, "  dry run of %s: %s", to, text)
	default:
		a.log.add(a.who, "  patch of %s gave version %s: %s", to, answer.ResourceVersion, text)
		a.note(answer)
	}
	return answer, err
}

// describe is a pod's status in one line.
func describe(pod *corev1.Pod) string {
	text := fmt.Sprint("generation ", pod.Generation)
	for _, c := range pod.Status.Conditions {
		if name := string(c.Type); c.Type == corev1.PodReady || strings.HasPrefix(name, "InPlace") {
			text += fmt.Sprintf(" %s=%s", name, c.Status)
		} else if strings.HasPrefix(name, "PodResize") {
			text += fmt.Sprintf(" %s(%s)", name, strings.TrimSpace(c.Reason+" "+c.Message))
		}
	}
	for _, c := range pod.Status.ContainerStatuses {
		state := "running"
		if c.State.Waiting != nil {
			state = c.State.Waiting.Reason
		} else if c.State.Terminated != nil {
			state = "ended:" + c.State.Terminated.Reason
		}
		text += fmt.Sprintf(" | %s %.6s #%d %s ready=%t", c.Name, idOf(c), c.RestartCount, state, c.Ready)
		if c.Resources != nil {
			text += fmt.Sprintf(" %s %s", c.Resources.Limits.Cpu(), c.Resources.Limits.Memory())
		}
	}
	return text
}

func idOf(status corev1.ContainerStatus) string {
	return strings.TrimPrefix(status.ContainerID, "containerd://")
}
