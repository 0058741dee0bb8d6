package executorch

import (
	"slices"

	pte "github.com/memstat/memstat/internal/graph/executorch"
)

// Instructions are ordered as a processor's are: each follows the last write of whatever it
// uses, and a write also follows the reads of the old contents.
//
//	0  a = add(x, state)
//	1  b = relu(x)          free to run first
//	2  copy_(state, b)      after 1, which made b, and after 0, which read the old state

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

// A scoreboard builds a dataflow from the instructions in their stored order.
type scoreboard struct {
	*method
	dataflow
	pointsAt   map[int]resource // by the result of an et_view
	lastWriter map[resource]int
	readers    map[resource][]int // since that write
}

func (m *method) dataflow() *dataflow {
	b := &scoreboard{
		method:     m,
		pointsAt:   map[int]resource{},
		lastWriter: map[resource]int{},
		readers:    map[resource][]int{},
	}
	b.after = make([][]int, len(m.Instructions))
	b.users = map[*pte.Region][]int{}
	b.outlives = map[*pte.Region]bool{}

	for step, access := range m.Accesses {
		// Calls with effects keep their order among themselves, and may write any of their arguments.
		impure := hasEffects(&m.Instructions[step])
		if impure {
			b.use(step, effects, true)
		}
		for _, r := range b.resources(access.Reads) {
			b.use(step, r, impure)
		}
		for _, r := range b.resources(access.Writes) {
			b.use(step, r, true)
		}
		// A view of a view points at the first one's base, which is the last of its resources.
		if access.Aliases {
			source := b.resources(access.Reads[:1])
			b.pointsAt[access.Writes[0]] = source[len(source)-1]
		}
		// An instruction that uses a resource twice has met itself.
		b.after[step] = slices.DeleteFunc(b.after[step], func(other int) bool { return other == step })
	}
	for _, r := range b.resources(m.Results()) {
		b.outlives[r.region] = true
	}
	return &b.dataflow
}

// resources returns what some values stand for: each one's own bytes, and then those that it points at.
func (b *scoreboard) resources(values []int) (list []resource) {
	for _, i := range values {
		if r := b.RegionOf[i]; r != nil {
			list = append(list, resource{region: r})
		} else {
			list = append(list, resource{value: i})
		}
		if base, ok := b.pointsAt[i]; ok {
			list = append(list, base)
		}
	}
	return list
}

// use orders an instruction after the earlier ones that its use of a resource conflicts with.
func (b *scoreboard) use(step int, r resource, writes bool) {
	if r.region != nil {
		b.users[r.region] = append(b.users[r.region], step)
		writes = writes || r.region.State // a kernel may update state that it seems only to read
	}
	if writer, ok := b.lastWriter[r]; ok {
		b.after[step] = append(b.after[step], writer)
	}
	if !writes {
		b.readers[r] = append(b.readers[r], step)
		return
	}
	b.after[step] = append(b.after[step], b.readers[r]...)
	b.lastWriter[r] = step
	delete(b.readers, r)
}
