package litert

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

func svdf(t *temporaries) {
	x, filters, timeWeights := t.In(0), t.In(1).Dim(0), t.In(2)
	t.addWords("activations", inArena, x.Dim(0).Mul(filters))
	if x.Type == graph.Int8 {
		t.addWords("accumulators", inArena, t.Out(0).Elements())
	}
	if isHybrid(t.Node, 1) {
		t.add("quantized input", inArena, x.Elements())
		t.addWords("scales", inArena, x.Dim(0))
		t.addWords("float weights", persistent, timeWeights.Elements())
		t.addWords("offsets", inArena, x.Dim(0))
		t.addWords("row sums", persistent, filters)
	}
}

func simpleRNN(t *temporaries) {
	if !isHybrid(t.Node, 1) {
		return
	}
	state := t.In(4) // batch by units
	t.add("quantized input", inArena, t.In(0).Elements())
	t.add("quantized state", inArena, state.Elements())
	t.addWords("scales", inArena, state.Dim(0))
	t.addWords("accumulators", inArena, state.Elements())
	t.addWords("offsets", inArena, state.Dim(0))
	t.addWords("row sums", persistent, state.Dim(-1).Times(2))
}

// The inputs of an LSTM that size its temporaries.
const (
	lstmInputGateWeights  = 1 // absent if the input and forget gates are coupled
	lstmOutputGateWeights = 4
	lstmProjection        = 16
	lstmOutputState       = 18
	lstmCellState         = 19
)

func sequenceLSTM(t *temporaries) {
	x := t.In(0)
	batch, cells := x.Dim(0), t.In(lstmOutputGateWeights).Dim(0)
	if t.Flag("time_major") {
		batch = x.Dim(1)
	}
	if x.Type == graph.Int8 {
		for _, width := range []int64{2, 2, 2, 2, 1, 4} {
			t.add("gate", inArena, batch.Mul(cells).Times(width))
		}
		return
	}
	gates := int64(4)
	if !t.In(lstmInputGateWeights).Present() {
		gates = 3
	}
	const padding = 16
	t.addWords("gates", inArena, batch.Mul(cells.Times(gates+1).Plus(padding)))
	if !isHybrid(t.Node, lstmOutputGateWeights) {
		return
	}
	t.add("quantized input", inArena, x.Elements())
	t.add("quantized output state", inArena, t.In(lstmOutputState).Elements())
	t.add("quantized cell state", inArena, t.In(lstmCellState).Elements())
	for _, what := range []string{"input scales", "state scales", "product scales", "input offsets", "state offsets"} {
		t.addWords(what, inArena, batch)
	}
	t.addWords("cell weights", inArena, cells)
	t.addWords("accumulators", inArena, batch.Mul(cells))
	sums := dim.Of(2 * gates)
	if t.In(lstmProjection).Present() {
		sums = sums.Add(t.Out(0).Dim(-1).CeilDiv(dim.Max(cells, dim.One)))
	}
	t.addWords("row sums", persistent, sums.Mul(cells))
}
