package fake_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"

	"github.com/podupdate/podupdate/fake"
)

func TestBadOptionsAreNamed(t *testing.T) {
	kind := func(k fake.Kind) fake.Options { return fake.Options{Kinds: []fake.Kind{k}} }
	tests := map[string]fake.Options{
		`version "1.28" is outside 1.29 to 1.37`: {Version: "1.28"},
		`version "1.38" is outside`:              {Version: "1.38"},
		"locked from 1.35":                       {Version: "1.35", ResizeGate: ptr.To(false)},
		`binary version "new"`:                   {BinaryVersion: "new"},
		`"1.33" cannot emulate v1.34.0`:          {BinaryVersion: "1.33"},
		`"1.37" cannot emulate v1.33.0`:          {Version: "1.33", BinaryVersion: "1.37"},
		`alpha gate "Other" is not one of`:       {Version: "1.37", AlphaGates: []string{"Other"}},
		"needs version 1.37":                     {AlphaGates: []string{"H2CContainerProbe"}},
		`runtime "docker"`:                       {Kubelet: fake.KubeletOptions{Runtime: "docker"}},
		`version "new"`:                          {Version: "new"},
		`version "2.30" is outside`:              {Kubelet: fake.KubeletOptions{Version: "2.30"}, Listen: true},
		"must not be negative":                   {Kubelet: fake.KubeletOptions{Backoff: -1}},
		`"A B" is not a valid image name`:        withImages(map[string]fake.Image{"A B": {}}),
		"needs both a version and a kind":        kind(fake.Kind{}),
		"kind Pod is already served":             kind(fake.Kind{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Pod")}),
		`plural "a/b" of kind A`:                 kind(fake.Kind{GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: "A"}, Plural: "a/b"}),
	}
	for want, opts := range tests {
		_, err := fake.Start(opts)
		assert.ErrorContains(t, err, want)
	}

	test := &failureRecorder{TB: t}
	assert.Nil(t, fake.New(test, fake.Options{Version: "1.28"}))
	assert.Contains(t, test.failure, "1.28")
}

type failureRecorder struct {
	testing.TB
	failure string
}

func (r *failureRecorder) Fatalf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
}

func TestTheResizeGateCanBeTurnedOff(t *testing.T) {
	p := newWorld(t, fake.Options{Version: "v1.34.3", ResizeGate: ptr.To(false)}).run("p", app(oneCPU))
	assert.True(t, apierrors.IsNotFound(p.tryPatch(`{}`, "resize")))
	assert.Nil(t, p.status().Resources)
}

func TestCloseLeavesNoGoroutine(t *testing.T) {
	goroutines := func() map[string]string {
		buffer := make([]byte, 8<<20)
		byID := map[string]string{}
		for _, stack := range strings.Split(string(buffer[:runtime.Stack(buffer, true)]), "\n\n") {
			if !strings.Contains(stack, "testify/assert.") {
				byID[strings.Fields(stack)[1]] = stack
			}
		}
		return byID
	}
	for _, listen := range []bool{false, true} {
		before := goroutines()
		w := newWorld(t, fake.Options{Listen: listen, RunKubelet: true})
		open, err := w.Clientset().CoreV1().Pods("").Watch(w.ctx, metav1.ListOptions{})
		require.NoError(t, err)
		eventually(t, w.create("p", plain).ready)
		assert.Equal(t, watch.Added, (<-open.ResultChan()).Type)

		w.Close()

		for event := range open.ResultChan() {
			assert.NotEqual(t, watch.Deleted, event.Type)
		}
		eventually(t, func() bool {
			for id := range goroutines() {
				if before[id] == "" {
					return false
				}
			}
			return true
		})
		_, err = w.Snapshot()
		assert.ErrorContains(t, err, "closed")
	}
}

func TestUnknownFieldsSurvivePatchesAndAreLostByATypedUpdate(t *testing.T) {
	p := newWorld(t, fake.Options{}).create("p", `{future: {list: [a], map: {b: c}}, containers: [{name: app, image: "app:v1", `+oneCPU+`}]}`)
	p.patch(`status: {future: {list: [a], map: {b: c}}}`, "status")
	p.patch(`status: {future: {list: [d], map: {e: f}}}`, "status")
	p.setImage("app:v2")
	p.requestCPU("2")
	assert.Equal(t, "map[list:[d] map:map[b:c e:f]]", p.field("status", "future"))
	assert.Equal(t, "map[list:[a] map:map[b:c]]", p.field("spec", "future"))

	require.NoError(t, p.Client().Status().Update(p.ctx, p.get()))
	assert.Empty(t, p.field("status", "future"))
	assert.ErrorContains(t, p.Client().Update(p.ctx, p.get()), "may not change fields", "losing a field of the spec is a change to it")
}

func (w *world) send(method, path, contentType, body string) *http.Response {
	w.t.Helper()
	httpClient, err := rest.HTTPClientFor(w.Config())
	require.NoError(w.t, err)
	request, err := http.NewRequestWithContext(w.ctx, method, w.Config().Host+path, strings.NewReader(body))
	require.NoError(w.t, err)
	request.Header.Set("Content-Type", contentType)
	reply, err := httpClient.Do(request)
	require.NoError(w.t, err)
	return reply
}

const podsPath = "/api/v1/namespaces/default/pods"

func TestWhatIsWrongOrUnsupportedGetsAnExplicitError(t *testing.T) {
	const (
		plainJSON = "application/json"
		strategic = "application/strategic-merge-patch+json"
		apply     = "application/apply-patch+yaml"
	)
	tests := []struct {
		method, path, contentType, body string
		code                            int
		message                         string
	}{
		{"GET", "/openapi/v3", "", "", 404, "could not find the requested resource"},
		{"GET", podsPath + "/p/log", "", "", 404, "could not find the requested resource"},
		{"GET", "/api/v1/pods/p", "", "", 404, "could not find the requested resource"},
		{"GET", podsPath + "?resourceVersion=soon", "", "", 400, "invalid resource version"},
		{"GET", podsPath + "?watch=true&resourceVersion=999", "", "", 504, "Too large resource version"},
		{"GET", podsPath + "?watch=true&timeoutSeconds=a", "", "", 400, "timeoutSeconds"},
		{"GET", podsPath + "?watch=true&fieldSelector=a", "", "", 400, "invalid selector"},
		{"DELETE", podsPath + "/p/status", "", "", 405, "delete is not supported"},
		{"DELETE", podsPath + "/p?propagationPolicy=Foreground", "", "", 400, "garbage collector"},
		{"DELETE", podsPath + "/p", plainJSON, "[", 400, "delete options"},
		{"POST", podsPath, "application/vnd.kubernetes.protobuf", "k8s", 415, "reads JSON"},
		{"POST", podsPath, plainJSON, "null", 400, "not an object"},
		{"POST", podsPath, plainJSON, `{"kind":"Node"}`, 400, "does not match"},
		{"POST", podsPath, plainJSON, `{"metadata":[]}`, 400, "metadata is not an object"},
		{"POST", podsPath, plainJSON, `{"metadata":{"labels":1}}`, 400, "cannot be handled as a Pod"},
		{"POST", podsPath, plainJSON, `{"spec":{"containers":[null,1],"volumes":[null]}}`, 400, "cannot be handled as a Pod"},
		{"POST", podsPath, plainJSON, `{"metadata":{"resourceVersion":"1"}}`, 500, "should not be set"},
		{"POST", podsPath, plainJSON, strings.Repeat(" ", 4<<20), 413, "limit is"},
		{"POST", podsPath + "?dryRun=Some", plainJSON, `{}`, 422, "dryRun"},
		{"POST", podsPath + "/p/binding", plainJSON, `{}`, 422, "target.name"},
		{"POST", podsPath + "/q/binding", plainJSON, `{"target":{"name":"a"}}`, 404, "not found"},
		{"PATCH", podsPath + "/p?force=true", strategic, `{}`, 422, "force"},
		{"PATCH", podsPath + "/p/status", strategic, `{"status":{"phase":1}}`, 422, "patch"},
		{"PATCH", podsPath + "/p", strategic, `{"spec":{"containers":[{"name":{}},{"name":{}}]}}`, 400, "malformed"},
		{"PATCH", podsPath + "/p?fieldManager=a", apply, `[`, 400, "YAML"},
		{"PATCH", podsPath + "/q?fieldManager=a", apply, `{apiVersion: v1, kind: Pod, metadata: {name: q, uid: a}}`, 409, "uid mismatch"},
		{"PATCH", "/apis/storage.k8s.io/v1/storageclasses/a?fieldManager=a", apply, `{}`, 415, "no schema"},
	}
	w := newWorld(t, fake.Options{})
	w.create("p", plain)
	for _, test := range tests {
		reply := w.send(test.method, test.path, test.contentType, test.body)
		var status metav1.Status
		require.NoError(t, json.NewDecoder(reply.Body).Decode(&status))
		require.NoError(t, reply.Body.Close())
		assert.Equal(t, test.code, reply.StatusCode, "%s %s: %s", test.method, test.path, status.Message)
		assert.Contains(t, status.Message, test.message)
	}
}

func TestAStreamingListEndsItsInitialEventsWithABookmark(t *testing.T) {
	w := newWorld(t, fake.Options{})
	p := w.create("p", plain)
	reply := w.send("GET", podsPath+"?watch=true&sendInitialEvents=true&resourceVersionMatch=NotOlderThan&resourceVersion=1", "", "")
	defer func() { assert.NoError(t, reply.Body.Close()) }()
	p.patch(label)

	var got []string
	for decoder := json.NewDecoder(reply.Body); len(got) < 3; {
		var event struct {
			Type   string
			Object corev1.Pod
		}
		require.NoError(t, decoder.Decode(&event))
		got = append(got, fmt.Sprint(event.Type, " ", event.Object.ResourceVersion, " ", event.Object.Annotations))
	}
	assert.Equal(t, []string{"ADDED 2 map[]", "BOOKMARK 2 map[k8s.io/initial-events-end:true]", "MODIFIED 3 map[]"}, got)
}
