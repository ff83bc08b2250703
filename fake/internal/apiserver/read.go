package apiserver

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
)

func (s *Server) get(c *call) (response, error) {
	r := s.store.read(c.key(), c.asOf)
	if !r.exists() {
		return response{}, c.notFound()
	}
	return c.respond(http.StatusOK, r.encodings)
}

func (c *call) typeMeta(suffix string) metav1.TypeMeta {
	if c.metadataOnly {
		return metav1.TypeMeta{APIVersion: metav1.SchemeGroupVersion.String(), Kind: "PartialObjectMetadata" + suffix}
	}
	return metav1.TypeMeta{APIVersion: c.groupVersion.String(), Kind: c.kind.Kind + suffix}
}

// list ignores limit, as the API allows a server to.
func (s *Server) list(c *call) (response, error) {
	sel, err := c.selection()
	if err != nil {
		return response{}, err
	}
	if c.query.Get("continue") != "" {
		return response{}, apierrors.NewBadRequest("the fake server returns whole lists and issues no continue token")
	}
	requested, err := s.requestedVersion(c)
	if err != nil {
		return response{}, err
	}
	if c.query.Get("resourceVersionMatch") == string(metav1.ResourceVersionMatchExact) {
		c.asOf = requested
	}
	return c.respondList(s.store.list(sel, c.asOf))
}

func (c *call) respondList(found []*revision, version int) (response, error) {
	items := make([]json.RawMessage, len(found))
	for i, r := range found {
		var err error
		if items[i], err = c.view(r.encodings); err != nil {
			return response{}, err
		}
	}
	return jsonResponse(http.StatusOK, struct {
		metav1.TypeMeta
		Metadata metav1.ListMeta   `json:"metadata"`
		Items    []json.RawMessage `json:"items"`
	}{c.typeMeta("List"), metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}, items})
}

func (s *Server) requestedVersion(c *call) (int, error) {
	text := c.query.Get("resourceVersion")
	if text == "" {
		return 0, nil
	}
	number, err := strconv.Atoi(text)
	if err != nil || number < 0 {
		return 0, apierrors.NewBadRequest(fmt.Sprintf("invalid resource version %q", text))
	}
	if current := s.store.version(); number > current {
		tooLarge := apierrors.NewTimeoutError(fmt.Sprintf("Too large resource version: %d, current: %d", number, current), 0)
		tooLarge.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: metav1.CauseTypeResourceVersionTooLarge}}
		return 0, tooLarge
	}
	return number, nil
}

// selection is the set of objects that a list or a watch is about.
type selection struct {
	kind      *Kind
	namespace string
	labels    labels.Selector
	fields    fields.Selector
}

func (c *call) selection() (selection, error) {
	sel := selection{kind: c.kind, namespace: c.Namespace}
	var err error
	if sel.labels, err = labels.Parse(c.query.Get("labelSelector")); err != nil {
		return sel, apierrors.NewBadRequest(err.Error())
	}
	if sel.fields, err = fields.ParseSelector(c.query.Get("fieldSelector")); err != nil {
		return sel, apierrors.NewBadRequest(err.Error())
	}
	sample := &object{}
	if c.kind.isPod() {
		sample.Spec, sample.Status = &corev1.PodSpec{}, &corev1.PodStatus{}
	}
	for _, requirement := range sel.fields.Requirements() {
		if !selectableFields(sample).Has(requirement.Field) {
			return sel, apierrors.NewBadRequest("field label not supported: " + requirement.Field)
		}
	}
	return sel, nil
}

func (s selection) matches(r *revision) bool {
	return r.exists() && r.key.kind == s.kind && (s.namespace == "" || s.namespace == r.key.namespace) &&
		s.labels.Matches(r.labels) && s.fields.Matches(r.fields)
}

func selectableFields(o *object) fields.Set {
	if o.Spec == nil {
		return fields.Set{"metadata.name": o.Meta.Name, "metadata.namespace": o.Meta.Namespace}
	}
	return fields.Set{
		"metadata.name":            o.Meta.Name,
		"metadata.namespace":       o.Meta.Namespace,
		"spec.nodeName":            o.Spec.NodeName,
		"spec.restartPolicy":       string(o.Spec.RestartPolicy),
		"spec.schedulerName":       o.Spec.SchedulerName,
		"spec.serviceAccountName":  o.Spec.ServiceAccountName,
		"spec.hostNetwork":         strconv.FormatBool(o.Spec.HostNetwork),
		"status.phase":             string(o.Status.Phase),
		"status.podIP":             o.Status.PodIP,
		"status.nominatedNodeName": o.Status.NominatedNodeName,
	}
}
