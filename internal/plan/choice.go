package plan

import (
	"slices"

	"github.com/podupdate/podupdate/inplace/api"
	"github.com/podupdate/podupdate/internal/target"
)

// followed returns r without the values that may go stale, and one of those that changes, if any.
// A reader that has no others keeps them all, and its choice is to ignore them.
func (r Reader) followed() (rest Reader, ignored *read) {
	isIgnored := func(one read) bool { return one.choice == target.StaleEnvIgnore }
	if !slices.ContainsFunc(r.reads, isIgnored) || r.choice() == target.StaleEnvIgnore {
		return r, nil
	}
	if i := slices.IndexFunc(r.reads, func(one read) bool { return isIgnored(one) && one.changes() }); i >= 0 {
		ignored = &r.reads[i]
	}
	return Reader{r.Container, slices.DeleteFunc(slices.Clone(r.reads), isIgnored)}, ignored
}

// hasSettings relies on that read coming first.
func (r Reader) hasSettings() bool { return len(r.reads) > 0 && r.reads[0].settings }

// choice returns the caller's one choice for all that r reads.
func (r Reader) choice() api.StaleEnv {
	if r.hasSettings() {
		// That restart renews the other values too.
		return target.StaleEnvRestart
	}
	for _, choice := range []api.StaleEnv{target.StaleEnvRecreate, target.StaleEnvRestart, target.StaleEnvAgent} {
		if slices.ContainsFunc(r.reads, func(one read) bool { return one.choice == choice && one.changes() }) {
			return choice
		}
	}
	// The value has been written, and the record does not say which it was. That must not cost the pod.
	for _, choice := range []api.StaleEnv{target.StaleEnvRestart, target.StaleEnvAgent, target.StaleEnvRecreate} {
		if slices.ContainsFunc(r.reads, func(one read) bool { return one.choice == choice }) {
			return choice
		}
	}
	return target.StaleEnvIgnore
}
