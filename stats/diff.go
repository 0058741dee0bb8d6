package stats

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
)

// A Diff says how memory changed between two reports, and which tensors are responsible.
type Diff struct {
	Header
	Old     Header         `json:"old"`
	New     Header         `json:"new"`
	Total   Change         `json:"total"`
	Figures []Change       `json:"figures"`          // the total's parts, then other figures that both reports have
	Tensors []TensorChange `json:"tensors"`          // the most telling first
	Budget  *Budget        `json:"budget,omitempty"` // on the new total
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
	d := &Diff{Header: Header{Model: after.Model, Dims: after.Dims}, Old: before.Header, New: after.Header, Tensors: []TensorChange{}}
	if (before.Activations == nil) != (after.Activations == nil) {
		d.Notes = append(d.Notes, "One side is a dump, so both totals cover only the managers, scratchpads and weights caches.")
		before, after = before.recordsOnly(), after.recordsOnly()
	} else if before.Target != after.Target {
		d.Notes = append(d.Notes, fmt.Sprintf("The targets differ: %s and %s.", cmp.Or(before.Target, "none"), cmp.Or(after.Target, "none")))
	}
	d.Total = Change{"total", before.TotalBytes, after.TotalBytes, max(before.TotalAccuracy, after.TotalAccuracy)}
	old := before.figures()
	for _, f := range after.figures() {
		if i := slices.IndexFunc(old, func(o Figure) bool { return o.Name == f.Name }); i >= 0 {
			d.Figures = append(d.Figures, Change{f.Name, old[i].Bytes, f.Bytes, max(old[i].Accuracy, f.Accuracy)})
		}
	}
	if len(before.Tensors) > 0 && len(after.Tensors) > 0 {
		d.Tensors = compareTensors(before, after)
	}
	return d
}

// LimitGrowth allows the total to grow by so many bytes, and reports whether it kept to that.
func (d *Diff) LimitGrowth(bytes int64) bool {
	allowed := d.Total.OldBytes + min(bytes, math.MaxInt64-d.Total.OldBytes)
	d.Budget = &Budget{AllowedBytes: allowed, ExcessBytes: max(0, d.Total.NewBytes-allowed)}
	return d.Budget.ExcessBytes == 0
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
	a := r.Activations
	if a == nil {
		return append(figures, r.managerTotals()...)
	}
	figures = append(figures, Figure{"lower bound", a.LowerBoundBytes, a.Accuracy}, Figure{"best plan", a.BestBytes, a.Accuracy})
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

// A version is a tensor as one report has it.
type version struct {
	Tensor
	atPeak bool
	until  string // the last reader
}

// versionKey tells tensors of one name apart by their order.
type versionKey struct {
	name string
	nth  int
}

func (r *Report) versions() (keys []versionKey, byKey map[versionKey]*version) {
	all := make([]version, len(r.Tensors))
	byKey = make(map[versionKey]*version, len(all))
	seen := make(map[string]int, len(all))
	for i, t := range r.Tensors {
		all[i] = version{Tensor: t, until: cmp.Or(r.Node(t.LastReader), "step "+strconv.Itoa(t.LastReader))}
		keys = append(keys, versionKey{t.Name, seen[t.Name]})
		byKey[keys[i]] = &all[i]
		seen[t.Name]++
	}
	if r.Peak != nil {
		for _, l := range r.Peak.Live {
			if l.Tensor >= 0 {
				all[l.Tensor].atPeak = true
			}
		}
	}
	return keys, byKey
}

func (v *version) counts() bool { return v != nil && (v.atPeak || v.Kind != KindActivation) }

func (v *version) typeName() string { return fmt.Sprint(v.DType, v.Shape) }

func compareTensors(before, after *Report) []TensorChange {
	oldKeys, olds := before.versions()
	newKeys, news := after.versions()

	// Exporters number their tensors afresh, so a lost and a new tensor of one type are taken for the same.
	signature := func(v *version) string { return fmt.Sprint(v.Kind, v.typeName(), v.Bytes, v.atPeak) }
	lost := map[string]int{}
	for _, key := range oldKeys {
		if news[key] == nil {
			lost[signature(olds[key])]++
		}
	}
	changes := []TensorChange{}
	for _, key := range newKeys {
		if old, now := olds[key], news[key]; old == nil && lost[signature(now)] > 0 {
			lost[signature(now)]--
		} else if reason := explain(old, now); reason != "" {
			changes = append(changes, newChange(old, now, reason))
		}
	}
	for _, key := range oldKeys {
		if old := olds[key]; news[key] == nil && lost[signature(old)] > 0 {
			lost[signature(old)]--
			changes = append(changes, newChange(old, nil, "removed"))
		}
	}
	slices.SortStableFunc(changes, func(a, b TensorChange) int { return cmp.Or(a.tier()-b.tier(), cmp.Compare(b.weight(), a.weight())) })
	return changes
}

const (
	joinedPeak = "unchanged, but now at the peak"
	leftPeak   = "unchanged, but no longer at the peak"
)

// explain says how a tensor differs from its old version, which may be nil. It is empty if it does not.
func explain(old, now *version) string {
	if old == nil {
		return "new " + string(now.Kind)
	}
	longer := (now.LastReader - now.Producer) - (old.LastReader - old.Producer)
	switch {
	case old.Kind != now.Kind && now.Kind == KindOutput:
		return "now an output, so it is kept after " + old.until
	case old.Kind != now.Kind:
		return fmt.Sprintf("%s, was %s", now.Kind, old.Kind)
	case old.Bytes != now.Bytes && old.typeName() != now.typeName():
		return fmt.Sprintf("%s, was %s", now.typeName(), old.typeName())
	case old.Bytes != now.Bytes:
		return "resized"
	case now.Kind == KindConstant:
		return ""
	case old.until != now.until && longer > 0:
		return fmt.Sprintf("lives longer: until %s, was %s", now.until, old.until)
	case old.until != now.until && longer < 0:
		return fmt.Sprintf("freed sooner: after %s, was %s", now.until, old.until)
	case now.atPeak && !old.atPeak:
		return joinedPeak
	case old.atPeak && !now.atPeak:
		return leftPeak
	}
	return ""
}

func newChange(old, now *version, reason string) TensorChange {
	v := cmp.Or(now, old)
	c := TensorChange{Change: Change{Name: v.Name}, Kind: v.Kind, Reason: reason, Counts: old.counts() || now.counts()}
	if old != nil {
		c.OldBytes = old.Bytes
	}
	if now != nil {
		c.NewBytes = now.Bytes
	}
	if !v.Exact {
		c.Accuracy = UpperBound
	}
	return c
}

// tier puts causes before their effects, and both before changes that cost nothing.
func (c TensorChange) tier() int {
	switch {
	case !c.Counts:
		return 2
	case c.Reason == joinedPeak || c.Reason == leftPeak:
		return 1
	}
	return 0
}

// weight is the bytes at stake: the change in size, or the whole tensor if only its life changed.
func (c TensorChange) weight() int64 { return cmp.Or(max(c.Growth(), -c.Growth()), c.NewBytes) }
