package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// fuseMatch replaces the nodes of a match that held by one, and reports whether it did.
func (o *Optimizer) fuseMatch(m *pass.Match, operator graph.Op, inputs ...*graph.Value) bool {
	return !m.Failed && o.fuse(operator, nil, inputs, o.InOrder(m.Nodes)...) != nil
}

// fuseGelus finds GELU as exporters spell it, with erf or with tanh.
func (o *Optimizer) fuseGelus() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Mul {
			return
		}
		// The product is (x · gate) · ½, or (x · ½) · gate.
		for _, pair := range pass.Operands(n) {
			if product := pass.Producer(pair[0]); pass.Is(product, op.Mul) && isScalar(pair[1]) {
				for _, inner := range pass.Operands(product) {
					if o.fuseGelu([]*graph.Node{n, product}, inner[0], inner[1]) {
						return
					}
				}
			} else if x := scaledOperand(product); x != nil && o.fuseGelu([]*graph.Node{n, product}, x, pair[1]) {
				return
			}
		}
	})
}

// fuseGelu fuses the products with a gate of 1 + erf(x / √2), or of 1 + tanh(c · (x + d · x³)).
func (o *Optimizer) fuseGelu(products []*graph.Node, x, gate *graph.Value) bool {
	m := &pass.Match{Nodes: products}
	curve := m.WithConstant(gate, op.Add)
	if pass.Is(pass.Producer(curve), op.Erf) {
		m.Require(m.WithConstant(m.Unary(curve, op.Erf), op.Div) == x)
		return o.fuseMatch(m, op.Gelu, x)
	}
	sum := m.Through(m.WithConstant(m.Unary(curve, op.Tanh), op.Mul), op.Add)
	m.Require(slices.Contains(sum.Inputs, x) && o.Level >= Extended)
	m.Require(m.WithConstant(m.WithConstant(pass.Other(sum, x), op.Mul), op.Pow) == x)
	fused := o.fuseMatch(m, op.MSFastGelu, x)
	if fused {
		o.LevelUsed = max(o.LevelUsed, Extended)
	}
	return fused
}

// fuseGeluBiases makes BiasGelu, or FastGelu with a bias, of a GELU and the Add of a vector before it.
func (o *Optimizer) fuseGeluBiases() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if !pass.Is(n, op.Gelu, op.MSFastGelu) || n.Input(1) != nil {
			return
		}
		fused := op.MSBiasGelu
		if n.Op == op.MSFastGelu || graph.Attr(n, "approximate", "") == "tanh" {
			fused = op.MSFastGelu
		}
		if sum, x, bias := o.biased(n.Input(0)); sum != nil {
			o.fuse(fused, nil, []*graph.Value{x, bias}, sum, n)
		}
	})
}

// biased returns the Add that computes v for one reader as x plus a vector that is known to be as long as a row.
func (o *Optimizer) biased(v *graph.Value) (sum *graph.Node, x, bias *graph.Value) {
	if sum = o.Feeder(v); pass.Is(sum, op.Add) {
		for _, pair := range pass.Operands(sum) {
			if o.shape(pair[1]).matches(weakShape{o.shape(pair[0]).at(-1)}) {
				return sum, pair[0], pair[1]
			}
		}
	}
	return nil, nil, nil
}

// fuseQuickGelus finds x · sigmoid(x), and the same with a constant factor inside the sigmoid.
func (o *Optimizer) fuseQuickGelus() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Mul {
			return
		}
		for _, pair := range pass.Operands(n) {
			m := &pass.Match{Nodes: []*graph.Node{n}}
			x := pair[0]
			if inner := m.Unary(pair[1], op.Sigmoid); inner != x {
				m.Require(scaledOperand(m.Through(inner, op.Mul)) == x)
			}
			if o.fuseMatch(m, op.MSQuickGelu, x) {
				return
			}
		}
	})
}

// normalized follows v back through d / √(mean(d²) + ε), and returns d.
func normalized(m *pass.Match, v *graph.Value) *graph.Value {
	quotient := m.Through(m.OptionalCast(v), op.Div)
	mean := m.WithConstant(m.Unary(quotient.Input(1), op.Sqrt), op.Add)
	squared := m.WithConstant(m.Unary(mean, op.ReduceMean), op.Pow)
	d := quotient.Input(0)
	if squared != d {
		m.Require(m.Unary(squared, op.Cast) == d)
	}
	return d
}

// fuseLayerNorms finds layer normalisation as exporters spell it before operator set 17.
func (o *Optimizer) fuseLayerNorms() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Add {
			return
		}
		m := &pass.Match{}
		scaled := m.WithConstant(n.Outputs[0], op.Add)
		plain := m.WithConstant(scaled, op.Mul)
		centred := m.Through(normalized(m, plain), op.Sub)
		x := centred.Input(0)
		m.Require(m.Unary(centred.Input(1), op.ReduceMean) == x)
		if !m.Failed {
			o.fuseMatch(m, op.LayerNormalization, x, pass.Other(scaled.Producer, plain), pass.Other(n, scaled))
		}
	})
}

// fuseRMSNorms finds x / √(mean(x²) + ε) · scale.
func (o *Optimizer) fuseRMSNorms() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Mul {
			return
		}
		m := &pass.Match{}
		plain := m.WithConstant(n.Outputs[0], op.Mul)
		if x := normalized(m, plain); o.fuseMatch(m, op.RMSNormalization, x, pass.Other(n, plain)) {
			n.Outputs[0].Producer.Type = "SimplifiedLayerNormalization"
		}
	})
}

// fuseReciprocals turns (1 / a) · b into b / a.
func (o *Optimizer) fuseReciprocals() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Mul {
			return
		}
		for _, pair := range pass.Operands(n) {
			if inverse := o.Feeder(pair[0]); pass.Is(inverse, op.Div) && isNumber(inverse.Inputs[0], 1) {
				o.absorb(inverse, n, pair[1], inverse.Inputs[1])
				return
			}
		}
	})
}

// fuseSkipLayerNorms joins a layer normalisation and the residual sum before it, with that sum's bias.
// The two terms must be known to have the same three axes.
func (o *Optimizer) fuseSkipLayerNorms() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.LayerNormalization || pass.Result(n) == nil {
			return
		}
		sum := o.Feeder(n.Input(0))
		if !pass.Is(sum, op.Add) || index(graph.Attr(n, "axis", int64(-1)), 3) != 2 {
			return
		}
		if first := o.shape(sum.Inputs[0]); len(first) != 3 || !first.matches(o.shape(sum.Inputs[1])) {
			return
		}
		for _, pair := range pass.Operands(sum) {
			if biasing, x, bias := o.biased(pair[0]); biasing != nil {
				inputs := []*graph.Value{x, pair[1], n.Input(1), n.Input(2), bias}
				o.fuse(op.MSSkipLayerNormalization, nil, inputs, biasing, sum, n)
				return
			}
		}
		o.fuse(op.MSSkipLayerNormalization, nil, slices.Concat(sum.Inputs, n.Inputs[1:]), sum, n)
	})
}
