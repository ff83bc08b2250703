package podrules

import (
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// A server silently drops the fields that it lacks or whose feature gate is off. These tables give
// the first version that keeps each by default. A path goes through lists as if they were not there.

type gatedField struct {
	path  string
	since uint
}

const notYet = kube.NewestMinor + 1

func dropDisabledSpecFields(rel kube.Release, spec stored.Document) {
	dropGated(rel, spec, []gatedField{
		{"securityContext.appArmorProfile", 30},
		{"hostUsers", 33},
		{"securityContext.supplementalGroupsPolicy", 33},
		{"securityContext.seLinuxChangePolicy", 33},
		{"resourceClaims", 34},
		{"resourceClaims.source", notYet}, // Gone from the API before the gate came on.
		{"resources", 34},
		{"hostnameOverride", 35},
		{"schedulingGroup", notYet},
		{"evictionResponders", notYet},
		{"volumes.image", 35},
		{"volumes.projected.sources.clusterTrustBundle", notYet},
		{"volumes.projected.sources.podCertificate", notYet},
		{"volumes.ephemeral.volumeClaimTemplate.spec.volumeAttributesClassName", 34},
	})
	if !rel.HasGate(kube.GateEmptyDirMode) {
		dropPath(spec, "volumes.emptyDir.mode")
	}
	for _, kind := range []string{"podAffinity", "podAntiAffinity"} {
		dropGated(rel, spec.Child("affinity").Child(kind), []gatedField{
			{"requiredDuringSchedulingIgnoredDuringExecution.matchLabelKeys", 31},
			{"requiredDuringSchedulingIgnoredDuringExecution.mismatchLabelKeys", 31},
			{"preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm.matchLabelKeys", 31},
			{"preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm.mismatchLabelKeys", 31},
		})
	}
	for _, container := range containersIn(spec) {
		dropDisabledContainerFields(rel, container)
	}
	if rel.Minor == 34 {
		// A restart policy for anything but a sidecar is gated here; earlier versions refuse it.
		dropPath(spec, "containers.restartPolicy")
		for _, container := range spec.Children("initContainers") {
			if policy, ok := container["restartPolicy"].(string); ok && policy != string(corev1.ContainerRestartPolicyAlways) {
				delete(container, "restartPolicy")
			}
		}
	}
}

func containersIn(spec stored.Document) []stored.Document {
	return append(spec.Children("initContainers"), spec.Children("containers")...)
}

// handlersIn returns a container's probes and hooks, with nil for each that it lacks.
func handlersIn(container stored.Document) [5]stored.Document {
	hooks := container.Child("lifecycle")
	return [5]stored.Document{
		container.Child("livenessProbe"), container.Child("readinessProbe"), container.Child("startupProbe"), hooks.Child("postStart"), hooks.Child("preStop"),
	}
}

func dropDisabledContainerFields(rel kube.Release, container stored.Document) {
	// A server that knows stopSignal drops the lifecycle along with it, if that has nothing else.
	if lifecycle := container.Child("lifecycle"); rel.Minor >= 33 && len(lifecycle) == 1 && lifecycle["stopSignal"] != nil {
		delete(container, "lifecycle")
	}
	dropGated(rel, container, []gatedField{
		{"securityContext.appArmorProfile", 30},
		{"lifecycle.postStart.sleep", 30},
		{"lifecycle.preStop.sleep", 30},
		{"volumeMounts.recursiveReadOnly", 31},
		{"resources.claims", 34},
		{"lifecycle.stopSignal", notYet},
		{"restartPolicyRules", 35},
		{"env.valueFrom.fileKeyRef", 35},
		{"volumeMounts.bindMountOptions", notYet},
	})
	for _, handler := range handlersIn(container) {
		if !rel.HasGate(kube.GateHTTPProtocol) {
			delete(handler.Child("httpGet"), "protocol")
		}
		if !rel.HasGate(kube.GateGRPCMode) {
			delete(handler.Child("grpc"), "mode")
		}
	}
	if !rel.Resize {
		delete(container, "resizePolicy")
	}
	if security := container.Child("securityContext"); rel.Minor < 33 && security["procMount"] != nil {
		security["procMount"] = string(corev1.DefaultProcMount)
	}
}

func dropDisabledStatusFields(rel kube.Release, status stored.Document) {
	dropGated(rel, status, []gatedField{
		{"observedGeneration", 34},
		{"conditions.observedGeneration", 34},
		{"resourceClaimStatuses", 34},
		{"resources", 36},
		{"allocatedResources", 36},
		{"extendedResourceClaimStatus", notYet},
	})
	if !rel.Resize {
		delete(status, "resize")
	}
	for _, container := range append(status.Children("initContainerStatuses"), status.Children("containerStatuses")...) {
		dropGated(rel, container, []gatedField{{"volumeMounts", 30}})
		if !rel.Resize {
			delete(container, "resources")
		}
		if !rel.Resize || rel.Minor == 32 {
			delete(container, "allocatedResources")
		}
	}
}

func dropGated(rel kube.Release, doc stored.Document, gated []gatedField) {
	for _, f := range gated {
		if rel.Minor < f.since {
			dropPath(doc, f.path)
		}
	}
}

func dropPath(doc stored.Document, path string) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		delete(doc, key)
		return
	}
	if child := doc.Child(key); child != nil {
		dropPath(child, rest)
	}
	for _, item := range doc.Children(key) {
		dropPath(item, rest)
	}
}
