package tflite

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

// A scope is one reading of a subgraph.
type scope struct {
	*reader
	index   int64
	tensors []flat.Table
	values  []*graph.Value
	seen    map[*graph.Value]bool // as an input of the subgraph, or by an operator so far
	ranked  bool                  // the converter marked which tensors have a rank
}

// subgraph translates a subgraph into nodes and values of its own, since each caller may give it other shapes.
func (r *reader) subgraph(index int64) graph.Graph {
	t := pick(r, r.subgraphs, index, "an operator", "subgraph")
	if slices.Contains(r.calling, int(index)) {
		r.Failf("subgraph %d calls itself, so its memory has no bound; export the model without recursion", index)
	} else if len(r.calling) > graph.MaxNesting {
		r.Failf("subgraphs are nested more than %d deep", graph.MaxNesting)
	}
	if r.Err != nil {
		return graph.Graph{}
	}
	r.uses[index]++
	r.calling = append(r.calling, int(index))
	defer func() { r.calling = r.calling[:len(r.calling)-1] }()

	s := &scope{reader: r, index: index, tensors: t.Tables(subgraphTensors), seen: map[*graph.Value]bool{}}
	for i, tensor := range s.tensors {
		s.values = append(s.values, s.value(int64(i), tensor))
	}
	who := fmt.Sprintf("subgraph %d", index)
	g := graph.Graph{
		Name:    t.Text(subgraphName),
		Inputs:  s.list(t.Ints(subgraphInputs), who),
		Outputs: s.list(t.Ints(subgraphOutputs), who),
	}
	if slices.Contains(g.Inputs, nil) || slices.Contains(g.Outputs, nil) {
		r.Failf("%s has an input or output that is no tensor; export the model again", who)
	}
	for _, v := range g.Inputs {
		s.seen[v] = true
	}
	for i, op := range t.Tables(subgraphOperators) {
		r.nodes++
		if r.nodes > graph.MaxNodes {
			r.Failf("the model has more than %d operators", graph.MaxNodes)
		}
		if r.Err != nil {
			break
		}
		g.Nodes = append(g.Nodes, s.node(int64(i), op))
	}
	if r.Err != nil { // it may have gaps, which no caller should meet
		return graph.Graph{}
	}
	s.listLeaves(&g)
	return g
}

// listLeaves puts the tensors that nothing writes in g.Others, which also marks them as a body's own.
func (s *scope) listLeaves(g *graph.Graph) {
	inputs := map[*graph.Value]bool{}
	for _, v := range g.Inputs {
		inputs[v] = true
	}
	for _, v := range s.values {
		switch {
		case inputs[v]:
		case v.Kind == graph.State:
			s.variables = append(s.variables, v)
		case v.Producer == nil:
			g.Others = append(g.Others, v)
		}
	}
}

func (s *scope) value(index int64, t flat.Table) *graph.Value {
	s.Spend(64)
	v := &graph.Value{Key: key(s.index, index), Declared: declared(t), Weight: s.weight(t, index)}
	if use := s.uses[s.index]; use > 1 {
		v.Key += "#" + strconv.Itoa(use)
	}
	v.Name = cmp.Or(t.Text(tensorName), v.Key)
	if number := t.Byte(tensorType); number >= 0 && number < int64(len(dtypes)) {
		v.Type = dtypes[number]
	} else {
		s.Failf("tensor %q has element type %d, which is newer than this memstat", v.Name, number)
	}
	if len(v.Declared) > graph.MaxRank {
		s.Failf("tensor %q has %d dimensions; the limit is %d", v.Name, len(v.Declared), graph.MaxRank)
	}
	if t.Byte(tensorIsVariable) != 0 {
		v.Kind = graph.State
		v.Weight = nil // stored data is only its first contents
	}
	v.Sparse = t.Field(tensorSparsity) != 0
	s.ranked = s.ranked || t.Byte(tensorHasRank) != 0
	v.Quantization = quantization(t.Table(tensorQuantization))
	return v
}

func quantization(t flat.Table) graph.Quantization {
	scalesAt, scales := t.Vector(quantScale, 4)
	zeroPointsAt, zeroPoints := t.Vector(quantZeroPoint, 8)
	q := graph.Quantization{Scales: int(scales), ZeroPoints: int(zeroPoints), ScaleAxis: int(t.Int(quantAxis))}
	if scales > 0 {
		q.Scale = math.Float32frombits(uint32(t.Unsigned(scalesAt, 4)))
	}
	if zeroPoints > 0 {
		q.ZeroPoint = t.Signed(zeroPointsAt, 8)
	}
	return q
}

func isFree(v *graph.Value) bool {
	return slices.ContainsFunc(v.Declared, func(a graph.Axis) bool { return a.Free })
}

func declared(tensor flat.Table) []graph.Axis {
	axes := graph.Fixed(tensor.Ints(tensorShape)...)
	signature := tensor.Ints(tensorSignature)
	for i := range axes {
		axes[i].Free = axes[i].Size < 0 || len(signature) == len(axes) && signature[i] < 0
	}
	return axes
}

func (s *scope) weight(tensor flat.Table, index int64) (w *graph.Weight) {
	if id := tensor.Int(tensorExternalBuffer); id != 0 {
		w = s.external[id]
		if w == nil {
			s.Failf("tensor %s refers to external buffer %d, which the file does not list; export the model again",
				key(s.index, index), id)
		}
	} else if i := tensor.Int(tensorBuffer); i != 0 || len(s.buffers) > 0 {
		w = pick(s.reader, s.buffers, i, "tensor "+key(s.index, index), "buffer")
	}
	if w != nil && !s.counted[w] {
		s.counted[w] = true
		s.model.StoredBytes += w.Bytes
	}
	return w
}

// list returns the values with the given indices, where -1 is an absent one.
func (s *scope) list(indices []int64, who any) []*graph.Value {
	values := make([]*graph.Value, len(indices))
	for i, index := range indices {
		if index != -1 {
			values[i] = pick(s.reader, s.values, index, who, "tensor")
		}
	}
	return values
}

func (s *scope) node(index int64, op flat.Table) *graph.Node {
	who := "operator " + key(s.index, index)
	code := pick(s.reader, s.codes, op.Int(operatorCode), who, "operator code")
	n := &graph.Node{Type: code.name, Op: code.op, Attrs: graph.Attrs{}}
	outputs := op.Ints(operatorOutputs)
	n.Inputs, n.Outputs = s.list(op.Ints(operatorInputs), who), s.list(outputs, who)
	if s.Err != nil {
		return n
	}
	if n.Label() == "" {
		n.Name = n.Type + "_" + key(s.index, index)
	}
	if code.custom {
		s.readCustomOptions(n, op)
	}
	s.markOddities(n, op, code)
	for _, v := range n.Inputs {
		s.seen[v] = true
	}
	for i, v := range n.Outputs {
		if v == nil || v.Kind == graph.State {
			continue
		}
		if s.seen[v] {
			s.Failf("%s writes tensor %q, which was written or read before; export the model again", who, v.Name)
		}
		s.seen[v] = true
		v.Producer = n
		// No shape is a scalar, unless the file says that the rank is unknown or could not have known it.
		unknown := code.custom || s.ranked && s.tensors[outputs[i]].Byte(tensorHasRank) == 0
		if len(v.Declared) == 0 && unknown && n.Op != "" && v.Type != graph.Resource {
			v.Declared = nil
		}
		if n.Op == "" && isFree(v) {
			s.guessed = cmp.Or(s.guessed, v)
		}
	}
	t := translation{n, op.Table(operatorOptions), s.reader}
	if op.Field(operatorOptions2) != 0 {
		t.options = op.Table(operatorOptions2)
	}
	all(code.steps...)(t)
	n.Attrs[graph.AttrPosition] = []int64{s.index, index}
	markTouches(n)
	return n
}

// leastWeights is the size from which custom options are taken for weights or compiled code, as those of an
// Edge TPU operator are. Mere settings, such as those of the signal and Flex operators, take a few hundred bytes.
const leastWeights = 1024

func (s *scope) readCustomOptions(n *graph.Node, op flat.Table) {
	options := customOptions(op)
	n.Attrs = flexInts(options)
	s.Spend(64 * int64(len(n.Attrs)))
	if len(options) >= leastWeights && s.uses[s.index] == 1 {
		s.model.AttributeBytes += int64(len(options))
	}
}

// The attributes that mark what the vocabulary does not say, but a runtime may refuse. Each is 1 or absent.
const (
	CustomAttr        = "custom_operator"      // it is no builtin operator, whatever its name
	StrayOptionsAttr  = "stray_custom_options" // a builtin operator has custom options, even empty ones
	IntermediatesAttr = "sized_intermediates"  // one of its intermediate tensors is not empty
)

// versionAttr holds the version of an operator, unless that is 1.
const versionAttr = "operator_version"

func (s *scope) markOddities(n *graph.Node, op flat.Table, code opcode) {
	if code.custom {
		n.Attrs[CustomAttr] = int64(1)
	}
	if code.version != 1 {
		n.Attrs[versionAttr] = code.version
	}
	if !code.custom && op.Field(operatorCustomOptions) != 0 {
		n.Attrs[StrayOptionsAttr] = int64(1)
	}
	isEmpty := func(a graph.Axis) bool { return a.Size == 0 }
	for _, v := range s.list(op.Ints(operatorIntermediates), n) {
		if v != nil && !slices.ContainsFunc(v.Declared, isEmpty) {
			n.Attrs[IntermediatesAttr] = int64(1)
		}
	}
}

func customOptions(op flat.Table) []byte {
	if offset := op.Long(operatorLargeOffset); uint64(offset) > 1 {
		return op.At(offset, op.Long(operatorLargeSize))
	}
	return op.Bytes(operatorCustomOptions)
}
