package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

const (
	imageRank = 4
	// channelUnit is what the channels of an input must be a multiple of for ReorderInput to take it.
	channelUnit = 4
	// SumInput is the input of a blocked Conv that it adds to its result, and may overwrite.
	SumInput = 3
)

var (
	toChannelsFirst = []int64{0, 3, 1, 2}
	toChannelsLast  = []int64{0, 2, 3, 1}
)

// A blocker rewrites one graph in the NCHWc layout, in which channels are padded to whole blocks.
// Each converted node is followed by a ReorderOutput, which is dropped later if nothing reads it.
type blocker struct {
	*Optimizer
	depth     int // of the graph
	nodes     []*graph.Node
	blocked   map[*graph.Value]*graph.Value // the twin that a converted node writes in place of a value
	reordered map[*graph.Value]*graph.Value // the twin that a ReorderInput makes of one
	filters   map[*graph.Value]*graph.Value
}

// blockChannels converts convolutions and pools to the NCHWc layout, and keeps what it can between them in it too.
func (o *Optimizer) blockChannels() {
	o.Index()
	for g := range pass.Graphs(o.Graph) {
		b := &blocker{
			Optimizer: o,
			depth:     o.graphDepths[g],
			blocked:   map[*graph.Value]*graph.Value{},
			reordered: map[*graph.Value]*graph.Value{},
			filters:   map[*graph.Value]*graph.Value{},
		}
		for _, n := range g.Nodes {
			if !isImage(n.Input(0)) && !isImage(n.Input(1)) || !isImage(pass.Result(n)) || !b.convert(n) {
				b.nodes = append(b.nodes, n)
			}
		}
		g.Nodes = b.nodes
		o.changed = o.changed || len(b.blocked) > 0
	}
}

func isImage(v *graph.Value) bool {
	return v != nil && v.Type == graph.Float32 && len(v.Shape) == imageRank
}

// convert adds the nodes that do n's work in the blocked layout, and reports whether there are any.
func (b *blocker) convert(n *graph.Node) bool {
	x := n.Input(0)
	switch n.Op {
	case op.Conv, op.MSFusedConv:
		return b.conv(n)
	case op.MaxPool, op.AveragePool, op.GlobalAveragePool, op.GlobalMaxPool:
		return b.pool(n)
	case op.Add, op.Sum, op.Mul:
		return b.elementwise(n)
	case op.Concat:
		ragged := func(v *graph.Value) bool { return b.blocked[v] == nil || fixedAxis(v, 1).size%b.BlockChannels != 0 }
		if graph.Attr(n, "axis", int64(0)) != 1 || slices.ContainsFunc(n.Inputs, ragged) {
			return false
		}
		b.keep(n)
		return true
	}
	if b.blocked[x] == nil {
		return false
	}
	switch n.Op {
	case op.Relu, op.Sigmoid, op.Tanh, op.HardSigmoid:
		if conv := b.openConv(x); conv != nil {
			pass.SetAttr(conv, "activation", string(n.Op))
			b.join(conv, n)
		} else {
			b.keep(n)
		}
	case op.Gelu, op.MSQuickGelu:
		b.keep(n)
	case op.BatchNormalization:
		if !constantsAfterFirst(n) {
			return false
		}
		b.scaleChannels(n, x)
	case op.Resize:
		if !upsamples(n) {
			return false
		}
		b.add(n, op.NCHWcUpsample, nil, b.blocked[x])
	case op.Transpose:
		if !slices.Equal(permutation(n), toChannelsLast) {
			return false
		}
		b.reorderOutput(n.Outputs[0], b.blocked[x], graph.Attrs{"channels_last": int64(1)})
	default:
		return false
	}
	return true
}

// padded returns a twin of v in which the given axes are padded to whole blocks.
func (b *blocker) padded(v *graph.Value, axes ...int) *graph.Value {
	twin := b.Like(v, "nchwc", v.Type)
	for _, i := range axes {
		twin.Shape = twin.Shape.With(i, v.Shape[i].CeilDiv(dim.Of(b.BlockChannels)).Times(b.BlockChannels))
	}
	return twin
}

// input returns x in the blocked layout. A Transpose from channels last is done by the same copy.
func (b *blocker) input(x *graph.Value) *graph.Value {
	if b.blocked[x] != nil {
		return b.blocked[x]
	}
	if b.reordered[x] == nil {
		from, attrs := x, graph.Attrs{}
		if before := b.Feeder(x); slices.Equal(permutation(before), toChannelsFirst) {
			from = before.Inputs[0]
			attrs["channels_last"] = int64(1)
		}
		b.reordered[x] = b.padded(x, 1)
		b.reordered[x].Kind = graph.Activation
		b.nodes = append(b.nodes, apply(op.NCHWcReorderInput, attrs, b.reordered[x], from))
	}
	return b.reordered[x]
}

func (b *blocker) reorderOutput(out, twin *graph.Value, attrs graph.Attrs) {
	b.nodes = append(b.nodes, apply(op.NCHWcReorderOutput, attrs, out, twin))
}

// add puts a new node in n's place.
func (b *blocker) add(n *graph.Node, operator graph.Op, attrs graph.Attrs, inputs ...*graph.Value) {
	out := n.Outputs[0]
	b.blocked[out] = b.padded(out, 1)
	made := apply(operator, attrs, b.blocked[out], inputs...)
	made.Name = n.Label()
	made.Parts = n.Parts
	b.nodes = append(b.nodes, made)
	b.reorderOutput(out, b.blocked[out], nil)
}

// keep lets n itself work on the twins of its inputs. It keeps its number.
func (b *blocker) keep(n *graph.Node) {
	inputs := make([]*graph.Value, len(n.Inputs))
	for i, v := range n.Inputs {
		inputs[i] = b.blocked[v]
	}
	b.add(n, n.Op, n.Attrs, inputs...)
	b.numbers[b.blocked[n.Outputs[0]].Producer] = b.numbers[n]
}

// openConv returns the blocked Conv that computes v for one reader, if it has no activation yet.
func (b *blocker) openConv(v *graph.Value) *graph.Node {
	if conv := b.blocked[v].Producer; lacksActivation(conv) && b.Use(v).Count == 1 {
		return conv
	}
	return nil
}

func lacksActivation(n *graph.Node) bool { return n.Op == op.NCHWcConv && n.Attrs["activation"] == nil }

// join makes conv's output stand for that of n, whose work it has taken on.
func (b *blocker) join(conv, n *graph.Node) {
	b.blocked[n.Outputs[0]] = conv.Outputs[0]
	b.reorderOutput(n.Outputs[0], conv.Outputs[0], nil)
}

func (b *blocker) conv(n *graph.Node) bool {
	x, filter := n.Input(0), n.Input(1)
	if !isImage(x) || !isImage(filter) || !constantsAfterFirst(n) || !filter.Shape.Static() {
		return false
	}
	outer := func(v *graph.Value) bool { return v != nil && b.Depths.Of(v, b.depth) != b.depth }
	if outer(filter) || outer(n.Input(2)) { // this pass sees only its own graph's initializers
		return false
	}
	block := b.BlockChannels
	groups := graph.Attr(n, "group", int64(1))
	outputs, groupInputs := fixedAxis(filter, 0).size, fixedAxis(filter, 1).size
	paddedAxes := []int{0}
	readsPlain := false
	switch {
	case groups <= 1 && groupInputs < block:
		readsPlain = true
	case groups <= 1 && groupInputs%channelUnit == 0:
		paddedAxes = []int{0, 1}
	case groups > 1 && groupInputs == 1 && outputs == groups && outputs%channelUnit == 0: // depthwise
	case groups > 1 && groupInputs%block == 0 && outputs%groups == 0 && outputs/groups%block == 0:
	default:
		return false
	}
	if !readsPlain {
		x = b.input(x)
	}
	if b.filters[filter] == nil {
		b.filters[filter] = b.padded(filter, paddedAxes...)
	}
	b.add(n, op.NCHWcConv, n.Attrs, x, b.filters[filter], n.Input(2))
	return true
}

// pool converts a pool whose channels are known to fill whole blocks. A global one is not worth a copy of a result.
func (b *blocker) pool(n *graph.Node) bool {
	x := n.Inputs[0]
	known := b.shape(x).at(1)
	if !known.isNumber() || known.size%b.BlockChannels != 0 {
		return false
	}
	if pass.Is(n, op.GlobalAveragePool, op.GlobalMaxPool) && b.blocked[x] == nil && x.Kind != graph.Input {
		return false
	}
	b.add(n, n.Op, n.Attrs, b.input(x))
	return true
}

// elementwise keeps a sum or a product of blocked tensors blocked. A Conv takes on the sum of its own result.
func (b *blocker) elementwise(n *graph.Node) bool {
	if x := pass.Operand(n); n.Op == op.Mul && b.blocked[x] != nil && perChannel(pass.Other(n, x), x) {
		b.scaleChannels(n, x)
		return true
	}
	out := n.Outputs[0]
	unfit := func(v *graph.Value) bool { return b.blocked[v] == nil || v.Shape[1] != out.Shape[1] }
	if slices.ContainsFunc(n.Inputs, unfit) {
		return false
	}
	broadcasts := slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return !pass.SameShape(v, out) })
	if n.Op == op.Mul && broadcasts {
		return false
	}
	if n.Op == op.Mul && b.fuseHardSwish(n) {
		return true
	}
	if n.Op != op.Mul && !broadcasts && len(n.Inputs) == 2 {
		for _, pair := range pass.Operands(n) {
			if conv := b.openConv(pair[0]); conv != nil && conv.Input(SumInput) == nil {
				conv.Inputs = append(conv.Inputs[:SumInput:SumInput], b.blocked[pair[1]])
				b.join(conv, n)
				return true
			}
		}
	}
	b.keep(n)
	return true
}

// fuseHardSwish lets a Conv apply x · HardSigmoid(x) to its result x, and reports whether product is that.
func (b *blocker) fuseHardSwish(product *graph.Node) bool {
	for _, pair := range pass.Operands(product) {
		x := pair[0]
		conv, gate := b.blocked[x].Producer, b.blocked[pair[1]].Producer
		isGate := gate.Op == op.HardSigmoid && gate.Inputs[0] == b.blocked[x] && b.Use(pair[1]).Count == 1
		if isGate && lacksActivation(conv) && b.Use(x).Count == 2 {
			pass.SetAttr(conv, "activation", string(op.HardSwish))
			b.join(conv, product)
			return true
		}
	}
	return false
}

// scaleChannels does a batch normalisation or a constant scaling of x as a depthwise 1×1 Conv.
func (b *blocker) scaleChannels(n *graph.Node, x *graph.Value) {
	filter := b.Like(n.Outputs[0], "filter", x.Type)
	filter.Kind = graph.Constant
	filter.Shape = dim.Shape{b.blocked[x].Shape[1], dim.One, dim.One, dim.One}
	b.add(n, op.NCHWcConv, nil, b.blocked[x], filter, nil)
}

// upsamples reports whether a Resize enlarges height and width by constant whole factors, in a way that
// the blocked kernel has.
func upsamples(n *graph.Node) bool {
	if len(n.Inputs) > 1 && !constantsAfterFirst(n) {
		return false
	}
	for i, size := range n.Outputs[0].Shape {
		before := n.Inputs[0].Shape[i]
		if size == before {
			continue
		}
		if i < 2 || dim.Less(before, dim.One) || !dim.Equal(size.Div(before).Mul(before), size) {
			return false
		}
	}
	coordinates := graph.Attr(n, "coordinate_transformation_mode", "half_pixel")
	if graph.Attr(n, "mode", "nearest") == "nearest" {
		return coordinates == "asymmetric" && graph.Attr(n, "nearest_mode", "") == "floor"
	}
	linear := graph.Attr(n, "mode", "") == "linear"
	return linear && slices.Contains([]string{"asymmetric", "align_corners", "half_pixel"}, coordinates)
}
