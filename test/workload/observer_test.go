//go:build linux

package workload

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/utils/ptr"
)

// An observer watches the Service's EndpointSlices, and what containers write when they are told to
// stop. It reads no pod, and shares no code with the library.
type observer struct {
	mu sync.Mutex
	// slices has the pods that are ready in each slice.
	slices map[string][]string
	// members are the pods that were ready at the start.
	members []string
	seen
	// fewest is the lowest number of pods that were ready at once, whatever their names.
	fewest int
	// lowPoint says when that was, and what the slices held.
	lowPoint string
	// ended says that the watch has broken off, so that nothing it reports can be relied on.
	ended bool
}

type seen struct {
	mostDown int
	// stops has the pod of each container that was told to stop, and whileReady those whose endpoint was ready.
	stops, whileReady []string
}

// observe begins once every replica has a ready endpoint.
func (s *set) observe() *observer {
	o, api := &observer{slices: map[string][]string{}}, s.Clientset.DiscoveryV1().EndpointSlices(s.namespace)
	var version string
	s.eventually("ready endpoints", func() bool {
		list, err := api.List(s.ctx, metav1.ListOptions{})
		require.NoError(s.t, err)
		version, o.members = list.ResourceVersion, nil
		clear(o.slices)
		for i := range list.Items {
			o.see(&list.Items[i], true)
			o.members = append(o.members, o.slices[list.Items[i].Name]...)
		}
		return len(o.members) == s.replicas
	})
	o.mostDown, o.fewest = 0, s.replicas
	watcher, err := api.Watch(s.ctx, metav1.ListOptions{ResourceVersion: version})
	require.NoError(s.t, err)
	s.t.Cleanup(watcher.Stop)
	go o.run(watcher, filepath.Join(s.journal, "stops"))
	return o
}

func (o *observer) run(watcher watch.Interface, journal string) {
	ticker := time.NewTicker(20 * time.Millisecond)
	defer ticker.Stop()
	for going := true; going; {
		select {
		case event := <-watcher.ResultChan():
			slice, ok := event.Object.(*discoveryv1.EndpointSlice)
			o.mu.Lock()
			if going, o.ended = ok, !ok; ok {
				o.see(slice, event.Type != watch.Deleted)
			}
		case <-ticker.C:
			text, _ := os.ReadFile(journal) // There is no file before the first stop.
			o.mu.Lock()
			for _, pod := range strings.Fields(string(text))[len(o.stops):] {
				if o.stops = append(o.stops, pod); o.isReady(pod) {
					o.whileReady = append(o.whileReady, pod)
				}
			}
		}
		o.mu.Unlock()
	}
}

func (o *observer) see(slice *discoveryv1.EndpointSlice, exists bool) {
	o.slices[slice.Name] = nil
	for _, endpoint := range slice.Endpoints {
		if exists && ptr.Deref(endpoint.Conditions.Ready, true) {
			o.slices[slice.Name] = append(o.slices[slice.Name], endpoint.TargetRef.Name)
		}
	}
	down := 0
	for _, pod := range o.members {
		if !o.isReady(pod) {
			down++
		}
	}
	if o.mostDown = max(o.mostDown, down); o.ready() < o.fewest {
		o.fewest, o.lowPoint = o.ready(), fmt.Sprint(time.Now().Format(time.StampMilli), " ", o.slices)
	}
}

func (o *observer) ready() int {
	names := sets.New[string]()
	for _, ready := range o.slices {
		names.Insert(ready...)
	}
	return names.Len()
}

// serving returns how many pods are ready now, and the fewest that have been.
func (o *observer) serving() (now, fewest int) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.ready(), o.fewest
}

func (o *observer) isReady(pod string) bool {
	for _, ready := range o.slices {
		if slices.Contains(ready, pod) {
			return true
		}
	}
	return false
}

func (o *observer) isDown(pod string) bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.isReady(pod)
}

func (o *observer) report(s *set) seen {
	o.mu.Lock()
	defer o.mu.Unlock()
	require.False(s.t, o.ended, "the watch of EndpointSlices has ended")
	return o.seen
}
