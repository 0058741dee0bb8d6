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
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// microAlign is the alignment of every buffer in TFLite Micro's arena.
const microAlign = 16

// never is the step of a tensor that nothing writes. TFLite Micro plans it all the same, from before the inputs on.
const never = -1

// lower follows TFLite Micro's AllocationInfoBuilder. Its steps are that class's
// allocation scopes: one for the inputs of each subgraph, and one for each operator.
func lower(_ context.Context, program *target.Program) (target.Lowered, error) {
	p := &interpreter{Program: program, build: buildOf(program.Settings)}
	p.Rejected = p.build.rejection(p.Model)
	p.Pools = []target.Pool{{Align: microAlign, Pack: pack.TFLiteMicro}}
	p.Arrange()
	m := &micro{
		interpreter: p,
		native:      p.Model.Format == graph.TFLite,
		request:     map[string]int{},
		members:     make([]bool, p.NumValues),
	}
	m.walk(p.Graph, &graph.Node{Name: "(inputs)", Type: "Input"})
	for _, v := range p.Values {
		if !m.members[v.ID] {
			m.touch(v, never)
		}
	}
	m.sortRequests()
	m.renumber()
	p.CountWeights()
	if m.native {
		p.Cached = nil // nothing is folded: constants are computed in the arena, on every call
	} else {
		p.Notes = append(p.Notes, "The graph is planned as written, with no kernel scratch. "+
			"Converting it to TFLite will fuse some nodes away.")
	}
	p.Regions = p.requests
	if err := p.applyOfflinePlan(); err != nil {
		return nil, err
	}
	p.estimateTail()
	p.describeBuild()
	return p, nil
}

// describeBuild says what the figures take the firmware to be.
func (p *interpreter) describeBuild() {
	if p.Rejected != "" {
		p.Accuracy.Activations = stats.Estimate
		p.Notes = append(p.Notes, "No arena will serve this file. The figures are a guide for one like it that runs.")
		return
	}
	p.Notes = append(p.Notes, lostBatches(p.Model, p.Graph)...)
	const format = "The arena to declare is for a %d-bit build with %s, and has a margin of %d bytes."
	p.Notes = append(p.Notes, fmt.Sprintf(format, p.build.pointer, p.build.library.title, p.margin))
	if p.build.library.isEstimate {
		p.Notes = append(p.Notes, "The scratch is from the library's size functions, not from a run on that chip.")
		p.Accuracy.Activations = stats.Estimate
	}
}

// A micro collects the requests of one model.
type micro struct {
	*interpreter
	native  bool           // the model is a TFLite file
	request map[string]int // by the key of the file's tensor
	members []bool         // by value ID
	scratch []scratchRequest
}

type scratchRequest struct {
	target.Region
	subgraph int
}

func (m *micro) now() int { return len(m.Steps) - 1 }

func (m *micro) walk(g *graph.Graph, owner *graph.Node) {
	m.Steps = append(m.Steps, owner)
	m.touchAll(g.Inputs)
	for _, n := range g.Nodes {
		m.Steps = append(m.Steps, n)
		n.Entry = m.now()
		m.touchAll(n.Outputs)
		for _, b := range n.Bodies {
			if !b.Skipped {
				m.walk(&b.Graph, n)
			}
		}
		n.Exit = m.now()
		m.touchAll(n.Reads())
		m.touchAll(n.Outputs)
		m.requestScratch(n)
	}
	m.touchAll(g.Outputs)
}

func (m *micro) touchAll(values []*graph.Value) {
	for _, v := range values {
		if v != nil {
			m.touch(v, m.now())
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
		i = len(m.requests)
		m.request[key] = i
		m.requests = append(m.requests, target.Region{Start: step, End: step + 1})
	}
	r := &m.requests[i]
	r.End = max(r.End, step+1)
	if v.Kind == graph.Unused || v.Kind == graph.State && v.Producer == nil {
		r.Start = never
	}
	if !m.members[v.ID] {
		m.members[v.ID] = true
		r.Members = append(r.Members, target.Member{Value: v})
		r.Size = dim.Max(r.Size, microBytes(v))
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

// requestScratch adds the buffers that a node's kernel asks for. All calls of a subgraph share them.
func (m *micro) requestScratch(n *graph.Node) {
	subgraph, index, native := n.Position()
	kernel, _ := m.build.kernel(tflite.Op(n.Type))
	if !native || kernel.scratch == nil {
		return
	}
	for i, size := range kernel.scratch(m.build.operands(n)) {
		name := fmt.Sprintf("scratch %d of operator %d:%d", i, subgraph, index)
		at, again := m.request[name]
		if !again {
			at = len(m.scratch)
			m.request[name] = at
			m.scratch = append(m.scratch, scratchRequest{target.Region{Name: name, Start: n.Entry}, subgraph})
		}
		r := &m.scratch[at]
		r.End = n.Exit + 1
		r.Size = dim.Max(r.Size, size)
	}
}

// sortRequests puts the requests in the runtime's order, which breaks its planner's ties.
func (m *micro) sortRequests() {
	if m.native {
		slices.SortFunc(m.requests, func(a, b target.Region) int {
			return tflite.CompareKeys(graph.Original(a.Members[0].Value.Key), graph.Original(b.Members[0].Value.Key))
		})
	}
	slices.SortStableFunc(m.scratch, func(a, b scratchRequest) int { return cmp.Compare(a.subgraph, b.subgraph) })
	for _, s := range m.scratch {
		m.requests = append(m.requests, s.Region)
	}
}

// renumber makes the first operator step 0, unless some tensor dies before it. The
// scopes before that change no plan, and a peak there would have no node to name.
func (m *micro) renumber() {
	first := min(1, m.now())
	for _, r := range m.requests {
		first = min(first, r.End-1)
	}
	m.Steps = slices.Insert(m.Steps, 0, &graph.Node{Name: "(never written)", Type: "Input"})[first-never:]
	for i := range m.requests {
		r := &m.requests[i]
		r.Start, r.End = max(r.Start-first, 0), r.End-first
	}
	for n := range m.Graph.AllNodes() {
		n.Entry, n.Exit = n.Entry-first, n.Exit-first
	}
}
