package tflm

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// microAlign is the alignment of every buffer in TFLite Micro's arena.
const microAlign = 16

// never is the step of a tensor that nothing writes. TFLite Micro plans it all the same, from before the inputs on.
const never = -1

// lower follows TFLite Micro's AllocationInfoBuilder. Its steps are that class's
// allocation scopes: one for the inputs of each subgraph, and one for each operator.
func lower(_ context.Context, program *target.Program) (target.Lowered, error) {
	p := &interpreter{Program: program, build: buildOf(program.Settings), greedy: &greedyPlanner{}}
	p.Rejected = p.rejection()
	p.able = p.ableLibraries()
	p.Pools = []target.Pool{{Align: microAlign, Pack: p.greedy.place}}
	p.Arrange()
	m := &micro{
		Builder: target.NewBuilder(program, p.NumValues),
		native:  p.Model.Format == graph.TFLite,
		request: map[string]int{},
	}
	m.walk(p.Graph, &graph.Node{Name: "(inputs)", Type: "Input"})
	for _, v := range p.Values {
		if m.RegionOf(v) == nil {
			m.touch(v, never)
		}
	}
	m.sortRequests()
	m.renumber()
	scratch, aborting := p.build.scratchRequests(p.Graph)
	p.Regions, p.aborting = append(p.Regions, scratch...), aborting
	p.requests = p.Regions
	p.CountWeights()
	if m.native {
		p.Cached = nil // nothing is folded: constants are computed in the arena, on every call
	} else {
		p.Notes = append(p.Notes, "The graph is planned as written, with no kernel scratch. "+
			"Converting it to TFLite will fuse some nodes away.")
	}
	if err := p.applyOfflinePlan(); err != nil {
		return nil, err
	}
	p.estimateTail()
	open := p.open()
	for _, l := range open[1:] {
		p.others = append(p.others, p.under(l))
	}
	p.describeBuild(open)
	return p, nil
}

// describeBuild says what the figures take the firmware to be.
func (p *interpreter) describeBuild(open []*library) {
	if p.Rejected != "" {
		p.Accuracy.Activations = stats.Estimate
		p.Notes = append(p.Notes, "No arena will serve this file. The figures are a guide for one like it that runs.")
		return
	}
	const format = "The arena to declare is for a %d-bit build with %s, and has a margin of %d bytes."
	kernels := p.build.library.title
	if !p.isLibraryKnown() {
		kernels = "any kernel library that can run the model"
	}
	p.Notes = append(p.Notes, fmt.Sprintf(format, p.build.pointer, kernels, p.margin))
	for _, l := range libraries {
		if !p.isLibraryKnown() && !slices.Contains(open, l) {
			p.Notes = append(p.Notes, fmt.Sprintf("The %s kernels cannot run it: %s.", l.name, p.refusal(l)))
		}
	}
	firmwares := p.firmwares(open)
	if at := slices.IndexFunc(firmwares, func(f *interpreter) bool { return f.aborting != nil }); at >= 0 {
		const format = "With the %s kernels, build with NDEBUG: otherwise a needless assertion stops %v."
		p.Notes = append(p.Notes, fmt.Sprintf(format, open[at].name, firmwares[at].aborting))
	}
	if p.build.library.isEstimate {
		p.Notes = append(p.Notes, "The scratch is from the library's size functions, not from a run on that chip.")
		p.Accuracy.Activations = stats.Estimate
	}
}

// A micro collects the requests for the tensors of one model.
type micro struct {
	*target.Builder
	native  bool           // the model is a TFLite file
	request map[string]int // by the key of the file's tensor
}

func (m *micro) walk(g *graph.Graph, owner *graph.Node) {
	m.Step(owner)
	m.touchAll(g.Inputs)
	for _, n := range g.Nodes {
		m.Enter(n)
		m.touchAll(n.Outputs)
		for _, b := range n.Bodies {
			if !b.Skipped {
				m.walk(&b.Graph, n)
			}
		}
		m.Leave(n)
		m.touchAll(n.Reads())
		m.touchAll(n.Outputs)
	}
	m.touchAll(g.Outputs)
}

func (m *micro) touchAll(values []*graph.Value) {
	for _, v := range values {
		if v != nil {
			m.touch(v, m.Now())
		}
	}
}

// touch makes v live at a step. A subgraph that is called twice has one
// set of tensors, which live from the first call to the last.
func (m *micro) touch(v *graph.Value, step int) {
	if !m.inArena(v) {
		return
	}
	key := v.Key
	if m.native {
		key = graph.Original(key)
	}
	i, known := m.request[key]
	if !known {
		i = m.Add(target.Region{Start: step, End: step + 1})
		m.request[key] = i
	}
	r := &m.Regions[i]
	r.End = max(r.End, step+1)
	if v.Kind == graph.Unused || v.Kind == graph.State && v.Producer == nil {
		r.Start = never
	}
	if m.Join(i, target.Member{Value: v}) {
		r.Grow(microBytes(v))
	}
}

func (m *micro) inArena(v *graph.Value) bool {
	switch {
	case !m.native:
		return v.Kind == graph.Input || v.Kind == graph.Activation || v.Kind == graph.State && v.Producer != nil
	case v.Kind == graph.State:
		_, planned := m.Model.Offsets[graph.Original(v.Key)]
		return planned
	case tflite.View(v.Producer).Is(tflite.VarHandle): // it points into the kernel's own data
		return false
	}
	return v.Weight == nil && v.Type.Bits() >= 0 && microBytes(v) != dim.Zero
}

// sortRequests puts the requests in the runtime's order, which breaks its planner's ties.
func (m *micro) sortRequests() {
	if m.native {
		slices.SortFunc(m.Regions, func(a, b target.Region) int {
			return tflite.CompareKeys(graph.Original(a.Members[0].Value.Key), graph.Original(b.Members[0].Value.Key))
		})
	}
}

// renumber makes the first operator step 0, unless some tensor dies before it. The
// scopes before that change no plan, and a peak there would have no node to name.
func (m *micro) renumber() {
	first := min(1, m.Now())
	for _, r := range m.Regions {
		first = min(first, r.End-1)
	}
	m.Steps = slices.Insert(m.Steps, 0, &graph.Node{Name: "(never written)", Type: "Input"})[first-never:]
	for i := range m.Regions {
		r := &m.Regions[i]
		r.Start, r.End = max(r.Start-first, 0), r.End-first
	}
	for n := range m.Graph.AllNodes() {
		n.Entry, n.Exit = n.Entry-first, n.Exit-first
	}
}

// scratchRequests returns the buffers that the build's kernels ask for, in the runtime's order: subgraph by
// subgraph. The nodes of g have their steps. All calls of a subgraph share its buffers.
// It also returns the first node, if any, whose kernel fails an assertion for its place in that order.
func (b build) scratchRequests(g *graph.Graph) (requests []target.Region, aborting *graph.Node) {
	// A call is one step's use of a buffer.
	type call struct {
		subgraph, operator, buffer int
		node                       *graph.Node
		size                       dim.Expr
	}
	var calls []call
	var visit func(*graph.Graph)
	visit = func(g *graph.Graph) {
		for _, n := range g.Nodes {
			for _, body := range n.Bodies {
				if !body.Skipped {
					visit(&body.Graph)
				}
			}
			kernel, _ := b.kernel(tflite.Op(n.Type))
			if kernel.scratch == nil {
				continue
			}
			if subgraph, operator, native := n.Position(); native {
				for buffer, size := range kernel.scratch(b.operands(n)) {
					calls = append(calls, call{subgraph, operator, buffer, n, size})
				}
			}
		}
	}
	visit(g)
	slices.SortStableFunc(calls, func(a, b call) int { return cmp.Compare(a.subgraph, b.subgraph) })

	requests = make([]target.Region, 0, len(calls))
	indexOf := make(map[[3]int]int, len(calls))
	for _, c := range calls {
		key := [3]int{c.subgraph, c.operator, c.buffer}
		index, again := indexOf[key]
		if !again {
			index = len(requests)
			indexOf[key] = index
			name := fmt.Sprintf("scratch %d of operator %d:%d", c.buffer, c.subgraph, c.operator)
			requests = append(requests, target.Region{Name: name, Start: c.node.Entry})
			if aborting == nil && b.library.aborts != nil && b.library.aborts(b.operands(c.node), index) {
				aborting = c.node
			}
		}
		requests[index].End = c.node.Exit + 1
		requests[index].Grow(c.size)
	}
	return requests, aborting
}
