package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

// postOps says what a kernel can do to its result before it writes it. Each level includes those before.
type postOps uint8

const (
	quantizeOnly postOps = iota + 1
	scaleOrShift         // arithmetic with a constant for each channel
	perChannel           // elementwise functions whose constants vary along one axis at most
	withSum              // adding it to another tensor
)

var postOpsOf = map[graph.Op]postOps{
	op.Conv:          withSum,
	op.ConvTranspose: scaleOrShift,

	op.MatMul:                perChannel,
	op.Gemm:                  perChannel,
	op.MSMatMulNBits:         perChannel,
	op.MSFusedMatMul:         perChannel,
	op.Resize:                perChannel,
	op.ReduceMean:            perChannel,
	op.ReduceSum:             perChannel,
	op.ReduceMax:             perChannel,
	op.GlobalAveragePool:     perChannel,
	op.InstanceNormalization: perChannel,

	op.AveragePool:               quantizeOnly,
	op.MaxPool:                   quantizeOnly,
	op.Concat:                    quantizeOnly,
	op.MeanVarianceNormalization: quantizeOnly,
}

// maxPostOps is oneDNN's limit for one kernel.
const maxPostOps = 32

// fusePostOps gives convolutions, matrix products and a few others their bias, norm,
// activation, sum and quantisation, and the dequantisation of their inputs.
func fusePostOps(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if postOpsOf[n.Op] == 0 || pass.Result(n) == nil {
			return
		}
		var nodes []*graph.Node
		for _, v := range n.Inputs {
			if d := u.Feeder(v); dequantizes(d) {
				nodes = append(nodes, d)
			}
		}
		if n.Op == op.Concat && len(nodes) < len(n.Inputs) { // it stays in 8 bits only if all its pieces are
			return
		}
		nodes, addend := u.appendPostOps(append(nodes, n), postOpsOf[n.Op])
		if len(nodes) == 1 {
			return
		}
		readers := 0
		for _, part := range nodes {
			if slices.Contains(part.Inputs, addend) {
				readers++
			}
		}
		fused := u.Fuse(*n, nodes...)
		if fused != nil && addend != nil && readers == 1 {
			pass.SetAttr(fused, graph.AttrAddend, int64(slices.Index(fused.Inputs, addend)))
		}
	})
	return nil
}

// PostOps counts the functions that n's kernel applies to its result, beyond a bias.
func PostOps(n *graph.Node) int {
	own := slices.IndexFunc(n.Parts, func(part *graph.Node) bool { return part.Op == n.Op })
	after := n.Parts[own+1:]
	if len(after) > 0 && after[0].Op == op.Add && pass.Operand(after[0]) != nil {
		after = after[1:]
	}
	return len(after)
}

// appendPostOps appends the nodes that follow the last and that its kernel can apply.
// If one is a sum, it returns the other addend.
func (u *Unit) appendPostOps(nodes []*graph.Node, can postOps) (_ []*graph.Node, addend *graph.Value) {
	for range maxPostOps {
		last := nodes[len(nodes)-1]
		next := u.Reader(last)
		if !elementwise(next) || !pass.SameShape(pass.Result(next), pass.Result(last)) {
			break
		}
		if !u.takesFunction(next, can) {
			if can != withSum || addend != nil || !u.takesSum(next, pass.Result(last)) {
				break
			}
			addend = pass.Other(next, pass.Result(last))
			if d := u.Feeder(addend); dequantizes(d) {
				nodes = append(nodes, d)
				addend = d.Input(0)
			}
		}
		nodes = append(nodes, next)
	}
	return nodes, addend
}

// takesFunction reports whether a kernel can apply n, a function of its result and of constants.
func (u *Unit) takesFunction(n *graph.Node, can postOps) bool {
	switch {
	case pass.Operand(n) == nil:
		return false
	case quantizes(n):
		return true
	case can == quantizeOnly || constantAxes(n) > 1 || pass.Is(n, unchained...):
		return false
	case can == scaleOrShift:
		return pass.Is(n, op.Add, op.Sub, op.Mul, op.Div, op.BatchNormalization, op.PRelu)
	}
	return !dequantizes(n) || u.staysQuantized(n, can)
}

// staysQuantized reports whether the kernel will also take what follows a
// dequantisation, which otherwise goes to its reader.
func (u *Unit) staysQuantized(d *graph.Node, can postOps) bool {
	next := u.Reader(d)
	if !elementwise(next) {
		return false
	}
	return pass.Operand(next) != nil || can == withSum && u.takesSum(next, pass.Result(d))
}

// constantAxes returns the most axes along which any constant of n varies.
func constantAxes(n *graph.Node) int {
	most := 0
	for _, v := range n.Inputs {
		if pass.IsConstant(v) {
			most = max(most, pass.LongAxes(v.Shape))
		}
	}
	return most
}

// takesSum reports whether the convolution that gives v should take the sum n.
// Between two convolutions, the one on the first input does.
func (u *Unit) takesSum(n *graph.Node, v *graph.Value) bool {
	if !pass.Is(n, op.Add, op.Sum) || len(n.Inputs) != 2 {
		return false
	}
	if pass.Operand(n) != nil || !pass.SameShape(n.Inputs[0], n.Inputs[1]) {
		return false
	}
	_, first := u.Upstream(n.Inputs[0], maxPattern, elementwise)
	yetToChoose := pass.Is(u.Feeder(first), op.Conv) && u.Use(first).At > u.Use(v).At
	return n.Inputs[0] == v || !yetToChoose
}

// maxChainInputs is how many tensors the plugin's elementwise kernels can read.
const maxChainInputs = 7

// fuseElementwise joins elementwise nodes. For fixed shapes the plugin generates
// a kernel from any tree of them. For others it has only a kernel for a chain.
func fuseElementwise(u *Unit) error {
	dynamic := false
	u.Rewrite(pass.Backwards, func(n *graph.Node) {
		if !elementwise(n) {
			return
		}
		if n.Outputs[0].Shape.Static() {
			u.fuseTree(u.treeEndingIn(n))
		} else {
			dynamic = true
		}
	})
	if dynamic {
		u.Rewrite(pass.Forwards, func(n *graph.Node) {
			if elementwise(n) && !n.Outputs[0].Shape.Static() {
				u.fuseAsElementwise(u.chainStartingAt(n))
			}
		})
	}
	return nil
}

func (u *Unit) fuseAsElementwise(nodes []*graph.Node) {
	if len(nodes) > 1 {
		u.Fuse(graph.Node{Op: op.Elementwise, Type: eltwiseType}, nodes...)
	}
}

// eltwiseType is the plugin's name for a node of elementwise parts.
const eltwiseType = "Eltwise"

// treeEndingIn returns n and the elementwise nodes that feed it alone, in order.
func (u *Unit) treeEndingIn(n *graph.Node) []*graph.Node {
	nodes := []*graph.Node{n}
	inputs := tensorInputs(n)
	for i := 0; i < len(nodes); i++ {
		for _, v := range nodes[i].Inputs {
			from := u.Feeder(v)
			if elementwise(from) && inputs-1+tensorInputs(from) <= maxChainInputs {
				nodes = append(nodes, from)
				inputs += tensorInputs(from) - 1
			}
		}
	}
	return u.InOrder(nodes)
}

// attrRereads marks a fused node that takes one tensor on two of its inputs.
const attrRereads = "rereads"

// fuseTree fuses a tree of nodes. Its inputs come in the order of a walk from the last node, by port.
func (u *Unit) fuseTree(nodes []*graph.Node) {
	if len(nodes) == 1 {
		return
	}
	inside := make(map[*graph.Node]bool, len(nodes))
	for _, n := range nodes {
		inside[n] = true
	}
	var inputs []*graph.Value
	rereads := false
	seen := map[*graph.Value]bool{nil: true}
	for stack := slices.Clone(nodes[len(nodes)-1].Outputs[:1]); len(stack) > 0; {
		v := stack[len(stack)-1]
		stack = stack[:len(stack)-1]
		switch {
		case seen[v]:
			rereads = rereads || v != nil && !pass.IsConstant(v)
		case inside[v.Producer]:
			for _, in := range slices.Backward(v.Producer.Inputs) {
				stack = append(stack, in)
			}
		default:
			seen[v] = true
			inputs = append(inputs, v)
		}
	}
	if fused := u.Fuse(graph.Node{Op: op.Elementwise, Type: eltwiseType}, nodes...); fused != nil {
		fused.Inputs = inputs
		if rereads {
			pass.SetAttr(fused, attrRereads, int64(1))
		}
	}
}

// firstInputOnly holds the operators that can continue a chain only through their first input.
var firstInputOnly = []graph.Op{
	op.Div, op.FloorDiv, op.Mod, op.Pow, op.Where, op.Greater, op.GreaterOrEqual, op.Less, op.LessOrEqual,
}

// unchained holds the elementwise operators that neither the chain's kernel nor a post-operation has.
var unchained = []graph.Op{op.IsNaN, op.IsInf, op.IsFinite, op.Log}

// comparisons holds the operators that can end a chain, but not go on to another node.
var comparisons = []graph.Op{op.Equal, op.NotEqual, op.Greater, op.GreaterOrEqual, op.Less, op.LessOrEqual}

// chainStartingAt returns n and the elementwise nodes that each alone read the one before.
// A node that already belongs to a chain ends this one.
func (u *Unit) chainStartingAt(n *graph.Node) []*graph.Node {
	nodes := []*graph.Node{n}
	inputs := tensorInputs(n)
	for last := n; !pass.Is(last, unchained...) && !pass.Is(last, comparisons...); {
		next := u.Reader(last)
		if !elementwise(next) || next.Type == eltwiseType || pass.Is(next, unchained...) {
			break
		}
		inputs += tensorInputs(next) - 1
		if inputs > maxChainInputs || pass.Is(next, firstInputOnly...) && next.Inputs[0] != last.Outputs[0] {
			break
		}
		nodes = append(nodes, next)
		last = next
	}
	return nodes
}

// tensorInputs counts n's inputs but for the scalar constants, which become part of the code.
func tensorInputs(n *graph.Node) int {
	count := 0
	for v := range pass.Present(n.Inputs) {
		if !pass.IsConstant(v) || pass.LongAxes(v.Shape) > 0 {
			count++
		}
	}
	return count
}

// separateKernels holds the elementwise operators that are nodes of their own, and join no other.
var separateKernels = []graph.Op{
	op.Cast, op.CastLike, op.Sin, op.Cos, op.Tan, op.Asin, op.Acos, op.Atan,
	op.Sinh, op.Cosh, op.Asinh, op.Acosh, op.Atanh, op.Sign, op.HardSigmoid, op.Selu,
}

// elementwise reports whether the plugin computes n with its kernels that take one element at a time.
func elementwise(n *graph.Node) bool {
	if pass.Result(n) == nil || n.Input(0) == nil || ops.Lookup(n.Op).Storage != ops.MayOverwrite {
		return false
	}
	return !pass.Is(n, separateKernels...)
}
