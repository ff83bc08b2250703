package record

import (
	"maps"
	"path"

	"github.com/podupdate/podupdate/internal/digest"
)

// ValuesByImage says what a container's env vars would have read under each image that its spec has had
// within one restart. After a rollback it may have started from any of those specs, and only its image
// tells which. Keys and values are digests, and a value is empty if the image went with several.
type ValuesByImage map[string]string

// imageKey leaves out the registry, as [isSameName] does.
func imageKey(image string) string { return digest.Strings(path.Base(image)) }

// with returns a copy that also knows of a spec with this image and these values.
func (v ValuesByImage) with(image, values string) ValuesByImage {
	key, more := imageKey(image), ValuesByImage{}
	if before, known := v[key]; known && before != values {
		values = ""
	}
	maps.Copy(more, v)
	more[key] = values
	return more
}

// noteValues is for a spec that is about to be replaced. It adds only to a list that is complete.
func (r *Restart) noteValues(image, values string) {
	if r != nil && r.Values != nil {
		r.Values = r.Values.with(image, values)
	}
}

// noteValuesAtImage goes with an image that has just been asked for. It begins the list where that can be
// complete: with the first change of a value, or else with the first change of the image.
func (r *Restart) noteValuesAtImage(env *Env, values string) {
	switch {
	case len(r.Earlier) == MaxEarlier:
		// Some image may be forgotten by now.
		r.Values = nil
	case env != nil && env.Changed == Once && env.Values == values && !env.Restarted && !env.Overtaken:
		for _, image := range r.Earlier {
			r.Values = r.Values.with(image, values)
		}
		r.Values = r.Values.with(r.Before, values)
	case env != nil && len(r.Earlier) == 0:
		// A value has changed under the first image.
		r.Values = r.Values.with(r.Before, "")
	default:
		r.noteValues(r.Before, values)
	}
}
