package onnx

import (
	"slices"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/memstat/memstat/internal/graph"
)

// scope gives names their meaning in one graph, or in one call of a function.
type scope struct {
	outer   *scope
	names   map[string]*graph.Value // nil for an argument that the call leaves out
	unread  map[*graph.Value]bool   // initializers
	results map[*graph.Value]bool   // of the call: values of the caller that its nodes write
	prefix  string                  // of the names of its nodes and values
	opset   int64                   // the version of the default domain
	args    map[string]attribute    // of the call
	depth   int                     // how many bodies lie around it
}

// inner returns the scope of a body.
func (s *scope) inner() *scope {
	return &scope{outer: s, prefix: s.prefix, opset: s.opset, args: s.args, depth: s.depth + 1}
}

// lookup finds a name here or further out, and notes that it was read.
func (s *scope) lookup(name []byte) (*graph.Value, bool) {
	for ; s != nil; s = s.outer {
		if v, ok := s.names[string(name)]; ok {
			delete(s.unread, v)
			return v, true
		}
	}
	return nil, false
}

// define gives v a name that is new in s.
func (r *reader) define(s *scope, name string, v *graph.Value) *graph.Value {
	if _, twice := s.names[name]; twice {
		r.failf("tensor %q is defined twice; export the model again", s.prefix+name)
	}
	v.Name = s.prefix + name
	v.Key = v.Name
	if s != r.top {
		v.Key = r.uniqueKey(v.Name)
	}
	r.charge(0, valueCost+len(v.Name))
	if name != "" { // which stands for an absent tensor
		s.names[name] = v
	}
	return v
}

// valueCost is about the size of a value and its entry in a scope.
const valueCost = 160

// graph translates a GraphProto, and returns how many nodes the file gives it.
func (r *reader) graph(message []byte, s *scope) (*graph.Graph, int) {
	g := &graph.Graph{Name: r.text(message, graphName)}
	nodes := r.all(message, graphNode)
	outputs := r.all(message, graphOutput)
	r.charge(len(nodes), 0)
	if r.err != nil {
		return g, 0
	}
	s.names = make(map[string]*graph.Value, len(nodes))
	s.unread = map[*graph.Value]bool{}
	var weights []*graph.Value
	for f := range r.fields(message) {
		if f.num == graphInitializer || f.num == graphSparseInitializer {
			weights = append(weights, r.initializer(f, s))
		}
	}
	for _, info := range r.all(message, graphInput) {
		name := r.text(info, infoName)
		input := &graph.Value{Kind: graph.Input}
		r.declare(input, info)
		switch v := s.names[name]; {
		case v == nil || v.Weight == nil:
			g.Inputs = append(g.Inputs, r.define(s, name, input))
		case s == r.top && r.irVersion >= firstOverridableIR:
			v.Weight.Overridable = true
			v.AsInput = input
		}
	}
	infos := append(r.all(message, graphValueInfo), outputs...)
	g.Nodes = r.nodeList(make([]*graph.Node, 0, len(nodes)), nodes, infos, s)
	for _, info := range outputs {
		name := r.get(info, infoName).data
		v := r.read(s, name)
		if v == nil {
			r.failf("graph %q gives the output %q, which nothing defines; export the model again", g.Name, name)
		}
		g.Outputs = append(g.Outputs, v)
	}
	for _, v := range weights {
		if v != nil && v.Weight != nil {
			v.Weight.Depth = s.depth
		}
		if s.unread[v] {
			g.Others = append(g.Others, v)
		}
	}
	return g, len(nodes)
}

// read returns the value of a name, or nil, and notes if it is read before it is written.
func (r *reader) read(s *scope, name []byte) *graph.Value {
	v, _ := s.lookup(name)
	r.unsorted = r.unsorted || v != nil && v.Kind == graph.Activation && v.Producer == nil
	return v
}

// nodeList appends the translation of some nodes. It defines all their outputs
// first, since files do not always put a node after those that it reads from.
func (r *reader) nodeList(list []*graph.Node, nodes, infos [][]byte, s *scope) []*graph.Node {
	for _, message := range nodes {
		for f := range r.fields(message) {
			if f.num != nodeOutput || len(f.data) == 0 {
				continue
			}
			if s.results == nil || !s.results[s.names[string(f.data)]] {
				r.define(s, string(f.data), &graph.Value{})
			}
		}
	}
	for _, info := range infos {
		v := s.names[r.text(info, infoName)]
		if v != nil && v.Kind == graph.Activation && v.Producer == nil {
			r.declare(v, info)
		}
	}
	for _, message := range nodes {
		list = r.node(list, message, s)
	}
	return list
}

// declare gives v what a ValueInfoProto states, unless that would take away a shape.
func (r *reader) declare(v *graph.Value, info []byte) {
	// An optional counts as present, and a sequence as its items stacked.
	message := r.merged(info, infoType)
	if optional := r.merged(message, typeOptional); optional != nil {
		message = r.merged(optional, typeElement)
	}
	if sequence := r.merged(message, typeSequence); sequence != nil {
		v.Sequence = true
		message = r.merged(sequence, typeElement)
	}
	if entries := r.merged(message, typeMap); entries != nil {
		r.mapValues[v], _ = r.valueType(r.merged(entries, mapValue))
	}
	t, shape := r.valueType(message)
	if v.Sequence && shape != nil {
		shape = slices.Insert(shape, 0, assumedLength)
	}
	if shape != nil || v.Declared == nil {
		v.Type = t
		v.Declared = shape
	}
}

// assumedLength is the axis that counts the items of a sequence or the entries of a map.
var assumedLength = graph.Axis{Size: -1, Assumed: true}

// valueType translates a TypeProto.
func (r *reader) valueType(message []byte) (t graph.DType, shape []graph.Axis) {
	var kind protowire.Number // of several, the last holds
	for f := range r.fields(message) {
		if f.num != typeDenotation {
			kind = f.num
		}
	}
	switch kind {
	case 0:
		return graph.Undefined, nil
	case typeTensor, typeSparse:
		tensor := r.merged(message, kind)
		if stated := r.merged(tensor, typeShape); stated != nil {
			shape = r.axes(stated)
		}
		return elementType(r.get(tensor, typeElement).scalar), shape
	case typeMap:
		return graph.Map, []graph.Axis{assumedLength}
	}
	return graph.Sequence, []graph.Axis{}
}

// placeholders are what exporters write in place of a name. Axes that share one need not be equal.
var placeholders = map[string]bool{"?": true, "-1": true, "None": true}

func (r *reader) axes(message []byte) []graph.Axis {
	axes := make([]graph.Axis, 0, 4)
	for d := range r.fields(message) {
		if d.num != shapeDim {
			continue
		}
		axis := graph.Axis{Size: -1}
		for f := range r.fields(d.data) {
			if f.num == dimValue {
				axis.Size = max(int64(f.scalar), -1)
			} else if f.num == dimParam && !placeholders[string(f.data)] {
				axis.Name = r.word(f.data)
			}
		}
		axes = append(axes, axis)
		r.checkRank(len(axes))
	}
	r.charge(0, 32*len(axes))
	return axes
}

func (r *reader) checkRank(rank int) {
	if rank > graph.MaxRank {
		r.failf("a tensor has more than %d dimensions, which is the limit", graph.MaxRank)
	}
}

// elementType translates a TensorProto.DataType.
func elementType(number uint64) graph.DType {
	if number > uint64(graph.Float6E3M2) {
		return graph.Undefined
	}
	return graph.DType(number)
}
