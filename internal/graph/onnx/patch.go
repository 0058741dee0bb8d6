package onnx

import (
	"cmp"
	"maps"
	"slices"
	"strconv"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/sat"
)

// A Patch is a source's graph as it should be in a copy.
type Patch struct {
	// Graph has the source's inputs and outputs, and is sorted. Each value is written under its Key. A node with
	// a Record is copied from the source, with the operands that it has here. Any other is of the default domain, and
	// may be a Loop whose body lists the weights that it stores in Others. The remaining weights go to the top.
	Graph *graph.Graph
	// Declared holds, by key, the shapes to state in place of what the source states.
	Declared map[string][]graph.Axis
	// DataFile, if set, is the location of a new file that takes the large embedded weights of the new bodies,
	// and with MoveAll those of the top graph too.
	DataFile string
	MoveAll  bool
}

const (
	// largeWeight is the size from which a weight may move to a data file. Shapes are computed from smaller ones.
	largeWeight = 4096
	// dataAlignment is the page size, at which ONNX asks for external data to start.
	dataAlignment = 4096
	// externalLocation is TensorProto.DataLocation's EXTERNAL.
	externalLocation = 1
)

// Apply returns the patched file. What the patch does not change is copied from the source, field by field.
// No weight is read until the copy is written.
func (s *Source) Apply(p Patch) (*Copy, error) {
	w := &writer{Source: s, Patch: p, offsets: map[*graph.Weight]int64{}}
	w.copy = &Copy{source: s, weights: map[string]*graph.Weight{}}
	w.copy.file = w.model()

	// The outline is the same file without the elements of its large weights.
	w.outline = true
	w.copy.outline = w.model()
	return w.copy, w.err
}

type writer struct {
	*Source
	Patch
	decoder
	copy    *Copy
	outline bool
	offsets map[*graph.Weight]int64 // in the data file
}

// without returns the fields of a message, less those with some numbers.
func (w *writer) without(message []byte, drop ...protowire.Number) (kept rope) {
	for f, encoded := range w.encodedFields(message) {
		if !slices.Contains(drop, f.num) {
			kept.add(encoded)
		}
	}
	return kept
}

func (w *writer) model() rope {
	var m rope
	// Up to version 3 every weight had to be an input too, which one in a body cannot be.
	m.add(message{}.ints(modelIRVersion, max(w.IRVersion, firstOverridableIR)))
	wrote := false
	for f, encoded := range w.encodedFields(w.file) {
		if f.num == modelGraph && !wrote {
			m.nest(modelGraph, w.top(w.merged(w.file, modelGraph)))
			wrote = true
		} else if f.num != modelGraph && f.num != modelIRVersion {
			m.add(encoded)
		}
	}
	return m
}

// top writes the main graph, given the source's.
func (w *writer) top(source []byte) rope {
	var g rope
	stored := map[string]*graph.Value{} // the weights that it needs
	computed := map[string]bool{}
	var weights []*graph.Value
	need := func(values []*graph.Value) {
		for _, v := range values {
			if v != nil && v.Weight != nil && !computed[v.Key] && stored[v.Key] == nil {
				stored[v.Key] = v
				weights = append(weights, v)
			}
		}
	}
	for _, n := range w.Patch.Graph.Nodes {
		need(n.Reads())
		if v := n.Output(0); v != nil && w.isLarge(v) { // a Constant is a weight like any other
			need(n.Outputs)
			continue
		}
		g.nest(graphNode, w.node(n))
		for _, v := range n.Outputs {
			if v != nil {
				computed[v.Key] = true
			}
		}
	}
	need(slices.Concat(w.Patch.Graph.Outputs, w.Patch.Graph.Others))
	for _, v := range weights {
		if !w.sparse[v.Weight] {
			g.nest(graphInitializer, w.tensor(v, w.MoveAll))
		}
	}

	// Copy the rest, but for what it says of tensors that have gone or changed.
	inputs := map[string]bool{}
	for _, v := range w.Patch.Graph.Inputs {
		inputs[v.Key] = true
	}
	outputs := map[string]*graph.Value{}
	for _, v := range w.Patch.Graph.Outputs {
		outputs[v.Key] = v
	}
	for f, encoded := range w.encodedFields(source) {
		keep := f.num != graphNode && f.num != graphInitializer
		if f.num == graphInput || f.num == graphOutput || f.num == graphValueInfo {
			name := w.text(f.data, infoName)
			shape, restated := w.Declared[name]
			switch f.num {
			case graphInput:
				keep = inputs[name] || stored[name] != nil && stored[name].Weight.Overridable
			case graphValueInfo:
				keep = !restated && (inputs[name] || computed[name] || stored[name] != nil)
			case graphOutput:
				if keep = !restated; restated {
					info := w.without(f.data, infoType)
					info.add(message{}.bytes(infoType, tensorTypeOf(outputs[name].Type, shape)))
					g.nest(graphOutput, info)
				}
			}
		}
		if keep {
			g.add(encoded)
		}
	}
	g.add(w.infos(w.Patch.Graph))
	return g
}

// infos states the shapes that the patch declares for what g computes. Outputs state their own.
func (w *writer) infos(g *graph.Graph) (m message) {
	for _, n := range g.Nodes {
		for _, v := range n.Outputs {
			if v != nil && w.Declared[v.Key] != nil && !slices.Contains(g.Outputs, v) {
				m = m.bytes(graphValueInfo, w.info(v))
			}
		}
	}
	return m
}

func (w *writer) info(v *graph.Value) message {
	return message{}.texts(infoName, v.Key).bytes(infoType, tensorTypeOf(v.Type, w.Declared[v.Key]))
}

// tensorTypeOf returns a TypeProto. A nil shape leaves the rank open.
func tensorTypeOf(t graph.DType, shape []graph.Axis) message {
	tensor := message{}.ints(typeElement, int64(t))
	if shape != nil {
		var dims message
		for _, a := range shape {
			var d message
			if a.Size >= 0 {
				d = d.ints(dimValue, a.Size)
			} else if a.Name != "" {
				d = d.texts(dimParam, a.Name)
			}
			dims = dims.bytes(shapeDim, d)
		}
		tensor = tensor.bytes(typeShape, dims)
	}
	return message{}.bytes(typeTensor, tensor)
}

func (w *writer) body(b *graph.Body) rope {
	var g rope
	for _, n := range b.Nodes {
		g.nest(graphNode, w.node(n))
	}
	for _, v := range b.Others {
		g.nest(graphInitializer, w.tensor(v, true))
	}
	m := message{}.texts(graphName, b.Name)
	for _, v := range b.Inputs {
		m = m.bytes(graphInput, w.info(v))
	}
	for _, v := range b.Outputs {
		m = m.bytes(graphOutput, w.info(v))
	}
	g.add(append(m, w.infos(&b.Graph)...))
	return g
}

func keysOf(values []*graph.Value) []string {
	keys := make([]string, len(values))
	for i, v := range values {
		if v != nil {
			keys[i] = v.Key
		}
	}
	return keys
}

func (w *writer) node(n *graph.Node) (m rope) {
	if n.Record == 0 {
		return w.newNode(n)
	}
	record := w.nodes[n.Record-1]
	if len(n.Bodies) > 0 { // it stays where it was, and the reader may have rearranged its operands
		m.add(record.message)
		return m
	}
	m.add(message{}.texts(nodeInput, keysOf(n.Inputs)...).texts(nodeOutput, keysOf(n.Outputs)...))
	if !record.inlined {
		m.join(w.without(record.message, nodeInput, nodeOutput))
		return m
	}
	m.join(w.without(record.message, nodeInput, nodeOutput, nodeName, nodeAttribute))
	for _, a := range record.attrs {
		resolved := w.without(a.message, attrName)
		resolved.add(message{}.texts(attrName, a.name))
		m.nest(nodeAttribute, resolved)
	}
	return m
}

func (w *writer) newNode(n *graph.Node) (m rope) {
	fields := message{}.texts(nodeInput, keysOf(n.Inputs)...).texts(nodeOutput, keysOf(n.Outputs)...)
	fields = fields.texts(nodeOpType, string(n.Op))
	for _, name := range slices.Sorted(maps.Keys(n.Attrs)) {
		holder, value := encodeAttribute(n.Attrs[name])
		fields = fields.bytes(nodeAttribute, value.texts(attrName, name).ints(attrType, typeOfField(holder)))
	}
	m.add(fields)
	for _, b := range n.Bodies {
		var a rope
		a.add(message{}.texts(attrName, "body").ints(attrType, typeOfField(attrGraph)))
		a.nest(attrGraph, w.body(b))
		m.nest(nodeAttribute, a)
	}
	return m
}

// isLarge reports whether v is a large weight whose elements lie in the source, as numbers.
func (w *writer) isLarge(v *graph.Value) bool {
	return w.tensors[v.Weight] != nil && !v.Weight.External && v.Weight.Bytes >= largeWeight && v.Type.Bits() > 0
}

// elementFields are where a TensorProto may keep its numbers, or say that they are elsewhere.
var elementFields = []protowire.Number{
	tensorRaw, tensorFloats, tensorDoubles, tensorInt32s, tensorInt64s, tensorUint64s, tensorWhere, tensorExternal,
}

// tensor writes a weight, which may move to the data file.
func (w *writer) tensor(v *graph.Value, mayMove bool) (m rope) {
	w.copy.weights[v.Key] = v.Weight
	source := w.tensors[v.Weight]
	switch {
	case source == nil: // a constant of the patch's own, or from an attribute that is no tensor
		x, err := v.Load()
		w.err = cmp.Or(w.err, err)
		m.add(message{}.ints(tensorDims, x.Shape...).ints(tensorType, int64(x.Type)).bytes(tensorRaw, x.Data))
	case w.isLarge(v) && mayMove && w.DataFile != "":
		m = w.without(source, append(elementFields, tensorName)...)
		entry := func(key, value string) message {
			return message{}.bytes(tensorExternal, message{}.texts(entryKey, key).texts(entryValue, value))
		}
		m.add(entry("location", w.DataFile))
		m.add(entry("offset", strconv.FormatInt(w.offset(v), 10)))
		m.add(entry("length", strconv.FormatInt(v.Weight.Bytes, 10)).ints(tensorWhere, externalLocation))
	case w.isLarge(v) && w.outline:
		m = w.without(source, append(elementFields, tensorName)...)
	default:
		m = w.without(source, tensorName)
	}
	m.add(message{}.texts(tensorName, v.Key))
	return m
}

// offset gives a weight its place in the data file, once however many bodies store it.
func (w *writer) offset(v *graph.Value) int64 {
	if _, placed := w.offsets[v.Weight]; !placed {
		w.offsets[v.Weight] = sat.RoundUp(w.copy.DataBytes, dataAlignment)
		w.copy.DataBytes = sat.Sum(w.offsets[v.Weight], v.Weight.Bytes)
		w.copy.moved = append(w.copy.moved, v)
	}
	return w.offsets[v.Weight]
}
