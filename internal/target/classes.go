package target

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/podupdate/podupdate/internal/kuberules"
)

// Keys is the engine's form of inplace.Keys.
type Keys struct {
	kuberules.KeyClasses
	Unlisted kuberules.KeyClass
}

// Accept is the engine's form of inplace.Accept.
type Accept struct{ InitNotRun, VolumeSize bool }

// OfLabel returns the class of one of the template's labels.
func (k *Keys) OfLabel(key string) kuberules.KeyClass {
	return cmp.Or(k.listed(key), kuberules.LiveKey)
}

// OfAnnotation returns the class of an annotation.
func (k *Keys) OfAnnotation(key string) kuberules.KeyClass {
	return cmp.Or(k.listed(key), k.Unlisted, kuberules.LiveKey)
}

func (k *Keys) listed(key string) kuberules.KeyClass {
	return cmp.Or(k.Of(key), kuberules.KnownKeys().Of(key))
}

func (k Keys) clone() Keys {
	k.Live, k.Restart, k.Recreate = slices.Clone(k.Live), slices.Clone(k.Restart), slices.Clone(k.Recreate)
	return k
}

func (k *Keys) validate() error {
	if !slices.Contains([]kuberules.KeyClass{"", kuberules.LiveKey, kuberules.RestartKey, kuberules.RecreateKey}, k.Unlisted) {
		return fmt.Errorf("Keys.Unlisted %q is none of Live, Restart and Recreate", k.Unlisted)
	}
	for _, pattern := range slices.Concat(k.Live, k.Restart, k.Recreate) {
		// A list that was not split would match nothing, and its keys would get another class unnoticed.
		if pattern == "" || strings.ContainsFunc(pattern, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
			return fmt.Errorf("the key pattern %q is empty, or has a comma or a space", pattern)
		}
	}
	return nil
}
