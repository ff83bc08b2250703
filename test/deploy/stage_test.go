//go:build linux

package deploy

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/podupdate/podupdate/test/internal/cluster"
	"github.com/podupdate/podupdate/test/internal/node"
	"github.com/podupdate/podupdate/test/internal/rig"
)

const (
	source = "../../examples/workload"
	system = "podupdate-system"
)

// A stage is a namespace of its own, for one release of the chart or for other sets.
type stage struct {
	*testing.T
	*rig.Rig
	node node.Node
	// home keeps the tools' caches.
	home string
}

func newStage(t *testing.T) *stage {
	return &stage{T: t, Rig: rig.New(t), node: node.Local(t), home: t.TempDir()}
}

func (s *stage) command(ctx context.Context, name string, args ...string) *exec.Cmd {
	command := exec.CommandContext(ctx, name, args...)
	command.Env = append(os.Environ(), "KUBECONFIG="+s.Kubeconfig, "HOME="+s.home, "XDG_CACHE_HOME="+s.home)
	return command
}

func (s *stage) try(name string, args ...string) (string, error) {
	// Clean-ups run commands too, when the test's context has ended.
	ctx, cancel := context.WithTimeout(context.Background(), 4*time.Minute)
	defer cancel()
	out, err := s.command(ctx, name, args...).CombinedOutput()
	return string(out), err
}

func (s *stage) run(name string, args ...string) string {
	s.Helper()
	out, err := s.try(name, args...)
	require.NoError(s, err, "%s %v: %s", name, args, out)
	return out
}

// kubectl works in the stage's namespace, unless the words name another.
func (s *stage) kubectl(words string) string {
	s.Helper()
	return s.run("kubectl", strings.Fields("-n "+s.Namespace+" "+words)...)
}

// create makes the objects of a manifest, and deletes them when the test ends.
func (s *stage) create(manifest string) {
	file := filepath.Join(s.TempDir(), "manifest.yaml")
	require.NoError(s, os.WriteFile(file, []byte(manifest), 0o600))
	s.run("kubectl", "-n", s.Namespace, "apply", "-f", file)
	s.Cleanup(func() { s.run("kubectl", "-n", s.Namespace, "delete", "-f", file) })
}

// rolledOut waits for a set of one pod as the example's README does, and returns the pod once no other is left.
func (s *stage) rolledOut(set string) *corev1.Pod {
	s.Helper()
	s.run("kubectl", "-n", s.Namespace, "wait", set, "--timeout=2m",
		`--for=jsonpath={.status.conditions[?(@.type=="RolledOut")].message}=generation `+s.kubectl("get "+set+" -o jsonpath={.metadata.generation}"))
	var pods []corev1.Pod
	s.Eventually("a single pod", func() bool { pods = s.pods(); return len(pods) == 1 })
	return &pods[0]
}

// assertInPlace asks for the pod that was there before, Ready, and running the content after so many restarts.
func (s *stage) assertInPlace(before, now *corev1.Pod, content string, restarts int32) {
	s.Helper()
	require.Equal(s, before.UID, now.UID)
	assert.True(s, rig.IsReady(now), "Ready")
	assert.Equal(s, restarts, now.Status.ContainerStatuses[0].RestartCount, "restarts")
	assert.Equal(s, content, s.Content(now, "app"))
}

func (s *stage) pods() []corev1.Pod {
	list, err := s.Pods.List(s.Ctx, metav1.ListOptions{})
	assert.NoError(s, err)
	return list.Items
}

func (s *stage) uids() (uids []types.UID) {
	for _, pod := range s.pods() {
		uids = append(uids, pod.UID)
	}
	return uids
}

// get returns nothing if there is no answer.
func (s *stage) get(url string) string {
	request, _ := http.NewRequestWithContext(s.Ctx, http.MethodGet, url, http.NoBody)
	answer, err := (&http.Client{Timeout: 5 * time.Second, Transport: &http.Transport{DisableKeepAlives: true}}).Do(request)
	if err != nil {
		return ""
	}
	body, err := io.ReadAll(answer.Body)
	assert.NoError(s, err)
	assert.NoError(s, answer.Body.Close())
	return strings.TrimSpace(string(body))
}

// values are the chart's.
type values struct {
	tag, setting string
	cpu          int
}

func (s *stage) helmArgs(v values, more ...string) []string {
	return append([]string{
		"upgrade", "--install", "web", "testdata/chart", "-n", s.Namespace, "--wait",
		"--set", fmt.Sprintf("image=%s,setting=%s,cpu=%dm", cluster.PullImage(v.tag), v.setting, v.cpu),
	}, more...)
}

// assertServes is the outside observer. It asks the programs what they started with, and the kernel for their limit.
func (s *stage) assertServes(v values, who string) {
	var got []string
	for _, pod := range s.pods() {
		got = append(got, fmt.Sprint(s.get("http://"+pod.Status.PodIP+":8080/"), " ", s.node.Truth(pod.UID).Limits.CPU, " ", rig.IsReady(&pod)))
	}
	want := fmt.Sprint(v.tag, " ", v.setting, " ", v.cpu, " true")
	assert.Equal(s, []string{want, want}, got, "when %s called the rollout finished", who)
}

// upgrade has Helm, kubectl and kstatus each wait for a rollout, and looks as soon as any of them calls it finished.
func (s *stage) upgrade(v values) {
	before := s.kubectl("get statefulset/web -o jsonpath={.metadata.generation}")
	var tools sync.WaitGroup
	defer tools.Wait()
	wait := func(who string, finish func() (string, error)) {
		tools.Add(1)
		go func() {
			defer tools.Done()
			if out, err := finish(); assert.NoError(s, err, "%s: %s", who, out) {
				s.assertServes(v, who)
			}
		}()
	}
	wait("Helm", func() (string, error) { return s.try("helm", s.helmArgs(v, "--timeout=3m")...) })
	s.Eventually("the new spec", func() bool {
		set, err := s.Clientset.AppsV1().StatefulSets(s.Namespace).Get(s.Ctx, "web", metav1.GetOptions{})
		return err == nil && fmt.Sprint(set.Generation) != before
	})
	wait("kubectl", func() (string, error) {
		return s.try("kubectl", "-n", s.Namespace, "rollout", "status", "statefulset/web")
	})
	wait("kstatus", s.awaitKstatus)
}

// awaitKstatus gives kstatus every version of the set, until it calls one Current.
func (s *stage) awaitKstatus() (string, error) {
	ctx, cancel := context.WithTimeout(s.Ctx, 3*time.Minute)
	defer cancel()
	versions, err := s.Clientset.AppsV1().RESTClient().Get().Namespace(s.Namespace).Resource("statefulsets").
		Param("watch", "true").SetHeader("Accept", "application/json").Stream(ctx)
	if err != nil {
		return "", err
	}
	defer func() { assert.NoError(s, versions.Close()) }()
	for events := bufio.NewScanner(versions); events.Scan(); {
		_, object, _ := strings.Cut(events.Text(), `"object":`)
		kstatus := s.command(ctx, "kstatus")
		kstatus.Stdin = strings.NewReader(strings.TrimSuffix(object, "}"))
		if out, err := kstatus.CombinedOutput(); err != nil || string(out) != "InProgress\n" {
			assert.Equal(s, "Current\n", string(out))
			return string(out), err
		}
	}
	return "", io.ErrUnexpectedEOF
}
