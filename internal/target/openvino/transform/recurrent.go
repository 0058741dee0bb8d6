package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A sequence is a recurrent layer as OpenVINO has it, with the batch first.
type sequence struct {
	x          *graph.Value   // [batch, steps, features]
	states     []*graph.Value // [batch, directions, hidden]; only those that are not constant
	weights    []*graph.Value // with the directions first
	lengths    *graph.Value   // of each sequence in the batch; nil if the model leaves them out
	directions int64
	hidden     dim.Expr
}

// timeFirstSequence handles ONNX's layers, which OpenVINO transposes on the way in and out.
func (b *builder) timeFirstSequence() {
	n := b.Source
	hasWeights := n.Input(1) != nil && n.Input(2) != nil && len(n.Inputs[2].Shape) == 3
	if len(n.Inputs[0].Shape) != 3 || !hasWeights || graph.Attr(n, "layout", int64(0)) != 0 {
		return
	}
	s, ok := sequenceWith(n.Inputs[1], n.Inputs[2], n.Input(3))
	if !ok {
		return
	}
	s.x = b.Transpose(n.Inputs[0], 1, 0, 2)
	for state := range pass.Present([]*graph.Value{n.Input(5), n.Input(6)}) {
		if len(state.Shape) == 3 && !pass.IsConstant(state) {
			s.states = append(s.states, b.Transpose(state, 1, 0, 2))
		}
	}
	if n.Input(5) == nil && !s.x.Shape.Static() {
		s.states = b.zeroStates(s)
	}
	for i, joined := range b.recur(s, true) {
		if joined == nil {
			continue
		}
		if i == 0 {
			b.Transpose(joined, 2, 1, 0, 3)
		} else {
			b.Transpose(joined, 1, 0, 2)
		}
		b.FinishAs(n.Outputs[i])
	}
}

// zeroStates returns the initial states of a layer that the model gives none.
func (b *builder) zeroStates(s sequence) []*graph.Value {
	zeros := b.Value("zeros", s.x.Type, dim.Shape{s.x.Shape[0], dim.Of(s.directions), s.hidden})
	b.Sized(b.Into(zeros, op.Expand, nil, b.Number(s.x.Type, 0, 0), b.ShapeOf(s.x)))
	if b.Source.Op == op.LSTM {
		return []*graph.Value{zeros, zeros}
	}
	return []*graph.Value{zeros}
}

// batchFirstSequence handles the layers of an IR. After the states come the lengths, and then the weights.
func (b *builder) batchFirstSequence() {
	n := b.Source
	states := 1
	if n.Op == op.LSTMSequence {
		states = 2
	}
	if len(n.Inputs) < states+5 || slices.Contains(n.Inputs, nil) || len(n.Inputs[0].Shape) != 3 {
		return
	}
	weights := n.Inputs[states+2:]
	s, ok := sequenceWith(weights[0], weights[1], weights[2])
	if !ok {
		return
	}
	s.x = n.Inputs[0]
	for _, state := range n.Inputs[1 : 1+states] {
		if len(state.Shape) == 3 && !pass.IsConstant(state) {
			s.states = append(s.states, state)
		}
	}
	s.lengths = n.Inputs[states+1]
	for i, joined := range b.recur(s, s.directions > 1) {
		if joined != nil {
			b.Into(n.Outputs[i], op.Identity, nil, joined)
		}
	}
}

// sequenceWith returns the layer that has these weights, if they are constants of one or two directions.
func sequenceWith(input, recurrent, bias *graph.Value) (s sequence, ok bool) {
	s.weights = slices.Collect(pass.Present([]*graph.Value{input, recurrent, bias}))
	scalar := func(v *graph.Value) bool { return len(v.Shape) == 0 }
	if !pass.AllConstant(s.weights) || len(recurrent.Shape) != 3 || slices.ContainsFunc(s.weights, scalar) {
		return s, false
	}
	s.directions, _ = recurrent.Shape[0].Const()
	s.hidden = recurrent.Shape[2]
	return s, s.directions == 1 || s.directions == 2
}

// recur adds a node for each direction. It returns the source's outputs with the directions
// joined, or nil for one that nothing reads. With rearranged, each node gets weights of its own.
func (b *builder) recur(s sequence, rearranged bool) []*graph.Value {
	batch, steps := s.x.Shape[0], s.x.Shape[1]
	// The kernel has the steps first. With a fixed batch of one, that moves no bytes.
	timeFirst := func(v *graph.Value) *graph.Value {
		if batch == dim.One {
			return v
		}
		return b.copy(v)
	}
	x := timeFirst(s.x)

	states := make([][]*graph.Value, s.directions)
	for _, state := range s.states {
		pieces := []*graph.Value{state}
		if s.directions == 2 {
			pieces = b.Split(state, 1, dim.One, dim.One)
		}
		for direction, piece := range pieces {
			states[direction] = append(states[direction], piece)
		}
	}
	lengths := s.lengths
	if lengths == nil && !s.x.Shape.Static() {
		lengths = b.Sized(b.Into(b.Value("lengths", graph.Int32, dim.Shape{batch}), op.Expand, nil, b.ShapeOf(s.x)))
	}

	results := make([][]*graph.Value, min(len(b.Source.Outputs), 3))
	for direction := range s.directions {
		inputs := slices.Concat([]*graph.Value{x}, states[direction])
		if lengths != nil {
			inputs = append(inputs, lengths)
		}
		for _, w := range s.weights {
			if rearranged {
				w = b.Folded(w.Shape.With(0, dim.One), op.Gather, w)
			}
			inputs = append(inputs, w)
		}
		all := b.outline(b.Value("steps", x.Type, dim.Shape{batch, dim.One, steps, s.hidden}), inputs...)
		layer := all.Producer
		for i := 1; i < len(results); i++ {
			last := b.Value("state", x.Type, dim.Shape{batch, dim.One, s.hidden})
			last.Producer = layer
			layer.Outputs = append(layer.Outputs, last)
			results[i] = append(results[i], last)
		}
		if b.wanted(0) != nil {
			results[0] = append(results[0], timeFirst(all))
		}
	}

	joined := make([]*graph.Value, len(results))
	for i, pieces := range results {
		if b.wanted(i) != nil {
			shape := pieces[0].Shape.With(1, dim.Of(s.directions))
			joined[i] = b.Shaped(shape, op.Concat, graph.Attrs{"axis": int64(1)}, pieces...)
		}
	}
	return joined
}

// IsRecurrent reports whether n runs a recurrent layer over a whole sequence.
func IsRecurrent(n *graph.Node) bool {
	return pass.Is(n, op.LSTM, op.GRU, op.RNN, op.LSTMSequence, op.GRUSequence, op.RNNSequence)
}

// recurrentWeights returns the two matrices of a recurrent layer, which are constants of three axes.
// Initial states may be such constants too: they come after the matrices in ONNX, and before them in an IR.
func recurrentWeights(n *graph.Node) []*graph.Value {
	var found []*graph.Value
	for _, v := range n.Inputs {
		if pass.IsConstant(v) && len(v.Shape) == 3 {
			found = append(found, v)
		}
	}
	if pass.Is(n, op.LSTM, op.GRU, op.RNN) {
		return found[:min(len(found), 2)]
	}
	return found[max(len(found)-2, 0):]
}
