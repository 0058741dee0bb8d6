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

// dataflow is what any order of a method's instructions must respect. It counts instructions as the file does.
type dataflow struct {
	after [][]int               // by instruction: those that must run before it
	users map[*pte.Region][]int // the instructions that need each region
	// outlives holds the regions that an output points into.
	outlives map[*pte.Region]bool
}

// A resource is what instructions compete for: a region, or else a value that has no planned bytes.
type resource struct {
	region *pte.Region
	value  int
}

// effects stands for all that a call could change outside its arguments.
var effects = resource{value: -1}

func (m *method) dataflow() *dataflow {
	d := &dataflow{
		after:    make([][]int, len(m.Instructions)),
		users:    map[*pte.Region][]int{},
		outlives: map[*pte.Region]bool{},
	}
	pointsAt := map[int]resource{} // by the result of a view
	resources := func(values []int) (list []resource) {
		for _, i := range values {
			own := resource{region: m.RegionOf[i]}
			if own.region == nil {
				own.value = i
			}
			list = append(list, own)
			if base, ok := pointsAt[i]; ok {
				list = append(list, base)
			}
		}
		return list
	}

	lastWriter := map[resource]int{}
	readers := map[resource][]int{} // since that write
	for step, access := range m.Accesses {
		use := func(r resource, writes bool) {
			if writer, ok := lastWriter[r]; ok {
				d.after[step] = append(d.after[step], writer)
			}
			if writes || r.region != nil && r.region.State {
				d.after[step] = append(d.after[step], readers[r]...)
				lastWriter[r] = step
				delete(readers, r)
			} else {
				readers[r] = append(readers[r], step)
			}
			if r.region != nil {
				d.users[r.region] = append(d.users[r.region], step)
			}
		}
		impure := hasEffects(&m.Instructions[step])
		if impure {
			use(effects, true)
		}
		for _, r := range resources(access.Reads) {
			use(r, impure)
		}
		for _, r := range resources(access.Writes) {
			use(r, true)
		}
		if access.Aliases {
			source := resources(access.Reads[:1])
			pointsAt[access.Writes[0]] = source[len(source)-1]
		}
		d.after[step] = slices.DeleteFunc(d.after[step], func(other int) bool { return other == step })
	}
	for _, r := range resources(m.Results()) {
		d.outlives[r.region] = true
	}
	return d
}

// inOrder returns the method with its instructions in another order that the dataflow allows.
func (m *method) inOrder(d *dataflow, order []int) *schedule {
	s := &schedule{method: m, order: order, lives: map[*pte.Region]life{}}
	stepOf := inverse(order)
	for _, a := range m.Arenas {
		for _, r := range a.Regions {
			l := life{start: m.Steps - 1, end: 1}
			for _, user := range d.users[r] {
				l.start = min(l.start, stepOf[user])
				l.end = max(l.end, stepOf[user]+1)
			}
			if r.State || r.Input {
				l.start = 0
			}
			if r.State || d.outlives[r] {
				l.end = m.Steps
			}
			s.lives[r] = l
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
	p := &reorder.Problem{Nodes: make([]reorder.Node, len(s.order))}
	for step, i := range s.order {
		p.Nodes[step].After = steps(d.after[i])
	}

	bufferOf := map[*pte.Region]int{}
	add := func(r *pte.Region, buffer int) {
		if buffer == len(p.Buffers) {
			p.Buffers = append(p.Buffers, reorder.Buffer{Size: r.Size})
		}
		bufferOf[r] = buffer
		b := &p.Buffers[buffer]
		b.Users = append(b.Users, steps(d.users[r])...)
		b.FromStart = b.FromStart || r.State || r.Input
		b.ToEnd = b.ToEnd || r.State || d.outlives[r]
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
