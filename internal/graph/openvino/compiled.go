package openvino

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// compiledTypes translates the CPU plugin's node types. An execution graph states every
// shape, so an operator here only says what a node may share and what scratch it needs.
var compiledTypes = map[string]translation{
	"Concatenation":             to("Concat", joined),
	"Convert":                   to("Cast"),
	"Convolution":               to("Conv", fusedSum),
	"Deconvolution":             to("ConvTranspose"),
	"Eltwise":                   to("Elementwise"),
	"FakeQuantize":              to("FakeQuantize"),
	"FullyConnected":            to("MatMul", with("transB", true)),
	"Gather":                    to("Gather"),
	"Interpolate":               to("Resize"),
	"MVN":                       to("MeanVarianceNormalization"),
	"MatMul":                    to("MatMul"),
	"MemoryInput":               to("ReadValue", readValue),
	"MemoryOutput":              to("Assign", assign),
	"Reorder":                   to("Reorder", reorder),
	"Reshape":                   to("Reshape"),
	"ScaledDotProductAttention": to("ScaledDotProductAttention"),
	"Softmax":                   to("Softmax"),
	"Split":                     to("Split", parted),
	"Subgraph":                  to("Elementwise"),
	"Transpose":                 to("Transpose"),
}

// translateCompiled is translate for a layer of an execution graph.
func (l *layer) translateCompiled() {
	switch l.Type {
	case "Input":
		parameter(l)
	case "Output":
		result(l)
		return
	}
	layouts := split(l.data.attr("outputLayouts"))
	for i, v := range l.Outputs {
		if len(layouts) > 0 { // one layout stands for all, if they are the same
			l.pad(v, layouts[min(i, len(layouts)-1)])
		}
	}
	switch l.Type {
	case "Input":
		if layout := l.data.attr("outputLayouts"); strings.ContainsAny(layout, "xy") {
			const refusal = "input %q has the layout %q, so this is not the CPU plugin's execution graph; " +
				"write it again with benchmark_app -d CPU"
			l.err = fmt.Errorf(refusal, l.Name, layout)
		} else if l.err == nil && !sized(l.Outputs[0]) {
			const refusal = "this execution graph was compiled for dynamic shapes, so input %q has no size; " +
				"write it again from a model with fixed shapes (benchmark_app -shape), or open the model itself"
			l.err = fmt.Errorf(refusal, l.Name)
		}
	case "Const":
		compiledConstant(l)
	default:
		l.set("order", l.int("execOrder", 0))
		l.set("primitive", l.data.attr("primitiveType"))
		l.set("layout", append(layouts, "")[0])
		for _, name := range split(l.data.attr("originalLayersNames")) {
			l.Parts = append(l.Parts, &graph.Node{Name: name})
		}
		l.apply(compiledTypes[l.Type])
	}
}

func (r *reader) finishCompiled() {
	order := func(n *graph.Node) int64 { return graph.Attr(n, "order", int64(0)) }
	slices.SortStableFunc(r.Graph.Nodes, func(a, b *graph.Node) int { return cmp.Compare(order(a), order(b)) })
	hasBody := func(n *graph.Node) bool { return n.Type == "TensorIterator" || n.Type == "If" }
	if slices.ContainsFunc(r.Graph.Nodes, hasBody) {
		const note = "An execution graph leaves out the bodies of loops and branches, so their tensors are not counted."
		r.Notes = append(r.Notes, note)
	}
}

func sized(v *graph.Value) bool {
	return v.Declared != nil && !slices.ContainsFunc(v.Declared, func(a graph.Axis) bool { return a.Size < 0 })
}

func declaredShape(v *graph.Value) dim.Shape {
	shape := make(dim.Shape, len(v.Declared))
	for i, a := range v.Declared {
		shape[i] = dim.Of(a.Size)
	}
	return shape
}

func compiledConstant(l *layer) {
	if !l.has(0, 1) {
		return
	}
	v := l.Outputs[0]
	size := max(0, v.Type.Bytes(declaredShape(v).Elements()).Peek().Hi)
	v.Weight = l.weight(size, func() ([]byte, error) {
		return nil, errors.New("an execution graph holds no weights; open the model itself")
	})
	l.net.Others = append(l.net.Others, v)
}

// In oneDNN's notation for layouts, aBcd16b keeps axis b in blocks of 16, innermost.
var innerBlock = regexp.MustCompile(`([1-9][0-9]{0,3})([a-l])`)

// pad rounds each blocked axis of v up to whole blocks, as it lies in memory.
func (l *layer) pad(v *graph.Value, layout string) {
	blocks := slices.Repeat(dim.Shape{dim.One}, len(v.Declared))
	for _, m := range innerBlock.FindAllStringSubmatch(layout, graph.MaxRank) {
		if axis := int(m[2][0] - 'a'); axis < len(blocks) {
			blocks[axis] = blocks[axis].Times(l.parseInt("layout", m[1]))
		}
	}
	for i, a := range v.Declared {
		if a.Size > 0 {
			v.Declared[i].Size = dim.Of(a.Size).CeilDiv(blocks[i]).Mul(blocks[i]).Peek().Hi
		}
	}
}

// fusedSum marks the input that a convolution adds its result to, in place. It follows the weights and any bias.
func fusedSum(l *layer) {
	last := len(l.Inputs) - 1
	if last < 2 || !l.has(3, 1) {
		return
	}
	if addend := l.Inputs[last]; addend.Weight == nil && slices.Equal(addend.Declared, l.Outputs[0].Declared) {
		l.set(graph.AttrAddend, last)
	}
}

func joined(l *layer) {
	if l.has(1, 1) {
		l.set("axis", differingAxis(l.Inputs[0], l.Outputs[0]))
	}
}

func parted(l *layer) {
	if l.has(1, 1) {
		l.set("axis", differingAxis(l.Outputs[0], l.Inputs[0]))
	}
}

func differingAxis(part, whole *graph.Value) int {
	for i := range min(len(part.Declared), len(whole.Declared)) {
		if part.Declared[i] != whole.Declared[i] {
			return i
		}
	}
	return 0
}

// reorder makes a view of a Reorder that moves no bytes. The plugin builds no primitive
// for those: the ones between equivalent layouts, and the "fake" ones that stand for a transpose.
func reorder(l *layer) {
	if !l.has(1, 1) {
		return
	}
	in, out := l.Inputs[0], l.Outputs[0]
	from := "abcdefghijkl"[:min(len(in.Declared), 12)]
	if in.Producer != nil {
		from = graph.Attr(in.Producer, "layout", from)
	}
	to := graph.Attr(l.Node, "layout", "")
	same := slices.Equal(in.Declared, out.Declared) && strides(in, from) == strides(out, to)
	primitive := l.data.attr("primitiveType")
	idle := strings.Count(primitive, "_") == 1 && strings.HasPrefix(primitive, "reorder")
	if in.Type == out.Type && idle && (same || strings.HasSuffix(l.Name, "_fake")) {
		l.Op = "Reshape"
	}
}

// strides returns a layout without the axes of length 1, whose place does not matter.
func strides(v *graph.Value, layout string) string {
	return strings.Map(func(r rune) rune {
		if axis := int(r - 'a'); axis >= 0 && axis < len(v.Declared) && v.Declared[axis].Size == 1 {
			return -1
		}
		return r
	}, layout)
}
