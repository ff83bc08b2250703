package simulation

import "testing"

// Each of these turns up once in thousands of sequences, so a short run would miss it. A change to
// generate gives the seeds other meanings: find new ones by taking the rule out in a long run.
func TestRareSequences(t *testing.T) {
	for name, seed := range map[string]uint64{
		"a raise that leaves the container unable to start is rolled back":        34564,
		"a resize that was never sent casts no doubt on an env value":             35851,
		"a size that a restarting container reads waits for the new container":    36007,
		"a label that a restarting container mounts waits for the new container":  51610,
		"a sandbox dies just before a label goes back":                            43773,
		"a container crashes just before a label goes back":                       54370,
		"a container starts from the second of four specs, with the last's image": 53355,
		"the other owner's pre-pull keeps failing behind the closed gate":         48607,
		"a leader with the right time takes over in a grace period":               54318,
		"a raise restarts the container into a back-off":                          76106,
		"a dropped label casts no doubt on an env value":                          78122,
		"an agent's restart follows one that has to be proven":                    92915,
		"a label goes back just after the agent's restart":                        103002,
		"a restarting raise follows an image that has arrived, but is not ready":  1815,
		"a resize is called off while the new image has yet to start":             22877,
		"a recorded resize is sent although another is unfinished":                3048,
		"a raise replaces a resize that the node has no room for":                 3410,
		"another container's trouble casts no doubt on a raise":                   6432,
		"a label changes again after a rollback that overtook its restart":        9834,
		"a paused kubelet shows no room for a resize that was replaced":           10200,
		"a rollback overtakes the restart of a container that is down":            131882,
		"a resize that is in progress is not replaced":                            133592,
		"a recorded raise is sent although recording it began a restart":          137306,
		"a raise replaces the resize that has frozen the status":                  139475,
		"a sandbox dies just as a raise restarts its container":                   145114,
		"a container fails within a second, just as its limit rises":              158337,
		"a label changes under a new container that has yet to stay up":           12168,
		"a mistyped tag keeps its reason beside doubt about an env value":         19001,
		"a resize is undone just as a new image arrives":                          197629,
		"another name for the same content crashes ahead of a rollback":           121689,
	} {
		t.Run(name, func(t *testing.T) { try(t, seed) })
	}
}
