package storage

import (
	"fmt"
	"maps"
	"strconv"
	"strings"
)

// NamingRule returns the name of the claim that a template yields for a pod. It returns an error
// if the pod's name does not fit the rule: a guess could get a healthy pod deleted.
type NamingRule func(template, pod string) (string, error)

// ByOrdinal is the rule of the StatefulSet with the given name: <template>-<set>-<ordinal>, for a
// pod named <set>-<ordinal>.
func ByOrdinal(set string) NamingRule {
	return func(template, pod string) (string, error) {
		suffix, ok := strings.CutPrefix(pod, set+"-")
		// Formatting the number again rejects 007, which no StatefulSet would name a pod.
		if ordinal, err := strconv.ParseUint(suffix, 10, 31); !ok || err != nil || strconv.FormatUint(ordinal, 10) != suffix {
			return "", fmt.Errorf("pod %q has no ordinal in StatefulSet %q: its name must be %s-<ordinal>", pod, set, set)
		}
		return byPodName(template, pod)
	}
}

// ByPrefix is the rule for workloads in which a template may choose its claims' prefix, as in
// KubeBlocks. prefixes maps a template's name to its prefix. For a pod named <workload>-<suffix>,
// such a template yields <prefix>-<suffix>, and any other <template>-<pod>.
func ByPrefix(workload string, prefixes map[string]string) NamingRule {
	prefixes = maps.Clone(prefixes)
	return func(template, pod string) (string, error) {
		prefix := prefixes[template]
		if prefix == "" {
			return byPodName(template, pod)
		}
		suffix, ok := strings.CutPrefix(pod, workload+"-")
		if !ok || suffix == "" {
			return "", fmt.Errorf("pod %q has no ordinal in workload %q: its name must be %s-<suffix>", pod, workload, workload)
		}
		return prefix + "-" + suffix, nil
	}
}

func byPodName(template, pod string) (string, error) { return template + "-" + pod, nil }
