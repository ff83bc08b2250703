package fake_test

import (
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/podupdate/podupdate/fake"
)

func TestWhateverHappensTheKubeletEndsOnTheSpecAndSaysSo(t *testing.T) {
	const spec = `{initContainers: [{name: init, image: "app:v1"}, {name: side, image: "app:v1", restartPolicy: Always}],
		containers: [{name: app, image: "app:v1", resources: {requests: {cpu: 1, memory: 1Gi}},
		resizePolicy: [{resourceName: memory, restartPolicy: RestartContainer}]}]}`
	images := map[string]fake.Image{
		"app:slow": {StopTime: time.Minute, PullTime: time.Minute}, "app:gone": {Unpullable: true, PullTime: time.Second},
		"app:bad": {Crashes: true}, "app:late": {Crashes: true, CrashAfter: time.Second}, "app:alias": {Content: "app:v1"},
	}
	for seed := range uint64(50) {
		random := rand.New(rand.NewPCG(seed, 0))
		pick := func(choices ...string) string { return choices[random.IntN(len(choices))] }
		opts := fourCPUs(pick("1.32", "1.33", "1.34", "1.35"))
		opts.Kubelet.Images = images
		p := newWorld(t, opts).run("p", spec)
		setImage := func(container, image string) {
			list := map[string]string{"app": "containers", "side": "initContainers"}[container]
			p.patch(fmt.Sprintf(`spec: {%s: [{name: %s, image: "app:%s"}]}`, list, container, image))
		}
		for range 60 {
			switch n := random.IntN(40); {
			case n < 5:
				setImage(pick("app", "side"), pick("v1", "v2", "slow", "gone", "bad", "late", "alias"))
			case n < 8 && p.state() != "none": // A pod that outgrows the node before it is admitted is rejected.
				p.patch(`spec: {containers: [{name: app, resources: {requests: {`+pick("cpu: 1", "cpu: 2", "cpu: 9", "memory: 2Gi", "memory: 1Gi")+`}}}]}`, "resize")
			case n < 10:
				_ = p.Kubelet().Crash(p.key, pick("app", "side")) // It may be down already.
			case n < 11 && random.IntN(2) == 0:
				p.Kubelet().Restart()
			case n < 11:
				_ = p.Kubelet().KillSandbox(p.key) // The pod may have none yet.
			case n < 14:
				p.clock.Step(20 * time.Second)
			case n < 15:
				require.NoError(t, p.Client().Delete(p.ctx, p.get(), client.GracePeriodSeconds(0)))
				p.create("p", spec)
			default:
				p.step(fake.Move(pick("Act", "Act", "Observe", "Publish")))
			}
		}

		setImage("app", "v3")
		setImage("side", "v3")
		p.requestCPU("3")
		for range 6 {
			p.pass(10 * time.Minute)
		}

		live := p.get()
		require.True(t, p.ready(), "seed %d: %s", seed, p.field("status"))
		require.Equal(t, "3", p.resizeState(), "seed %d", seed)
		require.Equal(t, live.Spec.Containers[0].Resources, p.truth("app").Resources, "seed %d", seed)
		require.Equal(t, []string{"app:v3", "app:v3"}, []string{p.truth("app").Image, p.truth("side").Image}, "seed %d", seed)
		require.Equal(t, []string{p.truth("app").ID, p.truth("side").ID},
			[]string{live.Status.ContainerStatuses[0].ContainerID, live.Status.InitContainerStatuses[1].ContainerID}, "seed %d", seed)
	}
}
