package target

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/kuberules"
	"github.com/podupdate/podupdate/internal/outcome"
)

// EffectOfLabel returns what a change of one of the template's labels asks for.
func (o *Options) EffectOfLabel(key string) api.Effect {
	return cmp.Or(o.listedEffect(key), outcome.EffectLive)
}

// EffectOfAnnotation returns what a change of an annotation asks for.
func (o *Options) EffectOfAnnotation(key string) api.Effect {
	return cmp.Or(o.listedEffect(key), o.Keys.Unlisted, outcome.EffectLive)
}

func (o *Options) listedEffect(key string) api.Effect {
	return cmp.Or(kuberules.ListedEffect(o.Keys, key), kuberules.ListedEffect(kuberules.KnownKeys(), key))
}

func validateKeys(k api.Keys) error {
	if !slices.Contains([]api.Effect{"", outcome.EffectLive, outcome.EffectRestart, outcome.EffectRecreate}, k.Unlisted) {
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
