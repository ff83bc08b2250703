package fake

import (
	"encoding/json"
	"net/http"
	"reflect"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

func podSections() []reflect.Type {
	return []reflect.Type{reflect.TypeFor[corev1.PodSpec](), reflect.TypeFor[corev1.PodStatus]()}
}

// readPod gives next its typed view and its defaults. It does no work on what old already has.
func (s *server) readPod(c *call, old, next *object) error {
	for _, key := range []string{"spec", "status"} {
		if err := c.requireObject(next.doc, key); err != nil {
			return err
		}
	}
	var err error
	if spec := next.doc.child("spec"); old != nil && same(spec, old.doc.child("spec")) {
		next.shareSpec(old)
	} else {
		err = s.readSpec(next, spec)
	}
	if err != nil {
		return c.undecodable(err)
	}
	if status := next.doc.child("status"); old != nil && same(status, old.doc.child("status")) {
		next.status = old.status
	} else {
		err = s.readStatus(next, status)
	}
	if err != nil {
		return c.undecodable(err)
	}
	return nil
}

func (s *server) readSpec(o *object, doc document) error {
	dropDisabledSpecFields(s.release, doc)
	defaultVolumeSources(doc)
	spec, err := decode[corev1.PodSpec](doc)
	if err != nil {
		return err
	}
	defaultPodSpec(s.release, spec)
	return o.setSpec(spec, doc)
}

func (s *server) readStatus(o *object, doc document) error {
	dropDisabledStatusFields(s.release, doc)
	status, err := decode[corev1.PodStatus](doc)
	if err != nil {
		return err
	}
	return o.setStatus(status, doc)
}

func (o *object) shareSpec(from *object) {
	o.spec, o.doc = from.spec, o.doc.with("spec", from.doc["spec"])
}

func (o *object) setSpec(spec *corev1.PodSpec, unknown document) error {
	doc, err := encode(spec, unknown)
	o.spec, o.doc = spec, o.doc.with("spec", doc.plain())
	return err
}

func (o *object) setStatus(status *corev1.PodStatus, unknown document) error {
	doc, err := encode(status, unknown)
	o.status, o.doc = status, o.doc.with("status", doc.plain())
	return err
}

func (o *object) podCopy() *corev1.Pod {
	if o == nil {
		return nil
	}
	return (&corev1.Pod{TypeMeta: v1Type("Pod"), ObjectMeta: o.meta, Spec: *o.spec, Status: *o.status}).DeepCopy()
}

// admit runs the default admission plugins and then the test's hooks.
func (s *server) admit(c *call, old, next *object, plugins func(*corev1.PodSpec)) error {
	hooked := !c.Kubelet && len(s.admitters.current()) > 0
	if !hooked && old != nil && next.spec == old.spec {
		return nil
	}
	pod := next.podCopy()
	plugins(&pod.Spec)
	if hooked {
		if err := s.admitters.run(Admission{Request: c.Request, Pod: pod, Old: old.podCopy()}); err != nil {
			return err
		}
		pod = pod.DeepCopy() // A hook may have kept a part of it, or put in one of its own.
		defaultPodSpec(s.release, &pod.Spec)
		next.meta = pod.ObjectMeta
		next.meta.Namespace = c.Namespace
	}
	if reflect.DeepEqual(&pod.Spec, next.spec) {
		return nil
	}
	if err := next.setSpec(&pod.Spec, next.doc.child("spec")); err != nil || !hooked {
		return err
	}
	// Some defaults and feature gates work on the JSON, and apply to what a hook added too.
	return s.readSpec(next, next.doc.child("spec"))
}

func (s *server) preparePodCreate(c *call, next *object, serial uint64) error {
	if err := s.readPod(c, nil, next); err != nil {
		return err
	}
	_, mirror := next.meta.Annotations[corev1.MirrorPodAnnotationKey]
	err := s.admit(c, nil, next, func(spec *corev1.PodSpec) {
		if !mirror {
			addServiceAccount(spec, nameSuffix(serial))
		}
		addPriority(spec, nil)
		addDefaultTolerations(spec)
	})
	if err != nil {
		return err
	}
	if err := mergeLabelKeys(s.release, next); err != nil {
		return err
	}
	if err := syncAppArmor(s.release, next); err != nil {
		return c.undecodable(err)
	}
	if s.release.hasGeneration() {
		next.meta.Generation = 1
	}
	status := &corev1.PodStatus{Phase: corev1.PodPending, QOSClass: qosClass(next)}
	if len(next.spec.SchedulingGates) > 0 {
		status.Conditions = []corev1.PodCondition{{
			Type: corev1.PodScheduled, Status: corev1.ConditionFalse, LastTransitionTime: s.now(),
			Reason: corev1.PodReasonSchedulingGated, Message: "Scheduling is blocked due to non-empty scheduling gates",
		}}
	}
	return next.setStatus(status, nil)
}

func (s *server) preparePodUpdate(c *call, old, next *object) (field.ErrorList, error) {
	if c.Subresource == subStatus {
		return s.preparePodStatus(c, old, next)
	}
	next.doc = next.doc.with("status", old.doc["status"])
	if err := s.readPod(c, old, next); err != nil {
		return nil, err
	}
	err := s.admit(c, old, next, func(spec *corev1.PodSpec) {
		if c.Subresource == "" {
			addPriority(spec, old.spec)
			addDefaultTolerations(spec)
		}
	})
	if err != nil {
		return nil, err
	}
	validate := validatePodUpdate
	if c.Subresource == subResize {
		validate = validateResize
		if err := keepOnlyResize(s.release, old, next); err != nil {
			return nil, err
		}
	}
	if err := markResizeProposed(s.release, c.Subresource, old, next); err != nil {
		return nil, err
	}
	next.meta.Generation = old.meta.Generation
	if s.release.hasGeneration() && !sameSpec(old, next, next.spec) {
		next.meta.Generation++
	}
	return append(validatePodAnnotations(old, next), validate(s.release, old, next)...), nil
}

// sameSpec compares old's spec with one derived from next's, fields that the Go types lack included.
func sameSpec(old, next *object, spec *corev1.PodSpec) bool {
	if spec == old.spec {
		return true
	}
	if !reflect.DeepEqual(spec, old.spec) && !equality.Semantic.DeepEqual(spec, old.spec) {
		return false
	}
	return same(unknownFields(old.doc.child("spec")), unknownFields(next.doc.child("spec")))
}

func (s *server) preparePodStatus(c *call, old, next *object) (field.ErrorList, error) {
	next.shareSpec(old)
	next.meta.Generation, next.meta.OwnerReferences = old.meta.Generation, old.meta.OwnerReferences
	next.meta.DeletionTimestamp = nil
	if err := s.readPod(c, old, next); err != nil {
		return nil, err
	}
	if next.status.QOSClass == "" && s.release.minor >= 32 {
		next.status.QOSClass = old.status.QOSClass
		next.doc = next.doc.with("status", next.doc.child("status").with("qosClass", string(old.status.QOSClass)).plain())
	}
	return append(validatePodAnnotations(old, next), validatePodStatus(s.release, old, next)...), nil
}

// bind serves pods/binding, the only way to give a node to a pod that exists.
func (s *server) bind(c *call) (response, error) {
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
	case binding.UID != "" && binding.UID != old.meta.UID:
		return response{}, c.conflict("Precondition failed: UID in precondition: %v, UID in object meta: %v", binding.UID, old.meta.UID)
	case old.meta.DeletionTimestamp != nil:
		return response{}, c.conflict("pod %s is being deleted, cannot be assigned to a host", c.Name)
	case old.spec.NodeName != "":
		return response{}, c.conflict("pod %s is already assigned to node %q", c.Name, old.spec.NodeName)
	case len(old.spec.SchedulingGates) > 0:
		return response{}, c.conflict("pod %s has non-empty .spec.schedulingGates", c.Name)
	}
	next, spec, status := *old, *old.spec, old.status.DeepCopy()
	spec.NodeName = binding.Target.Name
	next.spec, next.doc = &spec, old.doc.with("spec", old.doc.child("spec").with("nodeName", spec.NodeName).plain())
	scheduled := corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue, LastTransitionTime: s.now()}
	if i := slices.IndexFunc(status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodScheduled }); i >= 0 {
		status.Conditions[i] = scheduled
	} else {
		status.Conditions = append(status.Conditions, scheduled)
	}
	if err := next.setStatus(status, old.doc.child("status")); err != nil {
		return response{}, err
	}
	if _, err := s.commitUpdate(c, old, &next); err != nil {
		return response{}, err
	}
	return jsonResponse(http.StatusCreated, metav1.Status{TypeMeta: v1Type("Status"), Status: metav1.StatusSuccess, Code: http.StatusCreated})
}
