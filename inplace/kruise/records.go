package kruise

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	kjson "sigs.k8s.io/json"

	"github.com/podupdate/podupdate/internal/record"
)

const (
	stateKey    = "apps.kruise.io/inplace-update-state"
	oldStateKey = "inplace-update-state"
	graceKey    = "apps.kruise.io/inplace-update-grace"
	oldGraceKey = "inplace-update-grace"
	daemonKey   = "apps.kruise.io/runtime-containers-meta"
)

// records are Kruise's annotations on one pod. They hold only the fields that we go by.
type records struct {
	state state
	// grace is nil outside a grace period.
	grace *grace
	// patch is the metadata that grace has yet to write.
	patch  metadata
	daemon daemonReport
}

// state describes the last update that Kruise began. It outlives that update.
type state struct {
	Began        time.Time `json:"updateTimestamp"`
	LastStatuses map[string]struct {
		ImageID string `json:"imageID"`
	} `json:"lastContainerStatuses"`
	Resizes       bool                 `json:"updateResources"`
	ChangesEnv    bool                 `json:"updateEnvFromMetadata"`
	NextImages    map[string]string    `json:"nextContainerImages"`
	NextResources map[string]resources `json:"nextContainerResources"`
	NextMetadata  map[string]metadata  `json:"nextContainerRefMetadata"`
	PreCheck      struct {
		Ready []string `json:"containersRequiredReady"`
	} `json:"preCheckBeforeNext"`
	Batches []batch `json:"containerBatchesRecord"`
}

type batch struct {
	Began      time.Time `json:"timestamp"`
	Containers []string  `json:"containers"`
}

// grace is an update that has been announced, and of which nothing has been written.
type grace struct {
	Revision  string               `json:"revision"`
	Images    map[string]string    `json:"containerImages"`
	Resources map[string]resources `json:"containerResources"`
	Metadata  map[string]metadata  `json:"containerRefMetadata"`
	Patch     []byte               `json:"metaDataPatch"`
	Seconds   int32                `json:"graceSeconds"`
}

// resources leaves quantities unparsed: only the keys matter, and a huge exponent is costly.
type resources struct {
	Requests map[corev1.ResourceName]json.RawMessage `json:"requests"`
	Limits   map[corev1.ResourceName]json.RawMessage `json:"limits"`
}

// metadata has a nil value for a key that is removed.
type metadata struct {
	Labels      map[string]*string `json:"labels"`
	Annotations map[string]*string `json:"annotations"`
}

func readRecords(pod *corev1.Pod) (*records, error) {
	r := &records{}
	var g grace
	_, stateErr := readAnnotation(pod, &r.state, stateKey, oldStateKey)
	key, graceErr := readAnnotation(pod, &g, graceKey, oldGraceKey)
	_, daemonErr := readAnnotation(pod, &r.daemon, daemonKey)
	if err := errors.Join(stateErr, graceErr, daemonErr); err != nil {
		return nil, err
	}
	var patch struct {
		Metadata metadata `json:"metadata"`
	}
	if g.Seconds < 0 {
		return nil, malformed(key, errors.New("graceSeconds is negative"))
	}
	if len(g.Patch) > 0 {
		if err := kjson.UnmarshalCaseSensitivePreserveInts(g.Patch, &patch); err != nil {
			return nil, malformed(key, fmt.Errorf("metaDataPatch: %w", err))
		}
	}
	// Kruise drops the record of another revision. A label may hold the hash without the name.
	label, labelled := pod.Labels[appsv1.ControllerRevisionHashLabelKey]
	if key != "" && (!labelled || hashIn(label) == hashIn(g.Revision)) {
		r.grace, r.patch = &g, patch.Metadata
	}
	return r, nil
}

func hashIn(revision string) string { return revision[strings.LastIndexByte(revision, '-')+1:] }

// readAnnotation decodes the first of keys that the pod has, and returns that key.
func readAnnotation[T state | grace | daemonReport](pod *corev1.Pod, into *T, keys ...string) (string, error) {
	for _, key := range keys {
		text, ok := pod.Annotations[key]
		switch {
		case !ok:
			continue
		case len(text) > record.MaxBytes:
			return key, fmt.Errorf("cannot use annotation %s: it has %d bytes; the limit is %d", key, len(text), record.MaxBytes)
		case !strings.HasPrefix(strings.TrimSpace(text), "{"):
			return key, malformed(key, errors.New("it is not a JSON object"))
		}
		if err := kjson.UnmarshalCaseSensitivePreserveInts([]byte(text), into); err != nil {
			return key, malformed(key, err)
		}
		return key, nil
	}
	return "", nil
}

func malformed(key string, err error) error {
	return fmt.Errorf("cannot use annotation %s: it is malformed: %w", key, err)
}

// pending reports whether Kruise has more to write.
func (r *records) pending() bool {
	return r.grace != nil || len(r.state.NextImages)+len(r.state.NextResources)+len(r.state.NextMetadata) > 0
}
