package plan

import (
	"cmp"
	"maps"
	"math"
	"path"
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/podview"
	"github.com/podupdate/podupdate/internal/quantity"
	"github.com/podupdate/podupdate/internal/record"
	"github.com/podupdate/podupdate/internal/target"
)

// A read is a value of the pod that a container takes once, when it starts: through an env var,
// through a file of the downward API that it mounts by subPath, or as its settings.
type read struct {
	// field is the env var or the mount, as a path from the container.
	field, source     string
	mounted, settings bool
	// choice is what the caller wants done if the value goes stale.
	choice api.StaleEnv
	// resized is the container whose resources it reads, if those are to change.
	resized *ContainerWork
	// live is what a container started now would read, and want what it should.
	live, want string
	// unrounded is want before a divisor has rounded it.
	unrounded string
	// resizing says that a resize is under way, so that it might read an earlier value instead.
	resizing bool
}

func (r read) changes() bool { return r.live != r.want }

// readable has what many reads of one plan share, each part worked out on first use.
type readable struct {
	volumes  map[string]*downwardVolume
	metadata map[metadataKind]*metadataView
	settings sets.Set[string]
}

// A downwardVolume is a volume's files of the downward API.
type downwardVolume struct {
	files []corev1.DownwardAPIVolumeFile
	// others says that it has files from other sources too.
	others bool
	// index has the first file of each path.
	index map[string]int
	// folders has the paths that files are under.
	folders sets.Set[string]
}

type metadataKind struct{ labels, runsOnce bool }

// A metadataView is the labels or the annotations, with the patch that a container would have to follow.
type metadataView struct {
	live  map[string]string
	patch map[string]*string
	// digests is of the whole map, before and after.
	digests func() (live, want string)
}

// mostRepeats is how many reads a container may have before a volume that it mounts again adds no more.
// The repeats tell nothing new, but records on pods hold digests that include them.
const mostRepeats = 1000

func (p *planner) readerOf(c podview.Container) Reader {
	reader := Reader{Container: c}
	if one, reads := p.settingsRead(c); reads {
		reader.reads = append(reader.reads, one)
	}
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
	var expander *strings.Replacer
	whole := map[*downwardVolume]bool{}
	for i := range c.VolumeMounts {
		mount := &c.VolumeMounts[i]
		if mount.SubPath == "" && mount.SubPathExpr == "" {
			continue
		}
		volume, subPath := p.downwardVolume(mount.Name), mount.SubPath
		if volume == nil {
			continue
		}
		if subPath == "" {
			if expander == nil {
				expander = expanderOf(c.Env)
			}
			subPath = expander.Replace(mount.SubPathExpr)
		}
		files := volume.frozenFiles(path.Clean(subPath))
		if len(files) > 1 {
			if len(reader.reads) > mostRepeats && whole[volume] {
				continue
			}
			whole[volume] = true
		}
		for _, file := range files {
			if one := p.read(c, file.FieldRef, file.ResourceFieldRef); one.source != "" {
				one.field, one.mounted = ".volumeMounts["+mount.MountPath+"]", true
				one.choice = p.target.Options.StaleEnvFor(c, target.SubPathMount)
				reader.reads = append(reader.reads, one)
			}
		}
	}
	return reader
}

// frozenFiles returns the files whose change a mount of subPath does not follow. The kubelet writes a
// new directory for each change, and a subPath stays bound to the old one.
func (v *downwardVolume) frozenFiles(subPath string) []corev1.DownwardAPIVolumeFile {
	if subPath == "." {
		return nil
	}
	if i, found := v.index[subPath]; found {
		return v.files[i : i+1]
	}
	// A mounted directory is emptied when any file of the volume changes. A path that we cannot
	// expand is one of these files unless the volume has others.
	if !v.others || v.folders.Has(subPath) {
		return v.files
	}
	return nil
}

// downwardVolume returns nil for a volume that has no file of the downward API.
func (p *planner) downwardVolume(name string) *downwardVolume {
	if p.readable.volumes == nil {
		p.readable.volumes = map[string]*downwardVolume{}
		for i := range p.pod.Spec.Volumes {
			if volume := downwardVolumeOf(&p.pod.Spec.Volumes[i]); volume != nil {
				p.readable.volumes[p.pod.Spec.Volumes[i].Name] = volume
			}
		}
	}
	return p.readable.volumes[name]
}

func downwardVolumeOf(volume *corev1.Volume) *downwardVolume {
	var files []corev1.DownwardAPIVolumeFile
	others := false
	if volume.DownwardAPI != nil {
		files = volume.DownwardAPI.Items
	} else if volume.Projected != nil {
		for _, source := range volume.Projected.Sources {
			if source.DownwardAPI == nil {
				others = true
			} else {
				files = append(files, source.DownwardAPI.Items...)
			}
		}
	}
	if len(files) == 0 {
		return nil
	}
	v := &downwardVolume{files: files, others: others, index: map[string]int{}, folders: sets.New[string]()}
	for i, file := range slices.Backward(files) {
		v.index[path.Clean(file.Path)] = i
		for end, char := range file.Path {
			if char == '/' {
				v.folders.Insert(file.Path[:end])
			}
		}
	}
	return v
}

// expanderOf fills in the env vars that are written out. Of two with one name, the last counts.
func expanderOf(env []corev1.EnvVar) *strings.Replacer {
	var pairs []string
	for _, v := range slices.Backward(env) {
		reference := "$(" + v.Name + ")"
		if v.ValueFrom != nil {
			v.Value = reference
		}
		pairs = append(pairs, reference, v.Value)
	}
	return strings.NewReplacer(pairs...)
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
	kind, key, oneKey := strings.Cut(strings.TrimSuffix(fieldPath, "']"), "['")
	if strings.HasPrefix(key, record.Prefix) || kind != "metadata.annotations" && kind != "metadata.labels" {
		return read{}
	}
	view := p.metadataView(metadataKind{labels: kind == "metadata.labels", runsOnce: c.RunsOnce()})
	one := read{source: fieldPath, live: view.live[key], want: view.live[key]}
	if !oneKey {
		one.live, one.want = view.digests()
	} else if value, changes := view.patch[key]; changes {
		one.want = ptr.Deref(value, "")
	}
	one.unrounded = one.want
	return one
}

func (p *planner) metadataView(kind metadataKind) *metadataView {
	if view := p.readable.metadata[kind]; view != nil {
		return view
	}
	view := &metadataView{live: p.pod.Annotations, patch: p.Annotations}
	if kind.labels {
		view.live, view.patch = p.pod.Labels, p.Labels
	}
	if kind.labels && kind.runsOnce {
		// The caller's labels change with every update, and this container has run already.
		view.patch = maps.Clone(p.Labels)
		maps.DeleteFunc(view.patch, func(key string, _ *string) bool { return p.isCallersLabel(key) })
	}
	view.digests = sync.OnceValues(func() (string, string) { return digestOfMap(view.live, nil), digestOfMap(view.live, view.patch) })
	if p.readable.metadata == nil {
		p.readable.metadata = map[metadataKind]*metadataView{}
	}
	p.readable.metadata[kind] = view
	return view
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
			live = p.podLevelBefore[s]
			one.resizing = one.resizing || p.record.Container(podview.PodLevelName).Resize != nil
			if one.resized == nil {
				if want = p.podLevelAfter()[s]; want != live {
					one.unrounded, one.resized = want, p.Container(podview.PodLevelName)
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
