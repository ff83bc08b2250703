package record

import (
	"cmp"
	"encoding/json"
)

// older has the fields of versions 1 and 2 that version 3 lacks, and that still matter.
type older struct {
	Containers map[string]struct {
		Restart struct {
			LastID         string
			Earlier        []string
			Agent, Foreign bool
		}
		Env struct{ Overtaken bool }
	}
	Drain struct{ Unsure bool }
}

// upgrade brings a record of version 1 or 2 up to date. It has been decoded from text as far as version 3
// has its fields. Every proof starts over, and a doubt is taken at its worst.
func (p *Progress) upgrade(text string) error {
	var was older
	if err := json.Unmarshal([]byte(text), &was); err != nil {
		return corrupt("%w", err)
	}
	restarting := false
	for name, c := range p.Containers {
		old := was.Containers[name]
		if c.Env != nil && old.Env.Overtaken && !c.Env.Restarted {
			c.Env.Values = ""
		}
		r := c.Restart
		if r == nil {
			continue
		}
		restarting, r.ContainerID = restarting || !old.Restart.Foreign, cmp.Or(old.Restart.LastID, r.ContainerID)
		if len(old.Restart.Earlier) > 0 {
			r.Writes, r.Before = max(r.Writes, 2), cmp.Or(r.Before, UnknownImage)
		}
		// Where a value has changed, the note on it says whether a write was overtaken.
		r.Overtaken = old.Env.Overtaken || c.Env == nil && len(old.Restart.Earlier) > 0
		if old.Restart.Agent {
			r.By = Agent
		} else if old.Restart.Foreign {
			r.By = Stranger
		}
	}
	switch {
	case p.Drain == nil:
	case was.Drain.Unsure && !restarting && p.SettleMillis > 0:
		p.Drain.Until = nil
	case restarting && p.Drain.Until == nil:
		// A drain that has led to a restart is over.
		p.Drain.Until = p.Since
	}
	return nil
}
