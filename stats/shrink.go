package stats

import "cmp"

// A Shrink says what a rewritten copy of a model takes, beside its original.
type Shrink struct {
	Header
	Output string `json:"output"` // the copy, or "" if none was written
	Before RAM    `json:"before"`
	// After is that of the best copy that was found, even if it is over the RAMBudget. With none, it is Before.
	After RAM `json:"after"`
	// ExtraWorkPercent is what the copy adds to the arithmetic of one request. It is negative if the copy does less.
	ExtraWorkPercent float64  `json:"extra_work_percent"`
	Changes          []string `json:"changes"`          // what was done, a sentence each; none if no copy saves anything
	Floor            string   `json:"floor,omitempty"`  // what keeps the RAM from falling further
	Advice           []Advice `json:"advice,omitempty"` // settings that help the copy further
	RAMBudget        *Budget  `json:"ram_budget,omitempty"`

	// Original and Copy are the two models' reports, if they were asked for. Only the HTML page shows them.
	Original, Copy *Report `json:"-"`
}

// Saves reports whether a copy was found that lowers the limit.
func (s *Shrink) Saves() bool { return s.After.LimitBytes < s.Before.LimitBytes }

// checkShrink holds a copy to the RAM. Even without a limit, it is refused if it saves nothing.
func (l Limits) checkShrink(s *Shrink) (decisions []Decision) {
	if l.RAM != nil {
		s.RAMBudget = NewBudget(*l.RAM, s.After.LimitBytes)
		decisions = append(decisions, s.DecideOn(&s.After, nil, *l.RAM))
	}
	if !s.Saves() {
		floor := cmp.Or(s.Floor, "The model is as small as memstat can make it.")
		return append([]Decision{no("no copy would lower the limit, so none is written. %s", floor)}, decisions...)
	}
	return decisions
}
