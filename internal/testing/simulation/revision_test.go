package simulation

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace"
)

// A revision is one version of all that the owners want of the pod.
type revision struct {
	// tags are those of a, b, the sidecar and the proxy, and cpu the requests of a and b.
	tags [4]string
	cpu  [2]string
	// These are container a's, in a setup that is limited.
	cpuLimit, memory, memoryLimit string
	label, annotation             string
	// tolerates is the seconds of a toleration, or zero for none.
	tolerates int64
	restart   int
	variant   variant
}

const taint = "example.test/taint"

func firstRevision() revision {
	return revision{
		tags: [4]string{"v1", "v1", "v1", "v1"}, cpu: [2]string{"100m", "100m"},
		cpuLimit: "7", memory: "64Mi", memoryLimit: "128Mi", label: "1",
	}
}

func (v revision) edited(r *rand.Rand, s setup) revision {
	v.variant = v.variant.edited(r, s)
	if s.checksummed && oneIn(r, 2) {
		v.annotation = pick(r, "x", "y", "z")
	}
	if s.entangled && !oneIn(r, 4) {
		v.label = pick(r, "1", "2", "3")
		v.tags[slices.Index(s.containers(), s.reader)] = pick(r, "v1", "v2", "v3", "slow")
		return v
	}
	tag := func() string { return s.anyTag(r) }
	for range 1 + r.IntN(3) {
		switch r.IntN(11) {
		case 0, 1, 2, 3:
			v.tags[r.IntN(2)] = tag()
		case 4, 5:
			v.cpu[0] = pick(r, "100m", "100m", "200m", "200m", "300m", deferredCPU, infeasibleCPU)
		case 6:
			v.cpu[1] = pick(r, "100m", "200m")
		case 7:
			// Nothing is removed from a pod that was vouched for.
			if label := pick(r, "1", "2", "3", ""); label != "" || s.baseline != vouched {
				v.label = label
			}
		case 8:
			if v.annotation = pick(r, "x", "y", ""); s.sidecar {
				v.tags[2] = pick(r, "v1", "v2", "alias")
			}
		case 9:
			v.restart += r.IntN(2)
		default:
			v.tolerates = pick[int64](r, 0, 30, 60)
		}
	}
	if s.limited && oneIn(r, 2) {
		switch r.IntN(3) {
		case 0:
			v.cpuLimit = pick(r, "7", "8")
		case 1:
			v.memory = pick(r, "64Mi", "96Mi")
		default:
			v.memoryLimit = pick(r, "128Mi", "192Mi", "256Mi")
		}
	}
	if s.capped && oneIn(r, 3) {
		v.cpuLimit, v.memoryLimit = pick(r, v.cpuLimit, "8"), pick(r, v.memoryLimit, "192Mi", "256Mi")
	}
	if s.limited && oneIn(r, 10) {
		v.tags[0] = "hungry"
	}
	if s.shared && oneIn(r, 2) {
		v.tags[3] = tag()
	}
	return v
}

// partOf returns only what the owner decides.
func (v revision) partOf(o owner) revision {
	if o == mesh {
		return revision{tags: [4]string{3: v.tags[3]}}
	}
	v.tags[3] = ""
	return v
}

func (v revision) tag(container string) string {
	return map[string]string{"a": v.tags[0], "b": v.tags[1], "sidecar": v.tags[2], "proxy": v.tags[3]}[container]
}

func (v revision) resources(s setup, container string) (r corev1.ResourceRequirements) {
	switch {
	case container == "a" && s.limited:
		r.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(v.cpu[0]), corev1.ResourceMemory: resource.MustParse(v.memory)}
		r.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(v.cpuLimit), corev1.ResourceMemory: resource.MustParse(v.memoryLimit)}
	case container == "a":
		r.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(v.cpu[0])}
	case container == "b":
		r.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(v.cpu[1])}
	}
	if s.capped && container != "a" {
		// These are so small that any raise of a's limits goes beyond what the pod had.
		r.Limits = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("200m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
		r.Requests = corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("16Mi")}
		if container == "b" {
			r.Requests[corev1.ResourceCPU] = resource.MustParse(v.cpu[1])
		}
	}
	return r
}

func (v revision) template(s setup, o owner) *corev1.PodTemplateSpec {
	t := &corev1.PodTemplateSpec{}
	for _, name := range s.containersOf(o) {
		if c := v.container(s, name); name == "sidecar" {
			c.RestartPolicy = ptr.To(corev1.ContainerRestartPolicyAlways)
			t.Spec.InitContainers = append(t.Spec.InitContainers, c)
		} else {
			t.Spec.Containers = append(t.Spec.Containers, c)
		}
	}
	if o == mesh {
		return t
	}
	v.variant.addTo(&t.Spec, s)
	t.Spec.AutomountServiceAccountToken = ptr.To(false)
	t.Spec.TerminationGracePeriodSeconds = ptr.To(int64(s.terminationGrace().Seconds()))
	if v.label != "" {
		t.Labels = map[string]string{"label": v.label}
	}
	if v.annotation != "" {
		t.Annotations = map[string]string{"annotation": v.annotation}
	}
	if v.tolerates != 0 {
		t.Spec.Tolerations = []corev1.Toleration{{
			Key: taint, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: &v.tolerates,
		}}
	}
	return t
}

func (v revision) container(s setup, name string) corev1.Container {
	c := corev1.Container{Name: name, Image: imageOf(v.tag(name)), Resources: v.resources(s, name)}
	if s.tagsMove {
		c.ImagePullPolicy = corev1.PullAlways
	}
	if s.probed {
		c.ReadinessProbe = &corev1.Probe{ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"ready"}}}}
	}
	if s.startsSlowly {
		c.StartupProbe = &corev1.Probe{
			PeriodSeconds: int32(probePeriod.Seconds()), ProbeHandler: corev1.ProbeHandler{Exec: &corev1.ExecAction{Command: []string{"started"}}},
		}
	}
	if name == "a" && s.cpuRestarts {
		c.ResizePolicy = append(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: corev1.ResourceCPU, RestartPolicy: corev1.RestartContainer})
	}
	if name == "a" && s.limited && s.memoryRestarts || name == "b" && s.heir {
		c.ResizePolicy = append(c.ResizePolicy, corev1.ContainerResizePolicy{ResourceName: corev1.ResourceMemory, RestartPolicy: corev1.RestartContainer})
	}
	if name == s.reader && s.mountsLabel {
		c.VolumeMounts = []corev1.VolumeMount{{Name: "info", MountPath: labelFile, SubPath: "label"}}
	} else if name == s.reader && s.readsLabel {
		c.Env = append(c.Env, corev1.EnvVar{Name: "LABEL", ValueFrom: &corev1.EnvVarSource{FieldRef: labelRef()}})
	}
	if name == s.reader && s.readsCPU {
		c.Env = append(c.Env, corev1.EnvVar{Name: "CPU", ValueFrom: &corev1.EnvVarSource{
			ResourceFieldRef: &corev1.ResourceFieldSelector{ContainerName: "a", Resource: "requests.cpu", Divisor: resource.MustParse("1m")},
		}})
	}
	return c
}

// env returns the values that the reader should have started with.
func (v revision) env(s setup) map[string]string {
	return s.envOf(v.label, v.resources(s, "a"))
}

// envOf returns what the reader finds if it starts with this label, and with these resources for a.
func (s setup) envOf(label string, a corev1.ResourceRequirements) map[string]string {
	env := map[string]string{}
	if s.readsLabel {
		env["LABEL"] = label
	}
	if s.readsCPU {
		env["CPU"] = strconv.FormatInt(a.Requests.Cpu().MilliValue(), 10)
	}
	return env
}

// String is also the value of the owner's revision label.
func (v revision) String() string {
	if v.tags[0] == "" {
		return v.tags[3]
	}
	return fmt.Sprintf("%s_%s.%s.%s.%s.%s_%s.%s.%d.%d.%d", strings.Join(v.tags[:], "."),
		v.cpu[0], v.cpu[1], v.cpuLimit, v.memory, v.memoryLimit, v.label, v.annotation, v.tolerates, v.restart, v.variant)
}

func (o owner) revisionLabel() string { return string(o) + "revision" }

func (v revision) target(s setup, o owner) (*inplace.Target, error) {
	options := inplace.TargetOptions{
		Owner: string(o), GracePeriod: s.grace, StaleEnv: s.staleEnv, PrePull: s.prePull && o == workload,
		Labels: map[string]string{o.revisionLabel(): v.String()}, Pauses: s.waitsAt,
	}
	if s.checksummed {
		options.Keys.Restart = []string{"annotation"}
	}
	if s.ordered {
		options.Priorities = map[string]int{"a": 1}
	}
	if v.restart > 0 {
		options.Restart = inplace.Restart{ID: strconv.Itoa(v.restart), Containers: []string{"b"}}
	}
	if s.baseline == vouched {
		options.SameImage = func(pod, template string) bool { return pod == mirror+template }
	}
	if s.whole == "" || o == mesh {
		return inplace.NewTarget(v.template(s, o), options)
	}
	template, err := withWhole(v.template(s, o), s, v.variant)
	if err != nil {
		return nil, err
	}
	return inplace.NewTargetFromJSON(template, options)
}
