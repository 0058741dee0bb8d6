package transform

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/pass"
)

// postOps says what a kernel can do to its result before it writes it.
type postOps uint8

const (
	quantizeOnly postOps = iota + 1
	perChannel           // elementwise functions whose constants vary along one axis at most
	withSum              // those, and adding it to another tensor
)

var kernels = map[graph.Op]postOps{
	op.Conv: withSum, op.ConvTranspose: perChannel, op.MatMul: perChannel, op.Gemm: perChannel,
	op.MSMatMulNBits: perChannel, op.MSFusedMatMul: perChannel, op.Resize: perChannel,
	op.ReduceMean: perChannel, op.ReduceSum: perChannel, op.ReduceMax: perChannel, op.GlobalAveragePool: perChannel,
	op.AveragePool: quantizeOnly, op.MaxPool: quantizeOnly, op.Concat: quantizeOnly, op.MeanVarianceNormalization: quantizeOnly,
}

// maxPostOps is oneDNN's limit for one kernel.
const maxPostOps = 32

// fusePostOps gives convolutions, matrix products and a few others their bias, norm,
// activation, sum and quantisation, and the dequantisation of their inputs.
func fusePostOps(u *Unit) error {
	u.Rewrite(pass.Forwards, func(n *graph.Node) {
		if kernels[n.Op] == 0 || pass.Result(n) == nil {
			return
		}
		var nodes []*graph.Node
		for _, v := range n.Inputs {
			if d := u.Feeder(v); dequantizes(d) {
				nodes = append(nodes, d)
			}
		}
		if pass.Is(n, op.Concat) && len(nodes) < len(n.Inputs) {
			return
		}
		nodes, addend := u.appendPostOps(append(nodes, n), kernels[n.Op])
		if len(nodes) == 1 {
			return
		}
		readers := 0
		for _, part := range nodes {
			if slices.Contains(part.Inputs, addend) {
				readers++
			}
		}
		if fused := u.Fuse(*n, nodes...); fused != nil && addend != nil && readers == 1 {
			pass.SetAttr(fused, graph.AttrAddend, int64(slices.Index(fused.Inputs, addend)))
		}
	})
	return nil
}

// appendPostOps appends the nodes that follow the last and that its kernel can apply. If one is a sum, it returns the other addend.
func (u *Unit) appendPostOps(nodes []*graph.Node, can postOps) (_ []*graph.Node, addend *graph.Value) {
	for range maxPostOps {
		last := nodes[len(nodes)-1]
		next := u.Reader(last)
		switch {
		case !elementwise(next) || !pass.SameShape(pass.Result(next), pass.Result(last)):
			return nodes, addend
		case quantizes(next) && pass.Operand(next) != nil:
		case can >= perChannel && pass.Operand(next) != nil && perChannelConstants(next) && (!dequantizes(next) || u.staysQuantized(next, can)):
		case can == withSum && addend == nil && u.takesSum(next, pass.Result(last)):
			addend = pass.Other(next, pass.Result(last))
			if d := u.Feeder(addend); dequantizes(d) {
				nodes, addend = append(nodes, d), d.Input(0)
			}
		default:
			return nodes, addend
		}
		nodes = append(nodes, next)
	}
	return nodes, addend
}

// staysQuantized reports whether the kernel will also take what follows a dequantisation, which otherwise goes to its reader.
func (u *Unit) staysQuantized(d *graph.Node, can postOps) bool {
	next := u.Reader(d)
	return elementwise(next) && (pass.Operand(next) != nil || can == withSum && u.takesSum(next, pass.Result(d)))
}

func perChannelConstants(n *graph.Node) bool {
	return !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return pass.IsConstant(v) && pass.LongAxes(v.Shape) > 1 })
}

// takesSum reports whether the convolution that gives v should take the sum n.
// Between two convolutions, the one on the first input does.
func (u *Unit) takesSum(n *graph.Node, v *graph.Value) bool {
	if !pass.Is(n, op.Add, op.Sum) || len(n.Inputs) != 2 || pass.Operand(n) != nil || !pass.SameShape(n.Inputs[0], n.Inputs[1]) {
		return false
	}
	_, first := u.upstream(nil, n.Inputs[0], elementwise)
	yetToChoose := pass.Is(u.Feeder(first), op.Conv) && u.Use(first).At > u.Use(v).At
	return n.Inputs[0] == v || !yetToChoose
}

// maxChainInputs is how many tensors the plugin's elementwise kernel can read.
const maxChainInputs = 7

// fuseElementwise joins each elementwise node with those that feed it alone.
func fuseElementwise(u *Unit) error {
	u.Rewrite(pass.Backwards, func(n *graph.Node) {
		if !elementwise(n) {
			return
		}
		nodes, inputs := []*graph.Node{n}, tensorInputs(n)
		for i := 0; i < len(nodes); i++ {
			for _, v := range nodes[i].Inputs {
				if from := u.Feeder(v); elementwise(from) && inputs-1+tensorInputs(from) <= maxChainInputs {
					nodes, inputs = append(nodes, from), inputs-1+tensorInputs(from)
				}
			}
		}
		if len(nodes) > 1 {
			u.Fuse(graph.Node{Op: op.Elementwise, Type: "Eltwise"}, u.InOrder(nodes)...)
		}
	})
	return nil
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

// elementwise reports whether the plugin computes n one element at a time. Conversions are nodes of their own.
func elementwise(n *graph.Node) bool {
	return pass.Result(n) != nil && n.Input(0) != nil && !pass.Is(n, op.Cast, op.CastLike) && ops.Lookup(n.Op).Storage == ops.MayOverwrite
}
