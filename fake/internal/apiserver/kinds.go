package apiserver

import (
	"fmt"
	"slices"
	"strings"

	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// Kind has the fields of fake.Kind, which documents them.
type Kind struct {
	schema.GroupVersionKind
	Plural        string
	ClusterScoped bool
	Status        bool
}

func (k *Kind) resource() schema.GroupResource {
	return schema.GroupResource{Group: k.Group, Resource: k.Plural}
}

func (k *Kind) isPod() bool { return k.Group == "" && k.Plural == "pods" }

func (k *Kind) isClaim() bool { return k.Group == "" && k.Plural == "persistentvolumeclaims" }

func (k *Kind) isBudget() bool { return k.Group == "policy" && k.Kind == "PodDisruptionBudget" }

// servesBudgets reports whether a test has PodDisruptionBudgets among its own kinds.
func servesBudgets(extra []Kind) bool {
	return slices.ContainsFunc(extra, func(k Kind) bool { return k.isBudget() })
}

// hasGeneration covers custom kinds, and workloads such as a StatefulSet that a test adds.
func (k *Kind) hasGeneration() bool { return !k.isBuiltIn() || (k.Group != "" && k.Status) }

func (k *Kind) isBuiltIn() bool { return scheme.Scheme.Recognizes(k.GroupVersionKind) }

func (k *Kind) subresources(rel kube.Release) []string {
	var names []string
	if k.Status {
		names = append(names, subStatus)
	}
	if k.isPod() {
		names = append(names, subBinding, subEviction)
		if rel.HasResizeEndpoint() {
			names = append(names, subResize)
		}
	}
	return names
}

const (
	subStatus   = "status"
	subResize   = "resize"
	subBinding  = "binding"
	subEviction = "eviction"

	budgetsResource = "poddisruptionbudgets"
)

func builtInKinds() []Kind {
	v1 := func(group, kind string) schema.GroupVersionKind {
		return schema.GroupVersionKind{Group: group, Version: "v1", Kind: kind}
	}
	return []Kind{
		{GroupVersionKind: v1("", "Pod"), Status: true},
		{GroupVersionKind: v1("", "Node"), Status: true, ClusterScoped: true},
		{GroupVersionKind: v1("", "Namespace"), ClusterScoped: true},
		{GroupVersionKind: v1("", "PersistentVolumeClaim"), Status: true},
		{GroupVersionKind: v1("", "ConfigMap")},
		{GroupVersionKind: v1("", "ServiceAccount")},
		{GroupVersionKind: v1("", "Event")},
		{GroupVersionKind: v1("events.k8s.io", "Event")},
		{GroupVersionKind: v1("storage.k8s.io", "StorageClass"), ClusterScoped: true},
		{GroupVersionKind: v1("coordination.k8s.io", "Lease")},
		{GroupVersionKind: v1("apps", "ControllerRevision")},
	}
}

// catalog lists the kinds that one server serves.
type catalog []*Kind

func newCatalog(extra []Kind) (catalog, error) {
	var c catalog
	if !servesBudgets(extra) {
		extra = append(slices.Clip(extra), Kind{GroupVersionKind: policyv1.SchemeGroupVersion.WithKind("PodDisruptionBudget"), Status: true})
	}
	for _, k := range append(builtInKinds(), extra...) {
		if k.Version == "" || k.Kind == "" {
			return nil, fmt.Errorf("kind %q needs both a version and a kind", k.GroupVersionKind)
		}
		if k.Plural == "" {
			plural, _ := meta.UnsafeGuessKindToResource(k.GroupVersionKind)
			k.Plural = plural.Resource
		}
		if problems := validation.IsDNS1035Label(k.Plural); len(problems) > 0 {
			return nil, fmt.Errorf("plural %q of kind %s: %s", k.Plural, k.Kind, problems[0])
		}
		if slices.ContainsFunc(c, func(o *Kind) bool { return o.resource() == k.resource() || o.GroupKind() == k.GroupKind() }) {
			return nil, fmt.Errorf("kind %s is already served; each kind has one version", k.GroupKind())
		}
		c = append(c, &k)
	}
	return c, nil
}

func (c catalog) find(gv schema.GroupVersion, plural string) *Kind {
	for _, k := range c {
		if k.Plural == plural && k.GroupVersion() == gv {
			return k
		}
	}
	return nil
}

func (c catalog) groupVersions() []schema.GroupVersion {
	var all []schema.GroupVersion
	for _, k := range c {
		if !slices.Contains(all, k.GroupVersion()) {
			all = append(all, k.GroupVersion())
		}
	}
	return all
}

// RESTMapper spares the cluster's own clients the discovery requests.
func (s *Server) RESTMapper() meta.RESTMapper {
	mapper := meta.NewDefaultRESTMapper(s.kinds.groupVersions())
	for _, k := range s.kinds {
		scope := meta.RESTScopeNamespace
		if k.ClusterScoped {
			scope = meta.RESTScopeRoot
		}
		gv := k.GroupVersion()
		mapper.AddSpecific(k.GroupVersionKind, gv.WithResource(k.Plural), gv.WithResource(strings.ToLower(k.Kind)), scope)
	}
	return mapper
}
