package apiserver

import (
	"encoding/json"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
)

// encodings spells one state of an object. Each spelling is made once, when it is first asked for.
type encodings struct {
	meta *metav1.ObjectMeta
	json func() ([]byte, error)
	// protobuf is for pods alone. A client decodes it several times faster than JSON.
	protobuf func() ([]byte, error)
}

// encodingsOf keeps parts of o, which must not change afterwards.
func encodingsOf(o *object) encodings {
	doc, meta, spec, status := o.Doc, o.Meta, o.Spec, o.Status
	e := encodings{meta: &meta, json: sync.OnceValues(func() ([]byte, error) { return json.Marshal(doc) })}
	if spec != nil {
		e.protobuf = sync.OnceValues(func() ([]byte, error) {
			// Encoding a quantity writes to it, so the stored pod is copied.
			pod := (&corev1.Pod{TypeMeta: v1Type("Pod"), ObjectMeta: meta, Spec: *spec, Status: *status}).DeepCopy()
			return runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), pod)
		})
	}
	return e
}

func (c *call) respond(code int, object encodings) (response, error) {
	if c.prefersProtobuf && !c.metadataOnly && object.protobuf != nil {
		body, err := object.protobuf()
		return response{code: code, body: body, mediaType: runtime.ContentTypeProtobuf}, err
	}
	body, err := c.view(object)
	return response{code: code, body: body}, err
}

// view returns an object's JSON, cut down to its metadata if the client asked for that.
func (c *call) view(object encodings) ([]byte, error) {
	if c.metadataOnly {
		return json.Marshal(metav1.PartialObjectMetadata{TypeMeta: c.typeMeta(""), ObjectMeta: *object.meta})
	}
	return object.json()
}
