package apiserver

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/openapi"
	"k8s.io/client-go/openapi/openapitest"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/fake/internal/kube"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// Tracking field ownership costs several times the rest of a write, so it starts at an object's
// first apply, which replays the object's history to find what each earlier writer owns.

// coreTypes takes a good part of a second to load, so a process loads it once, and only if it applies.
var coreTypes = sync.OnceValues(func() (managedfields.TypeConverter, error) {
	return openapi.NewTypeConverter(coreSchema{openapitest.NewEmbeddedFileClient()}, true)
})

type coreSchema struct{ openapi.Client }

func (s coreSchema) Paths() (map[string]openapi.GroupVersion, error) {
	paths, err := s.Client.Paths()
	return map[string]openapi.GroupVersion{"api/v1": amendedSchema{paths["api/v1"]}}, err
}

// amendedSchema gives a reference's name the default that it has from 1.30, without which
// "imagePullSecrets: [{}]" has no key. The schema that client-go embeds is older.
type amendedSchema struct{ openapi.GroupVersion }

func (s amendedSchema) Schema(contentType string) ([]byte, error) {
	data, err := s.GroupVersion.Schema(contentType)
	if err != nil {
		return nil, err
	}
	doc, err := stored.Parse(data)
	if err != nil {
		return nil, err
	}
	if name := doc.Child("components").Child("schemas").Child("io.k8s.api.core.v1.LocalObjectReference").Child("properties").Child("name"); name != nil {
		name["default"] = ""
	}
	return json.Marshal(doc.With("paths", nil))
}

// checkSchema fails where an older server's own schema does, since one schema serves all versions here.
func checkSchema(rel kube.Release, old *object, config stored.Document) error {
	if rel.Minor < 30 && old != nil && old.Spec != nil && slices.Contains(old.Spec.ImagePullSecrets, corev1.LocalObjectReference{}) {
		return errors.New(`.spec.imagePullSecrets: associative list with keys has an element that omits key field "name"`)
	}
	if rel.Minor < 33 && config["kind"] == "Pod" {
		status := config.Child("status")
		if slices.ContainsFunc(append(status.Children("conditions"), status), func(d stored.Document) bool { return d["observedGeneration"] != nil }) {
			return errors.New("failed to create typed patch object: observedGeneration: field not declared in schema")
		}
	}
	return nil
}

func fieldManager(kind *Kind, subresource string) (*managedfields.FieldManager, error) {
	if kind.Group != "" || !kind.isBuiltIn() {
		return nil, errUnsupportedMedia("the fake server has no schema for %s, so it cannot serve server-side apply", kind.resource())
	}
	converter, err := coreTypes()
	if err != nil {
		return nil, fmt.Errorf("loading the schema for server-side apply: %w", err)
	}
	return managedfields.NewDefaultFieldManager(converter, oneVersion{}, oneVersion{}, oneVersion{},
		kind.GroupVersionKind, kind.GroupVersion(), subresource, nil)
}

func (s *Server) createByApply(c *call) (response, error) {
	doc, err := s.apply(c, nil)
	if err != nil {
		return response{}, err
	}
	if uid, _ := doc.Child("metadata")["uid"].(string); uid != "" {
		return response{}, c.conflict("uid mismatch: the provided object specified UID %s, and no existing object was found", uid)
	}
	delete(doc.Child("metadata"), "resourceVersion")
	return s.create(c, doc)
}

// apply merges the request's configuration into old, which is nil for a new object.
func (s *Server) apply(c *call, old *object) (stored.Document, error) {
	if c.query.Get("fieldManager") == "" {
		return nil, errInvalidOption(c, "fieldManager", "is required for apply patch")
	}
	manager, err := fieldManager(c.kind, c.Subresource)
	if err != nil {
		return nil, err
	}
	config, err := c.applyConfiguration()
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding YAML: " + err.Error())
	}
	if err := checkSchema(s.release, old, config); err != nil {
		return nil, err
	}
	live := emptyObject(c.kind.GroupVersionKind)
	if old != nil {
		if live, err = withOwners(c.kind, old); err != nil {
			return nil, err
		}
	}
	merged, err := manager.Apply(live, &unstructured.Unstructured{Object: config}, c.manager, c.flag("force"))
	if err != nil {
		return nil, err
	}
	return runtime.DefaultUnstructuredConverter.ToUnstructured(merged)
}

// applyConfiguration leaves out the part that the endpoint ignores, so that nobody comes to own it.
func (c *call) applyConfiguration() (stored.Document, error) {
	data, err := yaml.YAMLToJSON(c.Body)
	if err != nil {
		return nil, err
	}
	config, err := stored.Parse(data)
	if c.Subresource == subStatus {
		delete(config, "spec")
	} else if c.kind.Status {
		delete(config, "status")
	}
	return config, err
}

// withOwners returns a copy of the object that has its managedFields.
func withOwners(kind *Kind, o *object) (*unstructured.Unstructured, error) {
	live := &unstructured.Unstructured{Object: o.Doc.DeepCopy()}
	if len(o.Meta.ManagedFields) > 0 {
		return live, nil
	}
	var history []*revision
	for r := o.revision; r.exists(); r = r.previous {
		history = append(history, r)
	}
	state := emptyObject(kind.GroupVersionKind)
	for i, r := range slices.Backward(history) {
		body, err := r.json()
		if err != nil {
			return nil, err
		}
		doc, err := stored.Parse(body)
		if err != nil {
			return nil, err
		}
		next := &unstructured.Unstructured{Object: doc}
		owners := state.GetManagedFields()
		if i == len(history)-1 {
			owners, err = ownersAfter(kind, r, state, doc.With("status", nil)) // The first status is the server's.
		} else if r.subresource != subBinding {
			owners, err = ownersAfter(kind, r, state, doc)
		}
		if err != nil {
			return nil, err
		}
		next.SetManagedFields(owners)
		state = next
	}
	live.SetManagedFields(state.GetManagedFields())
	return live, nil
}

// ownersAfter returns the managedFields that result when the writer of r turns before into after.
func ownersAfter(kind *Kind, r *revision, before *unstructured.Unstructured, after stored.Document) ([]metav1.ManagedFieldsEntry, error) {
	manager, err := fieldManager(kind, r.subresource)
	if err != nil {
		return nil, err
	}
	result := &unstructured.Unstructured{Object: after.DeepCopy()}
	if _, err := manager.Update(before, result, r.manager); err != nil {
		return nil, err
	}
	return result.GetManagedFields(), nil
}

// trackUpdate records who owns what after a write that is not an apply.
func (c *call) trackUpdate(old, next *object) error {
	if c.PatchType == types.ApplyPatchType {
		return nil
	}
	if len(old.Meta.ManagedFields) == 0 || c.Subresource == subBinding {
		next.Meta.ManagedFields = old.Meta.ManagedFields
		return nil
	}
	if err := next.SyncMetadata(); err != nil {
		return err
	}
	var err error
	writer := &revision{manager: c.manager, subresource: c.Subresource}
	next.Meta.ManagedFields, err = ownersAfter(c.kind, writer, &unstructured.Unstructured{Object: old.Doc.DeepCopy()}, next.Doc)
	return err
}

func emptyObject(kind schema.GroupVersionKind) *unstructured.Unstructured {
	o := &unstructured.Unstructured{}
	o.SetGroupVersionKind(kind)
	return o
}

// oneVersion is the field manager's scheme: each kind has one version, and defaults come later.
type oneVersion struct{ runtime.ObjectConvertor }

func (oneVersion) ConvertToVersion(in runtime.Object, _ runtime.GroupVersioner) (runtime.Object, error) {
	return in, nil
}

func (oneVersion) Default(runtime.Object) {}

func (oneVersion) New(kind schema.GroupVersionKind) (runtime.Object, error) {
	return emptyObject(kind), nil
}
