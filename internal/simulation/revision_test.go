package simulation

import (
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
)

// setup is what stays the same through a sequence.
type setup struct {
	version                          string
	gated, rewrite, inject, prePull  bool
	sidecar, ordered, crowded, fresh bool
	// resizeRestarts puts container a under RestartContainer. With readsLabel, the container
	// named by reader has an env var that reads a label, and with readsCPU one that reads a's CPU.
	resizeRestarts, readsLabel, readsCPU bool
	reader                               string
	staleEnv                             inplace.StaleEnv
	grace                                time.Duration
}

func newSetup(r *rand.Rand) setup {
	s := setup{
		version: pick(r, "1.30", "1.32", "1.33", "1.34", "1.34"),
		gated:   !oneIn(r, 5), rewrite: oneIn(r, 3), inject: oneIn(r, 4), prePull: oneIn(r, 5),
		ordered: oneIn(r, 3), crowded: oneIn(r, 8), fresh: oneIn(r, 6),
		resizeRestarts: oneIn(r, 3), readsLabel: oneIn(r, 3), readsCPU: oneIn(r, 5), reader: pick(r, "a", "b"),
		staleEnv: pick(r, inplace.StaleEnvRecreate, inplace.StaleEnvRestart, inplace.StaleEnvRestart, inplace.StaleEnvAgent, inplace.StaleEnvIgnore),
		grace:    pick(r, 0, 0, 3*time.Second),
	}
	s.sidecar = s.version != "1.30" && oneIn(r, 5)
	return s
}

const (
	repository = "hub.test/app:"
	mirror     = "mirror.test/"
	// The node has 4 CPUs, and a crowded one has 2 to spare.
	deferredCPU, infeasibleCPU = "3", "6"
)

func images() map[string]fake.Image {
	all := map[string]fake.Image{}
	for tag, image := range map[string]fake.Image{
		"v1": {Content: "1"}, "v2": {Content: "2"}, "v3": {Content: "3"}, "alias": {Content: "1"},
		"slow": {Content: "slow", StopTime: time.Second}, "bad": {Unpullable: true}, "crash": {Content: "crash", Crashes: true},
	} {
		all[repository+tag], all[mirror+repository+tag] = image, image
	}
	return all
}

// A revision is one version of the workload.
type revision struct {
	// tags and cpu are those of containers a and b. The third tag is the sidecar's.
	tags              [3]string
	cpu               [2]string
	label, annotation string
	restart           int
}

func firstRevision() revision {
	return revision{tags: [3]string{"v1", "v1", "v1"}, cpu: [2]string{"100m", "100m"}, label: "1"}
}

func (v revision) edited(r *rand.Rand, s setup) revision {
	for range 1 + r.IntN(3) {
		switch r.IntN(10) {
		case 0, 1, 2, 3:
			v.tags[r.IntN(2)] = pick(r, "v1", "v1", "v2", "v2", "v3", "v3", "alias", "alias", "slow", "slow", "bad", "crash")
		case 4, 5:
			v.cpu[0] = pick(r, "100m", "100m", "200m", "200m", "300m", deferredCPU, infeasibleCPU)
		case 6:
			v.cpu[1] = pick(r, "100m", "200m")
		case 7:
			v.label = pick(r, "1", "2", "3", "")
		case 8:
			if v.annotation = pick(r, "x", "y", ""); s.sidecar {
				v.tags[2] = pick(r, "v1", "v2", "alias")
			}
		default:
			v.restart += r.IntN(2)
		}
	}
	return v
}

func (v revision) template(s setup) *corev1.PodTemplateSpec {
	t := &corev1.PodTemplateSpec{}
	t.Spec.AutomountServiceAccountToken = ptr.To(false)
	if v.label != "" {
		t.Labels = map[string]string{"label": v.label}
	}
	if v.annotation != "" {
		t.Annotations = map[string]string{"annotation": v.annotation}
	}
	for i, name := range []string{"a", "b"} {
		t.Spec.Containers = append(t.Spec.Containers, corev1.Container{
			Name: name, Image: repository + v.tags[i],
			Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(v.cpu[i])}},
		})
	}
	a, reader := &t.Spec.Containers[0], &t.Spec.Containers[1]
	if s.reader == "a" {
		reader = a
	}
	if s.resizeRestarts {
		a.ResizePolicy = []corev1.ContainerResizePolicy{{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer}}
	}
	if s.readsLabel {
		reader.Env = append(reader.Env, corev1.EnvVar{Name: "LABEL", ValueFrom: &corev1.EnvVarSource{
			FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['label']"},
		}})
	}
	if s.readsCPU {
		reader.Env = append(reader.Env, corev1.EnvVar{Name: "CPU", ValueFrom: &corev1.EnvVarSource{
			ResourceFieldRef: &corev1.ResourceFieldSelector{ContainerName: "a", Resource: "requests.cpu", Divisor: resource.MustParse("1m")},
		}})
	}
	if s.sidecar {
		t.Spec.InitContainers = []corev1.Container{{
			Name: "sidecar", Image: repository + v.tags[2], RestartPolicy: ptr.To(corev1.ContainerRestartPolicyAlways),
		}}
	}
	return t
}

// env returns the values that the reader should have started with.
func (v revision) env(s setup) map[string]string {
	env := map[string]string{}
	if s.readsLabel {
		env["LABEL"] = v.label
	}
	if cpu := resource.MustParse(v.cpu[0]); s.readsCPU {
		env["CPU"] = strconv.FormatInt(cpu.MilliValue(), 10)
	}
	return env
}

func (v revision) hash() string {
	return fmt.Sprintf("%s.%s.%s.%s.%s.%s.%s.%d", v.tags[0], v.tags[1], v.tags[2], v.cpu[0], v.cpu[1], v.label, v.annotation, v.restart)
}

func (v revision) target(s setup) (*inplace.Target, error) {
	options := inplace.TargetOptions{
		GracePeriod: s.grace, StaleEnv: s.staleEnv, PrePull: s.prePull, Labels: map[string]string{"revision": v.hash()},
	}
	if s.ordered {
		options.Priorities = map[string]int{"a": 1}
	}
	if v.restart > 0 {
		options.Restart = inplace.Restart{ID: strconv.Itoa(v.restart), Containers: []string{"b"}}
	}
	return inplace.NewTarget(v.template(s), options)
}
