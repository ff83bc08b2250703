//go:build linux

package update

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/condition"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/oracle"
)

// This file has the emergencies that turn on what the kubelet has acknowledged.

const (
	questionKey = "podupdate.io/question"
	// longGrace is a termination grace period, in seconds, that no case could afford to wait out.
	longGrace = 300
	// prompt allows for a few syncs of a crowded kubelet. The timer that stands in for them is over a minute.
	prompt = 20 * time.Second
)

func (e *emergency) needsGeneration() {
	if e.Minor < 34 {
		e.t.Skip("the kubelet reports no generation before 1.34")
	}
}

func (e *emergency) isPrompt(what string, took time.Duration) {
	e.t.Helper()
	e.t.Logf("%s: %.1f s", what, took.Seconds())
	assert.Less(e.t, took, prompt, what)
}

func wasAsked(pod *corev1.Pod) bool {
	return slices.ContainsFunc(pod.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == questionKey })
}

func gateIsOpen(p *oracle.Pod) bool { return condition.IsTrue(p.Latest, inplace.DefaultGate) }

func runs(p *oracle.Pod, container int) bool {
	id, _ := p.Serving(container)
	return id != ""
}

func asksNothing(gated bool) func(*emergency) {
	return func(e *emergency) {
		p := e.start(oracle.Traits{Gated: gated})
		before := p.Latest.Spec.Tolerations
		p.Aim(e.spec("v2"))
		e.serves(p, "v2")
		require.Equal(e.t, before, e.Read(p.Latest).Spec.Tolerations)
	}
}

func justCreated(e *emergency) {
	p := e.Create(e.t, "pod", oracle.Traits{Gated: true}, e.spec("v1"))
	e.await(p, "the gate to open", func() bool { return gateIsOpen(p) })
	require.Equal(e.t, corev1.PodPending, p.Latest.Status.Phase)
	p.Aim(e.spec("v2"))
	e.serves(p, "v2")
}

// The hook outlasts the settle period. Until it ends, the kubelet works from a version whose gate may be open.
func pendingInAHook(e *emergency) {
	e.needsGeneration()
	const hookSeconds = 10
	p := e.Create(e.t, "pod", oracle.Traits{Gated: true, HookSeconds: hookSeconds}, e.spec("v1"))
	e.await(p, "a process behind an open gate", func() bool { return gateIsOpen(p) && runs(p, 0) })
	require.Equal(e.t, corev1.PodPending, p.Latest.Status.Phase)
	p.Aim(e.spec("v2"))
	e.await(p, "the new image to be written", func() bool { return p.Latest.Spec.Containers[0].Image == e.Registry.Name("v2") })
	require.Equal(e.t, corev1.PodRunning, p.Latest.Status.Phase, "the drain ended before the kubelet could have seen it")
	e.serves(p, "v2")
	e.isPrompt("from the end of the hook to Done", p.DoneAfter(0)-hookSeconds*time.Second)
}

func supersededUnderALongGrace(last string) func(*emergency) {
	return func(e *emergency) {
		e.needsGeneration()
		p := e.start(oracle.Traits{GraceSeconds: longGrace, StopSeconds: 6})
		p.Aim(e.spec("v2"))
		e.awaitStop(p)
		p.Aim(e.spec(last))
		e.serves(p, last)
		e.isPrompt("from the start to Done", p.DoneAfter(0))
	}
}

// startWithNoEcho starts a gated pod whose second container is never ready. The kubelet then says nothing of the gate.
func (e *emergency) startWithNoEcho() *oracle.Pod {
	spec := e.spec("v1")
	spec.Containers = slices.Repeat(spec.Containers, 2)
	p := e.Create(e.t, "pod", oracle.Traits{Gated: true, GraceSeconds: longGrace, LastNeverReady: true}, spec)
	e.await(p, "the first container to be ready", func() bool {
		return gateIsOpen(p) && p.Latest.Status.Phase == corev1.PodRunning && p.Latest.Status.ContainerStatuses[0].Ready
	})
	return p
}

// Status shows the same content before and after.
func renamedBesideAnUnreadyOne(e *emergency) {
	e.needsGeneration()
	p := e.startWithNoEcho()
	old, _ := p.Serving(0)

	began := time.Now()
	p.Aim(p.Spec.With(0, func(c *oracle.Container) { c.Image = e.Registry.Tag("alias", "v1") }))
	e.awaitStop(p)
	e.isPrompt("the drain", time.Since(began))
	e.ends(p, inplace.Done, "")
	e.isPrompt("from the start to Done", p.DoneAfter(0))
	p.Run(3*time.Second, nil)
	id, _ := p.Serving(0)
	require.NotContains(e.t, []string{"", old}, id)
	require.True(e.t, wasAsked(p.Latest))
}

// The kubelet restarts the container as soon as it finds room, and tells nobody first.
func deferredAndThenRoom(e *emergency) {
	e.needsResize()
	p := e.start(oracle.Traits{Gated: true, ReservesMemory: true, RestartsFor: []corev1.ResourceName{corev1.ResourceMemory}})
	old, _ := p.Serving(0)
	var host corev1.Node
	require.NoError(e.t, e.Client.Get(e.Ctx, client.ObjectKey{Name: p.Latest.Spec.NodeName}, &host))
	overHalf := host.Status.Allocatable.Memory().Value()>>20/2 + 1
	filler := e.Rig.Start("filler", &corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{{
		Name: "app", Image: e.Registry.Name("v1"),
		Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{"memory": *resource.NewQuantity(overHalf<<20, resource.BinarySI)}},
	}}}}, false)

	p.Aim(e.sized("v1", 300, overHalf))
	e.await(p, "the resize to be deferred", func() bool { return p.Status.Reason == inplace.ReasonResizeDeferred })
	// Twice the settle period is long enough for the kubelet's word to be believed.
	require.False(e.t, p.Run(10*time.Second, func() bool { return gateIsOpen(p) }), "the gate has opened")
	id, _ := p.Serving(0)
	require.Equal(e.t, old, id)

	require.NoError(e.t, e.Pods.Delete(e.Ctx, filler.Name, metav1.DeleteOptions{}))
	e.serves(p, "v1")
	e.isPrompt("from the start to Done", p.DoneAfter(0))
}

// Nothing can acknowledge the drain, so it lasts for the settle period.
func tolerationRefused(e *emergency) {
	const settlePeriod = 5 * time.Second
	e.needsGeneration()
	e.refuseQuestions()
	refusals := &refusalCounter{AdapterWithPatch: e.Adapter}
	e.Adapter = refusals
	p := e.startWithNoEcho()

	began := time.Now()
	p.Aim(p.Spec.With(0, func(c *oracle.Container) { c.Image = e.Registry.Name("v2") }))
	e.awaitStop(p)
	drain := time.Since(began)
	require.GreaterOrEqual(e.t, drain, settlePeriod)
	e.isPrompt("the drain beyond the settle period", drain-settlePeriod)
	e.ends(p, inplace.Done, "")
	e.isPrompt("from the start to Done", p.DoneAfter(0))
	p.Run(3*time.Second, nil)
	require.EqualValues(e.t, 1, p.Latest.Status.ContainerStatuses[0].RestartCount)
	require.Equal(e.t, 1, refusals.count, "questions that the policy refused")
	require.Zero(e.t, e.Count(oracle.Errors))
}

const refusalMessage = "this cluster allows no such toleration"

// A refusalCounter counts the patches that the policy of refuseQuestions turns down.
type refusalCounter struct {
	podadapter.AdapterWithPatch
	count int
}

func (r *refusalCounter) PatchPod(ctx context.Context, pod *corev1.Pod, patch client.Patch, opts ...client.PatchOption) (*corev1.Pod, error) {
	answer, err := r.AdapterWithPatch.PatchPod(ctx, pod, patch, opts...)
	if isRefusal(err) {
		r.count++
	}
	return answer, err
}

func isRefusal(err error) bool { return err != nil && strings.Contains(err.Error(), refusalMessage) }

// refuseQuestions puts a policy in force for the case's namespace. The oldest Go types lack its API version.
func (e *emergency) refuseQuestions() {
	create := func(kind, spec string) {
		object := &unstructured.Unstructured{}
		text := fmt.Sprintf(`{apiVersion: admissionregistration.k8s.io/v1, kind: %s, metadata: {name: %s}, spec: %s}`, kind, e.Namespace, spec)
		require.NoError(e.t, yaml.Unmarshal([]byte(text), object))
		require.NoError(e.t, e.Client.Create(e.Ctx, object))
		e.t.Cleanup(func() { assert.NoError(e.t, e.Client.Delete(context.Background(), object)) })
	}
	create("ValidatingAdmissionPolicy", fmt.Sprintf(`{
		matchConstraints: {resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE, UPDATE]}]},
		validations: [{expression: "!object.spec.tolerations.exists(t, t.key == '%s')", message: %s}]}`, questionKey, refusalMessage))
	create("ValidatingAdmissionPolicyBinding", fmt.Sprintf(`{policyName: %s, validationActions: [Deny],
		matchResources: {namespaceSelector: {matchLabels: {%s: %[1]s}}}}`, e.Namespace, corev1.LabelMetadataName))

	e.Eventually("the policy to be in force", func() bool {
		return isRefusal(e.Client.Create(e.Ctx, &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: e.Namespace, Name: "probe"},
			Spec: corev1.PodSpec{
				Containers:  []corev1.Container{{Name: "app", Image: e.Registry.Name("v1")}},
				Tolerations: []corev1.Toleration{{Key: questionKey, Operator: corev1.TolerationOpExists}},
			},
		}, client.DryRunAll))
	})
}
