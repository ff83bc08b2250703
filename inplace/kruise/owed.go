package kruise

import (
	"slices"
	"strings"

	"github.com/podupdate/podupdate/internal/digest"
	"github.com/podupdate/podupdate/internal/podview"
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
			t.progress.OweImage(c.Name, c.Image)
		}
		if size, owed := sizes[c.Name]; owed {
			t.oweResources(c, size)
			// Kruise sends a resize before it strikes it off its record.
			t.noteResize(c)
		}
		t.oweMetadata(read[c.Name])
	}
}

// containers leaves out those that were injected.
func (t *takeover) containers() []container {
	return slices.DeleteFunc(containersOf(t.pod), func(c container) bool { return t.stamp.Images[c.Name] == "" })
}

func (t *takeover) oweResources(c container, owed resources) {
	want := t.stamp.Resources[c.Name].Amounts()
	for s := range podview.Slots {
		_, requestListed := owed.Requests[s.Resource()]
		_, limitListed := owed.Limits[s.Resource()]
		// A template with only a limit implies a request, which Kruise does not list.
		goesWithLimit := want[s] != "" && want[s] == want[s.Limit()]
		if limitListed && goesWithLimit || requestListed && !s.IsLimit() {
			t.unconfirm(c.SlotPath(s))
		}
	}
}

func (t *takeover) oweMetadata(owed metadata) {
	t.oweKeys(podview.Labels, owed.Labels, t.pod.Labels, t.stamp.Labels, func(value string) string { return value })
	t.oweKeys(podview.Annotations, owed.Annotations, t.pod.Annotations, t.stamp.Annotations, func(value string) string { return digest.Strings(value) })
}

// oweKeys takes a key that the revision lacks only where Kruise meant to remove it.
func (t *takeover) oweKeys(kind podview.Keys, owed map[string]*string, live, stamped map[string]string, asStamped func(string) string) {
	for key, value := range owed {
		have, onPod := live[key]
		want, wanted := stamped[key]
		changes := wanted && (!onPod || asStamped(have) != want)
		removed := !wanted && onPod && value == nil && !strings.HasPrefix(key, record.Prefix)
		if changes || removed {
			t.unconfirm(kind.Path(key))
		}
	}
}

// unconfirm has no digest to give: Kruise does not record what the last revision had.
func (t *takeover) unconfirm(path string) { t.progress.Unconfirm(path, "") }
