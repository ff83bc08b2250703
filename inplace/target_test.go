package inplace_test

import (
	"context"
	"encoding/json"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/internal/newer"
)

func TestAPlainlyInvalidTemplateIsAnErrorAndNoVerdict(t *testing.T) {
	for patch, want := range map[string]string{
		a("resources: {requests: {memory: 1Gi}}"): "spec.containers[a]: its memory request 1Gi is above the limit 128Mi",
		a(cpu("-1")):                "negative",
		a(cpu("'1e40'")):            "out of range",
		a(`image: ""`):              "image is empty",
		side(`image: " hub/app:1"`): "spec.initContainers[side]: its image \" hub/app:1\" has spaces",
		spec("initContainers: [{name: a, image: x}]"):  "two containers have this name",
		spec(`initContainers: [{name: "", image: x}]`): "no name",
		spec("containers: null"):                       "spec.containers is empty",
		spec("activeDeadlineSeconds: 0"):               "must be positive",
	} {
		_, err := inplace.NewTarget(template(t, patch), inplace.TargetOptions{})
		assert.ErrorContains(t, err, want)
		_, err = inplace.NewTargetFromJSON(templateJSON(t, patch), inplace.TargetOptions{})
		assert.ErrorContains(t, err, want)
	}
}

func TestInvalidOptionsAreRefused(t *testing.T) {
	for want, options := range map[string]inplace.TargetOptions{
		"policy":          {Policy: "Sometimes"},
		"StaleEnv":        {StaleEnv: "x"},
		"negative":        {GracePeriod: -time.Second},
		"both an ID":      {Restart: inplace.Restart{Containers: list("a")}},
		`sidecar "init"`:  {Restart: inplace.Restart{ID: "1", Containers: list("init")}},
		"DNS label":       {Owner: "Not/Valid"},
		"reserved prefix": {Labels: map[string]string{stampKey: "x"}},
		"Kubernetes owns": {Gate: corev1.PodReady},
		`gate "a b"`:      {Gate: "a b"},
	} {
		_, err := inplace.NewTarget(template(t), options)
		assert.ErrorContains(t, err, want)
	}
}

func TestMissingArgumentsAreErrors(t *testing.T) {
	r := running(t)
	second := func(_ any, err error) error { return err }
	unsent := r.newPod()
	for i, err := range []error{
		second(inplace.NewTarget(nil, inplace.TargetOptions{})), second(inplace.NewTargetFromRevision(nil, inplace.TargetOptions{})),
		second(inplace.Compare(nil, r.target, inplace.Cluster{})), second(inplace.PlanPod(nil, r.target, inplace.Cluster{}, time.Time{})),
		second(r.updater.Reconcile(r.ctx, nil, r.target)), second(r.updater.Reconcile(r.ctx, r.pod(), nil)),
		second(r.updater.Reconcile(r.ctx, r.pod(), &inplace.Target{})), second(r.target.Stamp(nil)), second(inplace.Adopt(nil, r.target)),
		second(r.updater.Reconcile(r.ctx, r.pod(), (*inplace.Target)(nil).From(r.target).Vouched())),
		second(inplace.Adopt(unsent, r.target)), second(inplace.Progress(nil, time.Time{})), second(inplace.ClusterOf("new")),
		second(inplace.Step{}.After(nil, nil)), second((&inplace.Write{}).Preview(nil)), second((&inplace.Write{Patch: []byte("{")}).Preview(unsent)),
		second((&inplace.Write{Subresource: "log"}).Send(r.ctx, nil, unsent)),
		second(r.updater.Reconcile(r.ctx, r.pod(), newTarget(t, inplace.TargetOptions{PrePull: true}))),
	} {
		assert.Error(t, err, "call %d", i)
	}
}

func revision(data string) *appsv1.ControllerRevision {
	r := &appsv1.ControllerRevision{Data: runtime.RawExtension{Raw: []byte(data)}}
	r.Name = "rev"
	return r
}

func TestEveryFormOfATemplateGivesOneStamp(t *testing.T) {
	typed := database(t)
	data, err := json.Marshal(typed)
	require.NoError(t, err)
	stamp := func(target *inplace.Target, err error) string {
		require.NoError(t, err)
		pod, err := target.Stamp(&corev1.Pod{})
		require.NoError(t, err)
		return pod.Annotations[stampKey]
	}
	var none inplace.TargetOptions
	want := stamp(inplace.NewTarget(typed, none))
	require.Equal(t, want, stamp(inplace.NewTargetFromJSON(data, none)))
	require.Equal(t, want, stamp(inplace.NewTargetFromRevision(revisionOf(t, typed), none)))
	require.Equal(t, want, stamp(inplace.NewTargetFromRevision(revision(`{"spec":{"more":1,"template":`+string(data)+`}}`), none)))
	decoded := &appsv1.ControllerRevision{Data: runtime.RawExtension{Object: &appsv1.StatefulSet{Spec: appsv1.StatefulSetSpec{Template: *typed}}}}
	require.Equal(t, want, stamp(inplace.NewTargetFromRevision(decoded, none)))
}

func TestUnreadableRevisionsAreRefusedQuickly(t *testing.T) {
	within := func(fields string) string {
		return `{"spec":{"template":{"spec":{"containers":[{"name":"a","image":"a",` + fields + `}]}}}}`
	}
	for data, want := range map[string]string{
		`{"spec":{}}`: "no spec.template", `{"spec":`: "not valid", within(`"args":1`): "cannot unmarshal",
		within(`"resources":{"limits":{"cpu":"1e-999999999"}}`):              "out of range",
		within(`"resources":{"limits":{"cpu":"1e-999999999","cpu":"1"}}`):    "duplicate",
		within(`"x":` + strings.Repeat("[", 100) + strings.Repeat("]", 100)): "64 levels",
		within(`"x":"` + strings.Repeat("a", 3<<20) + `"`):                   "the limit is",
	} {
		_, err := inplace.NewTargetFromRevision(revision(data), inplace.TargetOptions{})
		assert.ErrorContains(t, err, want)
		assert.ErrorContains(t, err, `revision "rev"`)
	}
}

func TestATargetSharesNothingWithItsCallerAndIsSafeToShare(t *testing.T) {
	r := running(t)
	typed, options := template(t, a(image("2"))), inplace.TargetOptions{Labels: map[string]string{"rev": "2"}}
	target, err := inplace.NewTarget(typed, options)
	require.NoError(t, err)
	typed.Spec.Containers[0].Args, options.Labels["other"] = list("x"), "x"

	pod := r.pod()
	var planners sync.WaitGroup
	for range 4 {
		planners.Add(1)
		go func() {
			defer planners.Done()
			step, err := inplace.NextStep(pod, target, inplace.Cluster{}, r.clock.Now())
			assert.NoError(t, err)
			assert.Equal(t, list("metadata.labels[rev] Live MetadataChanged", pathA+".image Restart ImageChanged"), changes(step.Plan))
		}()
	}
	planners.Wait()
}

// A field that a new k8s.io/api brings is a reason to recreate until someone has looked at it.
// This test makes sure that someone does, for it may have a default or be mutable.
func TestEveryFieldIsClassified(t *testing.T) {
	for _, c := range []struct {
		typ                reflect.Type
		within             func(string) string
		inPlace, immutable string
	}{
		{reflect.TypeFor[corev1.PodSpec](), spec, "containers initContainers tolerations activeDeadlineSeconds",
			`volumes ephemeralContainers restartPolicy terminationGracePeriodSeconds dnsPolicy nodeSelector serviceAccountName
			serviceAccount automountServiceAccountToken nodeName hostNetwork hostPID hostIPC shareProcessNamespace securityContext
			imagePullSecrets hostname subdomain affinity schedulerName hostAliases priorityClassName priority dnsConfig readinessGates
			runtimeClassName enableServiceLinks preemptionPolicy overhead topologySpreadConstraints setHostnameAsFQDN os hostUsers
			schedulingGates resourceClaims resources hostnameOverride schedulingGroup evictionResponders`},
		{reflect.TypeFor[corev1.Container](), a, "name image resources",
			`command args workingDir ports envFrom env resizePolicy restartPolicy restartPolicyRules volumeMounts volumeDevices
			livenessProbe readinessProbe startupProbe lifecycle terminationMessagePath terminationMessagePolicy imagePullPolicy
			securityContext stdin stdinOnce tty`},
	} {
		for i := range c.typ.NumField() {
			name := newer.JSONName(c.typ.Field(i))
			if slices.Contains(strings.Fields(c.inPlace), name) {
				continue
			}
			assert.Contains(t, strings.Fields(c.immutable), name, "%s.%s is not classified", c.typ.Name(), name)
			assert.True(t, slices.ContainsFunc(someValues(), func(value string) bool {
				to, err := inplace.NewTargetFromJSON(mergedLoosely(t, c.within(name+": "+value)), inplace.TargetOptions{})
				if err != nil {
					return false
				}
				plan, err := inplace.Compare(newTarget(t, inplace.TargetOptions{}), to, inplace.Cluster{})
				return err == nil && plan.Verdict == inplace.Recreate && strings.Contains(plan.Changes[0].Path, name[:min(len(name), 14)])
			}), "no change to %s.%s recreates the pod", c.typ.Name(), name)
		}
	}
}

// someValues has a value for every type of field.
func someValues() []string {
	return list("true", "false", "7", "x", "[x]", "[{name: x, restartPolicy: x}]", "{x: '1'}")
}

// mergedLoosely sets fields of the base template, and of its first container, without a schema.
func mergedLoosely(t *testing.T, patch string) []byte {
	var base, changes struct {
		Metadata json.RawMessage            `json:"metadata"`
		Spec     map[string]json.RawMessage `json:"spec"`
	}
	require.NoError(t, json.Unmarshal(templateJSON(t), &base))
	require.NoError(t, json.Unmarshal(toJSON(t, patch), &changes))
	for name, value := range changes.Spec {
		if name == "containers" {
			// Decoding into maps that exist adds to them.
			var containers []map[string]json.RawMessage
			require.NoError(t, json.Unmarshal(base.Spec[name], &containers))
			require.NoError(t, json.Unmarshal(value, &[]*map[string]json.RawMessage{&containers[0]}))
			value, _ = json.Marshal(containers)
		}
		base.Spec[name] = value
	}
	data, err := json.Marshal(base)
	require.NoError(t, err)
	return data
}

func FuzzTemplateAndRevision(f *testing.F) {
	f.Add(templateJSON(f))
	f.Add(templateJSON(f, spec("future: [{}], tolerations: [{key: k}], activeDeadlineSeconds: 5"), a(readsCPUOfA), b(readsAppLabel)))
	f.Add([]byte(`{"spec":{"containers":[{"name":"a","image":"a","resources":{"limits":{"cpu":"1e99"}}}]}}`))
	base, cluster := newTarget(f, inplace.TargetOptions{}), clusterOf(f, "1.34")
	f.Fuzz(func(t *testing.T, data []byte) {
		raw, err := inplace.NewTargetFromJSON(data, inplace.TargetOptions{})
		wrapped, wrappedErr := inplace.NewTargetFromRevision(revision(`{"spec":{"template":`+string(data)+`}}`), inplace.TargetOptions{})
		_, _ = inplace.NewTargetFromRevision(revision(string(data)), inplace.TargetOptions{})
		if err != nil {
			return
		}
		require.NoError(t, wrappedErr)
		_, _ = inplace.Compare(base, raw, cluster)
		if plan, err := inplace.Compare(raw, wrapped, cluster); err == nil {
			require.Equal(t, inplace.UpToDate, plan.Verdict)
		}
	})
}

func TestAMissingAdapterIsAnError(t *testing.T) {
	r := running(t).aim(labels("x: z"))
	_, err := inplace.NewUpdater(nil, inplace.Options{}).Reconcile(r.ctx, r.pod(), r.target)
	require.ErrorContains(t, err, "no adapter")
	_, err = new(inplace.Updater).Plan(r.ctx, r.pod(), r.target)
	require.ErrorContains(t, err, "no adapter")
	_, err = new(inplace.Write).Send(r.ctx, nil, r.pod())
	require.ErrorContains(t, err, "no adapter")
	_, err = inplace.Discover(context.Background(), nil)
	require.ErrorContains(t, err, "nil")
}

func TestANilWriteChangesNothing(t *testing.T) {
	r := running(t)
	write, err := inplace.Adopt(r.pod(), r.target)
	require.NoError(t, err)
	sent, err := write.Send(r.ctx, nil, r.pod())
	require.NoError(t, err)
	previewed, err := write.Preview(r.pod())
	require.NoError(t, err)
	require.Equal(t, r.pod(), sent)
	require.Equal(t, r.pod(), previewed)
}
