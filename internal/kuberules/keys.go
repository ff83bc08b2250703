package kuberules

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/outcome"
)

// ListedEffect returns the costliest effect whose list in k has key, or none.
func ListedEffect(k api.Keys, key string) api.Effect {
	switch {
	case keyMatches(k.Recreate, key):
		return outcome.EffectRecreate
	case keyMatches(k.Restart, key):
		return outcome.EffectRestart
	case keyMatches(k.Live, key):
		return outcome.EffectLive
	}
	return ""
}

// AnnotationNeedsNewPod reports whether Kubernetes itself gives an annotation that meaning: it is
// kubectl's request for new pods, or the server refuses to change it.
func AnnotationNeedsNewPod(key string) bool {
	return key == "kubectl.kubernetes.io/restartedAt" || key == corev1.MirrorPodAnnotationKey ||
		strings.HasPrefix(key, "container.apparmor.security.beta.kubernetes.io/")
}

// KnownKeys is the one table of well-known labels and annotations. docs/changes.md links to it.
func KnownKeys() api.Keys {
	return api.Keys{
		Recreate: []string{
			// Requests for new pods, which also pull a tag again.
			"*/restartedAt", "*/restarted-at", "cattle.io/timestamp", "rollme",
			// Admission reads them.
			"*sidecar.istio.io/*", "proxy.istio.io/config", "inject.istio.io/*", "istio.io/rev",
			"linkerd.io/inject", "config.*linkerd.io/*", "consul.hashicorp.com/connect-*", "consul.hashicorp.com/transparent-proxy*",
			"kuma.io/sidecar-injection", "co.elastic.apm/*", "sidecar.jaegertracing.io/inject", "vault.security.banzaicloud.io/*",
			"appmesh.k8s.aws/*", "vault.hashicorp.com/*", "dapr.io/*", "admission.datadoghq.com/*",
			"sidecar.opentelemetry.io/inject", "instrumentation.opentelemetry.io/*",
			"azure.workload.identity/*", "gke-gcsfuse/*", "openshift.io/required-scc",
			// Network plugins and runtimes read them when they set up the sandbox.
			"k8s.v1.cni.cncf.io/networks", "v1.multus-cni.io/default-network", "cni.projectcalico.org/ip*", "cni.projectcalico.org/hwAddr",
			"kubernetes.io/ingress-bandwidth", "kubernetes.io/egress-bandwidth", "io.kubernetes.cri-o.*", "*.crio.io", "io.katacontainers.*",
		},
		Restart: []string{
			// They stand for the content of ConfigMaps and Secrets. "*-hash" would take in the revision labels.
			"*checksum*", "*Checksum*", "*config*-hash", "*config*Hash", "*secret*-hash", "*secret*Hash", "*ssl*-hash", "*tls*-hash",
			"*/last-applied-tls", "*/last-applied-secret", "*/last-config-secret", "reloader.stakater.com/last-reloaded-from",
		},
		Live: []string{
			// Whoever reads them watches the pod, or looks each time.
			"prometheus.io/*", "ad.datadoghq.com/*", "co.elastic.logs*", "co.elastic.metrics*", "co.elastic.monitor*",
			"fluentbit.io/*", "*backup.velero.io/*", "*restore.velero.io/*",
			"cluster-autoscaler.kubernetes.io/*", "karpenter.sh/do-not-*", "descheduler.alpha.kubernetes.io/*",
			"controller.kubernetes.io/pod-deletion-cost", "kubectl.kubernetes.io/default-*", "kubernetes.io/change-cause", "kubernetes.io/description",
			// Kubelets ignore them from 1.27.
			"*seccomp.security.alpha.kubernetes.io/*",
		},
	}
}

// keyMatches reports whether key fits one of the patterns. A star stands for any text, with or
// without a slash, which path.Match cannot say. No valid key has a star of its own.
func keyMatches(patterns []string, key string) bool {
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
