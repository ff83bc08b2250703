package inplace_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/podupdate/podupdate/inplace"
)

const readsBoth = `env: [{name: APP, valueFrom: {fieldRef: {fieldPath: "metadata.labels['app']"}}},
  {name: CPU, valueFrom: {resourceFieldRef: {containerName: a, resource: requests.cpu, divisor: 1m}}}]`

func agentForMetadata(otherwise inplace.StaleEnv) inplace.TargetOptions {
	return inplace.TargetOptions{StaleEnv: otherwise, StaleEnvRules: []inplace.StaleEnvRule{
		{Source: inplace.SourceEnvFromMetadata, Kind: inplace.KindRegular, Then: inplace.StaleEnvAgent},
	}}
}

func TestStaleEnvRulesGoBySourceAndKindOfContainer(t *testing.T) {
	label, size := labels("app: x"), a(cpu("200m"))
	const ignore, recreate = inplace.StaleEnvIgnore, inplace.StaleEnvRecreate
	tests := map[string]struct {
		reader    string
		change    []string
		otherwise inplace.StaleEnv
		verdict   inplace.Verdict
		restarts  []string
	}{
		"a label":                      {b(readsBoth), list(label), recreate, inplace.InPlace, list("b")},
		"a size":                       {b(readsBoth), list(size), ignore, inplace.InPlace, []string{}},
		"a size, by default":           {b(readsBoth), list(size), "", inplace.Recreate, []string{}},
		"both, with the size ignored":  {b(readsBoth), list(label, size), ignore, inplace.InPlace, list("b")},
		"both, and the stronger wins":  {b(readsBoth), list(label, size), recreate, inplace.Recreate, []string{}},
		"a label in a sidecar":         {side(readsAppLabel), list(label), ignore, inplace.InPlace, []string{}},
		"a label in an init container": {initial(readsAppLabel), list(label), ignore, inplace.InPlace, []string{}},
	}
	for name, tt := range tests {
		t.Run(name, func(t *testing.T) {
			options := agentForMetadata(tt.otherwise)
			plan, err := inplace.Compare(newTarget(t, options, tt.reader), newTarget(t, options, append(tt.change, tt.reader)...), clusterOf(t, "1.34"))
			require.NoError(t, err)
			require.Equal(t, tt.verdict, plan.Verdict, plan.String())
			require.Equal(t, tt.restarts, plan.Restarts)
			require.Contains(t, plan.String(), "StaleEnv")
		})
	}
}

func TestAnIgnoredValueDrainsNothingBesideOneThatAnAgentRenews(t *testing.T) {
	r := running(t, b(readsBoth))
	r.options = agentForMetadata(inplace.StaleEnvIgnore)
	r.aim(a(cpu("200m"))).finish()
	require.NotContains(t, r.requests(), "patch/status")
	require.Equal(t, "100", r.truth("b").Env["CPU"])
}

func TestAWaitForAnAgentEndsWithTheGateOpen(t *testing.T) {
	r := running(t, b(readsAppLabel))
	r.options = agentForMetadata("")
	r.aim(labels("app: x")).expect(inplace.Waiting, inplace.ReasonDraining)
	r.settle()
	r.expect(inplace.Waiting, inplace.ReasonAwaitingAgent)
	require.False(t, r.gateOpen())
	r.endsAs(inplace.Stalled, inplace.ReasonAwaitingAgent)
	require.True(t, r.gateOpen())

	require.NoError(t, r.Kubelet().Crash(r.key, "b"))
	r.settle()
	r.pass(r.reconcile().RequeueAfter)
	r.pass(r.reconcile().RequeueAfter)
	r.finish()
	require.Equal(t, "x", r.truth("b").Env["APP"])
}

func TestABadStaleEnvRuleIsNamed(t *testing.T) {
	for want, rule := range map[string]inplace.StaleEnvRule{
		`StaleEnvRules[0]: source "Label"`: {Source: "Label", Then: inplace.StaleEnvIgnore},
		`StaleEnvRules[0]: kind "Main"`:    {Kind: "Main", Then: inplace.StaleEnvIgnore},
		`StaleEnvRules[0]: StaleEnv ""`:    {},
	} {
		_, err := inplace.NewTarget(template(t), inplace.TargetOptions{StaleEnvRules: []inplace.StaleEnvRule{rule}})
		require.ErrorContains(t, err, want)
	}
}

func TestARuleMatchesItsOwnSourceAndKindAlone(t *testing.T) {
	volume := spec("volumes: [{name: v, downwardAPI: {items: [{path: app, " + appField + "}]}}]")
	sources := map[inplace.Source]string{
		inplace.SourceEnvFromMetadata:  readsAppLabel,
		inplace.SourceEnvFromResources: readsCPUOfA,
		inplace.SourceSubPathMount:     "volumeMounts: [{name: v, mountPath: /m, subPath: app}]",
	}
	kinds := map[inplace.ContainerKind]func(string) string{inplace.KindRegular: b, inplace.KindSidecar: side, inplace.KindInit: initial}
	readers := map[inplace.StaleEnvRule]string{}
	for source, fields := range sources {
		for kind, container := range kinds {
			readers[inplace.StaleEnvRule{Source: source, Kind: kind, Then: inplace.StaleEnvRecreate}] = container(fields)
		}
	}
	for rule := range readers {
		options := inplace.TargetOptions{StaleEnv: inplace.StaleEnvIgnore, StaleEnvRules: []inplace.StaleEnvRule{rule}}
		for its, reader := range readers {
			from, to := newTarget(t, options, volume, reader), newTarget(t, options, volume, reader, labels("app: x"), a(cpu("200m")))
			plan, err := inplace.Compare(from, to, clusterOf(t, "1.34"))
			require.NoError(t, err)
			require.Equal(t, rule == its, plan.Verdict == inplace.Recreate, "the rule %v, and the reader %s: %s", rule, reader, plan)
		}
	}
}
