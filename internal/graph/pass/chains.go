package pass

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// postOps says what a kernel can do to its result before it writes it.
type postOps uint8

const (
	quantizeOnly postOps = iota + 1
	perChannel           // elementwise functions whose constants vary along one axis at most
	withSum              // those, and adding it to another tensor
)

var kernels = map[graph.Op]postOps{
	"Conv": withSum, "ConvTranspose": perChannel, "MatMul": perChannel, "Gemm": perChannel,
	"ms.MatMulNBits": perChannel, "ms.FusedMatMul": perChannel, "Resize": perChannel,
	"ReduceMean": perChannel, "ReduceSum": perChannel, "ReduceMax": perChannel, "GlobalAveragePool": perChannel,
	"AveragePool": quantizeOnly, "MaxPool": quantizeOnly, "Concat": quantizeOnly, "MeanVarianceNormalization": quantizeOnly,
}

// maxPostOps is oneDNN's limit for one kernel.
const maxPostOps = 32

// fusePostOps gives convolutions, matrix products and a few others their bias, norm,
// activation, sum and quantisation, and the dequantisation of their inputs.
func fusePostOps(u *Unit) error {
	u.rewrite(forwards, func(n *graph.Node) {
		if kernels[n.Op] == 0 || result(n) == nil {
			return
		}
		var nodes []*graph.Node
		for _, v := range n.Inputs {
			if d := u.feeder(v); dequantizes(d) {
				nodes = append(nodes, d)
			}
		}
		if is(n, "Concat") && len(nodes) < len(n.Inputs) {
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
		if fused := u.fuse(*n, nodes...); fused != nil && addend != nil && readers == 1 {
			setAttr(fused, "sum", int64(slices.Index(fused.Inputs, addend)))
		}
	})
	return nil
}

// appendPostOps appends the nodes that follow the last and that its kernel can apply. If one is a sum, it returns the other addend.
func (u *Unit) appendPostOps(nodes []*graph.Node, can postOps) (_ []*graph.Node, addend *graph.Value) {
	for range maxPostOps {
		last := nodes[len(nodes)-1]
		next := u.reader(last)
		switch {
		case !elementwise(next) || !sameShape(result(next), result(last)):
			return nodes, addend
		case quantizes(next) && operand(next) != nil:
		case can >= perChannel && operand(next) != nil && perChannelConstants(next) && (!dequantizes(next) || u.staysQuantized(next, can)):
		case can == withSum && addend == nil && u.takesSum(next, result(last)):
			addend = other(next, result(last))
			if d := u.feeder(addend); dequantizes(d) {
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
	next := u.reader(d)
	return elementwise(next) && (operand(next) != nil || can == withSum && u.takesSum(next, result(d)))
}

func perChannelConstants(n *graph.Node) bool {
	return !slices.ContainsFunc(n.Inputs, func(v *graph.Value) bool { return constant(v) && longAxes(v.Shape) > 1 })
}

// takesSum reports whether the convolution that gives v should take the sum n.
// Between two convolutions, the one on the first input does.
func (u *Unit) takesSum(n *graph.Node, v *graph.Value) bool {
	if !is(n, "Add", "Sum") || len(n.Inputs) != 2 || operand(n) != nil || !sameShape(n.Inputs[0], n.Inputs[1]) {
		return false
	}
	_, first := u.upstream(nil, n.Inputs[0], elementwise)
	yetToChoose := is(u.feeder(first), "Conv") && u.uses[first.ID].at > u.uses[v.ID].at
	return n.Inputs[0] == v || !yetToChoose
}

// maxChainInputs is how many tensors the plugin's elementwise kernel can read.
const maxChainInputs = 7

// fuseElementwise joins each elementwise node with those that feed it alone.
func fuseElementwise(u *Unit) error {
	u.rewrite(backwards, func(n *graph.Node) {
		if !elementwise(n) {
			return
		}
		nodes, inputs := []*graph.Node{n}, tensorInputs(n)
		for i := 0; i < len(nodes); i++ {
			for _, v := range nodes[i].Inputs {
				if from := u.feeder(v); elementwise(from) && inputs-1+tensorInputs(from) <= maxChainInputs {
					nodes, inputs = append(nodes, from), inputs-1+tensorInputs(from)
				}
			}
		}
		if len(nodes) > 1 {
			u.fuse(graph.Node{Op: "Elementwise", Type: "Eltwise"}, u.inOrder(nodes)...)
		}
	})
	return nil
}

// tensorInputs counts n's inputs but for the scalar constants, which become part of the code.
func tensorInputs(n *graph.Node) int {
	count := 0
	for v := range present(n.Inputs) {
		if !constant(v) || longAxes(v.Shape) > 0 {
			count++
		}
	}
	return count
}
