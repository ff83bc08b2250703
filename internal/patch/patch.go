// Package patch spells an action as a patch, and says what the server's answer to one means. It
// chooses nothing.
package patch

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/plan"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/sequence"
)

// The subresources of a pod that are patched.
const (
	Resize = "resize"
	Status = "status"
)

// A Request is one strategic merge patch, tied to one version of one pod.
type Request struct {
	// Subresource is empty for the pod itself.
	Subresource string
	Body        []byte

	patch *podPatch
	// sizes are those that were sent, which may be only a part of a container's work.
	sizes []*plan.ContainerWork
}

func (r *Request) resizes() bool { return len(r.sizes) > 0 }

// For returns the request that carries an action out, or nil if the action writes nothing.
func For(s *sequence.State, action *sequence.Action) (request *Request, err error) {
	p, gate := &podPatch{}, s.Target.Options.Gate
	request = &Request{patch: p}
	switch action.Kind {
	case sequence.Wait, sequence.Pull:
		return nil, nil
	case sequence.Save:
		// While the gate is closed the record takes the gate's route, so that a webhook which denies
		// updates of the pod cannot keep it closed.
		if len(podview.GatesToOpen(s.Pod, gate)) > 0 {
			request.Subresource = Status
		}
	case sequence.CloseGate:
		request.Subresource = Status
		p.setCondition(conditionPatch{
			Type: gate, Status: action.GateStatus, Reason: podview.ClosedForUpdate, Message: "containers are being restarted",
		}, s.Now)
	case sequence.OpenGates:
		request.Subresource = Status
		for _, gate := range action.Gates {
			p.setCondition(conditionPatch{Type: gate, Status: corev1.ConditionTrue}, s.Now)
		}
	case sequence.Ask:
		p.spec().Tolerations = action.Record.Question().Tolerations(s.Pod)
	case sequence.Resize:
		request.Subresource, request.sizes = resizeRoute(s.Cluster), action.Resizes
		p.resize(action.Resizes)
	case sequence.Commit:
		p.commit(action.Values)
		p.annotateIfChanged(s.Pod, s.Target.Keys.Stamp, action.Values.Stamp)
	}
	if action.Kind != sequence.Resize && !action.DryRun {
		p.annotateIfChanged(s.Pod, s.Target.Keys.Progress, action.Record.Encode())
	}
	if request.Body, err = p.encode(s.Pod); err != nil {
		return nil, err
	}
	return request, nil
}

// Annotations returns the patch that sets these annotations and changes nothing else. An empty
// text removes its key.
func Annotations(pod *corev1.Pod, texts map[string]string) ([]byte, error) {
	var p podPatch
	for key, text := range texts {
		p.annotate(key, text)
	}
	return p.encode(pod)
}

// Metadata returns the patch that sets these labels and annotations and changes nothing else.
func Metadata(pod *corev1.Pod, labels, annotations map[string]string) ([]byte, error) {
	var p podPatch
	p.Metadata.Labels, p.Metadata.Annotations = settings(labels), settings(annotations)
	return p.encode(pod)
}

func settings(values map[string]string) map[string]*string {
	entries := make(map[string]*string, len(values))
	for key, value := range values {
		entries[key] = &value
	}
	return entries
}

func resizeRoute(cluster kuberules.Cluster) string {
	if cluster.Resize == kuberules.ResizeThroughPod {
		return ""
	}
	return Resize
}

func (p *podPatch) annotateIfChanged(pod *corev1.Pod, key, text string) {
	if pod.Annotations[key] != text {
		p.annotate(key, text)
	}
}

func (p *podPatch) setCondition(c conditionPatch, now time.Time) {
	if p.Status == nil {
		p.Status = &statusPatch{}
	}
	c.LastTransitionTime = metav1.NewTime(now)
	p.Status.Conditions = append(p.Status.Conditions, c)
}

func (p *podPatch) resize(resizes []*plan.ContainerWork) {
	for _, c := range resizes {
		lists := amountsPatch{}
		for _, s := range c.ResizedSlots() {
			if lists[s.List()] == nil {
				lists[s.List()] = map[corev1.ResourceName]string{}
			}
			lists[s.List()][s.Resource()] = c.To[s]
		}
		switch {
		case c.IsPodLevel():
			p.spec().Resources = lists
		case len(lists) > 0:
			p.addContainer(c.Container, containerPatch{Resources: lists})
		}
	}
}

func (p *podPatch) commit(values sequence.Values) {
	p.Metadata.Labels, p.Metadata.Annotations = values.Labels, maps.Clone(values.Annotations)
	if values.Tolerations != nil || values.Deadline != 0 {
		p.Spec = &specPatch{Tolerations: values.Tolerations, ActiveDeadlineSeconds: values.Deadline}
	}
	for _, c := range values.Images {
		p.addContainer(c.Container, containerPatch{Image: c.NewImage})
	}
}
