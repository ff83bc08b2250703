package condition

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
)

// A Holder is one party that keeps a readiness gate closed. The gate's condition lists its holders
// in its message, in the form of Kruise's KruisePodReady.
type Holder struct {
	// UserAgent names the controller.
	UserAgent string `json:"userAgent"`
	// Key tells one controller's holds apart. It may be empty.
	Key string `json:"key"`
}

// These keep a list at about 32 KiB. They bind only a new hold, so that a longer list from
// another writer can still be read and released.
const (
	maxHolders     = 64
	maxHolderBytes = 512
)

// Holders returns the holders of a gate, sorted. A gate that has no condition yet has none. It
// fails if the condition was written by something that keeps no list of holders.
func Holders(pod *corev1.Pod, gate corev1.PodConditionType) ([]Holder, error) {
	found := Get(pod, gate)
	if found == nil || found.Message == "" && found.Status == corev1.ConditionTrue {
		return nil, nil
	}
	holders, err := decodeHolders(found.Message)
	if err != nil {
		return nil, fmt.Errorf("condition %q is %.20q, and its message %.80q is not a list of holders: %w", gate, found.Status, found.Message, err)
	}
	slices.SortFunc(holders, Holder.compare)
	return slices.Compact(holders), nil
}

// decodeHolders is strict, because whatever it passed over would be lost by the next write.
func decodeHolders(message string) (holders []Holder, err error) {
	if message == "" {
		return nil, errors.New("whoever closed the gate did not hold it")
	}
	decoder := json.NewDecoder(strings.NewReader(message))
	decoder.DisallowUnknownFields()
	switch err := decoder.Decode(&holders); {
	case err != nil:
		return nil, err
	case holders == nil || strings.TrimSpace(message[decoder.InputOffset():]) != "":
		return nil, errors.New("it is not one JSON array")
	case slices.Contains(holders, Holder{}):
		return nil, errors.New("an entry is empty")
	}
	return holders, nil
}

// heldBy returns the gate's condition for these holders. It has no reason: Kruise would leave one
// standing when it opens the gate.
func heldBy(gate corev1.PodConditionType, holders []Holder) (corev1.PodCondition, error) {
	if len(holders) == 0 {
		return corev1.PodCondition{Type: gate, Status: corev1.ConditionTrue, Message: "[]"}, nil
	}
	message, err := json.Marshal(holders)
	return corev1.PodCondition{Type: gate, Status: corev1.ConditionFalse, Message: string(message)}, err
}

func (h Holder) compare(other Holder) int {
	return cmp.Or(cmp.Compare(h.UserAgent, other.UserAgent), cmp.Compare(h.Key, other.Key))
}

func (h Holder) validate() error {
	switch {
	case h == Holder{}:
		return errors.New("the holder is empty")
	case !utf8.ValidString(h.UserAgent) || !utf8.ValidString(h.Key):
		// JSON would store other text, which no release could match.
		return errors.New("the holder is not valid UTF-8")
	}
	return nil
}

func (h Holder) addTo(holders []Holder) ([]Holder, error) {
	at, held := slices.BinarySearchFunc(holders, h, Holder.compare)
	switch text, err := json.Marshal(h); {
	case held || err != nil:
		return holders, err
	case len(text) > maxHolderBytes:
		return nil, fmt.Errorf("the holder takes %d bytes as JSON; the most is %d", len(text), maxHolderBytes)
	case len(holders) >= maxHolders:
		return nil, fmt.Errorf("the gate has %d holders; the most is %d", len(holders), maxHolders)
	}
	return slices.Insert(holders, at, h), nil
}

func (h Holder) removeFrom(holders []Holder) ([]Holder, error) {
	return slices.DeleteFunc(holders, func(other Holder) bool { return other == h }), nil
}
