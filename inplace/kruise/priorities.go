package kruise

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/internal/target"
)

const barrierVariable = "KRUISE_CONTAINER_BARRIER"

// Priorities returns [inplace.TargetOptions.Priorities] as Kruise's webhook has written them into
// a pod. They are not in the template, but any pod of the revision will do. A container that has
// none gets the highest, and so joins the first batch. The result is nil if none has one.
func Priorities(pod *corev1.Pod) (map[string]int, error) {
	if pod == nil {
		return nil, target.ErrNilPod
	}
	priorities := map[string]int{}
	for _, c := range containersOf(pod) {
		for _, env := range c.Env {
			if env.Name != barrierVariable || env.ValueFrom == nil || env.ValueFrom.ConfigMapKeyRef == nil {
				continue
			}
			key := env.ValueFrom.ConfigMapKeyRef.Key
			number, ok := strings.CutPrefix(key, "p_")
			priority, err := strconv.Atoi(number)
			if !ok || err != nil {
				return nil, fmt.Errorf("container %s: %s has the key %.80q, which is not p_<integer>", c.Name, barrierVariable, key)
			}
			priorities[c.Name] = priority
		}
	}
	if len(priorities) == 0 {
		return nil, nil
	}
	highest := slices.Max(slices.Collect(maps.Values(priorities)))
	for _, c := range slices.Concat(pod.Spec.InitContainers, pod.Spec.Containers) {
		if _, ok := priorities[c.Name]; !ok {
			priorities[c.Name] = highest
		}
	}
	return priorities, nil
}
