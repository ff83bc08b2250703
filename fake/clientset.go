package fake

import (
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/podupdate/podupdate/fake/internal/kube"
)

// clientset reads pods in protobuf, since decoding their JSON would cost as much as serving them.
// All else stays JSON, and so do the raw replies of RESTClient.
type clientset struct {
	kubernetes.Interface
	core coreClient
}

type coreClient struct {
	corev1client.CoreV1Interface
	pods corev1client.PodsGetter
}

func newClientset(config *rest.Config) (kubernetes.Interface, error) {
	plain, err := kubernetes.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.AcceptContentTypes = kube.ProtobufOrJSON
	pods, err := corev1client.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &clientset{plain, coreClient{plain.CoreV1(), pods}}, nil
}

func (c *clientset) CoreV1() corev1client.CoreV1Interface { return c.core }

func (c coreClient) Pods(namespace string) corev1client.PodInterface { return c.pods.Pods(namespace) }
