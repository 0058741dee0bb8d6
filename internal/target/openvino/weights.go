package openvino

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
	"github.com/memstat/memstat/stats"
)

// cacheWeights sorts the constants that running nodes read. A stored one is used where it lies,
// a computed one goes to the weights cache, and so does the repacked copy of a kernel's weights.
func (p *compiled) cacheWeights(llm bool) {
	w := weigher{compiled: p, counted: map[any]bool{}}
	p.InPlace = p.InPlace.Plus(p.Model.AttributeBytes)
	var packed []target.Cached
	for n := range p.Graph.AllNodes() {
		if n.Constant() {
			continue
		}
		own := transform.Packed(n)
		for _, v := range n.Inputs {
			if slices.Contains(own, v) {
				packed = append(packed, target.Cached{Key: "packed " + strconv.Itoa(v.ID), Size: packedBytes(n, v, llm), Value: v})
			} else {
				w.read(v)
			}
		}
	}
	for _, v := range p.Graph.Outputs {
		w.read(v)
	}
	for _, object := range packed {
		w.pack(object)
	}
	if len(packed) > 0 {
		p.Accuracy.Cache = stats.Estimate
	}
	if size, _ := w.doubled.Const(); size > p.Model.StoredBytes/2 && size > 1<<20 {
		p.Notes = append(p.Notes, "The plugin widens or computes "+bytesize.Format(size)+" of weights, and keeps them beside their repacked copies. "+
			"It would not in an IR saved from float32 with compress_to_fp16.")
	}
}

type weigher struct {
	*compiled
	counted map[any]bool // by what storageOf returns
	doubled dim.Expr     // computed weights that are held beside their repacked copy
}

// packing is a layout of some storage. Values that agree on it share one repacked copy.
type packing struct {
	storage any
	shape   string
	element graph.DType
}

func stored(v *graph.Value) bool {
	return v.Weight != nil && (v.Producer == nil || v.Producer.Op == op.Constant)
}

func storageOf(v *graph.Value) any {
	if stored(v) {
		return v.Weight
	}
	return v
}

func (w *weigher) first(key any) bool {
	seen := w.counted[key]
	w.counted[key] = true
	return !seen
}

// read counts a constant that a node reads as it is.
func (w *weigher) read(v *graph.Value) {
	if v == nil || v.Kind != graph.Constant {
		return
	}
	switch v = transform.Viewed(v); {
	case !w.first(storageOf(v)):
	case stored(v):
		w.InPlace = w.InPlace.Add(dim.Of(v.Weight.Bytes))
	default:
		w.Cached = append(w.Cached, target.Cached{Key: strconv.Itoa(v.ID), Size: v.Bytes(), Value: v})
	}
}

// pack counts the repacked object, and what it is made from. Stored weights stay in their file. Computed
// ones, such as those of a float16 model after widening, stay in memory with the model, once for all sockets.
func (w *weigher) pack(object target.Cached) {
	v := object.Value
	source := transform.PackedFrom(v)
	if w.first(packing{storageOf(source), v.Shape.String(), v.Type}) {
		w.Cached = append(w.Cached, object)
	}
	switch {
	case !w.first(storageOf(source)):
	case stored(source):
		w.originals = w.originals.Add(source.Bytes())
	default:
		w.InPlace, w.doubled = w.InPlace.Add(source.Bytes()), w.doubled.Add(source.Bytes())
	}
}

// packedBytes returns the size of n's weights v once repacked. Weights that
// are compressed to 16 bits are widened then, unless the model is an LLM.
func packedBytes(n *graph.Node, v *graph.Value, llm bool) dim.Expr {
	source, in := transform.PackedFrom(v), n.Input(0)
	switch {
	case in == nil || in.Type != graph.Float32 || !source.Type.IsFloat() || source.Type.Bits() != 16:
		return v.Bytes()
	case llm:
		return source.Bytes()
	}
	return in.Type.Bytes(v.Shape.Elements())
}

// isLLM applies the plugin's test to a graph as read: it has state and an attention operator, and no convolution.
func isLLM(g *graph.Graph) bool {
	var state, attention bool
	for n := range g.AllNodes() {
		if n.Op == op.Conv || n.Op == op.ConvTranspose {
			return false
		}
		state, attention = state || n.Op == op.ReadValue, attention || n.Op == transform.Attention
	}
	return state && attention
}
