package canon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/podupdate/podupdate/internal/imageref"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/quantity"
)

// The rules of algorithm 1. They go by JSON names and never by Go types, so a field hashes the
// same before and after k8s.io/api learns of it.

const maxDepth = 64

// normalize rewrites o, found under the name parent, to the one spelling of its meaning.
func normalize(parent string, o object, depth int) error {
	for name, value := range o {
		value, err := normalizeValue(parent, name, value, depth+1)
		if err != nil {
			return err
		}
		if o[name] = value; !userKeyed(parent) && (meansAbsent(name, value) || isDefault(parent, name, value)) {
			delete(o, name)
		}
	}
	normalizeRelated(parent, o)
	return nil
}

func normalizeValue(parent, name string, value any, depth int) (any, error) {
	if depth > maxDepth {
		return nil, fmt.Errorf("the template is nested more than %d levels deep", maxDepth)
	}
	switch v := value.(type) {
	case object:
		return v, normalize(name, v, depth)
	case array:
		if userKeyed(name) {
			// A flexVolume's options are a map, but those of dnsConfig are a list.
			name = ""
		}
		for i := range v {
			item, err := normalizeValue(parent, name, v[i], depth+1)
			if err != nil {
				return nil, err
			}
			v[i] = item
		}
	case nil:
		// Decoding gives a null in a map its zero value.
		if isQuantity(parent, name) && userKeyed(parent) {
			return "0", nil
		} else if userKeyed(parent) {
			return "", nil
		}
	default:
		if isQuantity(parent, name) {
			canonical, err := quantity.Parse(fmt.Sprint(v))
			if err != nil {
				return nil, fmt.Errorf("%s.%s: %w", parent, name, err)
			}
			return canonical, nil
		}
	}
	return value, nil
}

// userKeyed reports whether name is a map, in which even an empty value means something.
func userKeyed(name string) bool {
	switch name {
	case "labels", "annotations", "nodeSelector", "matchLabels", "volumeAttributes", "options",
		"userAnnotations", "limits", "requests", "overhead":
		return true
	}
	return false
}

func isQuantity(parent, name string) bool {
	switch parent {
	case "limits", "requests", "overhead":
		return true
	}
	return parent == "emptyDir" && name == "sizeLimit" || parent == "resourceFieldRef" && name == "divisor"
}

// meansAbsent reports whether value is an empty one that Kubernetes treats like no value. For a
// name that is not listed, false, 0 and {} count: think of runAsUser: 0 and labelSelector: {}.
func meansAbsent(name string, value any) bool {
	switch v := value.(type) {
	case nil:
		return true
	case array:
		return len(v) == 0
	case string:
		return v == "" && name != "storageClassName" && name != "volumeAttributesClassName"
	case bool:
		switch name {
		case "hostNetwork", "hostPID", "hostIPC", "stdin", "stdinOnce", "tty", "readOnly", "optional",
			"privileged", "readOnlyRootFilesystem", "shareProcessNamespace", "setHostnameAsFQDN",
			"chapAuthDiscovery", "chapAuthSession", "sslEnabled":
			return !v
		}
	case int64:
		switch name {
		case "hostPort", "containerPort", "port", "initialDelaySeconds", "timeoutSeconds", "periodSeconds",
			"successThreshold", "failureThreshold", "seconds", "weight", "maxSkew", "partition", "lun",
			"priority", "generation":
			return v == 0
		}
	case object:
		switch name {
		case "metadata", "spec", "resources", "securityContext", "capabilities", "lifecycle", "dnsConfig",
			"affinity", "nodeAffinity", "podAffinity", "podAntiAffinity", "podAffinityTerm", "preference":
			return len(v) == 0
		}
		return len(v) == 0 && userKeyed(name)
	}
	return false
}

func isDefault(parent, name string, value any) bool {
	want := defaultOf(parent, name)
	return want != nil && value == want
}

// defaultOf returns what Kubernetes fills in, or assumes, for an absent field.
func defaultOf(parent, name string) any {
	switch parent {
	case "initContainers", "ephemeralContainers":
		parent = "containers"
	case "livenessProbe", "readinessProbe", "startupProbe":
		parent = "probe"
	}
	switch parent + "." + name {
	case "spec.dnsPolicy":
		return "ClusterFirst"
	case "spec.restartPolicy":
		return "Always"
	case "spec.schedulerName":
		return "default-scheduler"
	case "spec.preemptionPolicy":
		return "PreemptLowerPriority"
	case "spec.terminationGracePeriodSeconds":
		return int64(30)
	case "spec.enableServiceLinks", "spec.hostUsers":
		return true
	case "spec.volumeMode":
		return "Filesystem"
	case "containers.terminationMessagePath":
		return "/dev/termination-log"
	case "containers.terminationMessagePolicy":
		return "File"
	case "ports.protocol":
		return "TCP"
	case "probe.timeoutSeconds", "probe.successThreshold":
		return int64(1)
	case "probe.periodSeconds":
		return int64(10)
	case "probe.failureThreshold":
		return int64(3)
	case "httpGet.path":
		return "/"
	case "httpGet.scheme":
		return "HTTP"
	case "fieldRef.apiVersion":
		return "v1"
	case "resourceFieldRef.divisor":
		return "1"
	case "securityContext.procMount":
		return "Default"
	case "securityContext.fsGroupChangePolicy":
		return "Always"
	case "securityContext.supplementalGroupsPolicy":
		return "Merge"
	case "topologySpreadConstraints.nodeAffinityPolicy":
		return "Honor"
	case "topologySpreadConstraints.nodeTaintsPolicy":
		return "Ignore"
	case "volumeMounts.recursiveReadOnly":
		return "Disabled"
	case "volumeMounts.mountPropagation":
		return "None"
	case "secret.defaultMode", "configMap.defaultMode", "downwardAPI.defaultMode", "projected.defaultMode":
		return int64(0o644)
	case "serviceAccountToken.expirationSeconds":
		return int64(3600)
	case "podCertificate.maxExpirationSeconds":
		return int64(86400)
	case "iscsi.iscsiInterface":
		return "default"
	case "rbd.pool":
		return "rbd"
	case "rbd.user":
		return "admin"
	case "rbd.keyring":
		return "/etc/ceph/keyring"
	case "azureDisk.cachingMode":
		return "ReadWrite"
	case "azureDisk.kind":
		return "Shared"
	case "azureDisk.fsType":
		return "ext4"
	case "scaleIO.storageMode":
		return "ThinProvisioned"
	case "scaleIO.fsType":
		return "xfs"
	}
	return nil
}

// normalizeRelated applies the defaults that depend on another field.
func normalizeRelated(name string, o object) {
	switch name {
	case "spec":
		if account := cmp.Or(text(o, "serviceAccountName"), text(o, "serviceAccount"), "default"); account != "default" {
			o["serviceAccountName"] = account
		} else {
			delete(o, "serviceAccountName")
		}
		delete(o, "serviceAccount")
		if o["hostNetwork"] == true {
			dropImpliedHostPorts(o)
		}
	case "containers", "initContainers":
		normalizeResizePolicy(o)
	case "volumes":
		// A volume with no source is an emptyDir.
		if source, ok := o["emptyDir"].(object); ok && len(source) == 0 {
			delete(o, "emptyDir")
		}
	case "image":
		if text(o, "pullPolicy") == string(imageref.DefaultPullPolicy(text(o, "reference"))) {
			delete(o, "pullPolicy")
		}
	case "resourceClaims":
		// Up to 1.30 these fields were one level further down.
		maps.Copy(o, child(o, "source"))
		delete(o, "source")
	case "resourceFieldRef":
		if text(o, "divisor") == "0" {
			delete(o, "divisor")
		}
	}
}

func dropImpliedHostPorts(spec object) {
	for _, c := range containersOf(spec) {
		for _, port := range children(c, "ports") {
			if host, ok := port["hostPort"].(int64); ok && port["containerPort"] == host {
				delete(port, "hostPort")
			}
		}
	}
}

func normalizeResizePolicy(container object) {
	policies := slices.DeleteFunc(children(container, "resizePolicy"), func(p object) bool {
		return len(p) <= 2 && cmp.Or(text(p, "restartPolicy"), "NotRequired") == "NotRequired"
	})
	slices.SortStableFunc(policies, func(a, b object) int {
		return cmp.Compare(text(a, "resourceName"), text(b, "resourceName"))
	})
	setChildren(container, "resizePolicy", policies)
}

// dropInPlace removes what can change in place, and what a pod never takes from its template.
func dropInPlace(metadata, spec object) {
	without(metadata, "name", "generateName", "namespace", "selfLink", "uid", "resourceVersion", "generation",
		"creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "ownerReferences", "managedFields")
	holders := map[kuberules.Scope][]object{
		kuberules.InMetadata: {metadata}, kuberules.InSpec: {spec}, kuberules.InContainer: containersOf(spec),
	}
	for _, c := range holders[kuberules.InContainer] {
		// The planner compares this one, because its default depends on the image.
		delete(c, "imagePullPolicy")
		requests, limits := child(child(c, "resources"), "requests"), child(child(c, "resources"), "limits")
		for name := range limits {
			// A missing request is taken from the limit.
			if text(requests, name) == text(limits, name) {
				delete(requests, name)
			}
		}
		holders[kuberules.InResources] = append(holders[kuberules.InResources], requests, limits)
	}
	for _, field := range kuberules.InPlace() {
		for _, holder := range holders[field.Scope] {
			dropField(holder, field)
		}
	}
	for _, c := range holders[kuberules.InContainer] {
		dropIfEmpty(child(c, "resources"), "requests")
		dropIfEmpty(child(c, "resources"), "limits")
		dropIfEmpty(c, "resources")
	}
}

func dropField(holder object, field kuberules.Field) {
	if field.Parts == nil {
		delete(holder, field.Name)
		return
	}
	setChildren(holder, field.Name, slices.DeleteFunc(children(holder, field.Name), func(item object) bool {
		return without(item, field.Parts...)
	}))
}

func dropIfEmpty(o object, name string) {
	if len(child(o, name)) == 0 {
		delete(o, name)
	}
}

func containersOf(spec object) []object {
	return append(children(spec, "initContainers"), children(spec, "containers")...)
}

func setChildren(o object, name string, objects []object) {
	delete(o, name)
	for _, c := range objects {
		items, _ := o[name].(array)
		o[name] = append(items, c)
	}
}

func text(o object, name string) string {
	s, _ := o[name].(string)
	return s
}
