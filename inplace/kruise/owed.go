package kruise

import (
	"slices"
	"strings"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/record"
)

// noteOwed records what Kruise had yet to write. Anything else in which the pod differs from its
// revision is admission's or an autoscaler's doing, and stays.
func (t *takeover) noteOwed() {
	t.owe(t.state.NextImages, t.state.NextResources, t.state.NextMetadata)
	if t.grace != nil {
		t.owe(t.grace.Images, t.grace.Resources, t.grace.Metadata)
		t.oweMetadata(t.patch)
	}
}

func (t *takeover) owe(images map[string]string, sizes map[string]resources, read map[string]metadata) {
	for _, c := range t.containers() {
		if _, owed := images[c.Name]; owed && c.Image != t.stamp.Images[c.Name] {
			t.progress.Container(c.Name).Image = c.Image
		}
		if size, owed := sizes[c.Name]; owed {
			t.oweResources(c, size)
			// Kruise sends a resize before it strikes it off its record.
			t.noteResize(c, t.progress.Container(c.Name))
		}
		t.oweMetadata(read[c.Name])
	}
}

// containers leaves out those that were injected.
func (t *takeover) containers() []container {
	return slices.DeleteFunc(containersOf(t.pod), func(c container) bool { return t.stamp.Images[c.Name] == "" })
}

func (t *takeover) oweResources(c container, owed resources) {
	path := "spec.containers[" + c.Name + "].resources."
	for name, amounts := range t.stamp.Resources[c.Name] {
		request, limit := amounts[0], amounts[1]
		_, owesRequest := owed.Requests[name]
		_, owesLimit := owed.Limits[name]
		if owesLimit = owesLimit && limit != ""; owesLimit {
			t.unconfirm(path + "limits." + string(name))
		}
		// A template with only a limit implies a request, which Kruise does not list.
		if owesRequest || owesLimit && request == limit {
			t.unconfirm(path + "requests." + string(name))
		}
	}
}

func (t *takeover) oweMetadata(owed metadata) {
	t.oweKeys("labels", owed.Labels, t.pod.Labels, t.stamp.Labels, func(value string) string { return value })
	t.oweKeys("annotations", owed.Annotations, t.pod.Annotations, t.stamp.Annotations, func(value string) string { return digest.Strings(value) })
}

// oweKeys takes a key that the revision lacks only where Kruise meant to remove it.
func (t *takeover) oweKeys(field string, owed map[string]*string, live, stamped map[string]string, asStamped func(string) string) {
	for key, value := range owed {
		have, onPod := live[key]
		want, wanted := stamped[key]
		changes := wanted && (!onPod || asStamped(have) != want)
		removed := !wanted && onPod && value == nil && !strings.HasPrefix(key, record.Prefix)
		if changes || removed {
			t.unconfirm("metadata." + field + "[" + key + "]")
		}
	}
}

// unconfirm has no digest to give: Kruise does not record what the last revision had.
func (t *takeover) unconfirm(path string) { t.progress.Unconfirm(path, "") }
