package fake

import (
	"reflect"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// A server silently drops the fields that it lacks or whose feature gate is off. These tables give
// the first version that keeps each by default. A path goes through lists as if they were not there.

type gatedField struct {
	path  string
	since uint
}

const notYet = newestMinor + 1

func dropDisabledSpecFields(rel release, spec document) {
	dropGated(rel, spec, []gatedField{
		{"securityContext.appArmorProfile", 30},
		{"hostUsers", 33},
		{"securityContext.supplementalGroupsPolicy", 33},
		{"securityContext.seLinuxChangePolicy", 33},
		{"resourceClaims", 34},
		{"resourceClaims.source", notYet}, // Gone from the API before the gate came on.
		{"resources", 34},
		{"hostnameOverride", notYet},
		{"schedulingGroup", notYet},
		{"evictionResponders", notYet},
		{"volumes.image", notYet},
		{"volumes.projected.sources.clusterTrustBundle", notYet},
		{"volumes.projected.sources.podCertificate", notYet},
		{"volumes.ephemeral.volumeClaimTemplate.spec.volumeAttributesClassName", 34},
	})
	for _, kind := range []string{"podAffinity", "podAntiAffinity"} {
		dropGated(rel, spec.child("affinity").child(kind), []gatedField{
			{"requiredDuringSchedulingIgnoredDuringExecution.matchLabelKeys", 31},
			{"requiredDuringSchedulingIgnoredDuringExecution.mismatchLabelKeys", 31},
			{"preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm.matchLabelKeys", 31},
			{"preferredDuringSchedulingIgnoredDuringExecution.podAffinityTerm.mismatchLabelKeys", 31},
		})
	}
	for _, container := range append(spec.children("initContainers"), spec.children("containers")...) {
		dropDisabledContainerFields(rel, container)
	}
	if rel.minor == 34 {
		// A restart policy for anything but a sidecar is gated here; earlier versions refuse it.
		dropPath(spec, "containers.restartPolicy")
		for _, container := range spec.children("initContainers") {
			if policy, ok := container["restartPolicy"].(string); ok && policy != string(corev1.ContainerRestartPolicyAlways) {
				delete(container, "restartPolicy")
			}
		}
	}
}

func dropDisabledContainerFields(rel release, container document) {
	dropGated(rel, container, []gatedField{
		{"securityContext.appArmorProfile", 30},
		{"lifecycle.postStart.sleep", 30},
		{"lifecycle.preStop.sleep", 30},
		{"volumeMounts.recursiveReadOnly", 31},
		{"resources.claims", 34},
		{"lifecycle.stopSignal", notYet},
		{"restartPolicyRules", notYet},
		{"env.valueFrom.fileKeyRef", notYet},
	})
	if !rel.resize {
		delete(container, "resizePolicy")
	}
	if security := container.child("securityContext"); rel.minor < 33 && security["procMount"] != nil {
		security["procMount"] = string(corev1.DefaultProcMount)
	}
}

func dropDisabledStatusFields(rel release, status document) {
	dropGated(rel, status, []gatedField{
		{"observedGeneration", 34},
		{"conditions.observedGeneration", 34},
		{"resourceClaimStatuses", 34},
		{"extendedResourceClaimStatus", notYet},
	})
	if !rel.resize {
		delete(status, "resize")
	}
	for _, container := range append(status.children("initContainerStatuses"), status.children("containerStatuses")...) {
		dropGated(rel, container, []gatedField{{"volumeMounts", 30}})
		if !rel.resize {
			delete(container, "resources")
		}
		if !rel.resize || rel.minor == 32 {
			delete(container, "allocatedResources")
		}
	}
}

func dropGated(rel release, doc document, gated []gatedField) {
	for _, f := range gated {
		if rel.minor < f.since {
			dropPath(doc, f.path)
		}
	}
}

func dropPath(doc document, path string) {
	key, rest, nested := strings.Cut(path, ".")
	if !nested {
		delete(doc, key)
		return
	}
	if child := doc.child(key); child != nil {
		dropPath(child, rest)
	}
	for _, item := range doc.children(key) {
		dropPath(item, rest)
	}
}

// unknownFields returns, by path, the values in a pod spec that the Go types lack.
func unknownFields(spec document) document {
	found := document{}
	collectUnknown(found, "", spec, reflect.TypeFor[corev1.PodSpec]())
	return found
}

func collectUnknown(found document, path string, doc document, t reflect.Type) {
	known := podStructs()[t]
	if known == nil {
		return
	}
	for name, value := range doc {
		fieldType, isKnown := known[name]
		if !isKnown {
			found[path+name] = value
			continue
		}
		if child := doc.child(name); child != nil {
			collectUnknown(found, path+name+".", child, fieldType)
		}
		for i, item := range doc.children(name) {
			collectUnknown(found, path+name+"."+strconv.Itoa(i)+".", item, fieldType)
		}
	}
}
