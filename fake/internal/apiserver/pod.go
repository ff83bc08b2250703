package apiserver

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/podupdate/podupdate/fake/internal/podrules"
	"github.com/podupdate/podupdate/fake/internal/stored"
)

// readPod gives next its typed view and its defaults. It does no work on what old already has.
func (s *Server) readPod(c *call, old, next *object) error {
	for _, key := range []string{"spec", "status"} {
		if err := c.requireObject(next.Doc, key); err != nil {
			return err
		}
	}
	var err error
	if spec := next.Doc.Child("spec"); old != nil && stored.Same(spec, old.Doc.Child("spec")) {
		next.ShareSpec(&old.Object)
	} else {
		err = podrules.ReadSpec(s.release, &next.Object, spec)
	}
	if err != nil {
		return c.undecodable(err)
	}
	if status := next.Doc.Child("status"); old != nil && stored.Same(status, old.Doc.Child("status")) {
		next.Status = old.Status
	} else {
		err = podrules.ReadStatus(s.release, &next.Object, status)
	}
	if err != nil {
		return c.undecodable(err)
	}
	return nil
}

func (o *object) podCopy() *corev1.Pod {
	if o == nil {
		return nil
	}
	return (&corev1.Pod{TypeMeta: v1Type("Pod"), ObjectMeta: o.Meta, Spec: *o.Spec, Status: *o.Status}).DeepCopy()
}

// admit runs the default admission plugins and then the test's hooks.
func (s *Server) admit(c *call, old, next *object, plugins func(*corev1.PodSpec)) error {
	hooked := !c.Kubelet && len(s.admitters.current()) > 0
	if !hooked && old != nil && next.Spec == old.Spec {
		return nil
	}
	pod := next.podCopy()
	plugins(&pod.Spec)
	if hooked {
		if err := s.admitters.run(Admission{Request: c.Request, Pod: pod, Old: old.podCopy()}); err != nil {
			return err
		}
		pod = pod.DeepCopy() // A hook may have kept a part of it, or put in one of its own.
		podrules.DefaultSpec(s.release, &pod.Spec)
		next.Meta = pod.ObjectMeta
		next.Meta.Namespace = c.Namespace
	}
	if reflect.DeepEqual(&pod.Spec, next.Spec) {
		return nil
	}
	if err := next.SetSpec(&pod.Spec, next.Doc.Child("spec")); err != nil || !hooked {
		return err
	}
	// Some defaults and feature gates work on the JSON, and apply to what a hook added too.
	return podrules.ReadSpec(s.release, &next.Object, next.Doc.Child("spec"))
}

func (s *Server) preparePodCreate(c *call, next *object, serial uint64) error {
	if err := s.readPod(c, nil, next); err != nil {
		return err
	}
	_, mirror := next.Meta.Annotations[corev1.MirrorPodAnnotationKey]
	err := s.admit(c, nil, next, func(spec *corev1.PodSpec) { podrules.AdmitCreate(spec, mirror, nameSuffix(serial)) })
	if err != nil {
		return err
	}
	if err := podrules.PrepareCreate(s.release, &next.Object, s.now()); err != nil {
		return c.undecodable(err)
	}
	return nil
}

func (s *Server) preparePodUpdate(c *call, old, next *object) (field.ErrorList, error) {
	if c.Subresource == subStatus {
		return s.preparePodStatus(c, old, next)
	}
	next.Doc = next.Doc.With("status", old.Doc["status"])
	if err := s.readPod(c, old, next); err != nil {
		return nil, err
	}
	err := s.admit(c, old, next, func(spec *corev1.PodSpec) {
		if c.Subresource == "" {
			podrules.AdmitUpdate(spec, old.Spec)
		}
	})
	if err != nil {
		return nil, err
	}
	if c.Subresource == subResize {
		return podrules.PrepareResize(s.release, &old.Object, &next.Object)
	}
	return podrules.PrepareUpdate(s.release, &old.Object, &next.Object)
}

func (s *Server) preparePodStatus(c *call, old, next *object) (field.ErrorList, error) {
	next.ShareSpec(&old.Object)
	next.Meta.Generation, next.Meta.OwnerReferences = old.Meta.Generation, old.Meta.OwnerReferences
	next.Meta.DeletionTimestamp = nil
	if err := s.readPod(c, old, next); err != nil {
		return nil, err
	}
	return podrules.PrepareStatus(s.release, &old.Object, &next.Object), nil
}

// node returns nil for a node that does not exist.
func (s *Server) node(name string) *stored.Object {
	if node := s.store.get(objectKey{kind: s.kinds.find(corev1.SchemeGroupVersion, "nodes"), name: name}); node != nil {
		return &node.Object
	}
	return nil
}

// bind serves pods/binding, the only way to give a node to a pod that exists.
func (s *Server) bind(c *call) (response, error) {
	var binding corev1.Binding
	if err := json.Unmarshal(c.Body, &binding); err != nil {
		return response{}, c.undecodable(err)
	}
	old := s.store.get(c.key())
	switch {
	case binding.Target.Name == "":
		return response{}, c.invalid(field.ErrorList{field.Required(field.NewPath("target", "name"), "")})
	case old == nil:
		return response{}, c.notFound()
	case binding.UID != "" && binding.UID != old.Meta.UID:
		return response{}, c.conflict("Precondition failed: UID in precondition: %v, UID in object meta: %v", binding.UID, old.Meta.UID)
	case old.Meta.DeletionTimestamp != nil:
		return response{}, c.conflict("pod %s is being deleted, cannot be assigned to a host", c.Name)
	case old.Spec.NodeName != "":
		return response{}, c.conflict("pod %s is already assigned to node %q", c.Name, old.Spec.NodeName)
	case len(old.Spec.SchedulingGates) > 0:
		return response{}, c.conflict("pod %s has non-empty .spec.schedulingGates", c.Name)
	}
	next, spec, status := *old, *old.Spec, old.Status.DeepCopy()
	spec.NodeName = binding.Target.Name
	next.Spec, next.Doc = &spec, old.Doc.With("spec", old.Doc.Child("spec").With("nodeName", spec.NodeName).Plain())
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: s.now()}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i >= 0 {
		status.Conditions[i] = scheduled
	} else {
		status.Conditions = append(status.Conditions, scheduled)
	}
	if err := next.SetStatus(status, old.Doc.Child("status")); err != nil {
		return response{}, err
	}
	if _, err := s.commitUpdate(c, old, &next); err != nil {
		return response{}, err
	}
	return jsonResponse(http.StatusCreated, metav1.Status{TypeMeta: v1Type("Status"), Status: metav1.StatusSuccess, Code: http.StatusCreated})
}
