package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// makeGemms joins a MatMul by a matrix and the Add after it. An operand with more than two axes
// must be known in full at load, and is flattened by a Reshape on either side.
func (o *Optimizer) makeGemms() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Add {
			return
		}
		for _, pair := range pass.Operands(n) {
			product, bias := o.Feeder(pair[0]), pair[1]
			if !pass.Is(product, op.MatMul) || !bias.Type.IsFloat() || !pass.SameShape(pair[0], n.Outputs[0]) {
				continue
			}
			a, b := o.shape(product.Inputs[0]), o.shape(product.Inputs[1])
			isRow := len(o.shape(bias)) == 1 && o.shape(bias).matches(weakShape{b.at(1)})
			inputs := []*graph.Value{product.Inputs[0], product.Inputs[1], bias}
			switch {
			case len(b) != 2:
			case len(a) == 2 && (isRow || len(o.shape(bias)) == 2):
				o.fuse(op.Gemm, nil, inputs, product, n)
				return
			case len(a) > 2 && a.numbers() && isRow:
				if gemm := o.fuse(op.Gemm, nil, inputs, product, n); gemm != nil {
					o.flattenAround(gemm)
				}
				return
			}
		}
	})
}

// flattenAround makes a Gemm read and write matrices, which are views of its tensors of higher rank.
func (o *Optimizer) flattenAround(gemm *graph.Node) {
	matrix := func(v *graph.Value, suffix string) *graph.Value {
		flat := o.Like(v, suffix, v.Type)
		last := len(v.Shape) - 1
		flat.Kind = graph.Activation
		flat.Shape = dim.Shape{v.Shape[:last].Elements(), v.Shape[last]}
		o.learn(flat, fixedShape(flat))
		return flat
	}
	in, out := gemm.Inputs[0], gemm.Outputs[0]
	gemm.Inputs[0] = matrix(in, "rows for "+gemm.Name)
	gemm.Outputs[0] = matrix(out, "rows")
	gemm.Outputs[0].Producer = gemm
	o.replace(gemm, view(gemm.Inputs[0], in), gemm, view(out, gemm.Outputs[0]))
}

// view returns a Reshape whose result's shape is already known.
func view(out, in *graph.Value) *graph.Node { return pass.Apply(op.Reshape, nil, out, in) }

// fuseIntoMatMuls makes FusedMatMul nodes, which read an operand transposed, and multiply by a constant.
func (o *Optimizer) fuseIntoMatMuls() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if pass.Is(n, op.MatMul, op.MSFusedMatMul) && len(n.Inputs) == 2 && n.Inputs[0].Type == graph.Float32 {
			o.absorbOperands(n)
		} else if scaled := scaledOperand(n); scaled != nil && scaled.Type == graph.Float32 {
			if product := o.Feeder(scaled); pass.Is(product, op.MatMul, op.MSFusedMatMul) {
				o.fuse(op.MSFusedMatMul, product.Attrs, product.Inputs, product, n)
			}
		}
	})
}

// scaledOperand returns x if n multiplies or divides x by one constant number.
func scaledOperand(n *graph.Node) *graph.Value {
	if !pass.Is(n, op.Mul, op.Div) {
		return nil
	}
	if x := pass.Operand(n); x != nil && isScalar(pass.Other(n, x)) && (n.Op == op.Mul || x == n.Inputs[0]) {
		if pass.SameShape(x, n.Outputs[0]) {
			return x
		}
	}
	return nil
}

// absorbOperands lets a product read what lies before the scaling, and then before the Transpose, of each operand.
// A Transpose that has other readers stays for them.
func (o *Optimizer) absorbOperands(n *graph.Node) {
	fused := &graph.Node{Name: n.Name, Op: op.MSFusedMatMul, Type: typeOf(op.MSFusedMatMul), Attrs: n.Attrs}
	fused.Inputs = slices.Clone(n.Inputs)
	for i, side := range []string{"A", "B"} {
		if x := scaledOperand(o.Feeder(fused.Inputs[i])); x != nil {
			fused.Inputs[i] = x
		}
		transposed := pass.Producer(fused.Inputs[i])
		swapsLast, movesBatch := matMulTransposition(permutation(transposed))
		if n.Op != op.MatMul || !swapsLast && !movesBatch {
			continue
		}
		if movesBatch && len(n.Inputs[0].Shape) != len(n.Inputs[1].Shape) {
			continue
		}
		fused.Inputs[i] = transposed.Inputs[0]
		o.Use(fused.Inputs[i]).Count++
		if swapsLast {
			pass.SetAttr(fused, "trans"+side, int64(1))
		}
		if movesBatch {
			pass.SetAttr(fused, "transBatch"+side, int64(1))
		}
	}
	if !slices.Equal(fused.Inputs, n.Inputs) {
		fused.Outputs = n.Outputs
		fused.Outputs[0].Producer = fused
		o.replace(n, fused)
	}
}

// matMulTransposition takes apart a permutation that FusedMatMul can apply: it may swap the last two axes,
// and may first move axis 0 behind the other batch axes. Both results are false for any other permutation.
func matMulTransposition(perm []int64) (swapsLast, movesBatch bool) {
	rank := len(perm)
	if rank < 2 {
		return false, false
	}
	last := int64(rank - 1)
	perm = slices.Clone(perm)
	if swapsLast = perm[rank-1] != last; swapsLast {
		perm[rank-1], perm[rank-2] = perm[rank-2], perm[rank-1]
	}
	movesBatch = rank > 2 && perm[rank-2] == 0
	if perm[rank-1] != last || !slices.IsSorted(perm[:rank-2]) || !movesBatch && !slices.IsSorted(perm) {
		return false, false
	}
	return swapsLast, movesBatch
}
