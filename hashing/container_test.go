package hashing

import (
	"bytes"
	"encoding/json"
	"hash/fnv"
	"io"
	"os"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/dump"
	"k8s.io/apimachinery/pkg/util/version"
	"sigs.k8s.io/yaml"
)

// baselineHash takes the kubelet's own steps: marshal, dump, FNV.
func baselineHash[T map[string]string | *corev1.Container](t testing.TB, value T) uint64 {
	data, err := json.Marshal(value)
	hash := fnv.New32a()
	if err == nil {
		_, err = io.WriteString(hash, dump.ForHash(data))
	}
	if err != nil {
		t.Fatal(err)
	}
	return uint64(hash.Sum32())
}

func baselineContainerHash(t testing.TB, container *corev1.Container) uint64 {
	return baselineHash(t, map[string]string{"name": container.Name, "image": container.Image})
}

func TestContainerHashEqualsWhatKubeletsWrote(t *testing.T) {
	data, err := os.ReadFile("testdata/kubelet-hashes.jsonl")
	require.NoError(t, err)
	for _, line := range bytes.Split(bytes.TrimSpace(data), []byte("\n")) {
		var row struct {
			Kubelet, Hash string
			Container     corev1.Container
		}
		require.NoError(t, json.Unmarshal(line, &row))
		t.Run(row.Kubelet+"/"+row.Container.Name, func(t *testing.T) {
			got, err := ContainerForKubelet(version.MustParseSemantic(row.Kubelet), &row.Container)
			require.NoError(t, err)
			assert.Equal(t, row.Hash, strconv.FormatUint(got, 16))
		})
	}
}

func TestContainerHashTreatsAVendorBuildAsItsMinor(t *testing.T) {
	container := &corev1.Container{Name: "app", Image: "app:1"}
	got, err := ContainerForKubelet(version.MustParseSemantic("v1.31.0-eks-a737599"), container)
	require.NoError(t, err)
	assert.Equal(t, Container(container), got)
}

func TestContainerHashWithMissingInput(t *testing.T) {
	_, err := ContainerForKubelet(nil, &corev1.Container{Name: "app"})
	assert.ErrorContains(t, err, "kubeletVersion")
	_, err = ContainerForKubelet(version.MajorMinor(1, 34), nil)
	assert.ErrorContains(t, err, "is nil")
	assert.Equal(t, Container(&corev1.Container{}), Container(nil))
}

func TestContainerHashAllocatesNothing(t *testing.T) {
	container := &corev1.Container{Name: "app", Image: "registry.test:5000/team/my_app:1.2@sha256:0a1b"}
	assert.Zero(t, testing.AllocsPerRun(10, func() { Container(container) }))
}

func TestContainerDumpPrefixIsTheStartOfTheJSON(t *testing.T) {
	assert.Equal(t, dumpAfterImageKey, newDump().text(`"image":"`))
}

func FuzzContainer(f *testing.F) {
	for b := range 256 {
		f.Add("app", string([]byte{'a', byte(b)}))
	}
	f.Add("", "")
	f.Add("é\u2028\u2029\U0001F600", "\xe2\x80\ufffd")
	f.Fuzz(func(t *testing.T, name, image string) {
		container := &corev1.Container{Name: name, Image: image}
		assert.Equal(t, baselineContainerHash(t, container), Container(container))
		whole, err := ContainerForKubelet(version.MajorMinor(1, 30), container)
		require.NoError(t, err)
		assert.Equal(t, baselineHash(t, container), whole)
	})
}

func BenchmarkContainer(b *testing.B) {
	data, err := os.ReadFile("../testdata/database.yaml")
	require.NoError(b, err)
	var template corev1.PodTemplateSpec
	require.NoError(b, yaml.Unmarshal(data, &template))
	container := &template.Spec.Containers[0]
	want := baselineContainerHash(b, container)

	run := func(name string, hash func() uint64) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for range b.N {
				if hash() != want {
					b.Fatal("wrong hash")
				}
			}
		})
	}
	run("baseline", func() uint64 { return baselineContainerHash(b, container) })
	run("hash", func() uint64 { return Container(container) })
}
