package openvino

import (
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
)

// cacheWeights sorts the constants that running nodes read. A stored one is used where it lies,
// a computed one goes to the weights cache, and so does the repacked copy of a kernel's weights.
func (c *compiled) cacheWeights() {
	w := weigher{compiled: c, llm: isLLM(c.Model), counted: map[any]bool{}}
	c.shaped.relaid = relaidWeights{index: map[dense]int{}, convolutions: map[dim.Expr]int64{}}
	type repacking struct {
		reader  *graph.Node
		weights *graph.Value
	}
	var repacked []repacking
	quantized := transform.QuantizesActivations(c.Graph)
	for n := range c.Graph.AllNodes() {
		if n.Constant() {
			continue
		}
		own := transform.Packed(n)
		for _, v := range n.Inputs {
			if slices.Contains(own, v) {
				repacked = append(repacked, repacking{n, v})
			} else {
				w.read(v)
			}
		}
		if table := transform.TableScaledByRow(n); table != nil && quantized {
			w.expand(table)
		}
	}
	for _, v := range c.Graph.Outputs {
		w.read(v)
	}
	for _, r := range repacked {
		w.pack(r.reader, r.weights)
	}
	c.InPlace = c.InPlace.Plus(c.Model.AttributeBytes)
	c.storedInPlace += c.Model.AttributeBytes
	w.noteCopies()
}

// A weigher counts each constant once.
type weigher struct {
	*compiled
	llm     bool
	counted map[any]bool // by what storageOf returns, and by packing
	widened dim.Expr     // computed weights that are held beside their repacked copies
	integer bool         // some of them are a MatMulInteger's
}

// packing is a layout of some storage. Values that agree on it share one repacked copy.
type packing struct {
	storage any
	shape   string
	element graph.DType
}

// stored reports whether v lies in the model's file.
func stored(v *graph.Value) bool {
	return v.Weight != nil && (v.Producer == nil || v.Producer.Op == op.Constant)
}

func storageOf(v *graph.Value) any {
	if stored(v) {
		return v.Weight
	}
	return v
}

// first reports whether this is the first time that key is counted.
func (w *weigher) first(key any) bool {
	seen := w.counted[key]
	w.counted[key] = true
	return !seen
}

func (w *weigher) cache(role string, v *graph.Value, size dim.Expr) {
	w.Cached = append(w.Cached, target.Cached{Key: role + strconv.Itoa(v.ID), Size: size, Value: v})
}

// copyToSockets notes a constant of the model, which the plugin copies to each NUMA node that has a stream.
func (w *weigher) copyToSockets(v *graph.Value) {
	type copied struct{ storage any }
	if w.first(copied{storageOf(v)}) {
		w.Replicated = append(w.Replicated, target.Cached{Key: "copy " + strconv.Itoa(v.ID), Size: v.Bytes(), Value: v})
	}
}

// read counts a constant that a node reads as it is.
func (w *weigher) read(v *graph.Value) {
	if !pass.IsConstant(v) {
		return
	}
	v = transform.Viewed(v)
	switch {
	case !w.first(storageOf(v)):
	case stored(v):
		w.InPlace = w.InPlace.Plus(v.Weight.Bytes)
		w.storedInPlace += v.Weight.Bytes
		w.copyToSockets(v)
	default:
		w.cache("", v, v.Bytes())
	}
}

// keep counts weights that are computed as the model is loaded. They stay in memory with it, once for all sockets.
func (w *weigher) keep(size dim.Expr) {
	w.InPlace = w.InPlace.Add(size)
	w.widened = w.widened.Add(size)
}

// tables are the compressed tables that the plugin expands to float32 while it compiles.
type tables struct {
	bytes   int64 // all of them, stored and expanded
	largest int64 // expanded
}

// expand counts a compressed table in a model whose activations are quantized too. The passes for low
// precision fold its conversion and then its scaling, so two wide copies exist at once, and one stays.
func (w *weigher) expand(table *graph.Value) {
	type expanded struct{ storage any }
	if !w.first(expanded{storageOf(table)}) {
		return
	}
	wide, _ := graph.Float32.Bytes(table.Shape.Elements()).Const()
	narrow, _ := table.Bytes().Const()
	w.InPlace = w.InPlace.Plus(wide)
	w.tables.bytes += narrow + wide
	w.tables.largest = max(w.tables.largest, wide)
}

// pack counts the repacked copy of n's weights v, and what it is made from, unless that stays in the file.
func (w *weigher) pack(n *graph.Node, v *graph.Value) {
	source := transform.PackedFrom(v)
	if !w.first(packing{storageOf(source), v.Shape.String(), v.Type}) {
		return
	}
	if n.Op == op.MatMulInteger {
		// They are widened to int32 to take off the zero point, converted to float32, and only then repacked.
		wide := graph.Int32.Bytes(v.Shape.Elements())
		w.keep(wide)
		w.cache("converted ", v, wide)
		w.cache("packed ", v, wide)
		w.shaped.relaid.add(n, v, wide)
		w.integer = true
		return
	}
	size := w.packedBytes(n, v)
	w.cache("packed ", v, size)
	w.shaped.relaid.add(n, v, size)
	if pass.Is(n, op.Conv, op.ConvTranspose) && !n.Outputs[0].Shape.Static() {
		w.packedLate = w.packedLate.Add(size)
	}
	w.copyToSockets(source)
	switch {
	case n.Op == op.MSMatMulNBits: // the reader copies them to give them their true type
		w.InPlace = w.InPlace.Add(source.Bytes())
	case !stored(source) && w.first(storageOf(source)):
		w.keep(source.Bytes())
		if transform.IsRecurrent(n) { // its weights are cut up by direction and gate, and joined again
			w.leftovers = w.leftovers.Add(source.Bytes())
		}
	}
}

// packedBytes returns the size of n's weights v once repacked. Weights that
// are compressed to 16 bits are widened then, unless the model is an LLM.
func (w *weigher) packedBytes(n *graph.Node, v *graph.Value) dim.Expr {
	source := transform.PackedFrom(v)
	in := n.Input(0)
	compressed := source.Type.IsFloat() && source.Type.Bits() == 16
	switch {
	case !compressed || in == nil || in.Type != graph.Float32:
		return v.Bytes()
	case w.llm:
		return source.Bytes()
	}
	return in.Type.Bytes(v.Shape.Elements())
}

// noteworthyBytes is the size from which a second copy of the weights gets a note.
const noteworthyBytes = 1 << 20

// noteCopies says so if much of the weights is held more than once.
func (w *weigher) noteCopies() {
	size, _ := w.widened.Const()
	if size <= max(w.Model.StoredBytes/2, noteworthyBytes) {
		return
	}
	note := "The plugin widens or computes " + bytesize.Format(size) + " of weights, " +
		"and keeps them beside their repacked copies."
	switch {
	case w.integer:
		note += " It has no 8-bit kernel for MatMulInteger, and holds those weights three times in 32 bits;" +
			" it would not for a model quantised with QuantizeLinear and DequantizeLinear."
	case !w.recurrent():
		note += " It would not in an IR saved from float32 with compress_to_fp16."
	}
	w.Notes = append(w.Notes, note)
}

func (w *weigher) recurrent() bool { return slices.ContainsFunc(w.Graph.Nodes, transform.IsRecurrent) }

// isLLM applies the plugin's test to a model as read: it has state and an attention operator, and no convolution.
func isLLM(m *graph.Model) bool {
	return hasStatefulAttention(m) && !hasAny(m.Graph, op.Conv, op.ConvTranspose)
}
