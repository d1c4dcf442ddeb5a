package engine

import (
	"fmt"
	"slices"

	"github.com/skeg-sh/skeg/internal/policy"
	"github.com/skeg-sh/skeg/internal/settings"
	"github.com/skeg-sh/skeg/internal/target"
)

// status is a decision in brief.
func (d *decision) status(rec *record) target.Status {
	s := target.Status{State: d.state, Reason: d.reason, Gate: d.gate, Running: d.running, Candidate: d.candidate}
	if s.Running == "" && len(d.target.Slots) > 0 {
		s.Running = d.target.Slots[0].Ref.Version()
	}
	if d.err != nil {
		s.Error = d.err.Error()
	}
	s.Paused = rec.Pause != nil && (rec.Pause.Until.IsZero() || d.now.Before(rec.Pause.Until))
	for _, sr := range rec.Slots {
		s.LastChecked = latest(s.LastChecked, sr.answered)
	}
	return s
}

// drift warns that a workload is patched behind the back of the release that installed it.
func (e *decider) drift(t *target.Target) string {
	if t.Owner == "" || !t.Settings.Managed || t.Settings.Git.WriteBack != settings.Direct || e.owned(t) {
		return ""
	}
	return fmt.Sprintf("the values of Helm release %s are not changed, so its next upgrade restores the old image: "+
		"add a keel: block to the values, with HELM3_PROVIDER on, to have Skeg upgrade the release", t.Owner.Name())
}

// report is a decision in full. Verdicts are worded only here, as most decisions are never asked about.
func (e *decider) report(d *decision, status target.Status) target.Report {
	r := e.brief(d, status)
	for i, slot := range r.Slots {
		if c := d.choice(slot.Name); c != nil {
			r.Slots[i].Verdicts = c.verdicts()
		}
	}
	return r
}

func (d *decision) choice(key string) *choice {
	if i := slices.IndexFunc(d.choices, func(c *choice) bool { return c.slot.Key() == key }); i >= 0 {
		return d.choices[i]
	}
	return nil
}

func (e *decider) brief(d *decision, status target.Status) target.Report {
	t := d.target
	r := target.Report{ID: t.ID, Status: status, Moves: d.moves, Gates: d.gates, Problems: t.Problems(), Notes: t.Settings.Notes}
	if note := e.drift(t); note != "" {
		r.Notes = append(slices.Clip(r.Notes), settings.Problem{Key: "meta.helm.sh/release-name", Value: t.Owner.Name(), Message: note})
	}
	r.Slots = []target.SlotReport{}
	for _, slot := range t.Tracked() {
		s := target.SlotReport{Name: slot.Key(), Image: slot.Ref.String(), Policy: t.Settings.For(slot.Name).Policy.String()}
		if c := d.choice(slot.Key()); c != nil && c.chosen != nil {
			s.Candidate, s.Digest = c.chosen.tag, c.chosen.digest
		}
		r.Slots = append(r.Slots, s)
	}
	return r
}

// verdicts adds what the registry and the gates said to the policy's verdicts.
func (c *choice) verdicts() []policy.Verdict {
	if c.running == "" {
		return nil
	}
	offered := slices.Concat(c.offered, c.pushed)
	slices.Sort(offered)
	explained := c.policy.Explain(c.running, slices.Compact(offered), c.known)
	byPolicy := make(map[string]string, len(c.options))
	for _, v := range explained {
		if v.Admitted {
			byPolicy[v.Tag] = v.Reason
		}
	}
	verdicts := make([]policy.Verdict, 0, len(explained)+1)
	given := make(map[string]bool, len(c.options))
	for i, o := range c.options {
		if given[o.tag] {
			continue
		}
		given[o.tag] = true
		reason := byPolicy[o.tag]
		switch lost, passedOver := c.lost[o.tag]; {
		case c.chosen != nil && o.tag == c.chosen.tag:
			reason = c.why(reason, i == 0)
		case passedOver:
			reason = lost
		case c.chosen != nil && o.byBuild:
			reason = "built before " + c.chosen.tag
		case c.chosen != nil && i < slices.Index(c.options, c.chosen):
			reason = "next in line: " + c.chosen.tag + " was approved first"
		case c.chosen != nil && (reason == "" || c.chosen.unordered || c.chosen.tag == c.running):
			reason = "an update, but " + c.chosen.tag + " comes first"
		case reason == "":
			reason = "an update that has not been checked yet"
		}
		verdicts = append(verdicts, policy.Verdict{Tag: o.tag, Admitted: true, Reason: reason})
	}
	var refused []policy.Verdict
	for _, v := range explained {
		if lost, ok := c.lost[v.Tag]; ok {
			v.Admitted, v.Reason = false, lost
		}
		if given[v.Tag] {
			continue
		} else if v.Admitted {
			verdicts = append(verdicts, v)
		} else {
			refused = append(refused, v)
		}
	}
	return append(verdicts, refused...)
}

// why gives the reason for the chosen tag.
func (c *choice) why(byPolicy string, best bool) string {
	switch o := c.chosen; {
	case o.believed:
		return "chosen on the word of an authenticated webhook, as Skeg may not read the registry"
	case o.tag == c.running:
		return "chosen: pushed again, with a new digest"
	case o.unordered:
		return "chosen: pushed last, and names give no order"
	case !best:
		return "chosen: the best tag that may go now"
	case o.byBuild:
		return "chosen: the newest build"
	case byPolicy == "":
		return "chosen: the best tag on offer"
	}
	return byPolicy
}
