package apiserver

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/mergepatch"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/client-go/kubernetes/scheme"

	"github.com/podupdate/podupdate/fake/internal/stored"
)

// proposal returns the object that a PUT or PATCH asks for. It may share with old the top-level
// parts that the request leaves alone.
func (s *Server) proposal(c *call, old *object) (stored.Document, error) {
	if c.query.Has("force") && c.PatchType != types.ApplyPatchType {
		return nil, errInvalidOption(c, "force", "may not be specified for non-apply patch")
	}
	body := c.Body
	var err error
	switch {
	case c.Verb == verbUpdate:
	case c.PatchType == types.ApplyPatchType:
		return s.apply(c, old)
	case c.PatchType == types.StrategicMergePatchType && c.kind.isBuiltIn():
		return c.strategicMerge(old.Doc)
	case c.PatchType == types.MergePatchType, c.PatchType == types.JSONPatchType:
		if body, err = c.patchJSON(old); err != nil {
			return nil, err
		}
	default:
		return nil, errUnsupportedMedia("%s cannot be patched with %q", c.kind.Plural, c.PatchType)
	}
	doc, err := stored.Parse(body)
	if err != nil {
		return nil, c.undecodable(err)
	}
	return doc, nil
}

func (c *call) patchJSON(old *object) ([]byte, error) {
	original, err := old.revision.json()
	if err != nil {
		return nil, err
	}
	if c.PatchType == types.JSONPatchType {
		return applyJSONPatch(original, c.Body)
	}
	patched, err := jsonpatch.MergePatch(original, c.Body)
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	return patched, nil
}

func applyJSONPatch(original, body []byte) ([]byte, error) {
	patch, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	opts := jsonpatch.NewApplyOptions()
	opts.AccumulatedCopySizeLimit = maxBodyBytes
	patched, err := patch.ApplyWithOptions(original, opts)
	if err != nil {
		return nil, statusError(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, err.Error())
	}
	return patched, nil
}

func (c *call) strategicMerge(original stored.Document) (merged stored.Document, err error) {
	patch, err := stored.Parse(c.Body)
	if err != nil {
		return nil, apierrors.NewBadRequest("error decoding patch: " + err.Error())
	}
	typed, err := scheme.Scheme.New(c.kind.GroupVersionKind)
	if err != nil {
		return nil, err
	}
	patchMeta, err := strategicpatch.NewPatchMetaFromStruct(typed)
	if err != nil {
		return nil, err
	}
	// The merge works in place, so it gets its own copy of the parts that the patch names.
	target := maps.Clone(original)
	for key := range patch {
		if value, ok := target[key]; ok {
			target[key] = runtime.DeepCopyJSONValue(value)
		}
	}
	defer func() {
		// The library panics on some malformed patches, such as a merge key that is an object.
		if cause := recover(); cause != nil {
			merged, err = nil, apierrors.NewBadRequest(fmt.Sprintf("malformed strategic merge patch: %v", cause))
		}
	}()
	result, err := strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(target.Plain(), patch.Plain(), lenientPatchMeta{patchMeta})
	switch {
	case err == nil:
		return stored.Document(result), nil
	case errors.Is(err, mergepatch.ErrNoListOfLists), errors.Is(err, mergepatch.ErrPatchContentNotMatchRetainKeys):
		return nil, statusError(http.StatusUnprocessableEntity, metav1.StatusReasonInvalid, err.Error())
	case strings.HasPrefix(err.Error(), "invalid "):
		return nil, apierrors.NewBadRequest(err.Error())
	}
	return nil, err
}

// lenientPatchMeta merges fields that the Go types lack as plain maps and atomic lists.
type lenientPatchMeta struct {
	known strategicpatch.LookupPatchMeta
}

func (m lenientPatchMeta) Name() string { return "object" }

func (m lenientPatchMeta) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if m.known != nil {
		if inner, patchMeta, err := m.known.LookupPatchMetadataForStruct(key); err == nil {
			return lenientPatchMeta{inner}, patchMeta, nil
		}
	}
	return lenientPatchMeta{}, strategicpatch.PatchMeta{}, nil
}

func (m lenientPatchMeta) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	if m.known != nil {
		if inner, patchMeta, err := m.known.LookupPatchMetadataForSlice(key); err == nil {
			return lenientPatchMeta{inner}, patchMeta, nil
		}
	}
	return lenientPatchMeta{}, strategicpatch.PatchMeta{}, nil
}
