package inplace_test

import (
	"errors"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/podadapter"
)

func invalid(errs ...*field.Error) error {
	return apierrors.NewInvalid(schema.GroupKind{Kind: "Pod"}, "db", errs)
}

func statusError(code int32, reason metav1.StatusReason, cause metav1.StatusCause) error {
	return &apierrors.StatusError{ErrStatus: metav1.Status{
		Status: metav1.StatusFailure, Code: code, Reason: reason, Message: "no: " + cause.Message,
		Details: &metav1.StatusDetails{Name: "db", Causes: []metav1.StatusCause{cause}},
	}}
}

// refuseSpecChanges answers every change of a container with err, until it is removed.
func (r *rig) refuseSpecChanges(err error) (remove func()) {
	return r.Admit(func(a fake.Admission) error {
		same := func(a, b corev1.Container) bool {
			return a.Image == b.Image && a.Resources.String() == b.Resources.String()
		}
		if slices.EqualFunc(a.Pod.Spec.Containers, a.Old.Spec.Containers, same) {
			return nil
		}
		return err
	})
}

func TestARefusalReopensTheGateAndIsJudgedByItsCause(t *testing.T) {
	specField := field.NewPath("spec")
	immutable := field.Forbidden(specField, "pod updates may not change fields other than `spec.containers[*].image`")
	badValue := field.Invalid(specField.Child("containers"), "x", "must be less than or equal to cpu limit")
	for name, c := range map[string]struct {
		err    error
		phase  inplace.Phase
		reason inplace.Reason
	}{
		"immutable":        {invalid(immutable), inplace.NeedsRecreate, inplace.ReasonRefusedInPlace},
		"QoS":              {invalid(field.Invalid(specField, "x", "Pod QOS Class may not change")), inplace.NeedsRecreate, inplace.ReasonRefusedInPlace},
		"beyond the node":  {statusError(403, "Forbidden", metav1.StatusCause{Type: "NodeCapacity"}), inplace.NeedsRecreate, inplace.ReasonResizeInfeasible},
		"bad value":        {invalid(badValue), inplace.Stalled, inplace.ReasonInvalid},
		"both":             {invalid(immutable, badValue), inplace.Stalled, inplace.ReasonInvalid},
		"a policy's words": {statusError(422, "Invalid", metav1.StatusCause{Message: "images are immutable here"}), inplace.Stalled, inplace.ReasonInvalid},
		"quota":            {apierrors.NewForbidden(corev1.Resource("pods"), "db", errors.New("exceeded quota")), inplace.Stalled, inplace.ReasonWriteDenied},
		"webhook denies":   {apierrors.NewBadRequest("denied"), inplace.Stalled, inplace.ReasonWriteDenied},
		"webhook is down":  {apierrors.NewInternalError(errors.New("failed calling webhook")), inplace.Stalled, inplace.ReasonWriteDenied},
	} {
		for kind, to := range map[string]string{"image": a(image("2")), "resize": a(cpu("200m") + ", " + image("2"))} {
			t.Run(name+"/"+kind, func(t *testing.T) {
				r := running(t, a(restartsForCPU)).aim(to)
				allow := r.refuseSpecChanges(c.err)
				r.expect(inplace.Waiting, inplace.ReasonDraining)
				since := r.clock.Now()
				for i := range 3 {
					r.settle()
					r.TakeRequests()
					result, err := r.try()
					require.Equal(t, inplace.Status{Phase: c.phase, Reason: c.reason, Since: since},
						inplace.Status{Phase: result.Phase, Reason: result.Reason, Since: result.Since})
					require.Contains(t, result.Message, c.err.Error())
					require.Equal(t, c.phase == inplace.NeedsRecreate, result.Plan.Verdict == inplace.Recreate)
					if c.reason == inplace.ReasonWriteDenied {
						require.Equal(t, apierrors.ReasonForError(c.err), apierrors.ReasonForError(err))
					} else {
						require.NoError(t, err)
					}
					require.True(t, r.gateOpen())
					if requests := r.requests(); i > 0 && c.phase == inplace.NeedsRecreate {
						require.Empty(t, requests, "it is not tried again")
					} else if i > 0 {
						require.Len(t, requests, 1)
						require.Contains(t, requests[0], "dry")
					}
					r.pass(time.Minute)
				}
				require.Equal(t, c.reason, r.progress().Reason)
				require.False(t, inplace.Unavailable(r.pod()))

				if allow(); c.phase == inplace.NeedsRecreate {
					r.aim(a(image("3")))
				}
				r.finish()
				require.NotEmpty(t, r.restarted())
			})
		}
	}
}

func TestAServerThatPassesOnlyDryRunsCausesNoTightLoop(t *testing.T) {
	r := running(t).aim(labels("x: z"))
	r.FailNextWrite(invalid(field.Invalid(field.NewPath("metadata"), "x", "no")))
	r.expect(inplace.Stalled, inplace.ReasonInvalid)
	r.TakeRequests()
	require.Equal(t, 5*time.Second, r.expect(inplace.Waiting, inplace.ReasonPending).RequeueAfter)
	require.Equal(t, list("patch/ dry"), r.requests())
	r.finish()
}

func TestAMissingResizeEndpointNeedsRecreation(t *testing.T) {
	r := newRig(t, fake.Options{Version: "1.31", ResizeGate: ptr.To(true)}).start()
	r.use(inplace.Options{Cluster: clusterOf(t, "1.34")})
	r.aim(a(cpu("1"))).expect(inplace.NeedsRecreate, inplace.ReasonRefusedInPlace)
	require.Contains(t, r.requests(), "patch/resize refused")
}

func TestAServerThatIsDownOrForbidsEverythingGivesAnErrorAndNoVerdict(t *testing.T) {
	for _, cause := range []error{apierrors.NewServiceUnavailable("down"), apierrors.NewForbidden(corev1.Resource("pods"), "db", errors.New("RBAC"))} {
		for _, to := range list(a(image("2")), a(cpu("1")), labels("x: z")) {
			r := running(t).aim(to)
			r.Intercept(func(fake.Request) error { return cause })
			result, err := r.try()
			require.Equal(t, apierrors.ReasonForError(cause), apierrors.ReasonForError(err))
			require.ErrorContains(t, err, "default/db")
			require.Equal(t, inplace.InPlace, result.Plan.Verdict)
			require.NotEqual(t, inplace.NeedsRecreate, result.Phase)
		}
	}
}

func TestAChangeThatTheServerDropsIsNeverDone(t *testing.T) {
	for name, to := range map[string]string{
		"image": a(image("2")), "init image": initial(image("2")), "resize": a(cpu("1")), "label": labels("x: z"), "removed label": labels("app: null"),
		"annotation": annotate("x: z"), "toleration": spec("tolerations: [{key: k}]"), "deadline": spec("activeDeadlineSeconds: 9000"),
	} {
		t.Run(name, func(t *testing.T) {
			r := running(t)
			r.options.Accept.InitNotRun = true
			r.aim(to)
			allow := r.Admit(func(a fake.Admission) error {
				a.Pod.Spec, a.Pod.Labels = a.Old.Spec, a.Old.Labels
				delete(a.Pod.Annotations, "x")
				return nil
			})
			r.endsAs(inplace.Stalled, inplace.ReasonChangeDropped)
			r.pass(time.Hour)
			r.expect(inplace.Stalled, inplace.ReasonChangeDropped)
			require.False(t, inplace.Unavailable(r.pod()))
			before := r.pod()
			allow()
			r.finish()
			after := r.pod()
			require.NotEqual(t, []any{before.Spec, before.Labels, before.Annotations["x"]}, []any{after.Spec, after.Labels, after.Annotations["x"]})
		})
	}
}

func TestADroppedImageIsSeenEvenIfTheReplyIsLost(t *testing.T) {
	r := running(t).aim(a(image("2")))
	r.Admit(func(a fake.Admission) error { a.Pod.Spec = a.Old.Spec; return nil })
	r.reconcile()
	r.settle()
	r.FailNextWrite(fake.ErrLostReply)
	_, err := r.try()
	require.Error(t, err)
	r.endsAs(inplace.Stalled, inplace.ReasonChangeDropped)
	require.True(t, r.gateOpen())
}

func TestANewNameThatAdmissionMapsToTheOldOneIsDoneByTheCallersRule(t *testing.T) {
	r := admitting(t, mirror).start(a(`image: "mirror/hub/app:1"`))
	r.options.SameImage = func(pod, template string) bool { return pod == "mirror/"+template }
	r.aim(a(image("1"))).finish()
	require.Empty(t, r.restarted())
}

func TestNothingLandsOnAPodThatReplacedOurs(t *testing.T) {
	for _, to := range list(a(image("2")), a(cpu("1")), labels("x: z")) {
		r := running(t)
		old := r.pod()
		require.NoError(t, r.Client().Delete(r.ctx, old, client.GracePeriodSeconds(0)))
		_, err := r.updater.Reconcile(r.ctx, old, r.aim(to).target)
		require.True(t, podadapter.IsPodMissing(err), err)

		before := r.start().pod()
		_, err = r.updater.Reconcile(r.ctx, old, r.aim(to).target)
		require.True(t, podadapter.IsPodReplaced(err), err)
		require.Equal(t, before, r.pod())
	}
}

func TestAStaleCacheNeverSkipsADrainOrOpensAGate(t *testing.T) {
	t.Run("the gate looks closed", func(t *testing.T) {
		r := running(t).aim(a(image("2")))
		r.reconcile()
		r.settle()
		drained := r.pod()
		r.aim().finish()
		result, err := r.updater.Reconcile(r.ctx, drained, r.aim(a(image("2"))).target)
		require.NoError(t, err)
		require.Equal(t, inplace.Waiting, result.Phase)
		require.Equal(t, "hub/app:1", r.pod().Spec.Containers[0].Image)
		r.expect(inplace.Waiting, inplace.ReasonDraining)
	})
	t.Run("the update looks finished", func(t *testing.T) {
		r := running(t).aim(a(image("2")))
		r.write()
		r.settle()
		finished, second := r.pod(), r.target
		r.aim(a(image("3"))).reconcile()
		result, err := r.updater.Reconcile(r.ctx, finished, second)
		require.NoError(t, err)
		require.False(t, r.gateOpen())
		require.Equal(t, inplace.Waiting, result.Phase)
		require.Equal(t, "hub/app:3", r.pod().Spec.Containers[0].Image, "the caller saw no restart coming")
	})
}

func TestAPodThatKeepsChangingIsTriedAgainLater(t *testing.T) {
	r := running(t).aim(labels("x: z"))
	r.Intercept(func(request fake.Request) error {
		if request.IsWrite() {
			return statusError(http.StatusConflict, metav1.StatusReasonConflict, metav1.StatusCause{})
		}
		return nil
	})
	require.Positive(t, r.expect(inplace.Waiting, inplace.ReasonPending).RequeueAfter)
}

func TestStatusFieldsThatOurTypesLackSurvive(t *testing.T) {
	r := running(t)
	r.patch("status: {future: kept}", "status")
	r.aim(a(image("2") + ", " + cpu("1"))).finish()
	raw, err := r.Clientset().CoreV1().RESTClient().Get().Namespace("default").Resource("pods").Name("db").DoRaw(r.ctx)
	require.NoError(t, err)
	require.Contains(t, string(raw), `"future":"kept"`)
}

func TestWordsThatAreNotTheServersOwnNeverCostThePod(t *testing.T) {
	running(t).aim(labels(`class: "high \"QoS\" immutable"`)).expect(inplace.Stalled, inplace.ReasonInvalid)

	r := running(t).aim(a(image("2")))
	denial := apierrors.NewInvalid(corev1.SchemeGroupVersion.WithKind("Pod").GroupKind(), "db",
		field.ErrorList{field.Forbidden(field.NewPath("spec", "containers"), "use an immutable digest")})
	denial.ErrStatus.Message = `admission webhook "images.example.test" denied the request: ` + denial.ErrStatus.Message
	r.refuseSpecChanges(denial)
	r.endsAs(inplace.Stalled, inplace.ReasonInvalid)
}
