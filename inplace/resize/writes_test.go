package resize_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace/resize"
)

func TestNothingButTheResizeIsWrittenWhateverTheDoubt(t *testing.T) {
	for name, c := range map[string]struct {
		kubelet fake.KubeletOptions
		request resize.Request
	}{
		"a plain resize":              {request: ask("app", "requests.cpu=2")},
		"one that restarts":           {request: restarting(ask("app", "requests.memory=512Mi"))},
		"a limit that is never shown": {kubelet: fake.KubeletOptions{NoCPUQuota: true}, request: ask("app", "limits.cpu=3")},
		"no room":                     {request: ask("app", "requests.cpu=7500m limits.cpu=8")},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, fake.Options{Kubelet: c.kubelet}, restartsForMemory)
			var writes []string
			for range 12 {
				_, sent, err := f.try(f.pod(), c.request)
				require.NoError(t, err)
				for _, request := range sent {
					if request.IsWrite() {
						writes = append(writes, request.Subresource)
					}
				}
				f.settle(20 * time.Second)
			}
			require.Equal(t, []string{"resize"}, writes)
		})
	}
}
