// Package plans holds the planner against an API server, over seeded random edits to every field
// of a pod: always against the fake, and against a real server when one is named.
package plans

import (
	"context"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/edits"
)

// validEdits is how many edits must give a template that the server would make a pod from.
const validEdits = 1000

// cautious lists the verdicts to recreate that a server would not insist on, as a reason and the
// end of a path. docs/changes.md says why for each.
func cautious() [][2]string {
	return [][2]string{
		{"RestartPolicy", ""}, {"KubeletTooOld", ""}, {"StaleEnv", ""}, {"ResourceRemoved", ""}, {"ResizeUnsupported", ""},
		{"InitImageChanged", ""}, {"MemoryVolume", ""},
		{"ImmutableField", "schedulingGates"}, {"ImmutableField", "nodeSelector"}, {"ImmutableField", "affinity"},
		{"ImmutableField", "resizePolicy"}, {"ImmutableField", "].resources"},
	}
}

func TestPlansAgreeWithTheFake(t *testing.T) {
	for _, version := range []string{"1.34", "1.37"} {
		t.Run(version, func(t *testing.T) { check(t, fake.New(t, fake.Options{Version: version}).Clientset(), "default") })
	}
}

func TestPlansAgreeWithARealServer(t *testing.T) {
	c := cluster.Connect(t)
	check(t, c.Clientset, c.Namespace(t))
}

type judge struct {
	t       *testing.T
	ctx     context.Context
	core    corev1client.CoreV1Interface
	pods    corev1client.PodInterface
	cluster inplace.Cluster
}

func newJudge(t *testing.T, clients kubernetes.Interface, namespace string) judge {
	capabilities, err := inplace.Discover(context.Background(), clients.Discovery())
	require.NoError(t, err)
	return judge{t, cluster.Context(t), clients.CoreV1(), clients.CoreV1().Pods(namespace), capabilities}
}

func check(t *testing.T, clients kubernetes.Interface, namespace string) {
	j := newJudge(t, clients, namespace)
	templates, err := edits.Templates()
	require.NoError(t, err)
	pods := make([]*corev1.Pod, len(templates))
	generator, tally, edited := edits.New(1), map[string]int{}, map[string]bool{}
	for n, valid := 0, 0; valid < validEdits; n++ {
		i := n % len(templates)
		if pods[i] == nil {
			pods[i] = j.create(&templates[i])
		}
		template := templates[i].DeepCopy()
		edit := generator.Apply(&template.Spec)
		edited[edit.Field] = true
		outcome, written := j.judge(pods[i], template, edit)
		if tally[outcome]++; outcome != "invalid" {
			valid++
		}
		if written {
			require.NoError(t, j.pods.Delete(j.ctx, pods[i].Name, *metav1.NewDeleteOptions(0)))
			pods[i] = nil
		}
	}
	require.ElementsMatch(t, edits.Fields(), slices.Collect(maps.Keys(edited)))
	require.Greater(t, tally["InPlace"], validEdits/10)
	require.Greater(t, tally["UpToDate"], validEdits/50)
	t.Log(tally)
}

func (j judge) create(template *corev1.PodTemplateSpec) *corev1.Pod {
	target, err := inplace.NewTarget(template, inplace.TargetOptions{})
	require.NoError(j.t, err)
	pod, err := target.Stamp(&corev1.Pod{ObjectMeta: metav1.ObjectMeta{GenerateName: "pod-"}, Spec: template.Spec})
	require.NoError(j.t, err)
	pod.Spec.ReadinessGates = template.Spec.ReadinessGates
	pod, err = j.pods.Create(j.ctx, pod, metav1.CreateOptions{})
	require.NoError(j.t, err)
	return pod
}

func (j judge) judge(pod *corev1.Pod, template *corev1.PodTemplateSpec, edit edits.Edit) (outcome string, written bool) {
	dryRun := []string{metav1.DryRunAll}
	fresh, invalid := j.pods.Create(j.ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "fresh"}, Spec: template.Spec}, metav1.CreateOptions{DryRun: dryRun})
	if invalid != nil {
		return "invalid", false
	}
	target, err := inplace.NewTarget(template, inplace.TargetOptions{})
	if err != nil && strings.Contains(err.Error(), "has spaces") {
		// The server takes a space inside an image's name, which no kubelet can pull.
		return "invalid", false
	}
	require.NoError(j.t, err, "the server finds it valid: %s", edit.Detail)
	plan, err := inplace.PlanPod(pod, target, j.cluster, time.Now())
	require.NoError(j.t, err)
	renameTokenVolume(fresh, tokenVolume(pod))

	switch plan.Verdict {
	case inplace.InPlace:
		j.carryOut(pod, target, edit)
		return "InPlace", true
	case inplace.UpToDate:
		j.checkSame(pod, fresh, edit)
		return "UpToDate", false
	}
	whole := pod.DeepCopy()
	whole.Spec = fresh.Spec
	if !j.accepts(pod, whole) {
		return "Recreate, as the server insists", false
	}
	for _, change := range plan.Changes {
		known := func(c [2]string) bool { return string(change.Reason) == c[0] && strings.HasSuffix(change.Path, c[1]) }
		if change.Effect == inplace.EffectRecreate && !slices.ContainsFunc(cautious(), known) {
			j.t.Errorf("%s: the server would accept it, and no document explains %s", edit.Detail, change)
		}
	}
	return "Recreate, with a documented reason", false
}

// accepts reports whether the pod or its resize would take the new spec and change for it. An
// edit that the server undoes on every pod changes nothing either way.
func (j judge) accepts(pod, changed *corev1.Pod) bool {
	for _, subresource := range [][]string{nil, {"resize"}} {
		answer := &corev1.Pod{}
		err := j.core.RESTClient().Put().Namespace(pod.Namespace).Resource("pods").Name(pod.Name).SubResource(subresource...).
			Param("dryRun", metav1.DryRunAll).Body(changed).Do(j.ctx).Into(answer)
		if err == nil && answer.Spec.String() == changed.Spec.String() && answer.Spec.String() != pod.Spec.String() {
			return true
		}
	}
	return false
}

// renameTokenVolume makes up for each new pod getting a token volume of another name.
func renameTokenVolume(pod *corev1.Pod, name string) {
	rename := strings.NewReplacer(tokenVolume(pod), name)
	for i := range pod.Spec.Volumes {
		pod.Spec.Volumes[i].Name = rename.Replace(pod.Spec.Volumes[i].Name)
	}
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		for i := range c.VolumeMounts {
			c.VolumeMounts[i].Name = rename.Replace(c.VolumeMounts[i].Name)
		}
	}
}

func tokenVolume(pod *corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if strings.HasPrefix(volume.Name, "kube-api-access-") {
			return volume.Name
		}
	}
	return "kube-api-access-"
}

// carryOut sends every write. No kubelet has the pod, so none of them waits for one.
func (j judge) carryOut(pod *corev1.Pod, target *inplace.Target, edit edits.Edit) {
	step, err := inplace.NextStep(pod, target, j.cluster, time.Now())
	for err == nil && step.Write != nil {
		answer, refusal := step.Write.Send(j.ctx, podadapter.NewTyped(j.core), step.Pod)
		if refusal != nil {
			j.t.Errorf("%s: the server refused %s: %v", edit.Detail, step.Write.Patch, refusal)
			return
		}
		step, err = step.After(answer, nil)
	}
	require.NoError(j.t, err)
	require.Equal(j.t, inplace.UpToDate, step.Plan.Verdict, "%s: %s", edit.Detail, step.Status)
}
