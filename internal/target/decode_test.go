package target

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"
)

// decodes reports whether decodeWhole takes data, and if so holds it against Kubernetes' decoder.
func decodes(t *testing.T, data []byte) bool {
	t.Helper()
	var got, want patchedTemplate
	if !decodeWhole(data, &got) {
		return false
	}
	lost, err := kjson.UnmarshalStrict(data, &want)
	require.NoError(t, err, "%s", data)
	require.Empty(t, lost, "%s", data)
	require.Equal(t, want, got, "%s", data)
	return true
}

func decodable() map[string]bool {
	container := func(fields string) string { return `{"spec":{"containers":[{` + fields + `}]}}` }
	return map[string]bool{
		` { "$patch" : "replace" ,` + "\n\t" + `"spec" : { "priority" : -0 , "hostPID" : true } } `: true,
		`null`: true, `{"metadata":{"creationTimestamp":null,"labels":{"a":null,"\u0062":""},"annotations":{}}}`: true,
		container(`"args":["\"\\\n\ud83d\ude00\ud800","é",null,"` + "\xff" + `"],"env":[],"ports":null`):                  true,
		container(`"resources":{"limits":{"cpu":0.5,"memory":"1e3","x":null}},"startupProbe":{"tcpSocket":{"port":"a"}}`): true,
		container(`"image":"a@sha256:` + strings.Repeat("1e234567", 8) + `"`):                                             true,

		``: false, `{`: false, `[]`: false, `1`: false, `{} x`: false, `{"spec":{},}`: false,
		`{"future":1}`: false, `{"Spec":{}}`: false, `{"spec":{},"spec":{}}`: false, `{"metadata":{"labels":{"a":"","\u0061":""}}}`: false,
		`{"spec":{"priority":1.0}}`: false, `{"spec":{"priority":2147483648}}`: false, `{"spec":{"priority":"1"}}`: false,
		`{"spec":{"hostPID":"true"}}`: false, `{"spec":{"hostname":1}}`: false, `{"spec":[]}`: false, `{"spec":{"volumes":{}}}`: false,
		`{"spec":{"overhead":{"cpu":"1e-999999999"}}}`: false, `{"spec":{"overhead":{"cpu":1e999999999}}}`: false,
		`{"spec":{"overhead":{"cpu":{}}}}`: false, `{"metadata":{"managedFields":[{"fieldsV1":{}}]}}`: false,
	}
}

func TestTheQuickDecoderTakesOnlyWhatTheTypesHold(t *testing.T) {
	for data, want := range decodable() {
		require.Equal(t, want, decodes(t, []byte(data)), data)
	}
}

func TestTheQuickDecoderKnowsEveryField(t *testing.T) {
	var template corev1.PodTemplateSpec
	visit(t, reflect.ValueOf(&template).Elem(), "", func(path string) {
		// Some of these values have no JSON.
		if data, err := json.Marshal(template.DeepCopy()); err == nil && !strings.Contains(path, "FieldsV1") {
			require.True(t, decodes(t, data), path)
		}
	})
}

func FuzzTheQuickDecoder(f *testing.F) {
	for data := range decodable() {
		f.Add([]byte(data))
	}
	f.Fuzz(func(t *testing.T, data []byte) { decodes(t, data) })
}
