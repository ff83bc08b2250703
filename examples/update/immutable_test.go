package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/podupdate/podupdate/examples/internal/cli"
)

// test/plans has every field that cannot change, and asks a real server about each.

func TestARefusedPairPrintsItsVerdictAndCause(t *testing.T) {
	for want, to := range map[string]string{
		"spec.serviceName cannot change":                                        edited(t, "  template:", "  serviceName: db\n  template:"),
		"spec.volumeClaimTemplates[data].spec.resources.requests cannot change": edited(t, "10Gi", "20Gi"),
		"has spaces": edited(t, "postgres:16.3", `" padded"`),
	} {
		code, stdout, stderr := call("--from", oldFile, "--to", to)
		assert.Equal(t, cli.ExitBadInput, code)
		assert.True(t, strings.HasPrefix(stdout, "Refused\n"), stdout)
		assert.Contains(t, stdout, want)
		assert.Contains(t, stderr, want)

		code, stdout, _ = call("--from", oldFile, "--to", to, "-o", "json")
		assert.Equal(t, cli.ExitBadInput, code)
		plan := onlyEntry(t, stdout)
		assert.Equal(t, refused, plan.Verdict)
		assert.Contains(t, plan.Error, want)

		code, stdout, stderr = call("--from", oldFile, "--to", to, "--pod", "db-0", "--kubeconfig", "testdata/absent", "-o", "json")
		assert.Equal(t, cli.ExitBadInput, code)
		assert.Equal(t, plan, onlyEntry(t, stdout))
		assert.Contains(t, stderr, want)
	}
}

func TestAJobThatIsNotUpdatedIsNotRefused(t *testing.T) {
	for metadata, want := range map[string]int{
		"name: j":         cli.ExitBadInput,
		"generateName: j": 0,
		"name: j, annotations: {helm.sh/hook: pre-upgrade}":        0,
		"name: j, annotations: {argocd.argoproj.io/hook: PreSync}": 0,
	} {
		job := workload("Job", metadata)
		code, _, stderr := call("--from", written(t, job), "--to", written(t, strings.Replace(job, "a:1", "a:2", 1)))
		assert.Equal(t, want, code, "%s: %s", metadata, stderr)
	}
	code, _, stderr := call("--from", written(t, workload("Job", "name: j1")), "--to", written(t, strings.Replace(workload("Job", "name: j2"), "a:1", "a:2", 1)))
	assert.Zero(t, code, stderr)
}
