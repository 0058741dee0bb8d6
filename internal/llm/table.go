package llm

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
)

// positionTables gives the input that holds a row for each position, of the
// operators that look positions up themselves.
var positionTables = map[graph.Op]int{
	op.RotaryEmbedding:           1,
	op.MSRotaryEmbedding:         2,
	op.MSGroupQueryAttention:     7,
	op.MSPagedAttention:          8,
	op.MSSparseAttention:         9,
	op.MSEmbedLayerNormalization: 3,
}

// tableLimit returns how many positions the shortest table of positions has, and names it. It is 0 if there is none.
func (f *finder) tableLimit() (limit int64, source string) {
	for n := range f.graph.AllNodes() {
		positions, table := positionsOf(n)
		if positions > 0 && (limit == 0 || positions < limit) {
			limit, source = positions, fmt.Sprintf("the table %q", table.Name)
		}
	}
	return limit, source
}

// positionsOf returns the table that n looks positions up in, if any, and how many positions that covers.
func positionsOf(n *graph.Node) (int64, *graph.Value) {
	if input, looksUp := positionTables[n.Op]; looksUp {
		return tableRows(n.Input(input), 0)
	}
	rows, table := lookupRows(n)
	if rows == 0 {
		return 0, nil
	}
	work := maxTraced
	first, isPosition := firstPosition(n.Input(1), &work)
	if !isPosition {
		return 0, nil
	}
	return rows - first, table
}

// lookupRows returns the table that n picks rows of, by its input 1, and their number. It is 0 for any other node.
func lookupRows(n *graph.Node) (int64, *graph.Value) {
	if n.Op != op.Gather && n.Op != op.MSGatherBlockQuantized {
		return 0, nil
	}
	axis, known := scalar(n.Input(2)) // where an IR has it
	if n.Op != op.Gather || !known {
		axis = graph.Attr(n, "axis", int64(0))
	}
	if axis != 0 {
		return 0, nil
	}
	return tableRows(n.Input(0), 0)
}

// tableRows follows v back to a stored matrix, through what converts, scales or shortens it.
// A table that is chosen by a branch, as a long and a short one may be, counts as the longer.
func tableRows(v *graph.Value, depth int) (int64, *graph.Value) {
	if v == nil || depth > maxChain {
		return 0, nil
	}
	if v.Weight != nil {
		// Old exports of Llama keep the table as [1, 1, positions, width].
		axes := slices.DeleteFunc(slices.Clone(v.Declared), func(a graph.Axis) bool { return a.Size == 1 })
		if len(axes) != 2 {
			return 0, nil
		}
		return axes[0].Size, v
	}
	n := v.Producer
	if n == nil {
		return 0, nil
	}
	switch n.Op {
	case op.Cast, op.Identity, op.Squeeze, op.Slice, op.StridedSlice, op.DequantizeLinear, op.Mul, op.Sub:
		return tableRows(n.Input(0), depth+1)
	case graph.If:
		return longestBranch(n, slices.Index(n.Outputs, v))
	}
	return 0, nil
}

func longestBranch(n *graph.Node, output int) (longest int64, table *graph.Value) {
	for _, b := range n.Bodies {
		if output >= len(b.Outputs) {
			return 0, nil
		}
		// A branch holds its table itself or passes it on, so one step is enough, and nested branches end at once.
		rows, v := tableRows(b.Outputs[output], maxChain-1)
		if rows == 0 {
			return 0, nil
		}
		if rows > longest {
			longest, table = rows, v
		}
	}
	return longest, table
}

// maxTraced is the most values that the search for one lookup's positions visits.
const maxTraced = 64

// firstPosition reports whether v holds the positions of the tokens, and the number that it gives the first.
// OPT, BART and RoBERTa start at 2. Positions that are clamped or put in buckets, as T5's are, need no limit.
func firstPosition(v *graph.Value, work *int) (first int64, isPosition bool) {
	*work--
	if v == nil || v.Weight != nil || *work < 0 {
		return 0, false
	}
	n := v.Producer
	if n == nil {
		return 0, positionsName.MatchString(v.Name)
	}
	switch n.Op {
	case op.Range:
		start, _ := scalar(n.Input(0)) // or else the length of the past
		_, fixed := scalar(n.Input(1))
		return start, !fixed
	case op.CumSum: // of the mask
		return 1, true
	case op.Slice, op.StridedSlice:
		if isStoredCount(n.Input(0)) {
			return 0, true
		}
		return firstPosition(n.Input(0), work)
	case op.Cast, op.Identity, op.Reshape, op.Squeeze, op.Unsqueeze, op.Expand, op.Tile:
		return firstPosition(n.Input(0), work)
	case op.Mul: // by the mask
		if _, scaled := scalar(n.Input(1)); !scaled {
			return firstPosition(n.Input(0), work)
		}
	case op.Where: // which fills in the padding
		if _, filled := scalar(n.Input(1)); filled {
			return firstPosition(n.Input(2), work)
		}
	case op.Add:
		return firstOfSum(n.Input(0), n.Input(1), work)
	case op.Sub:
		if offset, known := scalar(n.Input(1)); known {
			first, isPosition = firstPosition(n.Input(0), work)
			return first - offset, isPosition
		}
	}
	return 0, false
}

// firstOfSum is firstPosition for positions plus an offset, which is a constant or the length of the past.
func firstOfSum(a, b *graph.Value, work *int) (int64, bool) {
	firstA, isA := firstPosition(a, work)
	firstB, isB := firstPosition(b, work)
	offsetA, _ := scalar(a)
	offsetB, _ := scalar(b)
	if isA {
		return firstA + offsetB, !isB
	}
	return firstB + offsetA, isB
}

// isStoredCount reports whether v is a stored list 0, 1, 2 and so on, as BERT's position_ids are.
func isStoredCount(v *graph.Value) bool {
	const largest = 8 << 20
	if v == nil || v.Weight == nil || v.Weight.Bytes > largest || v.Type != graph.Int64 && v.Type != graph.Int32 {
		return false
	}
	x, err := v.Load()
	if err != nil || x.Len() < 2 {
		return false
	}
	last := x.Len() - 1
	return x.Int(0) == 0 && x.Int(last) == int64(last)
}

// scalar returns the value of a stored constant of one element.
func scalar(v *graph.Value) (int64, bool) {
	if v != nil && v.Weight == nil && v.Producer != nil && v.Producer.Op == op.Cast {
		v = v.Producer.Input(0)
	}
	const widest = 8
	if v == nil || v.Weight == nil || v.Weight.Bytes > widest || !v.Type.Numeric() {
		return 0, false
	}
	x, err := v.Load()
	if err != nil || x.Len() != 1 {
		return 0, false
	}
	return x.Int(0), true
}
