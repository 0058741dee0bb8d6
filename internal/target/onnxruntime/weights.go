package onnxruntime

import (
	"maps"
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
)

// weights is what a session holds of a model's constants, in bytes.
type weights struct {
	mapped     int64 // external, and read in place by every run
	embedded   int64 // on the heap as the file had them, read or not
	packed     int64 // copies in the layout of a kernel
	rewritten  int64 // made by an optimiser, and not packed in turn
	attributes int64 // trees and the like

	tables []table

	// What loading makes and frees again.
	rewrittenOnHeap int64 // the rewritten constants that are too small to be mapped by themselves
	discarded       int64 // constants on the heap that an optimiser replaced
	unpacked        int64 // originals on the heap that packed copies replaced
	widened         int64 // float16 weights, which are all read before any is let go
	largest         int64 // the largest constant that is held twice for a moment
}

// A table is an external weight that is only gathered from, so that a run reads only some of its pages.
type table struct {
	bytes    int64
	rows     dim.Expr // that a run gathers
	rowBytes int64
}

// packedInputs gives the inputs that each kernel packs, if they are constant.
var packedInputs = map[graph.Op][]int{
	op.ConvTranspose: {1}, op.GRU: {1, 2}, op.Gemm: {1}, op.LSTM: {1, 2}, op.MatMul: {1}, op.MatMulInteger: {1},
	op.QLinearConv: {3}, op.QLinearMatMul: {3},

	op.MSAttention: {1}, op.MSDynamicQuantizeLSTM: {1, 2}, op.MSDynamicQuantizeMatMul: {1}, op.MSFusedGemm: {1},
	op.MSFusedMatMul: {1}, op.MSMatMulIntegerToFloat: {1}, op.MSMatMulNBits: {1}, op.MSQAttention: {1}, op.MSQGemm: {3},
	op.MSQLinearConv: {3},
}

// packedColumns is what the columns of a packed matrix are padded to.
const packedColumns = 16

// minExternalBytes is the size from which onnx.save moves a weight out of the model's file.
const minExternalBytes = 1024

// A use is how the nodes that run read one constant.
type use struct {
	view    bool // it is no constant of its own, but a node's view of one
	inPlace bool
	rows    dim.Expr           // that are gathered from it
	packs   map[graph.Op]int64 // the size of its packed copy for each operator
}

// holdWeights works out how the session holds each constant, and lists them in the program.
func (s *session) holdWeights() weights {
	p := s.program
	uses := s.usesOfConstants()
	var w weights
	seen := map[*graph.Weight]bool{}
	for _, v := range p.Values {
		if !pass.IsConstant(v) || uses[v] != nil && uses[v].view {
			continue
		}
		seen[v.Weight] = true
		s.hold(&w, v, uses[v])
	}
	// The branches that these sizes rule out are loaded all the same.
	for _, n := range p.Model.Graph.Nodes {
		for _, body := range n.Bodies {
			for _, v := range body.Values() {
				if v.Weight != nil && !seen[v.Weight] && !s.isExternal(v) {
					seen[v.Weight] = true
					w.embedded = sat.Sum(w.embedded, v.Weight.Bytes)
				}
			}
		}
	}
	for n := range p.Graph.AllNodes() {
		w.attributes = sat.Sum(w.attributes, attributeBytes(n))
	}
	p.InPlace = p.InPlace.Plus(p.Model.AttributeBytes)
	return w
}

func (s *session) usesOfConstants() map[*graph.Value]*use {
	uses := map[*graph.Value]*use{}
	of := func(v *graph.Value) *use {
		if uses[v] == nil {
			uses[v] = &use{}
		}
		return uses[v]
	}
	for n := range s.program.Graph.AllNodes() {
		for i, v := range n.Inputs {
			if !pass.IsConstant(v) {
				continue
			}
			u := of(v)
			if size := s.packedBytes(n, i); size > 0 && !u.view {
				if u.packs == nil {
					u.packs = map[graph.Op]int64{}
				}
				u.packs[n.Op] = size
			} else if rows := gatheredRows(n, i); rows != dim.Zero {
				u.rows = u.rows.Add(rows)
			} else {
				u.inPlace = true
			}
		}
		for v := range pass.Present(n.Outputs) {
			if pass.IsConstant(v) {
				of(v).view = true
			}
		}
	}
	for _, v := range s.program.Graph.Outputs {
		of(v).inPlace = true
	}
	return uses
}

// packedBytes returns the size of the copy that n's kernel makes of a constant input, or 0 if it makes none.
func (s *session) packedBytes(n *graph.Node, input int) int64 {
	v := n.Inputs[input]
	if !s.prepack || !slices.Contains(packedInputs[n.Op], input) || !pass.IsInitializer(v) {
		return 0
	}
	size := bytesOf(v)
	switch n.Op {
	case op.MatMul, op.Gemm, op.MSFusedMatMul, op.MSFusedGemm:
		if len(v.Shape) != 2 || v.Type != graph.Float32 {
			return 0
		}
		rows, columns := v.Shape[0], v.Shape[1]
		if graph.Attr(n, "transB", int64(0)) != 0 {
			rows, columns = columns, rows
		}
		return floats(rows, columns.CeilDiv(dim.Of(packedColumns)).Times(packedColumns)).Peek().Hi
	case op.MSMatMulNBits:
		blockBytes := graph.Attr(n, "block_size", int64(defaultBlockSize)) * graph.Attr(n, "bits", int64(4)) / 8
		if graph.Attr(n, "accuracy_level", int64(0)) == int8Accuracy && blockBytes >= blockFactorBytes {
			return sat.Sum(size, size/blockBytes*blockFactorBytes)
		}
	}
	return size
}

// gatheredRows returns how many rows n takes from an input that is a table, or else 0.
func gatheredRows(n *graph.Node, input int) dim.Expr {
	var indices *graph.Value
	if pass.Is(n, op.Gather, op.MSGatherBlockQuantized) && input == 0 && graph.Attr(n, "axis", int64(0)) == 0 {
		indices = n.Input(1)
	} else if n.Op == op.MSEmbedLayerNormalization && input == 2 {
		indices = n.Input(0)
	}
	if indices == nil || len(n.Inputs[input].Shape) == 0 {
		return dim.Zero
	}
	return indices.Shape.Elements()
}

// bytesOf returns the size of a constant, which no request changes.
func bytesOf(v *graph.Value) int64 {
	if v.Weight != nil {
		return v.Weight.Bytes
	}
	return max(v.Bytes().Peek().Hi, 0)
}

func (s *session) isExternal(v *graph.Value) bool {
	if v.Weight == nil || s.moveWeightsTo == embedded {
		return false
	}
	return v.Weight.External || s.moveWeightsTo == external && v.Weight.Bytes >= minExternalBytes
}

// hold counts one constant. Its use is nil if no node that runs reads it.
func (s *session) hold(w *weights, v *graph.Value, u *use) {
	p := s.program
	size, isMapped := bytesOf(v), s.isExternal(v)
	add := func(total *int64) { *total = sat.Sum(*total, size) }
	cache := func(key string, bytes int64) {
		p.Cached = append(p.Cached, target.Cached{Key: strconv.Itoa(v.ID) + key, Size: dim.Of(bytes), Value: v})
	}
	if !isMapped || u == nil || u.packs != nil {
		w.largest = max(w.largest, size)
	}
	if u == nil {
		if v.Weight != nil && v.Type == graph.Float16 {
			add(&w.widened)
		} else if !isMapped && size < highestThreshold {
			add(&w.discarded)
		}
		return
	}

	for _, operator := range slices.Sorted(maps.Keys(u.packs)) {
		w.packed = sat.Sum(w.packed, u.packs[operator])
		cache(" "+string(operator), u.packs[operator])
	}
	if !u.inPlace && u.rows == dim.Zero {
		if !isMapped && size < highestThreshold {
			add(&w.unpacked)
		}
		return // the original is freed, or unmapped
	}
	switch {
	case v.Weight == nil:
		add(&w.rewritten)
		if size < highestThreshold {
			add(&w.rewrittenOnHeap)
		}
		cache("", size)
		return
	case !isMapped:
		add(&w.embedded)
	case u.inPlace:
		add(&w.mapped)
	default:
		w.tables = append(w.tables, table{size, u.rows, size / max(v.Shape[0].Peek().Hi, 1)})
	}
	p.InPlace = p.InPlace.Plus(size)
}
