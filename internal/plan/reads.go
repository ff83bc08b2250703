package plan

import (
	"cmp"
	"maps"
	"math"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/quantity"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// A read is a value of the pod that a container takes once, when it starts: through an env var,
// or through a file of the downward API that it mounts by subPath.
type read struct {
	// field is the env var or the mount, as a path from the container.
	field, source string
	mounted       bool
	// choice is what the caller wants done if the value goes stale.
	choice target.StaleEnv
	// resized is the container whose resources it reads, if those are to change.
	resized *Container
	// live is what a container started now would read, and want what it should.
	live, want string
	// unrounded is want before a divisor has rounded it.
	unrounded string
	// resizing says that a resize is under way, so that it might read an earlier value instead.
	resizing bool
}

func (r read) changes() bool { return r.live != r.want }

func (p *planner) readerOf(c podview.Container) Reader {
	reader := Reader{Container: c}
	for i := range c.Env {
		if from := c.Env[i].ValueFrom; from != nil {
			if one := p.read(c, from.FieldRef, from.ResourceFieldRef); one.source != "" {
				one.field = ".env[" + c.Env[i].Name + "]"
				if one.choice = p.target.Options.StaleEnvFor(c, target.EnvFromMetadata); from.FieldRef == nil {
					one.choice = p.target.Options.StaleEnvFor(c, target.EnvFromResources)
				}
				reader.reads = append(reader.reads, one)
			}
		}
	}
	for i := range c.VolumeMounts {
		for _, file := range p.frozenFiles(c, &c.VolumeMounts[i]) {
			if one := p.read(c, file.FieldRef, file.ResourceFieldRef); one.source != "" {
				one.field, one.mounted = ".volumeMounts["+c.VolumeMounts[i].MountPath+"]", true
				one.choice = p.target.Options.StaleEnvFor(c, target.SubPathMount)
				reader.reads = append(reader.reads, one)
			}
		}
	}
	return reader
}

// frozenFiles returns the files of the downward API whose change the mount does not follow. The
// kubelet writes a new directory for each change, and a subPath stays bound to the old one.
func (p *planner) frozenFiles(c podview.Container, mount *corev1.VolumeMount) []corev1.DownwardAPIVolumeFile {
	if mount.SubPath == "" && mount.SubPathExpr == "" {
		return nil
	}
	files, others := downwardFiles(&p.pod.Spec, mount.Name)
	if len(files) == 0 {
		return nil
	}
	subPath := path.Clean(cmp.Or(mount.SubPath, expand(mount.SubPathExpr, c.Env)))
	if subPath == "." {
		return nil
	}
	if i := slices.IndexFunc(files, func(f corev1.DownwardAPIVolumeFile) bool { return path.Clean(f.Path) == subPath }); i >= 0 {
		return files[i : i+1]
	}
	// A mounted directory is emptied when any file of the volume changes. A path that we cannot
	// expand is one of these files unless the volume has others.
	if !others || slices.ContainsFunc(files, func(f corev1.DownwardAPIVolumeFile) bool { return strings.HasPrefix(f.Path, subPath+"/") }) {
		return files
	}
	return nil
}

// downwardFiles also reports whether the volume has files from other sources.
func downwardFiles(spec *corev1.PodSpec, name string) (files []corev1.DownwardAPIVolumeFile, others bool) {
	for i := range spec.Volumes {
		switch volume := &spec.Volumes[i]; {
		case volume.Name != name:
		case volume.DownwardAPI != nil:
			return volume.DownwardAPI.Items, false
		case volume.Projected != nil:
			for _, source := range volume.Projected.Sources {
				if source.DownwardAPI == nil {
					others = true
				} else {
					files = append(files, source.DownwardAPI.Items...)
				}
			}
		}
	}
	return files, others
}

// expand fills in the env vars that are written out. Of two with one name, the last counts.
func expand(expression string, env []corev1.EnvVar) string {
	if expression == "" {
		return ""
	}
	var pairs []string
	for _, v := range slices.Backward(env) {
		reference := "$(" + v.Name + ")"
		if v.ValueFrom != nil {
			v.Value = reference
		}
		pairs = append(pairs, reference, v.Value)
	}
	return strings.NewReplacer(pairs...).Replace(expression)
}

// read has no source for a value that cannot change in place.
func (p *planner) read(c podview.Container, field *corev1.ObjectFieldSelector, size *corev1.ResourceFieldSelector) read {
	switch {
	case field != nil:
		return p.readMetadata(c, field.FieldPath)
	case size != nil:
		return p.readResource(c, size)
	}
	return read{}
}

func (p *planner) readMetadata(c podview.Container, fieldPath string) read {
	var live map[string]string
	var patch map[string]*string
	kind, key, oneKey := strings.Cut(strings.TrimSuffix(fieldPath, "']"), "['")
	switch {
	case strings.HasPrefix(key, record.Prefix):
		return read{}
	case kind == "metadata.annotations":
		live, patch = p.pod.Annotations, p.Annotations
	case kind != "metadata.labels":
		return read{}
	case c.RunsOnce():
		// The caller's labels change with every update, and this container has run already.
		live, patch = p.pod.Labels, maps.Clone(p.Labels)
		maps.DeleteFunc(patch, func(key string, _ *string) bool { return p.isCallersLabel(key) })
	default:
		live, patch = p.pod.Labels, p.Labels
	}
	one := read{source: fieldPath, live: live[key], want: live[key]}
	if !oneKey {
		one.live, one.want = digestOfMap(live, nil), digestOfMap(live, patch)
	} else if value, changes := patch[key]; changes {
		one.want = ptr.Deref(value, "")
	}
	one.unrounded = one.want
	return one
}

// digestOfMap leaves out our own annotations, which every step of an update changes.
func digestOfMap(live map[string]string, patch map[string]*string) string {
	var entries []string
	for key, value := range live {
		if _, patched := patch[key]; !patched && !strings.HasPrefix(key, record.Prefix) {
			entries = append(entries, key+"="+value)
		}
	}
	for key, value := range patch {
		if value != nil {
			entries = append(entries, key+"="+*value)
		}
	}
	slices.Sort(entries)
	return digest.Strings(entries...)
}

func (p *planner) readResource(reader podview.Container, ref *corev1.ResourceFieldSelector) read {
	source, found := podview.Find(&p.pod.Spec, cmp.Or(ref.ContainerName, reader.Name))
	for s := range podview.Slots {
		if !found || ref.Resource != s.String() {
			continue
		}
		live := source.Amounts()[s]
		one := read{source: source.SlotPath(s), unrounded: live, resizing: p.record.Container(source.Name).Resize != nil}
		if work := p.Container(source.Name); work != nil && work.From[s] != work.To[s] {
			one.unrounded, one.resized = work.To[s], work
		}
		want := one.unrounded
		if s.IsLimit() && !source.Amounts().Has(s) {
			// A container with no limit reads the pod's.
			live = p.wholeBefore[s]
			one.resizing = one.resizing || p.record.Container(podview.WholeName).Resize != nil
			if one.resized == nil {
				if want = p.wholeAfter()[s]; want != live {
					one.unrounded, one.resized = want, p.Container(podview.WholeName)
				}
			}
		}
		one.live, one.want = roundUp(live, ref.Divisor), roundUp(want, ref.Divisor)
		return one
	}
	return read{}
}

// roundUp returns the next multiple of divisor: the kubelet hands out whole numbers of those. An
// absent amount stays empty. As a limit it reads as the node's size, which is unknown here.
func roundUp(amount string, divisor resource.Quantity) string {
	q, err := resource.ParseQuantity(amount)
	if err != nil || q.IsZero() {
		return ""
	}
	const most = math.MaxInt64 / 4000
	if quantity.Check(divisor) != nil || divisor.Sign() < 0 || max(q.Value(), divisor.Value()) > most {
		return amount
	}
	step := cmp.Or(divisor.MilliValue(), 1000)
	// The bound keeps the result in range.
	rounded, _ := quantity.Canonical(*resource.NewMilliQuantity((q.MilliValue()+step-1)/step*step, resource.DecimalSI))
	return rounded
}
