package adopting_test

import (
	"fmt"
	"path"
	"testing"

	"github.com/stretchr/testify/assert"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/podupdate/podupdate/inplace"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/intctrlutil"
	"github.com/podupdate/podupdate/test/adopting/kubeblocks_host/workloads"
	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/rig"
)

// are checks what each pod runs, how often it has restarted and switched over, and its size.
func (s *databaseSet) are(want ...string) {
	var got []string
	for _, pod := range s.read() {
		db, agent := pod.Status.ContainerStatuses[0], pod.Status.ContainerStatuses[1]
		got = append(got, fmt.Sprintf("db %s×%d, agent %s×%d, %d switchovers",
			s.content(pod, "db"), db.RestartCount, s.content(pod, "kbagent"), agent.RestartCount, s.switchovers[pod.Name]))
		if db.Resources != nil {
			assert.Equal(s, s.db.Resources.Requests.Cpu().String(), db.Resources.Requests.Cpu().String())
		}
	}
	assert.Equal(s, want, got)
}

func (s *databaseSet) resize(cpu string) {
	if s.capabilities.Resize == inplace.ResizeNone {
		s.Skip("the server has no pods/resize")
	}
	s.db.Resources.Requests["cpu"] = resource.MustParse(cpu)
}

const untouchedDatabase, upgradedDatabase = "db v1×0, agent v1×0, 0 switchovers", "db v2×1, agent v1×0, 1 switchovers"

func refusedDatabaseImage(policy workloads.Policy) func(*databaseSet) {
	return func(s *databaseSet) {
		s.deny(cluster.Image("v3"))
		s.db.Image, s.its.Spec.PodUpgradePolicy = cluster.Image("v3"), policy
		assert.Contains(s, s.halts("WriteDenied"), unsignedDatabase)
		s.are(untouchedDatabase, untouchedDatabase)
		s.db.Image, s.its.Spec.PodUpgradePolicy = cluster.Image("v2"), "PreferInPlace"
		s.rollsOut()
		s.are(upgradedDatabase, upgradedDatabase)
	}
}

// databaseScenarios each start with two pods.
var databaseScenarios = map[string]func(*databaseSet){
	"an image, a size and a configuration together": func(s *databaseSet) {
		s.its.Spec.PodUpdatePolicy = "ReCreate"
		s.resize("20m")
		s.db.Image, s.its.Spec.Template.Annotations["config"] = cluster.Image("v2"), "2"
		s.rollsOut()
		s.are(upgradedDatabase, upgradedDatabase)
		assert.Equal(s, map[string]int{"db-0": 1, "db-1": 1}, s.reloads)
	},
	"adoption under ReCreate, and then the agent": func(s *databaseSet) {
		s.its.Spec.PodUpdatePolicy, s.its.Spec.PodUpgradePolicy = "ReCreate", "ReCreate"
		spec := &s.its.Spec.Template.Spec
		spec.Tolerations, spec.ServiceAccountName = []corev1.Toleration{{Key: "ignored-so-far"}}, "deferred"
		s.db.Image = "mirror.test/" + path.Base(s.db.Image)
		s.rollsOut()
		s.are(untouchedDatabase, untouchedDatabase)
		s.agent.Image = cluster.Image("v2")
		s.rollsOut()
		s.are("db v1×0, agent v2×1, 0 switchovers", "db v1×0, agent v2×1, 0 switchovers")
	},
	"a rollback from a bad tag": func(s *databaseSet) {
		s.db.Image = cluster.PullImage("missing")
		assert.Contains(s, s.halts("ImagePullFailed"), "db-0")
		s.db.Image = cluster.Image("v1")
		s.rollsOut()
		s.are("db v1×1, agent v1×0, 1 switchovers", untouchedDatabase)
	},
	"a size that no node has": func(s *databaseSet) {
		s.resize("640")
		s.halts("ResizeInfeasible")
		s.resize("30m")
		s.rollsOut()
		s.are(untouchedDatabase, untouchedDatabase)
	},
	"a refused image":                refusedDatabaseImage("PreferInPlace"),
	"a refused image under ReCreate": refusedDatabaseImage("ReCreate"),
	"a dropped request under StrictInPlace": func(s *databaseSet) {
		before := s.db.Resources
		s.its.Spec.PodUpdatePolicy, s.db.Resources = "StrictInPlace", corev1.ResourceRequirements{}
		assert.Contains(s, s.halts("StrictInPlace"), "requests.cpu")
		s.db.Resources = before
		s.rollsOut()
		s.are(untouchedDatabase, untouchedDatabase)
	},
}

func runDatabaseScenarios(t *testing.T, site func(*testing.T) databaseSite) {
	for name, scenario := range databaseScenarios {
		for kind, withInstances := range map[string]bool{"pods": false, "instances": true} {
			t.Run(kind+"/"+name, func(t *testing.T) { scenario(startDatabases(t, site(t), 2, withInstances)) })
		}
	}
}

func TestKubeBlocksLoopEndsItsRolloutsOnTheFake(t *testing.T) {
	runDatabaseScenarios(t, fakeDatabaseSite)
}

func TestKubeBlocksLoopEndsItsRolloutsOnANode(t *testing.T) {
	t.Parallel()
	intctrlutil.KubeVersion = rig.New(t).Capabilities.Version.String()
	runDatabaseScenarios(t, func(t *testing.T) databaseSite {
		t.Parallel()
		return realDatabaseSite(t)
	})
}
