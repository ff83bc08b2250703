package search

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"regexp"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace"
)

const (
	repository    = "registry.example/app"
	stampKey      = "podupdate.io/stamp"
	progressKey   = "podupdate.io/progress"
	questionKey   = "podupdate.io/question"
	runtimePrefix = "containerd://"
	labelKey      = "value"
	// never is a deadline that the search does not reach.
	never = 1000 * time.Hour
)

// now never moves. Stored times move back instead, so that states which differ only by the clock are one.
func now() time.Time { return time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC) }

// A text stands for a string, to keep states small and free of pointers. Zero is the empty string.
type text uint32

type aging struct {
	text text
	by   time.Duration
}

// A server turns the model's pods into real ones, and applies patches to the model's.
type server struct {
	source
	env     envCase
	strings []string
	texts   map[string]text
	aged    map[aging]text
	times   *regexp.Regexp
	// These remember the results of numbersIn and renumber.
	numbers    map[text]numbers
	renumbered map[renumbering]text
}

func newServer(src source, env envCase) *server {
	return &server{
		source: src, env: env, strings: []string{""}, texts: map[string]text{"": 0}, aged: map[aging]text{},
		numbers: map[text]numbers{}, renumbered: map[renumbering]text{},
		times: regexp.MustCompile(`\d{4}-\d\d-\d\dT[\d:.]+Z`),
	}
}

func (s *server) text(value string) text {
	t, known := s.texts[value]
	if !known {
		t = text(len(s.strings))
		s.strings, s.texts[value] = append(s.strings, value), t
	}
	return t
}

// age moves the times in t back by d, but no further than [ages], and leaves deadlines alone.
func (s *server) age(t text, d time.Duration) text {
	older, known := s.aged[aging{t, d}]
	if !known {
		older = s.text(s.times.ReplaceAllStringFunc(s.strings[t], func(stored string) string {
			at, err := time.Parse(time.RFC3339Nano, stored)
			if err != nil || at.Sub(now()) > never/2 {
				return stored
			}
			return now().Add(max(at.Sub(now())-d, -ages)).Format(time.RFC3339Nano)
		}))
		s.aged[aging{t, d}] = older
	}
	return older
}

func (i image) name() string {
	name := repository
	if i.tag != 0 {
		name += ":" + string(i.tag)
	}
	if i.restart != 0 {
		name += "-restart-" + string(i.restart)
	}
	if i.digest != 0 {
		name += "@sha256:" + strings.Repeat(string(i.digest), 64)
	}
	return name
}

func parseImage(name string) (i image, err error) {
	tagged, digest, _ := strings.Cut(name, "@sha256:")
	if _, tag, _ := strings.Cut(tagged, ":"); tag != "" {
		i.tag = tag[0]
	}
	if _, count, _ := strings.Cut(tagged, "-restart-"); count != "" {
		i.restart = count[0]
	}
	if digest != "" {
		i.digest = digest[0]
	}
	if i.name() != name {
		return i, fmt.Errorf("the model has no image %q", name)
	}
	return i, nil
}

func (g gate) status() corev1.ConditionStatus {
	switch g {
	case open:
		return corev1.ConditionTrue
	case 'F':
		return corev1.ConditionFalse
	}
	return corev1.ConditionUnknown
}

func (s *server) template(t template) *corev1.PodTemplateSpec {
	containers := []corev1.Container{{Name: "app", Image: t.image.name()}}
	if s.env != noEnv {
		field := &corev1.ObjectFieldSelector{APIVersion: "v1", FieldPath: "metadata.labels['" + labelKey + "']"}
		containers[0].Env = []corev1.EnvVar{{Name: "VALUE", ValueFrom: &corev1.EnvVarSource{FieldRef: field}}}
	}
	if s.neighbour {
		containers = append(containers, corev1.Container{Name: "neighbour", Image: image{tag: 'd'}.name()})
	}
	return &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{labelKey: string(t.label)}},
		Spec:       corev1.PodSpec{Containers: containers, TerminationGracePeriodSeconds: ptr.To(int64(grace / time.Second))},
	}
}

// render returns p as a client would read it, with code as that of every exit.
func (s *server) render(p pod, code int32) *corev1.Pod {
	t := s.template(p.template)
	out := &corev1.Pod{ObjectMeta: t.ObjectMeta, Spec: t.Spec}
	out.Name, out.Namespace, out.UID, out.ResourceVersion, out.Generation = "pod", "default", "uid", "1", int64(p.generation)
	out.Spec.NodeName, out.Spec.RestartPolicy = "node", corev1.RestartPolicyAlways
	out.Annotations = map[string]string{}
	for key, t := range map[string]text{stampKey: p.stamp, progressKey: p.progress} {
		if t != 0 {
			out.Annotations[key] = s.strings[t]
		}
	}
	out.Status = s.renderStatus(p.status, code)
	// Go types that lack the field get it through Step.WithGeneration.
	if observed := reflect.ValueOf(&out.Status).Elem().FieldByName("ObservedGeneration"); observed.IsValid() {
		observed.SetInt(int64(p.status.observed))
	}
	if s.gate {
		out.Spec.ReadinessGates = []corev1.PodReadinessGate{{ConditionType: inplace.DefaultGate}}
		out.Status.Conditions = append(out.Status.Conditions, corev1.PodCondition{
			Type: inplace.DefaultGate, Status: p.gate.status(), Reason: s.strings[p.gateReason],
			LastTransitionTime: metav1.NewTime(now().Add(time.Duration(p.gateFreshFor)*time.Second - settle)),
		})
	}
	if p.tolerationSeconds > 0 {
		out.Spec.Tolerations = []corev1.Toleration{{
			Key: questionKey, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: ptr.To(int64(p.tolerationSeconds)),
		}}
	}
	return out
}

func (s *server) renderStatus(shown status, code int32) corev1.PodStatus {
	out := corev1.PodStatus{Phase: corev1.PodPending}
	if shown == (status{}) {
		return out
	}
	// The node's clock says that all happened long ago, so it is no help to the engine.
	started := metav1.NewTime(now().Add(-2 * time.Hour))
	out.StartTime = &started
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}
	ended := func(id uint8) corev1.ContainerState {
		if id == 0 {
			return corev1.ContainerState{}
		}
		return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ContainerID: containerID(id), ExitCode: code, StartedAt: started, FinishedAt: metav1.NewTime(started.Add(time.Hour)),
		}}
	}

	app := corev1.ContainerStatus{Name: "app", Image: image{tag: shown.content}.name(), Ready: shown.running, Started: &shown.running}
	if shown.id > 0 {
		out.Phase = corev1.PodRunning
		app.ContainerID, app.ImageID, app.RestartCount = containerID(shown.id), image{digest: shown.content}.name(), int32(shown.id-1)
		app.LastTerminationState = ended(shown.id - 1)
	}
	switch {
	case shown.running:
		app.State = running
	case shown.unpulled != image{}:
		message := fmt.Sprintf("Back-off pulling image %q", shown.unpulled.name())
		app.State.Waiting, app.LastTerminationState = &corev1.ContainerStateWaiting{Reason: "ImagePullBackOff", Message: message}, ended(shown.id)
	case shown.id == 0:
		app.State.Waiting = &corev1.ContainerStateWaiting{Reason: "ContainerCreating"}
	default:
		app.State = ended(shown.id)
	}
	out.ContainerStatuses = []corev1.ContainerStatus{app}
	if s.neighbour {
		out.ContainerStatuses = append(out.ContainerStatuses, corev1.ContainerStatus{
			Name: "neighbour", Image: image{tag: 'd'}.name(), ImageID: image{digest: 'd'}.name(),
			ContainerID: runtimePrefix + "neighbour", State: running, Started: ptr.To(true),
		})
	}

	containers := corev1.PodCondition{Type: corev1.ContainersReady, Status: corev1.ConditionTrue}
	if shown.echo == 0 {
		containers.Status, containers.Reason, containers.Message = corev1.ConditionFalse, "ContainersNotReady", "containers with unready status"
	}
	ready := containers
	ready.Type, ready.LastTransitionTime = corev1.PodReady, metav1.NewTime(now())
	if shown.echo != 0 && shown.echo != open {
		ready.Status, ready.Reason = corev1.ConditionFalse, "ReadinessGatesNotReady"
		ready.Message = fmt.Sprintf(`the status of pod readiness gate %q is not "True", but %s`, inplace.DefaultGate, shown.echo.status())
	}
	out.Conditions = []corev1.PodCondition{containers, ready}
	return out
}

func containerID(id uint8) string { return runtimePrefix + strconv.Itoa(int(id)) }

// A podPatch has all that the model can apply. A patch with more is an error.
type podPatch struct {
	Metadata struct {
		UID, ResourceVersion string
		Labels, Annotations  map[string]string
	}
	Spec struct {
		Containers  []struct{ Name, Image string }
		Tolerations []corev1.Toleration
	}
	Status struct{ Conditions []corev1.PodCondition }
}

// apply returns p as the write leaves it. An error is either the server's refusal or the model's limit.
func (s *server) apply(p pod, write *inplace.Write) (pod, error) {
	var patch podPatch
	decoder := json.NewDecoder(bytes.NewReader(write.Patch))
	decoder.DisallowUnknownFields()
	err := decoder.Decode(&patch)
	before := p
	for key, value := range patch.Metadata.Annotations {
		switch key {
		case stampKey:
			p.stamp = s.text(value)
		case progressKey:
			p.progress = s.text(value)
		default:
			err = fmt.Errorf("the model has no annotation %s", key)
		}
	}
	if value := patch.Metadata.Labels[labelKey]; value != "" {
		p.label = value[0]
	}
	if write.Subresource == "status" {
		for _, c := range patch.Status.Conditions {
			p.gate, p.gateReason, p.gateFreshFor = gate(c.Status[0]), s.text(c.Reason), 0
			// Where the generation answers, this time would only multiply the states.
			if p.gate != open && !s.asksByGeneration() {
				p.gateFreshFor = uint8(settle / time.Second)
			}
		}
		return p, err
	}

	for _, c := range patch.Spec.Containers {
		var unknown error
		p.image, unknown = parseImage(c.Image)
		err = errors.Join(err, unknown)
	}
	for _, t := range patch.Spec.Tolerations {
		if t.Key != questionKey {
			return p, fmt.Errorf("the model has no toleration %s", t.Key)
		}
		switch s.admission {
		case refuses:
			return before, apierrors.NewForbidden(corev1.Resource("pods"), "pod", errors.New("the toleration is not allowed"))
		case admits:
			p.tolerationSeconds = uint8(ptr.Deref(t.TolerationSeconds, 0))
		case drops:
		}
	}
	if p.image != before.image || p.tolerationSeconds != before.tolerationSeconds {
		p.generation++
	}
	return p, err
}
