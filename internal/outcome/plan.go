package outcome

import "github.com/podupdate/podupdate/inplace/api"

// The verdicts.
const (
	UpToDate api.Verdict = "UpToDate"
	InPlace  api.Verdict = "InPlace"
	Recreate api.Verdict = "Recreate"
	Blocked  api.Verdict = "Blocked"
)

// The effects.
const (
	EffectLive     api.Effect = "Live"
	EffectRestart  api.Effect = "Restart"
	EffectNextRun  api.Effect = "NextRun"
	EffectIgnored  api.Effect = "Ignored"
	EffectRecreate api.Effect = "Recreate"
)

// NeedsNewPod reports whether the plan's target cannot be reached in place.
func NeedsNewPod(p api.Plan) bool { return p.Verdict == Recreate || p.Verdict == Blocked }
