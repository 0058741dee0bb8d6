package stats

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
)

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
		all[i] = version{Tensor: t, until: r.lastUse(t)}
		if t.Kind == KindActivation && t.Producer < 0 && t.LastReader < 0 {
			continue // fused away: it takes no memory
		}
		key := versionKey{t.Name, seen[t.Name]}
		keys, byKey[key] = append(keys, key), &all[i]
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

// lastUse names the last node that needs a tensor: its last reader, or else the node that writes it.
func (r *Report) lastUse(t Tensor) string {
	step := max(t.LastReader, t.Producer)
	if step < 0 {
		return "the start"
	}
	return cmp.Or(r.Node(step), "step "+strconv.Itoa(step))
}

// life is the number of steps from a tensor's writing to its last use.
func (v *version) life() int { return max(v.LastReader, v.Producer) - v.Producer }

func (v *version) counts() bool { return v != nil && (v.atPeak || v.Kind != KindActivation) }

func (v *version) typeName() string { return v.DType + " " + v.ShapeText() }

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
	rank(changes)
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
	longer := now.life() - old.life()
	switch {
	case old.Kind != now.Kind && now.Kind == KindOutput:
		return "now an output, so it is kept after " + old.until
	case old.Kind != now.Kind:
		return fmt.Sprintf("%s, was %s", now.Kind, old.Kind)
	case old.Bytes != now.Bytes && old.DType != now.DType:
		return fmt.Sprintf("%s, was %s", now.typeName(), old.typeName())
	case old.Bytes != now.Bytes:
		return fmt.Sprintf("%s, was %s", now.ShapeText(), old.ShapeText())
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

// rank puts causes before their effects, and both before changes that cost nothing.
// Within each, the most bytes at stake come first.
func rank(changes []TensorChange) {
	tier := func(c TensorChange) int {
		switch {
		case !c.Counts:
			return 2
		case c.Reason == joinedPeak || c.Reason == leftPeak:
			return 1
		}
		return 0
	}
	var weightsGrowth int64
	for _, c := range changes {
		if c.Kind == KindConstant {
			weightsGrowth += c.Growth()
		}
	}
	stake := func(c TensorChange) int64 {
		bytes := cmp.Or(max(c.Growth(), -c.Growth()), c.NewBytes) // all of it, if only its life changed
		// Weights that were only merged or split explain nothing.
		if c.Kind == KindConstant {
			return min(bytes, max(weightsGrowth, -weightsGrowth))
		}
		return bytes
	}
	slices.SortStableFunc(changes, func(a, b TensorChange) int {
		return cmp.Or(tier(a)-tier(b), cmp.Compare(stake(b), stake(a)))
	})
}
