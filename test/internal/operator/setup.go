package operator

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/podupdate/podupdate/test/internal/cluster"
)

// Manifest reads the objects of a YAML file.
func Manifest(t testing.TB, path string) (objects []*unstructured.Unstructured) {
	text, err := os.ReadFile(path)
	require.NoError(t, err)
	for _, document := range strings.Split(string(text), "\n---\n") {
		object := &unstructured.Unstructured{}
		require.NoError(t, yaml.Unmarshal([]byte(document), object))
		objects = append(objects, object)
	}
	return objects
}

// Token returns one of a service account.
func Token(t testing.TB, c *cluster.Cluster, namespace, account string) string {
	token, err := c.Clientset.CoreV1().ServiceAccounts(namespace).
		CreateToken(cluster.Context(t), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	require.NoError(t, err)
	return token.Status.Token
}

// FreeAddress returns a loopback address for the metrics.
func FreeAddress(b *testing.B) string {
	listener, err := new(net.ListenConfig).Listen(cluster.Context(b), "tcp", "127.0.0.1:0")
	require.NoError(b, err)
	require.NoError(b, listener.Close())
	return listener.Addr().String()
}

// Scrape reads the controller's own metrics.
func Scrape(b *testing.B, address string) func(name string) float64 {
	get, err := http.NewRequestWithContext(cluster.Context(b), http.MethodGet, "http://"+address+"/metrics", http.NoBody)
	require.NoError(b, err)
	answer, err := http.DefaultClient.Do(get)
	require.NoError(b, err)
	defer func() { require.NoError(b, answer.Body.Close()) }()
	text, err := io.ReadAll(answer.Body)
	require.NoError(b, err)
	return func(name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindSubmatch(text)
		require.NotNil(b, match, "metric %s", name)
		value, err := strconv.ParseFloat(string(match[1]), 64)
		require.NoError(b, err)
		return value
	}
}
