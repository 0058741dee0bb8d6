package onnx

import (
	"errors"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// A Source is a model that was opened to be rewritten. The translation into a graph drops much that a file
// must keep, so a Source remembers the message that each node and weight came from.
type Source struct {
	*graph.Model
	file      []byte
	path      string
	nodes     []nodeRecord             // by Record, less 1
	tensors   map[*graph.Weight][]byte // each dense weight's TensorProto
	sparse    map[*graph.Weight]bool   // the sparse initializers
	locations map[string]bool          // of external data
	opsets    map[string]int64         // by domain
	names     []string                 // of all tensors
}

// nodeRecord is a NodeProto. If it lies in a function, attrs are as the call resolved them.
type nodeRecord struct {
	message []byte
	attrs   []attribute
	inlined bool
}

// Open is [Read] for a model that will be rewritten. A call whose function cannot be written out in its place stays
// one node, with no operator.
func Open(data []byte, path string) (*Source, error) {
	s := &Source{
		file: data, path: path,
		tensors: map[*graph.Weight][]byte{}, sparse: map[*graph.Weight]bool{},
		locations: map[string]bool{}, opsets: map[string]int64{},
	}
	r := newReader(data, path)
	r.source = s
	var err error
	if s.Model, err = r.model(data); err != nil {
		return nil, err
	}
	s.names = slices.AppendSeq(slices.Collect(maps.Keys(r.top.names)), maps.Keys(r.innerKeys))
	return s, nil
}

// Prefix returns a word and a slash, with a number between them if some tensor's name, at any depth, starts so.
func (s *Source) Prefix(word string) string {
	taken := map[string]bool{}
	for _, name := range s.names {
		first, _, _ := strings.Cut(name, "/")
		taken[first] = true
	}
	prefix := word
	for n := 2; taken[prefix]; n++ {
		prefix = word + strconv.Itoa(n)
	}
	return prefix + "/"
}

// Movable reports whether a weight may be stored in a body. A sparse one may not, nor one that a caller can replace.
func (s *Source) Movable(v *graph.Value) bool {
	return !s.sparse[v.Weight] && !v.Weight.Overridable && v.Type.Bits() > 0
}

// Locations returns the names that the model gives its files of external data.
func (s *Source) Locations() []string { return slices.Sorted(maps.Keys(s.locations)) }

var errGraphList = errors.New("a node has a list of subgraphs, which memstat cannot follow")

// record gives a node its Record.
func (r *reader) record(n *graph.Node, message []byte, attrs []attribute, s *scope) {
	if r.source == nil {
		return
	}
	for _, a := range attrs {
		if r.get(a.message, attrGraphs).num != 0 { // they might read any tensor
			r.failf("%w", errGraphList)
		}
	}
	r.source.nodes = append(r.source.nodes, nodeRecord{message, attrs, s != r.top})
	n.Record = len(r.source.nodes)
}

// expands reports whether a call is replaced by its function's nodes. To be written so, they must mean the same
// under the model's operator sets, and have no subgraphs, whose names would have to change.
func (r *reader) expands(fn *function, attrs []attribute) bool {
	if r.source == nil {
		return true
	}
	if fn.writable == nil {
		fn.writable = new(true)
		for _, imported := range fn.imports {
			domain, version := r.imported(imported)
			*fn.writable = *fn.writable && r.source.opsets[domain] == version
		}
		attributes := slices.Clone(fn.defaults)
		for _, message := range fn.nodes {
			attributes = append(attributes, r.all(message, nodeAttribute)...)
		}
		*fn.writable = *fn.writable && !slices.ContainsFunc(attributes, r.holdsGraph)
	}
	return *fn.writable && !slices.ContainsFunc(attrs, func(a attribute) bool { return r.holdsGraph(a.message) })
}

func (r *reader) holdsGraph(attribute []byte) bool {
	return r.get(attribute, attrGraph).num != 0 || r.get(attribute, attrGraphs).num != 0
}
