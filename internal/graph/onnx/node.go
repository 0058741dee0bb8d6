package onnx

import (
	"fmt"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/memstat/memstat/internal/graph"
)

// attribute is an AttributeProto, with the scope that a graph in it belongs to.
type attribute struct {
	name    string
	message []byte
	scope   *scope
}

// node appends the translation of a NodeProto: one node, or those of the function it calls.
func (r *reader) node(list []*graph.Node, message []byte, s *scope) []*graph.Node {
	n := &graph.Node{}
	var id functionID
	var attrs []attribute
	var dangling []byte
	for f := range r.fields(message) {
		switch f.num {
		case nodeInput:
			v := r.read(s, f.data)
			if v == nil && len(f.data) > 0 {
				if _, leftOut := s.lookup(f.data); !leftOut {
					dangling = f.data
				}
			}
			n.Inputs = append(n.Inputs, v)
		case nodeOutput:
			n.Outputs = append(n.Outputs, s.names[string(f.data)])
		case nodeName:
			if len(f.data) > 0 {
				n.Name = s.prefix + string(f.data)
			}
		case nodeAttribute:
			if a, ok := r.attribute(f.data, s); ok {
				attrs = append(attrs, a)
			}
		default:
			r.identify(&id, f)
		}
	}
	r.charge(0, len(n.Name)+8*(len(n.Inputs)+len(n.Outputs)))
	n.Type, n.Domain = id.name, id.domain
	if dangling != nil {
		r.failf("%v reads %q, which no input, initializer or node defines; export the model again", n, dangling)
	}
	// Exporters ship a function for an operator that older runtimes lack. The operator is what runs.
	n.Op = operatorOf(id.domain, id.name)
	if n.Op == "" && r.functions[id] != nil && r.expands(r.functions[id], attrs) {
		return r.call(list, n, r.functions[id], attrs)
	}
	r.record(n, message, attrs, s)
	for _, a := range attrs {
		if n.Domain == "" && r.stray == "" {
			if why := strayAttribute(n.Type, a.name, s.opset); why != "" {
				r.stray = fmt.Sprintf("in %v, %s", n, why)
			}
		}
	}
	r.setAttributes(n, attrs)
	if id.domain == "" && r.err == nil {
		r.upgrade(n, s.opset)
	}
	if len(n.Bodies) > 0 && n.Bodies[0].Skipped {
		r.unplanned[n.Type] = true
	}
	if n.Op == "ml.DictVectorizer" {
		set(n, "dtype", int64(r.mapValues[n.Input(0)]))
	}
	r.countTables(n)
	r.produce(n)
	return append(list, n)
}

// identify takes from a field of a node what it says about the operator.
func (r *reader) identify(id *functionID, f field) {
	switch f.num {
	case nodeOpType:
		id.name = r.word(f.data)
	case nodeDomain:
		id.domain = r.domain(f.data)
	case nodeOverload:
		id.overload = r.word(f.data)
	}
}

// produce makes n the producer of its outputs.
func (r *reader) produce(n *graph.Node) {
	for _, v := range n.Outputs {
		if v == nil {
			continue
		}
		if v.Producer != nil {
			r.failf("tensor %q is written twice, the second time by %v; export the model again", v.Name, n)
		}
		v.Producer = n
	}
}

// attribute follows a reference to an attribute of the call, which may be absent.
func (r *reader) attribute(message []byte, s *scope) (a attribute, ok bool) {
	a = attribute{message: message, scope: s}
	ok = true
	if ref := r.get(message, attrRef).data; len(ref) > 0 {
		a, ok = s.args[string(ref)]
	}
	a.name = r.word(r.get(message, attrName).data)
	return a, ok
}

// setAttributes translates attributes, and turns the graphs among them into bodies.
func (r *reader) setAttributes(n *graph.Node, attrs []attribute) {
	for _, a := range attrs {
		switch v := r.attributeValue(a).(type) {
		case nil:
		case *graph.Graph:
			// Only the operators of control flow run their bodies; see upgrade.
			n.Bodies = append(n.Bodies, &graph.Body{Graph: *v, Again: graph.None, Skipped: true})
			n.Bodies[len(n.Bodies)-1].Name = a.name
		default:
			set(n, a.name, v)
		}
	}
}

func set(n *graph.Node, name string, value any) {
	if n.Attrs == nil {
		n.Attrs = graph.Attrs{}
	}
	n.Attrs[name] = value
}

// fieldOfType gives the field that holds an attribute of each AttributeType.
var fieldOfType = map[uint64]protowire.Number{
	1:  attrFloat,
	2:  attrInt,
	3:  attrString,
	4:  attrTensor,
	5:  attrGraph,
	6:  attrFloats,
	7:  attrInts,
	8:  attrStrings,
	11: attrSparse,
}

// attributeValue returns what an attribute holds, or nil if that is of a kind that no rule needs.
func (r *reader) attributeValue(a attribute) any {
	var one field
	var stated protowire.Number
	ints, floats, texts := []int64{}, []float64{}, []string{}
	for f := range r.fields(a.message) {
		switch f.num {
		case attrType:
			stated = fieldOfType[f.scalar]
			continue
		case attrInts:
			ints = r.appendInts(ints, f)
		case attrFloats, attrFloat:
			floats = appendFloats(floats, f)
		case attrStrings, attrString:
			texts = append(texts, string(f.data))
			r.charge(0, 16+len(f.data))
		case attrInt, attrTensor, attrGraph, attrSparse:
		default:
			continue
		}
		if one.num == 0 || f.scalar != 0 || len(f.data) > 0 { // some writers fill in every field
			one = f
		}
	}
	r.charge(0, 64+8*(len(ints)+len(floats)))
	if stated == 0 { // the first files state no type
		stated = one.num
	}
	switch stated {
	case attrInt:
		return int64(one.scalar)
	case attrInts:
		return ints
	case attrFloat:
		return last(floats)
	case attrFloats:
		return floats
	case attrString:
		return last(texts)
	case attrStrings:
		return texts
	case attrTensor:
		return r.tensor(r.merged(a.message, attrTensor))
	case attrSparse:
		v, _ := r.sparse(r.merged(a.message, attrSparse))
		return v
	case attrGraph:
		g := &graph.Graph{}
		r.nested(func() { g, _ = r.graph(r.merged(a.message, attrGraph), a.scope.inner()) })
		return g
	}
	return nil
}

// last returns the value that holds for a single field that was written any number of times.
func last[T any](values []T) (value T) {
	if len(values) > 0 {
		value = values[len(values)-1]
	}
	return value
}
