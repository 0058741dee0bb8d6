package onnx

import (
	"cmp"

	"github.com/memstat/memstat/internal/graph"
)

type functionID struct{ domain, name, overload string }

// function is a FunctionProto, which is translated anew for each call.
type function struct {
	name                   string
	inputs, outputs        []string
	nodes, infos, defaults [][]byte
	imports                [][]byte
	writable               *bool // see expands
	opset                  int64
	size                   int  // see expandedSize
	open                   bool // it is being expanded or measured
}

func (r *reader) function(message []byte) {
	var id functionID
	fn := &function{}
	for f := range r.fields(message) {
		switch f.num {
		case functionName:
			id.name = r.word(f.data)
		case functionDomain:
			id.domain = r.domain(f.data)
		case functionOverload:
			id.overload = r.word(f.data)
		case functionInput:
			fn.inputs = append(fn.inputs, string(f.data))
		case functionOutput:
			fn.outputs = append(fn.outputs, string(f.data))
		case functionNode:
			fn.nodes = append(fn.nodes, f.data)
		case functionValueInfo:
			fn.infos = append(fn.infos, f.data)
		case functionDefault:
			fn.defaults = append(fn.defaults, f.data)
		case functionOpset:
			r.opset(f.data, &fn.opset)
			fn.imports = append(fn.imports, f.data)
		}
	}
	fn.name = id.name
	r.functions[id] = fn
}

// call appends the nodes of fn in place of the node n that calls it.
func (r *reader) call(list []*graph.Node, n *graph.Node, fn *function, attrs []attribute) []*graph.Node {
	if len(n.Inputs) > len(fn.inputs) || len(n.Outputs) > len(fn.outputs) {
		r.failf("%v has more inputs or outputs than its function; export the model again", n)
	}
	if r.expanded+r.expandedSize(fn) > maxExpanded {
		r.failf("the model's functions expand to more than %d nodes, which is the limit", maxExpanded)
	}
	r.expanded += len(fn.nodes)
	r.charge(len(fn.nodes), 32*(len(fn.inputs)+len(fn.infos)+len(fn.defaults)))
	if r.err != nil {
		return list
	}
	s, copies := r.callScope(n, fn, attrs)
	r.inside(fn, func() { list = r.nodeList(list, fn.nodes, fn.infos, s) })
	for _, c := range copies {
		r.produce(c)
	}
	for i, v := range n.Outputs {
		if v != nil && v.Producer == nil {
			r.failf("function %q never writes its output %q; export the model again", fn.name, fn.outputs[i])
		}
	}
	return append(list, copies...)
}

// callScope binds fn's names to the values and attributes of a call. A result that
// is also an argument, or another result, needs a node that copies it.
func (r *reader) callScope(n *graph.Node, fn *function, attrs []attribute) (s *scope, copies []*graph.Node) {
	s = &scope{
		names: map[string]*graph.Value{}, results: map[*graph.Value]bool{}, args: map[string]attribute{},
		prefix: n.Label() + "/", opset: cmp.Or(fn.opset, r.top.opset),
	}
	for i, name := range fn.inputs {
		s.names[name] = n.Input(i)
	}
	for i, v := range n.Outputs {
		if v == nil {
			continue
		}
		from, bound := s.names[fn.outputs[i]]
		if !bound {
			s.names[fn.outputs[i]] = v
			s.results[v] = true
			continue
		}
		identity := &graph.Node{Op: "Identity", Type: "Identity"}
		identity.Inputs = []*graph.Value{from}
		identity.Outputs = []*graph.Value{v}
		copies = append(copies, identity)
	}
	for _, message := range fn.defaults {
		a, _ := r.attribute(message, s)
		s.args[a.name] = a
	}
	for _, a := range attrs {
		s.args[a.name] = a
	}
	return s, copies
}

// inside runs f within fn, which must not be entered again meanwhile.
func (r *reader) inside(fn *function, f func()) {
	if fn.open {
		r.failf("function %q calls itself, which ONNX does not allow; export the model again", fn.name)
		return
	}
	fn.open = true
	r.nested(f)
	fn.open = false
}

// expandedSize returns how many nodes a call of fn makes outside bodies, so that
// a small file that doubles at each level is refused before it is expanded.
func (r *reader) expandedSize(fn *function) int {
	if fn.size > 0 {
		return fn.size
	}
	size := len(fn.nodes)
	r.inside(fn, func() {
		for _, message := range fn.nodes {
			var id functionID
			for f := range r.fields(message) {
				r.identify(&id, f)
			}
			if callee := r.functions[id]; callee != nil && operatorOf(id.domain, id.name) == "" {
				size = min(size+r.expandedSize(callee), maxExpanded+1)
			}
		}
	})
	fn.size = size
	return size
}
