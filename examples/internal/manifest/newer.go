package manifest

import (
	"regexp"
	"slices"
	"strings"
)

var (
	listIndex = regexp.MustCompile(`\[\d+\]`)
	// sameType gives one name to the fields that share a type.
	sameType = strings.NewReplacer(
		".initContainers.", ".containers.", ".ephemeralContainers.", ".containers.",
		".livenessProbe.", ".handler.", ".readinessProbe.", ".handler.", ".startupProbe.", ".handler.",
		".lifecycle.postStart.", ".handler.", ".lifecycle.preStop.", ".handler.",
	)
)

// isSupported reports whether a path in a pod template, such as spec.volumes[0].image, is a field
// of some supported version of Kubernetes that the Go types may lack. test/plans holds this list
// against the schemas of real servers.
func isSupported(path string) bool {
	// Twice, because neighbouring names share the dot between them.
	path = sameType.Replace(sameType.Replace(listIndex.ReplaceAllString(path, "")))
	field, inSpec := strings.CutPrefix(path, "spec.")
	return inSpec && slices.Contains([]string{
		"evictionResponders", "hostnameOverride", "resources", "schedulingGroup", "workloadRef",
		"resourceClaims.resourceClaimName", "resourceClaims.resourceClaimTemplateName", "resourceClaims.source",
		"securityContext.appArmorProfile", "securityContext.seLinuxChangePolicy", "securityContext.supplementalGroupsPolicy",

		"containers.env.valueFrom.fileKeyRef", "containers.handler.grpc.mode", "containers.handler.httpGet.protocol",
		"containers.lifecycle.stopSignal", "containers.resources.claims.request", "containers.restartPolicyRules",
		"containers.securityContext.appArmorProfile", "containers.volumeMounts.bindMountOptions", "containers.volumeMounts.recursiveReadOnly",

		"volumes.emptyDir.mode", "volumes.image",
		"volumes.configMap.defaultUser", "volumes.configMap.items.user",
		"volumes.downwardAPI.defaultUser", "volumes.downwardAPI.items.user",
		"volumes.secret.defaultUser", "volumes.secret.items.user",
		"volumes.projected.defaultUser", "volumes.projected.sources.podCertificate",
		"volumes.projected.sources.clusterTrustBundle.user", "volumes.projected.sources.serviceAccountToken.user",
		"volumes.projected.sources.configMap.items.user", "volumes.projected.sources.downwardAPI.items.user",
		"volumes.projected.sources.secret.items.user",
	}, field)
}
