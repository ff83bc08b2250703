package kubelet

import (
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"
)

// mountMemoryVolumes sizes each memory-backed emptyDir, once for the life of the pod.
func (k *Kubelet) mountMemoryVolumes(p *podState) {
	p.memoryVolumes = map[string]int64{}
	for _, v := range p.seen.Spec.Volumes {
		if v.EmptyDir == nil || v.EmptyDir.Medium != corev1.StorageMediumMemory {
			continue
		}
		size := *k.opts.Capacity.Memory()
		for _, limit := range []resource.Quantity{p.cgroup[corev1.ResourceMemory], ptr.Deref(v.EmptyDir.SizeLimit, resource.Quantity{})} {
			if exceeds(size, limit) {
				size = limit
			}
		}
		p.memoryVolumes[v.Name] = size.Value()
	}
}

func (p *podState) memoryVolumesOf(c *containerState) map[string]int64 {
	sizes := map[string]int64{}
	for _, mount := range c.spec.VolumeMounts {
		if size, ok := p.memoryVolumes[mount.Name]; ok {
			sizes[mount.MountPath] = size
		}
	}
	return sizes
}

// imageVolumesOf returns, by mount path, the content that the container's try has got for its image volumes.
func (p *podState) imageVolumesOf(c *containerState) map[string]string {
	contents := map[string]string{}
	for i, volume := range p.seen.newer.Volumes {
		for _, mount := range c.spec.VolumeMounts {
			if volume.Image != nil && mount.Name == volume.Name {
				contents[mount.MountPath] = c.volumes[i]
			}
		}
	}
	return contents
}

// downwardFiles returns the files that show the pod's metadata to a container. Each sync rewrites
// them, but a mount by subPath holds on to the file that was there when the container started.
func (p *podState) downwardFiles(c *containerState) map[string]string {
	files := map[string]string{}
	for _, mount := range c.spec.VolumeMounts {
		pod := p.synced
		if mount.SubPath != "" {
			pod = c.run.pod
		}
		for _, item := range downwardItems(pod.Pod, mount.Name) {
			inside, mounted := strings.CutPrefix(path.Join("/", item.Path)+"/", strings.TrimSuffix(path.Join("/", mount.SubPath), "/")+"/")
			if mounted && item.FieldRef != nil {
				files[path.Join(mount.MountPath, inside)] = p.fieldValue(pod.Pod, item.FieldRef.FieldPath)
			}
		}
	}
	return files
}

func downwardItems(pod *corev1.Pod, volume string) []corev1.DownwardAPIVolumeFile {
	var items []corev1.DownwardAPIVolumeFile
	for i := range pod.Spec.Volumes {
		switch v := &pod.Spec.Volumes[i]; {
		case v.Name != volume:
		case v.DownwardAPI != nil:
			return v.DownwardAPI.Items
		case v.Projected != nil:
			for _, source := range v.Projected.Sources {
				if source.DownwardAPI != nil {
					items = append(items, source.DownwardAPI.Items...)
				}
			}
		}
	}
	return items
}

// entryOrAll returns one label or annotation or, for no key, a line for each.
func entryOrAll(entries map[string]string, key string) string {
	if key != "" {
		return entries[key]
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, fmt.Sprintf("%s=%q", key, entries[key]))
	}
	return strings.Join(lines, "\n")
}
