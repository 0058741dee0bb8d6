package executorch

import (
	"context"
	"slices"
	"strings"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/reorder"
)

// These bound the search for an order: in one method to about a quarter of a second, and in a file to about a second.
const (
	methodReorderWork = 1_000_000
	fileReorderWork   = 4_000_000
)

// randomOperators are the beginnings of the names of those that draw from a shared generator.
var randomOperators = []string{
	"bernoulli", "cauchy", "dropout", "exponential", "geometric", "log_normal", "multinomial", "native_dropout",
	"normal", "poisson", "rand", "rrelu", "uniform",
}

// hasEffects reports whether a call might change its arguments, or something outside them.
func hasEffects(in *pte.Instruction) bool {
	_, name, _ := strings.Cut(in.Name, "::")
	random := slices.ContainsFunc(randomOperators, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
	return random || !in.Pure()
}

// whyKeepOrder returns the reason that a method's instructions may not be reordered, or "".
func (m *method) whyKeepOrder() string {
	for _, in := range m.Instructions {
		if in.Kind == pte.DelegateCall {
			return "it calls a delegate"
		} else if in.Kind != pte.KernelCall {
			return "it has control flow"
		}
	}
	for i, a := range m.Arenas {
		if m.pinned[i] != "" && !onlyState(a.Regions) {
			return "it has a memory in which nothing may move"
		}
	}
	if len(m.Chains) > 1 {
		return "it has several chains"
	}
	if m.Collision != "" {
		return "its stored plan has a collision"
	}
	return ""
}

// inOrder returns the method with its instructions in another order that the dataflow allows.
func (m *method) inOrder(d *dataflow, order []int) *schedule {
	s := &schedule{method: m, order: order, lives: map[*pte.Region]pte.Span{}}
	stepOf := inverse(order)
	for _, a := range m.Arenas {
		for _, r := range a.Regions {
			life := pte.Span{Start: m.Steps - 1, End: 1}
			for _, user := range d.users[r] {
				life = life.With(pte.Span{Start: stepOf[user], End: stepOf[user] + 1})
			}
			if m.lasts(r) || r.Input {
				life.Start = 0
			}
			if m.lasts(r) || d.outlives[r] {
				life.End = m.Steps
			}
			s.lives[r] = life
		}
	}
	return s
}

func inverse(order []int) []int {
	steps := make([]int, len(order))
	for step, i := range order {
		steps[i] = step
	}
	return steps
}

// search looks for an order with a lower peak than s has. Each of the given
// pairs stays in place, so that its regions count as one and its step follows the input's other users.
func (s *schedule) search(d *dataflow, pairs []pair, work int) *schedule {
	stepOf := inverse(s.order)
	steps := func(instructions []int) (list []int) {
		for _, i := range instructions {
			list = append(list, stepOf[i])
		}
		return list
	}

	// The search numbers the nodes by their present steps.
	p := &reorder.Problem{Nodes: make([]reorder.Node, len(s.order))}
	for step, i := range s.order {
		p.Nodes[step].After = steps(d.after[i])
	}

	// Each region is a buffer, but a chain of regions that are in place is one.
	bufferOf := map[*pte.Region]int{}
	add := func(r *pte.Region, buffer int) {
		if buffer == len(p.Buffers) {
			p.Buffers = append(p.Buffers, reorder.Buffer{Size: r.Size})
		}
		bufferOf[r] = buffer
		b := &p.Buffers[buffer]
		b.Users = append(b.Users, steps(d.users[r])...)
		b.FromStart = b.FromStart || s.lasts(r) || r.Input
		b.ToEnd = b.ToEnd || s.lasts(r) || d.outlives[r]
	}
	ensure := func(r *pte.Region) {
		if _, ok := bufferOf[r]; !ok {
			add(r, len(p.Buffers))
		}
	}
	for _, pair := range pairs {
		if _, taken := bufferOf[pair.output]; !taken {
			ensure(pair.input)
			add(pair.output, bufferOf[pair.input])
			earlier := slices.DeleteFunc(steps(d.users[pair.input]), func(step int) bool { return step >= pair.step })
			p.Nodes[pair.step].After = append(p.Nodes[pair.step].After, earlier...)
		}
	}
	for _, a := range s.Arenas {
		for _, r := range a.Regions {
			ensure(r)
		}
	}
	for i := range p.Buffers {
		p.Buffers[i].Users = sortedSet(p.Buffers[i].Users)
	}
	for i := range p.Nodes {
		p.Nodes[i].After = sortedSet(p.Nodes[i].After)
	}

	// Its answer is in steps too, which stand for the instructions that s has at them.
	order := reorder.Search(p, work).Order
	for step, from := range order {
		order[step] = s.order[from]
	}
	return s.inOrder(d, order)
}

func sortedSet(list []int) []int {
	slices.Sort(list)
	return slices.Compact(list)
}

// otherOrders returns the orders that may have a smaller plan than the stored one. Once ctx ends it starts no search.
func (m *method) otherOrders(ctx context.Context, inPlace bool) []*schedule {
	if m.whyKeepOrder() != "" || len(m.Instructions) < 2 {
		return nil
	}
	d := m.dataflow()
	stored := m.asStored()
	if m.searched == nil {
		if ctx.Err() != nil {
			return nil
		}
		m.searched = stored.search(d, nil, m.work)
	}
	orders := []*schedule{m.searched}
	// Which results can be in place depends on the order, so the pairs of both orders are tried.
	for _, s := range []*schedule{stored, m.searched} {
		if inPlace && ctx.Err() == nil {
			orders = append(orders, s.search(d, s.inPlacePairs(), m.work/4))
		}
	}
	return orders
}
