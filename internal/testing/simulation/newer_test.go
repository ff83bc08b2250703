package simulation

import (
	"encoding/json"
	"maps"
	"math/rand/v2"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/internal/newer"
)

// rarities are the parts of a setup that few sequences have.
type rarities struct {
	runtime fake.Runtime
	// whole names the one list that spec.resources has, with memory in it. With heir, container b
	// restarts when the pod's memory limit moves.
	whole string
	heir  bool
	// initial adds a plain init container, whose CPU changes.
	initial bool
	// mountsLabel has the reader take the label from a file that it mounts by subPath.
	mountsLabel bool
	// shuffled adds two volumes, whose order changes.
	shuffled bool
}

// variant is the part of a revision that only rarities use.
type variant uint8

const (
	biggerWhole variant = 1 << iota
	biggerInit
	otherOrder
)

const labelFile = "/etc/label"

func (s setup) withRarities(r *rand.Rand) setup {
	if oneIn(r, 5) {
		s.version = pick(r, "1.35", "1.36", "1.36", "1.37", "1.37")
		s.initial = oneIn(r, 3)
		// A caller that vouches for a pod also vouches for a spec.resources that cannot change.
		if s.baseline != vouched {
			s.whole = pick(r, "", "", "", "requests", "limits", "limits")
		}
		s.heir = s.whole == "limits" && oneIn(r, 2)
		s.capped = s.capped && !s.initial && s.whole == ""
	}
	if oneIn(r, 6) {
		s.runtime = pick(r, fake.RuntimeCRIO, fake.RuntimeCRIO, fake.RuntimeContainerd2)
	}
	s.mountsLabel, s.shuffled = s.readsLabel && oneIn(r, 5), oneIn(r, 10)
	return s
}

func (v variant) edited(r *rand.Rand, s setup) variant {
	for i, inUse := range [...]bool{s.whole != "", s.initial, s.shuffled} {
		if inUse && oneIn(r, 3) {
			v ^= 1 << i
		}
	}
	return v
}

func (v variant) wholeMemory() resource.Quantity {
	return resource.MustParse(map[variant]string{0: "512Mi", biggerWhole: "640Mi"}[v&biggerWhole])
}

// initResources stay below the containers' total, and so never decide whether the node has room.
func (v variant) initResources() corev1.ResourceRequirements {
	cpu := map[variant]string{0: "50m", biggerInit: "80m"}[v&biggerInit]
	return corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}
}

func (v variant) addTo(spec *corev1.PodSpec, s setup) {
	if s.initial {
		first := corev1.Container{Name: "init", Image: imageOf("v3"), Resources: v.initResources()}
		spec.InitContainers = append([]corev1.Container{first}, spec.InitContainers...)
	}
	if s.shuffled {
		for _, name := range map[variant][]string{0: {"x", "y"}, otherOrder: {"y", "x"}}[v&otherOrder] {
			spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name})
			spec.Containers[0].VolumeMounts = append(spec.Containers[0].VolumeMounts, corev1.VolumeMount{Name: name, MountPath: "/" + name})
		}
	}
	if s.mountsLabel {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: "info", VolumeSource: corev1.VolumeSource{
			DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{{Path: "label", FieldRef: labelRef()}}},
		}})
	}
}

func labelRef() *corev1.ObjectFieldSelector {
	return &corev1.ObjectFieldSelector{FieldPath: "metadata.labels['label']"}
}

// withWhole returns a pod or a template in JSON, with the spec.resources that the Go types may lack.
func withWhole[T corev1.Pod | corev1.PodTemplateSpec](object *T, s setup, v variant) ([]byte, error) {
	tree, err := runtime.DefaultUnstructuredConverter.ToUnstructured(object)
	if err != nil {
		return nil, err
	}
	tree["spec"].(map[string]any)["resources"] = map[string]corev1.ResourceList{s.whole: {corev1.ResourceMemory: v.wholeMemory()}}
	return json.Marshal(tree)
}

func (w *world) create(pod *corev1.Pod) error {
	if w.whole == "" {
		_, err := w.pods.Create(w.ctx, pod, metav1.CreateOptions{})
		return err
	}
	body, err := withWhole(pod, w.setup, w.revisions[0].variant)
	if err != nil {
		return err
	}
	return w.cluster.Clientset().CoreV1().RESTClient().Post().Namespace(metav1.NamespaceDefault).Resource("pods").
		SetHeader("Content-Type", runtime.ContentTypeJSON).Body(body).Do(w.ctx).Error()
}

// readBy returns what a run of the reader has read, be it from its env or from the file.
func (s setup) readBy(run fake.Container) map[string]string {
	if !s.mountsLabel {
		return run.Env
	}
	values := map[string]string{"LABEL": run.Files[labelFile]}
	maps.Copy(values, run.Env)
	return values
}

func (s setup) resizesNewer() bool { return s.version >= "1.36" }

// podLevelFor returns the spec.resources of a new pod.
func (s setup) podLevelFor(v revision) corev1.ResourceRequirements {
	memory, cpu := v.variant.wholeMemory(), resource.MustParse(v.cpu[0])
	cpu.Add(resource.MustParse(v.cpu[1]))
	r := corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceMemory: memory}}
	if s.whole == "limits" || s.version == "1.37" {
		r.Requests[corev1.ResourceCPU] = cpu
	}
	if s.whole == "limits" {
		r.Limits = corev1.ResourceList{corev1.ResourceMemory: memory}
	}
	if s.whole == "limits" && s.limited {
		r.Requests[corev1.ResourceMemory] = resource.MustParse(v.memory)
	}
	return r
}

// wholeIsFixed reports whether the target has another spec.resources, on a version that cannot resize that.
func (w *world) wholeIsFixed(v revision) bool {
	return w.whole != "" && !w.resizesNewer() && v.variant&biggerWhole != 0
}

// cannotResize reports whether the target needs a resize that the version lacks, or that the Go types could not follow.
func (w *world) cannotResize(pod *corev1.Pod, v revision) bool {
	differs := func(name string) bool { return !sameResources(specOf(pod, name).Resources, v.resources(w.setup, name)) }
	if !w.resizesNewer() {
		return w.initial && v.variant&biggerInit != 0 || w.whole != "" && (differs("a") || differs("b"))
	}
	return w.whole != "" && !newer.ShowsPodResize() && !sameResources(w.podLevelFor(v), w.podLevelFor(w.revisions[0]))
}

// checkSizesDone is check 2 for the init container and the pod's own size.
func (w *world) checkSizesDone(pod *corev1.Pod, v revision, current bool) {
	if want := v.variant.initResources(); w.initial {
		shown := statusOf(pod, "init").Resources
		if !sameResources(specOf(pod, "init").Resources, want) || shown != nil && !sameResources(*shown, want) {
			w.failf("check 2: done, but the init container has %s and shows %s", &specOf(pod, "init").Resources, shown)
		}
	}
	if w.whole == "" {
		return
	}
	want, has := w.podLevelFor(v), newer.PodResources(&pod.Spec)
	if has == nil {
		// Where the types hide it, nothing may have written it.
		first := w.podLevelFor(w.revisions[0])
		has = &first
	}
	if !sameResources(*has, want) {
		w.failf("check 2: done, but the pod has the size %s, where a new one has %s", has, &want)
	}
	if b := w.truth("b"); current && w.whole == "limits" && b.Running && b.PodUID == pod.UID {
		if limit := *want.Limits.Memory(); !limit.Equal(*b.PodLimits.Memory()) || !limit.Equal(*b.LimitsInForce.Memory()) {
			w.failf("check 2: done, but the pod's cgroup has %s, and b has %s", b.PodLimits.Memory(), b.LimitsInForce.Memory())
		}
	}
}
