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
	pinned     int64 // external, and read while loading, but never unmapped
	embedded   int64 // on the heap as the file had them, read or not
	packed     int64 // copies in the layout of a kernel
	rewritten  int64 // made by an optimizer, and not freed in turn
	attributes int64 // trees and the like
	packedMade int64 // of the packed copies, those of constants that an optimizer made
	nodes      int64 // how many the file has

	tables []table

	stored, storedInBodies int64 // inside the model's file
	madeOnHeap             int64 // the packed and rewritten constants that are too small to be mapped by themselves

	// What loading makes and frees again. The heap keeps the smaller blocks.
	rewrittenOnHeap int64
	discarded       int64 // constants on the heap that an optimizer replaced
	unpacked        int64 // originals on the heap that packed copies replaced
	// The larger ones count only at the peak of loading.
	replacedStored, replacedMade int64 // constants that an optimizer replaced: the file's, and an earlier one's
	temporaries                  int64 // of the optimizer that needs the most
	packedByBody                 int64 // the most originals that one body packs of the graph around it
	widened                      int64 // float16 weights, which are all read before any is let go
	largest                      int64 // the largest constant that is copied as it is read or made
	largestPacked                int64 // the largest that is freed once it is packed, or whose packed copy is
	packedBeside                 int64 // the packed copies whose originals stay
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
	inBody  bool               // it belongs to a body
	blocked bool               // it is a filter in the blocked layout
	rows    dim.Expr           // that are gathered from it
	packs   map[graph.Op]int64 // the size of its packed copy for each operator
}

// freedOncePacked reports whether no run needs the original. Only the top graph then lets go of it.
func (u *use) freedOncePacked() bool { return !u.inPlace && u.rows == dim.Zero && !u.inBody }

// A packing stands for the contents of a packed copy. The session keeps one of each.
type packing struct {
	source       *graph.Value
	fold, kernel graph.Op
}

// packingOf returns what a kernel's copy of v holds. Two branches may each fold the same Transpose of one weight.
func packingOf(v *graph.Value, kernel graph.Op) packing {
	if n := v.Producer; pass.Is(n, op.Transpose) && len(v.Shape) == 2 {
		return packing{n.Inputs[0], n.Op, kernel}
	}
	return packing{source: v, kernel: kernel}
}

// holdWeights works out how the session holds each constant, and lists them in the program.
func (s *session) holdWeights() weights {
	p := s.program
	w := weights{nodes: int64(p.Model.SourceNodes), stored: p.Model.AttributeBytes}
	uses := map[*graph.Value]*use{}
	w.packedByBody = s.noteUses(uses, p.Graph, 0)

	packed := map[packing]bool{}
	seen := map[*graph.Weight]bool{}
	for _, v := range p.Values {
		if !pass.IsConstant(v) || uses[v] != nil && uses[v].view {
			continue
		}
		seen[v.Weight] = true
		if uses[v] == nil {
			s.discard(&w, v)
		} else {
			s.hold(&w, v, uses[v], packed)
		}
	}
	s.holdFile(&w, p.Model.Graph, 0, seen, map[*graph.Weight]bool{})
	for n := range p.Graph.AllNodes() {
		w.attributes = sat.Sum(w.attributes, attributeBytes(n))
	}
	p.InPlace = p.InPlace.Plus(p.Model.AttributeBytes)
	return w
}

// holdFile counts the weights inside the model's file, of a graph at some depth and of its bodies.
// held has those that the program holds or has discarded, and counted those that this has met.
func (s *session) holdFile(w *weights, g *graph.Graph, depth int, held, counted map[*graph.Weight]bool) {
	count := func(values []*graph.Value) {
		for v := range pass.Present(values) {
			if v.Weight == nil || counted[v.Weight] || s.isExternal(v) {
				continue
			}
			counted[v.Weight] = true
			size := v.Weight.Bytes
			w.stored = sat.Sum(w.stored, size)
			// A branch that these sizes rule out is loaded all the same.
			if depth > 0 && !held[v.Weight] {
				w.embedded = sat.Sum(w.embedded, size)
			}
			// A body is an attribute of its owner, which keeps a copy of the weights that it lists.
			if v.Weight.Depth > 0 || v.Producer != nil && depth > 0 {
				w.embedded = sat.Sum(w.embedded, size)
				w.storedInBodies = sat.Sum(w.storedInBodies, size)
			}
		}
	}
	count(g.Others)
	for _, n := range g.Nodes {
		count(n.Inputs)
		count(n.Outputs)
		for _, body := range n.Bodies {
			w.nodes += int64(len(body.Nodes))
			s.holdFile(w, &body.Graph, depth+1, held, counted)
		}
	}
}

// noteUses notes how the nodes of g and of its bodies read constants. So many bodies lie around g.
// It returns the most bytes that one of these graphs packs of the graph around it.
func (s *session) noteUses(uses map[*graph.Value]*use, g *graph.Graph, depth int) (mostPacked int64) {
	of := func(v *graph.Value) *use {
		if uses[v] == nil {
			uses[v] = &use{inBody: s.depths.Of(v, depth) > 0}
		}
		return uses[v]
	}
	var packedHere int64
	for _, n := range g.Nodes {
		for i, v := range n.Inputs {
			if !pass.IsConstant(v) {
				continue
			}
			u := of(v)
			u.blocked = u.blocked || n.Op == op.NCHWcConv && i == 1
			// A kernel looks for a constant to pack in its own graph and in the next, and no further.
			inSight := s.depths.Of(v, depth) >= depth-1
			if size := s.packedBytes(n, i); size > 0 && !u.view && inSight {
				if u.packs == nil {
					u.packs = map[graph.Op]int64{}
					if depth > 0 && !u.inBody {
						packedHere = sat.Sum(packedHere, bytesOf(v))
					}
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
		for _, body := range n.Bodies {
			mostPacked = max(mostPacked, s.noteUses(uses, &body.Graph, depth+1))
		}
	}
	for _, v := range g.Outputs {
		of(v).inPlace = true
	}
	return max(mostPacked, packedHere)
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
		return floats(rows, columns.RoundUp(packedColumns)).Peek().Hi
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

// discard counts a constant that no node that runs reads.
func (s *session) discard(w *weights, v *graph.Value) {
	size := bytesOf(v)
	add := func(total *int64) { *total = sat.Sum(*total, size) }
	w.largest = max(w.largest, size)
	switch {
	case v.Weight != nil && v.Type == graph.Float16:
		add(&w.widened)
	case s.isExternal(v):
	case size < s.mapFrom:
		add(&w.discarded)
	case v.Weight != nil:
		add(&w.replacedStored)
	default:
		add(&w.replacedMade)
	}
}

// blockingCopies is how many temporary copies of a filter it takes to put it in the blocked layout.
const blockingCopies = 3

// hold counts a constant that is read. packed has the packed copies that are counted already.
func (s *session) hold(w *weights, v *graph.Value, u *use, packed map[packing]bool) {
	p := s.program
	size, isMapped := bytesOf(v), s.isExternal(v)
	onHeap := !isMapped && size < s.mapFrom
	add := func(total *int64) { *total = sat.Sum(*total, size) }
	made := func(total *int64, key string, bytes int64) {
		*total = sat.Sum(*total, bytes)
		if bytes < s.mapFrom {
			w.madeOnHeap = sat.Sum(w.madeOnHeap, bytes)
		}
		p.Cached = append(p.Cached, target.Cached{Key: strconv.Itoa(v.ID) + key, Size: dim.Of(bytes), Value: v})
	}

	for _, kernel := range slices.Sorted(maps.Keys(u.packs)) {
		contents := packingOf(v, kernel)
		if packed[contents] || u.freedOncePacked() {
			w.largestPacked = max(w.largestPacked, size)
		}
		if packed[contents] {
			continue
		}
		packed[contents] = true
		made(&w.packed, " "+string(kernel), u.packs[kernel])
		if v.Weight == nil {
			add(&w.packedMade)
		}
		if !u.freedOncePacked() {
			add(&w.packedBeside)
		}
	}
	if !isMapped {
		w.largest = max(w.largest, size)
	}
	if v.Weight == nil && !onHeap {
		copies := int64(1)
		if u.blocked {
			copies = blockingCopies
		}
		w.temporaries = max(w.temporaries, sat.Mul(size, copies))
	}

	switch {
	case u.freedOncePacked():
		if onHeap {
			add(&w.unpacked)
		}
		return
	case v.Weight == nil:
		made(&w.rewritten, "", size)
		if onHeap {
			add(&w.rewrittenOnHeap)
		}
		return
	case !isMapped:
		add(&w.embedded)
	case u.packs != nil && u.inBody:
		add(&w.pinned)
	case u.inPlace:
		add(&w.mapped)
	default:
		w.tables = append(w.tables, table{size, u.rows, size / max(v.Shape[0].Peek().Hi, 1)})
	}
	p.InPlace = p.InPlace.Plus(size)
}

// faultBytes is how much of a file Linux maps around a page that is read.
const faultBytes = 64 << 10

// tablePages returns how much of the external tables one request reads, and how much more of them
// is mapped if its rows lie far apart.
func (w *weights) tablePages(b dim.Binding) (read, around int64) {
	for _, t := range w.tables {
		rows := max(b.Range(t.rows).Hi, 0)
		least := min(t.bytes, sat.Mul(rows, t.rowBytes))
		most := min(t.bytes, sat.Mul(rows, t.rowBytes+faultBytes))
		read = sat.Sum(read, least)
		around = sat.Sum(around, most-least)
	}
	return read, around
}

// tableBytes returns the whole size of the external tables.
func (w *weights) tableBytes() (bytes int64) {
	for _, t := range w.tables {
		bytes = sat.Sum(bytes, t.bytes)
	}
	return bytes
}
