package inplace_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/fake"
	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/inplace/prepull"
)

// A release is stopped after each of its writes and each round of the kubelet, and today's
// code takes over: under -short, from every fifth. docs/format.md says how the writes were recorded.
func TestPodsThatAReleaseLeftAreFinished(t *testing.T) {
	eachRecording(t, func(t *testing.T, u pastUpdate, events []pastEvent) {
		for end := range events {
			if past := events[:end+1]; hasStage(past) && (!testing.Short() || end%5 == 0) {
				t.Run(fmt.Sprint("line ", end+1), func(t *testing.T) { upgraded(t).takeOver(u, past) })
			}
		}
	})
}

func TestPodsThatAReleaseSettledAreLeftAlone(t *testing.T) {
	eachRecording(t, func(t *testing.T, u pastUpdate, events []pastEvent) {
		for stage, s := range u.stages {
			if s.phase != inplace.Done {
				continue
			}
			end := slices.IndexFunc(events, func(e pastEvent) bool { return e.Stage == stage+2 })
			if stage == len(u.stages)-1 {
				end = len(events)
			}
			t.Run(fmt.Sprint("line ", end), func(t *testing.T) {
				r := upgraded(t)
				r.aimAt(u, r.replay(events[:end]))
				ids := r.runsItsSpec()
				r.TakeRequests()
				for range 2 {
					r.expect(inplace.Done, "")
					r.pass(time.Hour)
				}
				require.Empty(t, r.requests())
				require.Equal(t, ids, r.runsItsSpec())
				r.requireServing()
			})
		}
	})
}

func eachRecording(t *testing.T, test func(*testing.T, pastUpdate, []pastEvent)) {
	for format, updates := range pastUpdates() {
		for name, u := range updates {
			t.Run(format+"/"+name, func(t *testing.T) { test(t, u, recording(t, format, name)) })
		}
	}
}

// upgraded returns a rig with today's updater, and no pod yet.
func upgraded(t *testing.T) *rig {
	r := newRig(t, fake.Options{})
	r.setImage("far", fake.Image{PullTime: 3 * time.Second})
	r.use(inplace.Options{Cluster: r.Capabilities(), Puller: prepull.New(r.Clientset().CoreV1(), prepull.Options{})})
	return r
}

func recording(t *testing.T, format, name string) (events []pastEvent) {
	data, err := os.ReadFile(filepath.Join("testdata", format, "left", name+".jsonl"))
	require.NoError(t, err)
	for _, line := range strings.Split(strings.TrimSpace(string(data)), "\n") {
		var event pastEvent
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		events = append(events, event)
	}
	require.True(t, hasStage(events))
	return events
}

func hasStage(events []pastEvent) bool {
	return slices.ContainsFunc(events, func(e pastEvent) bool { return e.Stage > 0 })
}

// replay returns the stage that the events end in.
func (r *rig) replay(events []pastEvent) (stage int) {
	values := map[string]string{}
	for _, e := range events {
		switch {
		case e.Stage > 0:
			stage = e.Stage
		case e.Kubelet:
			r.clock.Step(time.Duration(e.Seconds) * time.Second)
			r.settle()
		case len(e.Moves) > 0:
			r.move(e.Moves...)
		case e.Agent != "", e.Crash != "":
			r.crash(cmp.Or(e.Agent, e.Crash))
		default:
			for placeholder, value := range values {
				e.Body = strings.ReplaceAll(e.Body, placeholder, value)
			}
			require.NotContains(r.t, e.Body, "${")
			request := r.Clientset().CoreV1().RESTClient().Verb(e.Method).Namespace(r.key.Namespace).Resource("pods")
			if e.Name != "" {
				request.Name(e.Name).SubResource(strings.Fields(e.Subresource)...)
			}
			require.NoError(r.t, request.SetHeader("Content-Type", e.ContentType).Body([]byte(e.Body)).Do(r.ctx).Error())
		}
		for _, pod := range r.Pods() {
			values["${uid "+pod.Name+"}"], values["${version "+pod.Name+"}"] = string(pod.UID), pod.ResourceVersion
			for _, c := range pod.Status.ContainerStatuses {
				if placeholder := fmt.Sprintf("${container %s %d}", c.Name, c.RestartCount); pod.Name == r.key.Name && c.ContainerID != "" {
					values[placeholder] = c.ContainerID
				}
			}
		}
	}
	return stage
}

// takeOver replays the past, and goes through the rest of the update's stages.
func (r *rig) takeOver(u pastUpdate, past []pastEvent) {
	for stage := r.replay(past); stage <= len(u.stages); stage++ {
		r.aimAt(u, stage)
		allow := func() {}
		if u.refusal != nil && stage == 1 {
			allow = r.refuseSpecChanges(u.refusal)
		}
		if u.options.StaleEnv == inplace.StaleEnvAgent && r.truth("b").Running && r.truth("b").Env["APP"] != u.label {
			r.reaches(inplace.Waiting, inplace.ReasonAwaitingAgent)
			r.settle()
			require.False(r.t, r.ready())
			r.crash("b")
		}
		if len(u.options.Pauses) > 0 {
			require.Equal(r.t, pausesLeft(u, past), r.passAll())
		}
		switch s := u.stages[stage-1]; s.phase {
		case inplace.Done:
			r.finishesTruly()
		case inplace.Waiting:
			r.reconcile()
		default:
			r.reaches(s.phase, s.reason)
		}
		allow()
	}
	r.requireServing()
	require.Len(r.t, r.Pods(), 1, "a pulling pod is left")
	require.Equal(r.t, u.label, r.truth("b").Env["APP"])
	require.Equal(r.t, u.cpu, r.truth("b").Env["CPU"])
	want := template(r.t, append(slices.Clone(u.base), u.stages[len(u.stages)-1].to...)...).Spec.Containers[0]
	got := r.truth("a")
	require.Equal(r.t, list(want.Image, want.Resources.Requests.Cpu().String()), list(got.Image, got.Resources.Requests.Cpu().String()))
	for name, limit := range want.Resources.Limits {
		inForce := got.LimitsInForce[name]
		require.Equal(r.t, limit.String(), inForce.String(), "the %s limit in force", name)
	}
	if u.fewer {
		require.LessOrEqual(r.t, len(r.restarted()), len(u.stops))
	} else {
		require.Equal(r.t, u.stops, r.restarted())
	}
}

// pausesLeft spells those that the past has not resumed, as passAll does.
func pausesLeft(u pastUpdate, past []pastEvent) (left []string) {
	for _, point := range u.options.Pauses {
		if !slices.ContainsFunc(past, func(e pastEvent) bool { return e.Resumes == point }) {
			left = append(left, string(point)+" "+strings.Join(u.stops, ","))
		}
	}
	return left
}
