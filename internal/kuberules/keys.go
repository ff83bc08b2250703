package kuberules

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// AnnotationNeedsNewPod reports whether Kubernetes itself gives an annotation that meaning: it is
// kubectl's request for new pods, or the server refuses to change it.
func AnnotationNeedsNewPod(key string) bool {
	return key == "kubectl.kubernetes.io/restartedAt" || key == corev1.MirrorPodAnnotationKey ||
		strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/")
}

// CreationKeys returns patterns for the labels and annotations that count only when a pod is created.
func CreationKeys() []string {
	return []string{
		// Their only purpose is to change the template, so that the pods are replaced.
		"*checksum*", "*config-hash", "*configHash", "rollme", "*/restartedAt", "*/restarted-at",
		"reloader.stakater.com/last-reloaded-from", "cattle.io/timestamp",
		// Admission reads them.
		"*sidecar.istio.io/*", "proxy.istio.io/config", "inject.istio.io/*", "istio.io/rev",
		"linkerd.io/inject", "config.linkerd.io/*", "consul.hashicorp.com/connect-*", "kuma.io/sidecar-injection",
		"appmesh.k8s.aws/*", "vault.hashicorp.com/*", "dapr.io/*", "admission.datadoghq.com/*",
		"sidecar.opentelemetry.io/inject", "instrumentation.opentelemetry.io/*",
		"azure.workload.identity/*", "gke-gcsfuse/*", "openshift.io/required-scc",
		// Network plugins and runtimes read them when they set up the sandbox.
		"k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network", "cni.projectcalico.org/ip*",
		"kubernetes.io/ingress-bandwidth", "kubernetes.io/egress-bandwidth", "io.kubernetes.cri-o.*", "io.katacontainers.*",
	}
}

// KeyMatches reports whether key fits one of the patterns. A star stands for any text, with or
// without a slash, which path.Match cannot say. No valid key has a star of its own.
func KeyMatches(patterns []string, key string) bool {
	return slices.ContainsFunc(patterns, func(pattern string) bool { return matches(pattern, key) })
}

func matches(pattern, key string) bool {
	part, pattern, starred := strings.Cut(pattern, "*")
	if !starred {
		return key == part
	}
	key, found := strings.CutPrefix(key, part)
	for found {
		if part, pattern, starred = strings.Cut(pattern, "*"); !starred {
			return strings.HasSuffix(key, part)
		}
		_, key, found = strings.Cut(key, part)
	}
	return false
}
