package optimize

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// A match follows a pattern from its last node towards its input, and collects the nodes on the way.
// After a step fails, the later ones return nil.
type match struct {
	nodes  []*graph.Node // the last comes first
	failed bool
}

// through returns the producer of v, which must apply the operator.
func (m *match) through(v *graph.Value, operator graph.Op) *graph.Node {
	n := pass.Producer(v)
	if m.failed || !pass.Is(n, operator) {
		m.failed = true
		return &graph.Node{}
	}
	m.nodes = append(m.nodes, n)
	return n
}

// unary returns x, where v is operator(x).
func (m *match) unary(v *graph.Value, operator graph.Op) *graph.Value {
	return m.through(v, operator).Input(0)
}

// withConstant returns x, where v is an operator's result on x and on a constant.
func (m *match) withConstant(v *graph.Value, operator graph.Op) *graph.Value {
	n := m.through(v, operator)
	x := pass.Operand(n)
	m.require(x != nil && IsInitializer(pass.Other(n, x)))
	return x
}

// optionalCast returns what v is a Cast of, or else v.
func (m *match) optionalCast(v *graph.Value) *graph.Value {
	if pass.Is(pass.Producer(v), op.Cast) {
		return m.unary(v, op.Cast)
	}
	return v
}

func (m *match) require(ok bool) { m.failed = m.failed || !ok }

// fuseMatch replaces the nodes of a match that held by one, and reports whether it did.
func (o *Optimizer) fuseMatch(m *match, operator graph.Op, inputs ...*graph.Value) bool {
	return !m.failed && o.fuse(operator, nil, inputs, o.InOrder(m.nodes)...) != nil
}

// fuseGelus finds GELU as exporters spell it, with erf or with tanh.
func (o *Optimizer) fuseGelus() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Mul {
			return
		}
		// The product is (x · gate) · ½, or (x · ½) · gate.
		for _, pair := range operands(n) {
			if product := pass.Producer(pair[0]); pass.Is(product, op.Mul) && isScalar(pair[1]) {
				for _, inner := range operands(product) {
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
	m := &match{nodes: products}
	curve := m.withConstant(gate, op.Add)
	if pass.Is(pass.Producer(curve), op.Erf) {
		m.require(m.withConstant(m.unary(curve, op.Erf), op.Div) == x)
		return o.fuseMatch(m, op.Gelu, x)
	}
	sum := m.through(m.withConstant(m.unary(curve, op.Tanh), op.Mul), op.Add)
	m.require(slices.Contains(sum.Inputs, x) && o.Level >= Extended)
	m.require(m.withConstant(m.withConstant(pass.Other(sum, x), op.Mul), op.Pow) == x)
	return o.fuseMatch(m, op.MSFastGelu, x)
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
		for _, pair := range operands(sum) {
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
		for _, pair := range operands(n) {
			m := &match{nodes: []*graph.Node{n}}
			x := pair[0]
			if inner := m.unary(pair[1], op.Sigmoid); inner != x {
				m.require(scaledOperand(m.through(inner, op.Mul)) == x)
			}
			if o.fuseMatch(m, op.MSQuickGelu, x) {
				return
			}
		}
	})
}

// normalised follows v back through d / √(mean(d²) + ε), and returns d.
func (m *match) normalised(v *graph.Value) *graph.Value {
	quotient := m.through(m.optionalCast(v), op.Div)
	mean := m.withConstant(m.unary(quotient.Input(1), op.Sqrt), op.Add)
	squared := m.withConstant(m.unary(mean, op.ReduceMean), op.Pow)
	d := quotient.Input(0)
	if squared != d {
		m.require(m.unary(squared, op.Cast) == d)
	}
	return d
}

// fuseLayerNorms finds layer normalisation as exporters spell it before operator set 17.
func (o *Optimizer) fuseLayerNorms() {
	o.Rewrite(pass.Forwards, func(n *graph.Node) {
		if n.Op != op.Add {
			return
		}
		m := &match{}
		scaled := m.withConstant(n.Outputs[0], op.Add)
		plain := m.withConstant(scaled, op.Mul)
		centred := m.through(m.normalised(plain), op.Sub)
		x := centred.Input(0)
		m.require(m.unary(centred.Input(1), op.ReduceMean) == x)
		if !m.failed {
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
		m := &match{}
		plain := m.withConstant(n.Outputs[0], op.Mul)
		if x := m.normalised(plain); o.fuseMatch(m, op.RMSNormalization, x, pass.Other(n, plain)) {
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
		for _, pair := range operands(n) {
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
		for _, pair := range operands(sum) {
			if biasing, x, bias := o.biased(pair[0]); biasing != nil {
				inputs := []*graph.Value{x, pair[1], n.Input(1), n.Input(2), bias}
				o.fuse(op.MSSkipLayerNormalization, nil, inputs, biasing, sum, n)
				return
			}
		}
		o.fuse(op.MSSkipLayerNormalization, nil, slices.Concat(sum.Inputs, n.Inputs[1:]), sum, n)
	})
}
