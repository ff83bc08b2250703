package canon

import (
	"cmp"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/podupdate/podupdate/internal/digest"
)

// The rules that algorithm 2 adds to algorithm 1.

// GatesPath is the path of the readiness gates.
const GatesPath = "spec.readinessGates"

// identityOf returns what tells apart the items of a list whose order means nothing, and nil for
// any other list. Items with the same identity keep their order, because the last one may win.
//
// Order counts in containers and init containers (they start in it), env and envFrom (later ones
// read and override earlier ones), projected sources, hostAliases, dnsConfig, imagePullSecrets,
// httpHeaders, restartPolicyRules, accessModes and resource claims, and in any list not known here.
func identityOf(parent, name string) func(item any) string {
	const required, preferred = "requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"
	switch parent + "." + name {
	case "spec.volumes", "securityContext.sysctls":
		return byFields("name")
	case "containers.volumeMounts":
		// Runtimes mount a directory before those inside it, whatever the order.
		return byPath("mountPath")
	case "containers.volumeDevices":
		return byPath("devicePath")
	case "secret.items", "configMap.items", "downwardAPI.items":
		return byPath("path")
	case "containers.ports":
		return byFields("containerPort", "protocol")
	case "spec.topologySpreadConstraints":
		return byFields("topologyKey", "whenUnsatisfiable")
	case "metadata.finalizers", GatesPath, "spec.schedulingGates",
		"capabilities.add", "capabilities.drop", "securityContext.supplementalGroups",
		"matchExpressions.values", "matchFields.values", "labelSelector.matchExpressions", "namespaceSelector.matchExpressions",
		"nodeSelectorTerms.matchExpressions", "nodeSelectorTerms.matchFields", "preference.matchExpressions", "preference.matchFields",
		required + ".nodeSelectorTerms", required + ".namespaces", required + ".matchLabelKeys", required + ".mismatchLabelKeys",
		"podAffinityTerm.namespaces", "podAffinityTerm.matchLabelKeys", "podAffinityTerm.mismatchLabelKeys",
		"topologySpreadConstraints.matchLabelKeys", "podAffinity." + required, "podAntiAffinity." + required,
		"nodeAffinity." + preferred, "podAffinity." + preferred, "podAntiAffinity." + preferred:
		return byContent
	}
	return nil
}

func byFields(names ...string) func(any) string {
	return func(item any) string {
		var identity []byte
		for _, name := range names {
			identity = appendTree(identity, asObject(item)[name])
		}
		return string(identity)
	}
}

func byPath(name string) func(any) string {
	return func(item any) string { return path.Clean("/" + text(asObject(item), name)) }
}

// byContent is the same for two items that differ only in the order of the lists inside them.
func byContent(item any) string {
	var parts []string
	switch v := item.(type) {
	case object:
		for name, value := range v {
			parts = append(parts, digest.Strings(name, byContent(value)))
		}
	case array:
		for _, value := range v {
			parts = append(parts, byContent(value))
		}
	default:
		return string(appendTree(nil, item))
	}
	slices.Sort(parts)
	return digest.Strings(parts...)
}

// isLaterDefault knows the defaults that Kubernetes gained after algorithm 1 was released.
func isLaterDefault(parent, name string, value any) bool {
	switch parent + "." + name {
	case "httpGet.protocol":
		return value == "HTTP1"
	case "grpc.mode":
		return value == "Plaintext"
	case "emptyDir.mode":
		return value == int64(0o777)
	}
	return false
}

// By returns t as an algorithm spells it.
func (t *Template) By(algorithm int) *Template {
	if algorithm == Ordered {
		return t
	}
	derived := t.WithoutLaterDefaults().rewritten(&Template{}, func(parent, name string, value, _ any) any { return sorted(parent, name, value) })
	dropPodLevelAmounts(derived.Fields)
	return derived
}

// WithoutLaterDefaults returns t without the defaults that only algorithm 2 knows.
func (t *Template) WithoutLaterDefaults() *Template {
	return t.rewritten(&Template{}, func(_, name string, value, _ any) any { return withoutLaterDefaults(name, value) })
}

// InOrderOf returns t with each list whose order means nothing in the order that model has.
func (t *Template) InOrderOf(model *Template) *Template { return t.rewritten(model, inOrderOf) }

// WithGateToggled returns t without the readiness gate if it has it, and otherwise with it.
func (t *Template) WithGateToggled(conditionType string) *Template {
	gates := children(t.Fields, GatesPath)
	toggled := slices.DeleteFunc(slices.Clone(gates), func(gate object) bool {
		return len(gate) == 1 && text(gate, "conditionType") == conditionType
	})
	if len(toggled) == len(gates) {
		toggled = append(toggled, object{"conditionType": conditionType})
	}
	derived := *t
	derived.Fields = maps.Clone(t.Fields)
	setChildren(derived.Fields, GatesPath, toggled)
	return &derived
}

// rewritten passes each field through rewrite, along with the same field of model.
func (t *Template) rewritten(model *Template, rewrite func(parent, name string, value, model any) any) *Template {
	derived := &Template{Fields: make(Fields, len(t.Fields))}
	for path, value := range t.Fields {
		parent, name, _ := strings.Cut(path, ".")
		derived.Fields[path] = rewrite(parent, name, value, model.Fields[path])
	}
	models := map[string]Fields{}
	for _, c := range slices.Concat(model.InitContainers, model.Containers) {
		models[c.Name] = c.Fields
	}
	containers := func(list []ContainerFields) (result []ContainerFields) {
		for _, c := range list {
			fields := make(Fields, len(c.Fields))
			for name, value := range c.Fields {
				fields[name] = rewrite("containers", name, value, models[c.Name][name])
			}
			result = append(result, ContainerFields{Name: c.Name, Fields: fields})
		}
		return result
	}
	derived.InitContainers, derived.Containers = containers(t.InitContainers), containers(t.Containers)
	return derived
}

// withoutLaterDefaults copies value, which is found under name.
func withoutLaterDefaults(name string, value any) any {
	switch v := value.(type) {
	case object:
		o := make(object, len(v))
		for key, inner := range v {
			if !isLaterDefault(name, key, inner) {
				o[key] = withoutLaterDefaults(key, inner)
			}
		}
		if name == "volumes" {
			normalizeRelated(name, o)
		}
		return o
	case array:
		items := make(array, len(v))
		for i := range v {
			items[i] = withoutLaterDefaults(name, v[i])
		}
		return items
	}
	return value
}

// sorted copies value, with each list whose order means nothing sorted by identity.
func sorted(parent, name string, value any) any { return inOrderOf(parent, name, value, nil) }

// inOrderOf is like [sorted], but the items that model has too come first, in its order.
func inOrderOf(parent, name string, value, model any) any {
	switch v := value.(type) {
	case object:
		o, models := make(object, len(v)), asObject(model)
		for key, inner := range v {
			o[key] = inOrderOf(name, key, inner, models[key])
		}
		return o
	case array:
		models, _ := model.(array)
		items := make(array, len(v))
		for i, p := range placesOf(v, models, identityOf(parent, name)) {
			var like any
			if p.inModel < len(models) {
				like = models[p.inModel]
			}
			if _, nested := p.item.(array); nested {
				// Nothing in a pod is a list of lists, so nothing is known of its order.
				items[i] = p.item
			} else {
				items[i] = inOrderOf(parent, name, p.item, like)
			}
		}
		return items
	}
	return value
}

type place struct {
	item     any
	identity string
	// inModel is the index of the same item in the model, or past its end.
	inModel int
}

func placesOf(items, models array, identity func(any) string) []place {
	places := make([]place, len(items))
	if identity == nil {
		for i, item := range items {
			places[i] = place{item: item, inModel: i}
		}
		return places
	}
	// An index from the end makes zero mean that the model lacks the item.
	fromEnd := make(map[string]int, len(models))
	for i, item := range models {
		fromEnd[identity(item)] = len(models) - i
	}
	for i, item := range items {
		id := identity(item)
		places[i] = place{item, id, len(models) - fromEnd[id]}
	}
	slices.SortStableFunc(places, func(a, b place) int {
		return cmp.Or(cmp.Compare(a.inModel, b.inModel), cmp.Compare(a.identity, b.identity))
	})
	return places
}

func asObject(value any) object {
	o, _ := value.(object)
	return o
}
