package kube

import (
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
)

// KubeletUserAgent is how the server tells a fake kubelet's requests from a test's.
const KubeletUserAgent = "kubelet/podupdate-fake"

// ProtobufOrJSON is the Accept header of a client that decodes pods into the Go types.
const ProtobufOrJSON = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON

// JSONContent keeps a client from using protobuf.
func JSONContent() rest.ContentConfig {
	return rest.ContentConfig{ContentType: runtime.ContentTypeJSON, AcceptContentTypes: runtime.ContentTypeJSON}
}

// APITime drops what JSON would drop, so that a time equals itself after a round trip.
func APITime(t time.Time) metav1.Time { return metav1.Unix(t.Unix(), 0) }

// Seconds caps at a century, so that no number in a request overflows a Duration.
func Seconds(n int64) time.Duration { return time.Duration(min(n, 100*365*24*3600)) * time.Second }

// VersionInfo is the answer to /version. The oldest Go types lack the emulated version.
type VersionInfo struct {
	Major          string `json:"major"`
	Minor          string `json:"minor"`
	EmulationMajor string `json:"emulationMajor,omitempty"`
	EmulationMinor string `json:"emulationMinor,omitempty"`
	GitVersion     string `json:"gitVersion"`
}
