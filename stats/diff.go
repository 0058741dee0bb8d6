package stats

import (
	"cmp"
	"fmt"
	"slices"
)

// A Diff says how memory changed between two reports, and which tensors are responsible.
type Diff struct {
	Header
	Old       Header         `json:"old"`
	New       Header         `json:"new"`
	Options   []OptionChange `json:"options,omitempty"` // that differ
	RAM       *Change        `json:"ram,omitempty"`     // if both reports have one
	Total     Change         `json:"total"`
	Figures   []Change       `json:"figures"`              // the total's parts, then others that both have
	Tensors   []TensorChange `json:"tensors"`              // the most telling first
	Budget    *Budget        `json:"budget,omitempty"`     // on the new total
	RAMBudget *Budget        `json:"ram_budget,omitempty"` // on the new RAM

	// CodeSavedBytes is how much of the RAM's change is only a lower estimate of [LibraryCode]. It offsets no growth.
	CodeSavedBytes int64 `json:"code_saved_bytes,omitzero"`

	Loads      *bool    `json:"loads,omitempty"`       // of the new model
	NotCounted []string `json:"not_counted,omitempty"` // what the RAM of either side leaves out
}

// A Change is one figure in two reports.
type Change struct {
	Name     string   `json:"name"`
	OldBytes int64    `json:"old_bytes"`
	NewBytes int64    `json:"new_bytes"`
	Accuracy Accuracy `json:"accuracy"`
}

// Growth is the new size less the old.
func (c Change) Growth() int64 { return c.NewBytes - c.OldBytes }

// A TensorChange is a tensor that differs. Its size is 0 in a report that lacks it.
type TensorChange struct {
	Change
	Kind   Kind   `json:"kind"`
	Reason string `json:"reason"`
	Counts bool   `json:"counts"` // it is at either peak, or is a weight, state, input or output
}

// Compare compares two reports. If one has only the managers' records, as a
// dump has, the totals cover only what such records hold.
func Compare(before, after *Report) *Diff {
	d := &Diff{Old: before.Header, New: after.Header, Tensors: []TensorChange{}}
	d.Header = Header{Model: after.Model, Dims: after.Dims, Rejection: after.Rejection}
	d.Loads = after.Loads
	for _, r := range []*Report{before, after} {
		if r.RAM != nil {
			d.NotCounted = slices.Compact(slices.Sorted(slices.Values(slices.Concat(d.NotCounted, r.RAM.NotCounted))))
		}
	}
	d.Options = compareOptions(before, after)
	if before.RAM != nil && after.RAM != nil {
		d.RAM = &Change{"RAM", before.RAM.Bytes, after.RAM.Bytes, max(before.RAM.Accuracy, after.RAM.Accuracy)}
		if before.Target == after.Target {
			d.CodeSavedBytes = codeSaved(before.RAM, after.RAM)
		}
	}
	for _, warning := range after.Warnings {
		d.Warn(warning)
	}
	if before.IsDump() != after.IsDump() {
		const note = "One side is a dump, so both totals cover only the managers, scratchpads and weights caches."
		d.Notes = append(d.Notes, note)
		before, after = before.recordsOnly(), after.recordsOnly()
	} else if before.Target != after.Target {
		old, now := cmp.Or(before.Target, "none"), cmp.Or(after.Target, "none")
		d.Notes = append(d.Notes, fmt.Sprintf("The targets differ: %s and %s.", old, now))
	}
	d.Total = Change{"total", before.TotalBytes, after.TotalBytes, max(before.TotalAccuracy, after.TotalAccuracy)}
	olds := map[string]Figure{}
	for _, f := range before.figures() {
		olds[f.Name] = f
	}
	for _, f := range after.figures() {
		if old, ok := olds[f.Name]; ok {
			d.Figures = append(d.Figures, Change{f.Name, old.Bytes, f.Bytes, max(old.Accuracy, f.Accuracy)})
		}
	}
	switch {
	case len(before.Tensors) == 0 || len(after.Tensors) == 0:
	case before.IsBaseline || after.IsBaseline:
		d.Tensors = compareBaselines(before, after)
	default:
		d.Tensors = compareTensors(before, after)
	}
	return d
}

// codeSaved returns how much lower the old peak would be with the new model's library code.
// That estimate goes by the number of kernels, and is too rough to tell which of two models touches more pages.
func codeSaved(before, after *RAM) int64 {
	fall := before.part(LibraryCode) - after.part(LibraryCode)
	// No kernel has run at the peak while loading, so less of their code cannot lower that one.
	return max(min(fall, before.Bytes-before.LoadBytes), 0)
}

func (r *RAM) part(name string) int64 {
	if at := slices.IndexFunc(r.Parts, func(f Figure) bool { return f.Name == name }); at >= 0 {
		return r.Parts[at].Bytes
	}
	return 0
}

func (r *Report) recordsOnly() *Report {
	records := FromRecords(r.Header, r.Streams, r.WeightsCache)
	for i := range records.Parts {
		if at := slices.IndexFunc(r.Parts, func(f Figure) bool { return f.Name == records.Parts[i].Name }); at >= 0 {
			records.Parts[i].Accuracy = r.Parts[at].Accuracy
		}
	}
	records.TotalAccuracy = r.TotalAccuracy
	return records
}

// figures lists what is worth comparing.
func (r *Report) figures() []Figure {
	figures := slices.Concat(r.Parts, r.Extras)
	if r.FileBytes != nil {
		figures = append(figures, Figure{"file", *r.FileBytes, Exact})
	}
	a := r.Activations
	if a == nil {
		return append(figures, r.managerTotals()...)
	}
	figures = append(figures, Figure{"lower bound", a.LowerBoundBytes, a.Accuracy})
	figures = append(figures, Figure{"best plan", a.BestBytes, a.Accuracy})
	if r.KVCache != nil {
		figures = append(figures, Figure{"KV cache", r.KVCache.Bytes, a.Accuracy})
	}
	return figures
}

// managerTotals adds up each type of manager over the streams.
func (r *Report) managerTotals() (totals []Figure) {
	index := map[string]int{}
	for m := range managers(r.Streams) {
		at, ok := index[m.Name]
		if !ok {
			at, index[m.Name] = len(totals), len(totals)
			totals = append(totals, Figure{Name: m.Name})
		}
		totals[at].Bytes = addUnsigned(totals[at].Bytes, m.held())
	}
	return totals
}
