//go:build linux

package oracle

import (
	"cmp"
	"fmt"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/test/internal/node"
)

// Traits are what a pod keeps for life.
type Traits struct {
	Gated bool
	// StopSeconds is how long a container takes to stop. It must be less than the grace period.
	StopSeconds int
	// GraceSeconds is the termination grace period, which is 15 by default.
	GraceSeconds int64
	// HookSeconds is the length of a postStart hook, during which the kubelet does nothing else for the pod.
	HookSeconds int
	// LastNeverReady gives the last container a readiness probe that never passes.
	LastNeverReady bool
	// ReservesMemory makes each memory request as high as its limit.
	ReservesMemory bool
	// Probed gives containers a readiness probe, which passes WarmupSeconds after they start.
	Probed        bool
	WarmupSeconds int
	// ProbeSeconds, unless it is zero, is the period of a startup probe, which passes after StartSeconds.
	ProbeSeconds, StartSeconds int
	// RestartsFor lists the resources whose resize policy is RestartContainer.
	RestartsFor []corev1.ResourceName
	AlwaysPull  bool
	// Needs is the memory, in MiB, without which a container dies at its start.
	Needs int
	// StaleReplica adds a second updater, which reads old versions of the pod.
	StaleReplica bool
	// LagSeconds holds back each process's first line in the journal, and then its reading, as a busy machine does.
	LagSeconds int
}

// A Spec is what a target may change.
type Spec struct {
	// Label is read by an env var of the first container.
	Label      string
	Containers []Container
}

// A Container has an image of the world's registry.
type Container struct {
	Image string
	node.Limits
}

// With returns a copy in which edit has changed container i.
func (s Spec) With(i int, edit func(*Container)) Spec {
	s.Containers = slices.Clone(s.Containers)
	edit(&s.Containers[i])
	return s
}

func (s Spec) String() string {
	text := "label=" + s.Label
	for i, c := range s.Containers {
		text += fmt.Sprintf(" %s={%s %dm %dMi}", nameOf(i), path.Base(c.Image), c.CPU, c.Memory)
	}
	return text
}

func nameOf(container int) string { return string(rune('a' + container)) }

const defaultGraceSeconds = 15

// script is every container's command. It uses the shell's builtins where it can, since a long
// run starts thousands of containers. The pipe is opened for reading too, so that it never blocks.
const script = `exec 3<>/journal
while read line; do case $line in *:memory:*) id=${line##*/};; esac; done </proc/self/cgroup
read content </version
trap 'echo stop $id >&3; sleep $STOP; exit 0' TERM
test $LAG = 0 || sleep $LAG
echo start $id $CONTAINER $content $LABEL >&3
test $content = crash && exit 1
test $NEEDS = 0 || busybox dd if=/dev/zero of=/dev/null bs=${NEEDS}M count=1 || exit 137
{ test $START = 0 || sleep $START; : >/started; } &
test $PORT = 0 || { sleep $WARMUP; exec busybox httpd -f -p $PORT; } &
sleep 86400 & wait $!`

func (t Traits) template(spec Spec, journal string) *corev1.PodTemplateSpec {
	template := &corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"config": spec.Label}},
		Spec: corev1.PodSpec{
			TerminationGracePeriodSeconds: ptr.To(cmp.Or(t.GraceSeconds, defaultGraceSeconds)), AutomountServiceAccountToken: ptr.To(false),
			Volumes: []corev1.Volume{{Name: "journal", VolumeSource: corev1.VolumeSource{HostPath: &corev1.HostPathVolumeSource{Path: journal}}}},
		},
	}
	for i, c := range spec.Containers {
		template.Spec.Containers = append(template.Spec.Containers, t.container(i, c))
	}
	if t.LastNeverReady {
		const closedPort = 1
		template.Spec.Containers[len(spec.Containers)-1].ReadinessProbe = probeOf(closedPort)
	}
	first := &template.Spec.Containers[0]
	first.Env = append(first.Env, corev1.EnvVar{Name: "LABEL", ValueFrom: &corev1.EnvVarSource{
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['config']"},
	}})
	return template
}

func (t Traits) container(i int, want Container) corev1.Container {
	c := corev1.Container{
		// The kubelet would turn $$ into $, and expand $(NAME). The script has neither.
		Name: nameOf(i), Image: want.Image, Command: []string{"sh", "-c", script}, ImagePullPolicy: corev1.PullIfNotPresent,
		VolumeMounts: []corev1.VolumeMount{{Name: "journal", MountPath: "/journal"}},
		Resources: corev1.ResourceRequirements{
			Requests: corev1.ResourceList{"cpu": resource.MustParse("5m"), "memory": resource.MustParse("16Mi")},
			Limits: corev1.ResourceList{
				"cpu": *resource.NewMilliQuantity(want.CPU, resource.DecimalSI), "memory": *resource.NewQuantity(want.Memory<<20, resource.BinarySI),
			},
		},
	}
	port := 0
	if t.Probed {
		port = 8000 + i
		c.ReadinessProbe = probeOf(port)
	}
	if t.ProbeSeconds > 0 {
		c.StartupProbe = &corev1.Probe{
			PeriodSeconds: int32(t.ProbeSeconds), TimeoutSeconds: 10, FailureThreshold: 100,
			ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"test", "-e", "/started"}}},
		}
	}
	if t.HookSeconds > 0 {
		c.Lifecycle = &corev1.Lifecycle{PostStart: &corev1.LifecycleHandler{Exec: &corev1.ExecAction{Command: []string{"sleep", fmt.Sprint(t.HookSeconds)}}}}
	}
	if t.ReservesMemory {
		c.Resources.Requests["memory"] = c.Resources.Limits["memory"]
	}
	if t.AlwaysPull {
		c.ImagePullPolicy = corev1.PullAlways
	}
	for _, name := range t.RestartsFor {
		c.ResizePolicy = append(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: name, RestartPolicy: corev1.RestartContainer})
	}
	c.Env = []corev1.EnvVar{
		{Name: "CONTAINER", Value: c.Name}, {Name: "STOP", Value: fmt.Sprint(t.StopSeconds)}, {Name: "NEEDS", Value: fmt.Sprint(t.Needs)},
		{Name: "PORT", Value: fmt.Sprint(port)}, {Name: "WARMUP", Value: fmt.Sprint(t.WarmupSeconds)}, {Name: "START", Value: fmt.Sprint(t.StartSeconds)},
		{Name: "LAG", Value: fmt.Sprint(t.LagSeconds)},
	}
	return c
}

func probeOf(port int) *corev1.Probe {
	return &corev1.Probe{PeriodSeconds: 1, ProbeHandler: corev1.ProbeHandler{TCPSocket: &corev1.TCPSocketAction{Port: intstr.FromInt(port)}}}
}

// restartsBetween reports whether the resize policy restarts a container for this change.
func (t Traits) restartsBetween(from, to node.Limits) bool {
	return from.CPU != to.CPU && slices.Contains(t.RestartsFor, corev1.ResourceCPU) ||
		from.Memory != to.Memory && slices.Contains(t.RestartsFor, corev1.ResourceMemory)
}

func limitsIn(c corev1.Container) node.Limits {
	return node.Limits{CPU: c.Resources.Limits.Cpu().MilliValue(), Memory: c.Resources.Limits.Memory().Value() >> 20}
}
