package prepull

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podupdate/podupdate/inplace"
)

type puller struct {
	pods    corev1client.PodsGetter
	options Options
}

// New returns a puller that pulls with short-lived pods, which it makes through pods. It keeps no state, and
// one serves any number of workloads and goroutines.
func New(pods corev1client.PodsGetter, options Options) inplace.Puller {
	return &puller{pods: pods, options: options.completed()}
}

// Pull starts or checks, on pod's node, the pull of images by container name and of image volumes by volume
// name. It does not wait. Once it has said Done or Stalled, the next attempt begins after Release.
func (p *puller) Pull(ctx context.Context, pod *corev1.Pod, images, volumes map[string]string) (inplace.Status, error) {
	status, err := p.pull(ctx, pod, images, volumes)
	if err != nil {
		return inplace.Status{}, fmt.Errorf("pre-pulling: %w", err)
	}
	return status, nil
}

func (p *puller) pull(ctx context.Context, workload *corev1.Pod, images, volumes map[string]string) (inplace.Status, error) {
	if err := p.validate(workload); err != nil {
		return inplace.Status{}, err
	}
	if p.options.Deadline < 0 {
		return inplace.Status{}, errors.New("the deadline in the options is negative")
	}
	if len(images)+len(volumes) == 0 {
		return inplace.Status{Phase: inplace.Done}, nil
	}
	r, err := newRequest(workload, images, volumes)
	if err != nil {
		return inplace.Status{}, err
	}
	pod, err := p.find(ctx, r)
	if err == nil && pod == nil {
		pod, err = p.create(ctx, r)
	}
	switch {
	case isOverQuota(err):
		return stalled(inplace.ReasonNoRoomToPull, "the namespace has no room: %v", err), nil
	case err != nil:
		return inplace.Status{}, err
	}
	return r.statusOf(pod), nil
}

func (p *puller) validate(workload *corev1.Pod) error {
	switch {
	case p == nil || p.pods == nil:
		return errors.New("the puller has no client")
	case workload == nil:
		return errors.New("the pod is nil")
	case workload.UID == "" || workload.Namespace == "":
		return errors.New("the pod has no UID or no namespace: pass one that was read from the API server")
	}
	return nil
}

// find returns the pod that pulls for r, or nil. It joins another's pull where it can, and
// leaves those for other images.
func (p *puller) find(ctx context.Context, r *request) (*corev1.Pod, error) {
	// Nearly every call ends here, with no list.
	pod, err := p.pods.Pods(r.workload.Namespace).Get(ctx, r.podName(), metav1.GetOptions{})
	if err == nil && isUsedBy(pod, r.workload) && r.check(pod, &p.options) == nil {
		return pod, nil
	} else if err != nil && !apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("reading pod %s: %w", r.podName(), err)
	}
	pods, err := p.list(ctx, r.workload)
	if err != nil {
		return nil, err
	}
	var own, shared *corev1.Pod
	for i := range pods {
		pod := &pods[i]
		switch used, fits := isUsedBy(pod, r.workload), r.check(pod, &p.options) == nil; {
		case used && fits:
			own = pod
		case used:
			if err := p.leave(ctx, pod, r.workload); err != nil {
				return nil, err
			}
		case fits && r.statusOf(pod).Phase == inplace.Waiting:
			// An outcome is not shared with a latecomer: it could be hours old.
			shared = pod
		}
	}
	if own != nil || shared == nil {
		return own, nil
	}
	return p.join(ctx, shared, r.workload)
}

func (p *puller) list(ctx context.Context, workload *corev1.Pod) ([]corev1.Pod, error) {
	list, err := p.pods.Pods(workload.Namespace).List(ctx, metav1.ListOptions{LabelSelector: nodeLabel + "=" + nameOf(workload.Spec.NodeName)})
	if err != nil {
		return nil, fmt.Errorf("listing pulling pods: %w", err)
	}
	return list.Items, nil
}

// create tries a fixed name first, so that two who ask at once come to share a pod.
func (p *puller) create(ctx context.Context, r *request) (*corev1.Pod, error) {
	pods, wanted := p.pods.Pods(r.workload.Namespace), r.newPod(&p.options)
	pod, err := pods.Create(ctx, wanted, metav1.CreateOptions{})
	// A quota is charged before the name is checked, so it can hide that race.
	if taken := apierrors.IsAlreadyExists(err); taken || isOverQuota(err) {
		if found, err := p.find(ctx, r); err != nil || found != nil {
			return found, err
		}
		if taken {
			// Its holder is finished, terminating or a stranger, and may stay for long.
			wanted.Name, wanted.GenerateName = "", r.podName()+"-"
			pod, err = pods.Create(ctx, wanted, metav1.CreateOptions{})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("creating a pulling pod: %w", err)
	}
	logr.FromContextOrDiscard(ctx).V(1).Info("Created pulling pod", "namespace", pod.Namespace, "name", pod.Name, "for", r.workload.Name)
	if err := r.check(pod, &p.options); err != nil {
		// The next call would not know it, and would make another.
		return nil, errors.Join(fmt.Errorf("admission has made the pulling pod useless: %w", err), p.delete(ctx, pod, nil))
	}
	return pod, nil
}
