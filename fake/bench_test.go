package fake_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/fake"
)

func BenchmarkStart(b *testing.B) {
	for name, opts := range map[string]fake.Options{"in memory": {}, "listening and running": {Listen: true, RunKubelet: true}} {
		b.Run(name, func(b *testing.B) {
			for range b.N {
				cluster, err := fake.Start(opts)
				require.NoError(b, err)
				cluster.Close()
			}
		})
	}
}

const benchmarkPod = `{containers: [{name: app, image: "app:v1", ` + oneCPU + `}, {name: other, image: "app:v1", ` + oneCPU + `}]}`

// BenchmarkRequest includes the client's own encoding and decoding.
func BenchmarkRequest(b *testing.B) {
	for _, patch := range []struct{ name, subresource, body string }{
		{"label", "", `{"metadata":{"labels":{"a":"%d"}}}`},
		{"image", "", `{"spec":{"containers":[{"name":"app","image":"app:%d"}]}}`},
		{"condition", "status", `{"status":{"conditions":[{"type":"a","status":"True","message":"%d"}]}}`},
		{"resize", "resize", `{"spec":{"containers":[{"name":"app","resources":{"requests":{"cpu":"1%d"}}}]}}`},
	} {
		b.Run(patch.name, func(b *testing.B) {
			p := newWorld(b, fake.Options{}).run("p", benchmarkPod)
			pods := p.Clientset().CoreV1().Pods("default")
			b.ResetTimer()
			for i := range b.N {
				_, err := pods.Patch(p.ctx, "p", types.StrategicMergePatchType, fmt.Appendf(nil, patch.body, i), metav1.PatchOptions{}, patch.subresource)
				require.NoError(b, err)
			}
		})
	}
	b.Run("get", func(b *testing.B) {
		p := newWorld(b, fake.Options{}).run("p", benchmarkPod)
		b.ResetTimer()
		for range b.N {
			p.get()
		}
	})
}

func BenchmarkStep(b *testing.B) {
	b.Run("idle", func(b *testing.B) {
		p := newWorld(b, fake.Options{}).run("p", benchmarkPod)
		b.ResetTimer()
		for range b.N {
			p.step()
		}
	})
	b.Run("through image changes", func(b *testing.B) {
		p := newWorld(b, fake.Options{}).run("p", benchmarkPod)
		b.ResetTimer()
		for i := range b.N {
			if !p.step() {
				b.StopTimer()
				p.setImage(fmt.Sprint("app:", i))
				b.StartTimer()
			}
		}
	})
}
