package templates_test

import (
	"flag"
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/internal/node"
)

var settingsChanges = flag.Int("settings", 2, "how often the settings of each of five pods change")

// The program writes down what it finds as its first act, by all six routes.
const readsSettings = `
spec:
  volumes: [{name: c, configMap: {name: settings}}, {name: s, secret: {secretName: settings}}]
  containers:
  - name: app
    command: [sh, -c, 'echo $C_v $S_v $(cat /c/v /s/v /c-file /s-file) >/seen; trap exit TERM; sleep 1d & wait']
    envFrom: [{prefix: C_, configMapRef: {name: settings}}, {prefix: S_, secretRef: {name: settings}}]
    volumeMounts: [{name: c, mountPath: /c}, {name: s, mountPath: /s},
      {name: c, mountPath: /c-file, subPath: v}, {name: s, mountPath: /s-file, subPath: v}]`

func checksumOf(n int) string {
	return fmt.Sprintf(`metadata: {annotations: {checksum/config: "%d"}}`, n)
}

func everywhere(n int) string { return strings.TrimSpace(strings.Repeat(strconv.Itoa(n)+" ", 6)) }

// configure gives the ConfigMap and the Secret the value n.
func (s *stage) configure(n int) {
	named, data := metav1.ObjectMeta{Namespace: s.Namespace, Name: "settings"}, map[string]string{"v": strconv.Itoa(n) + " "}
	for _, object := range []client.Object{&corev1.ConfigMap{ObjectMeta: named, Data: data}, &corev1.Secret{ObjectMeta: named, StringData: data}} {
		if n == 0 {
			require.NoError(s, s.Client.Create(s.Ctx, object))
		} else {
			require.NoError(s, s.Client.Update(s.Ctx, object))
		}
	}
}

func startWithSettings(t *testing.T, gated bool) *stage {
	s := newStage(t, 29)
	s.configure(0)
	s.pod = s.Start("pod", s.edit(readsSettings, app(pulled("v1")), checksumOf(0)), gated)
	return s
}

func TestNewSettingsReachTheProcess(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ gated, newImages bool }{
		"gate": {gated: true}, "gate again": {gated: true}, "gate and image": {true, true}, "no gate": {}, "no gate, and image": {newImages: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := startWithSettings(t, c.gated)
			if !c.gated && s.Minor < 34 {
				t.Skip("each restart would wait out a timer")
			}
			uid := s.pod.UID
			for n := 1; n <= *settingsChanges; n++ {
				// An image name that came back would wait out the kubelet's back-off, so only some changes bring one.
				if c.newImages && n <= 2 {
					s.edit(app(pulled("v" + strconv.Itoa(n+1))))
				}
				s.configure(n)
				s.update(checksumOf(n))
				require.Equal(t, everywhere(n), s.sh("cat /seen"))
				require.Equal(t, n, s.restarts())
			}
			require.Equal(t, uid, s.pod.UID)
		})
	}
}

// No status tells how old the kubelet's copy is, so the caller has to let it expire.
func TestAKubeletThatCachesSettingsNeedsAPause(t *testing.T) {
	const ttl = 15 * time.Second
	s := startWithSettings(t, true)
	annotate := func(value string) {
		patch := `{"metadata":{"annotations":{"` + corev1.ObjectTTLAnnotationKey + `":` + value + `}}}`
		_, err := s.Clientset.CoreV1().Nodes().Patch(s.Ctx, s.pod.Spec.NodeName, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	local := node.Local(t)
	annotate(`"600"`)
	defer annotate("null")
	local.Reconfigure(t, "configMapAndSecretChangeDetectionStrategy: Cache")
	// This restart fills the new kubelet's cache.
	s.configure(1)
	s.update(checksumOf(1))
	cached := s.sh("cat /seen")

	s.configure(2)
	s.update(checksumOf(2))
	require.Equal(t, cached, s.sh("cat /seen"), "within the TTL, a restart finds the cached values")

	annotate(`"` + strconv.Itoa(int(ttl.Seconds())) + `"`)
	s.options.Pauses = []inplace.PausePoint{inplace.PauseBeforeDrain}
	s.configure(3)
	target := s.Target(s.edit(checksumOf(3)), s.options)
	paused := s.Reconcile(s.pod, target)
	require.Equal(t, inplace.ReasonPaused, paused.Reason)
	time.Sleep(ttl)
	_, err := s.Updater.Resume(s.Ctx, s.Read(s.pod), target, inplace.PauseBeforeDrain)
	require.NoError(t, err)
	s.update()
	require.Equal(t, everywhere(3), s.sh("cat /seen"))
}
