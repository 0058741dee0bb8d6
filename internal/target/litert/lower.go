package litert

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/xnnpack"
)

// A place is where LiteRT keeps a tensor.
type place uint8

const (
	nowhere     place = iota // it has no bytes of its own
	mapped                   // in the model's file
	folded                   // on the heap, and computed while preparing
	persistent               // in the persistent arena
	inArena                  // in its subgraph's arena
	onHeap                   // in a block of its own, which is kept
	inWorkspace              // inside one of XNNPACK's partitions
)

// knownEarly reports whether a kernel can read the tensor while it prepares.
func (p place) knownEarly() bool { return p == mapped || p == folded }

// The pools. A program has those from the first up to the last that it uses.
const (
	arenaPool = iota
	workspacePool
	subgraphPool
	numPools
)

// lowering holds a program while its steps and regions are made.
type lowering struct {
	*target.Builder
	native   bool // the model is a TFLite file
	delegate bool
	threads  int64

	places []place         // by value ID
	uses   [][]*graph.Node // by value ID: its reader for each time that it is read

	held   *held
	doubts []string // why the arenas are not exact, as phrases
}

func newLowering(p *target.Program) *lowering {
	l := &lowering{
		Builder:  target.NewBuilder(p, p.NumValues),
		native:   p.Model.Format == graph.TFLite,
		delegate: p.Settings["delegate"] == "xnnpack",
		threads:  p.Settings.Int("threads"),
		places:   make([]place, p.NumValues),
		uses:     make([][]*graph.Node, p.NumValues),
	}
	l.held = &held{program: p, untouched: map[label]bool{}, kinds: map[kind]bool{}, variables: map[string]dim.Expr{}}
	for _, v := range p.Values {
		switch {
		case v.Weight != nil || !l.native && v.Kind == graph.Constant:
			l.places[v.ID] = mapped
		case v.Kind == graph.State && v.Producer != nil:
			l.places[v.ID] = inArena
		case v.Kind == graph.State:
			l.places[v.ID] = persistent
			l.held.persistent = append(l.held.persistent, bytesOf(v))
		}
	}
	for n := range p.Graph.AllNodes() {
		for _, v := range n.Reads() {
			l.uses[v.ID] = append(l.uses[v.ID], n)
		}
	}
	return l
}

// maxDoubts is how many reasons a note gives.
const maxDoubts = 3

func (l *lowering) doubt(format string, args ...any) {
	if len(l.doubts) < maxDoubts {
		if phrase := fmt.Sprintf(format, args...); !slices.Contains(l.doubts, phrase) {
			l.doubts = append(l.doubts, phrase)
		}
	}
}

func (l *lowering) notes() []string {
	switch {
	case l.doubts == nil:
		return nil
	case l.delegate:
		return []string{"The estimate is rough: " + strings.Join(l.doubts, "; ") + "."}
	}
	return []string{"The arenas are estimates: " + strings.Join(l.doubts, "; ") + "."}
}

// A subgraph is one graph while it is lowered.
type subgraph struct {
	*lowering
	pool    int
	inputs  map[*graph.Value]bool
	outputs map[*graph.Value]bool
	taskOf  map[*graph.Node]*task
	widened map[*graph.Value]bool // the float16 weights of which the delegate keeps no float32 copy

	first int          // step
	owned []int        // the regions in its arena
	read  map[int]bool // by region: some task reads it, and so releases it

	dynamic bool // planning has paused in it
}

// keep adds a tensor to the subgraph's persistent arena. That of a body counts among the kernels' buffers.
func (s *subgraph) keep(size dim.Expr) {
	if s.pool == arenaPool {
		s.held.persistent = append(s.held.persistent, size)
	} else {
		s.held.temporaries = s.held.temporaries.Add(size.RoundUp(alignment))
	}
}

// lowerGraph adds the steps and regions of the main graph, or of a body that a node owns.
// It reports whether some size in it is known only while it runs.
func (l *lowering) lowerGraph(g *graph.Graph, owner *graph.Node) (dynamic bool) {
	s := &subgraph{
		lowering: l,
		inputs:   setOf(g.Inputs),
		outputs:  setOf(g.Outputs),
		taskOf:   map[*graph.Node]*task{},
		widened:  map[*graph.Value]bool{},
		first:    len(l.Steps),
		read:     map[int]bool{},
	}
	if owner != nil {
		s.pool = subgraphPool
	}
	var taken map[*graph.Node]bool
	if l.delegate && l.native {
		taken = takenNodes(g)
	}
	tasks := partition(g, taken)
	g.Nodes = nil
	for i, t := range tasks {
		g.Nodes = append(g.Nodes, t.nodes...)
		for _, n := range t.nodes {
			s.taskOf[n] = &tasks[i]
		}
	}

	// A body works on its caller's tensors, but a loop's condition gets copies of those that it reads.
	isBody := owner != nil && l.native
	isCondition := isBody && owner.Op == graph.While && g == &owner.Bodies[0].Graph
	for _, v := range g.Inputs {
		borrows := isBody && !(isCondition && len(l.uses[v.ID]) > 0)
		if !borrows && l.places[v.ID] == nowhere {
			l.places[v.ID] = inArena
			s.allocate(v, s.first, "")
		}
	}
	for _, t := range tasks {
		if t.partition {
			s.runPartition(t.nodes)
		} else {
			s.runKernel(tflite.View(t.nodes[0]))
		}
	}
	s.end(owner)
	return s.dynamic
}

func setOf(values []*graph.Value) map[*graph.Value]bool {
	set := make(map[*graph.Value]bool, len(values))
	for _, v := range values {
		set[v] = true
	}
	return set
}

// end adds a last step, through which all that is never released lives: inputs, outputs and results that nothing reads.
func (s *subgraph) end(owner *graph.Node) {
	s.Step(cmp.Or(owner, &graph.Node{Name: "(outputs)", Type: "Output"}))
	for _, i := range s.owned {
		r := &s.Regions[i]
		isEdge := func(m target.Member) bool { return s.inputs[m.Value] || s.outputs[m.Value] }
		if !s.read[i] || slices.ContainsFunc(r.Members, isEdge) {
			r.End = len(s.Steps)
		}
	}
}

// regionFor returns a region for v alone, from one step through the latest.
func (l *lowering) regionFor(v *graph.Value, pool, start int, why string) target.Region {
	return target.Region{
		Start: start, End: len(l.Steps), Size: bytesOf(v), Pool: pool, Align: alignment,
		Members: []target.Member{{Value: v, Why: why}},
	}
}

// allocate gives v a region in the subgraph's arena.
func (s *subgraph) allocate(v *graph.Value, start int, why string) {
	s.owned = append(s.owned, s.Add(s.regionFor(v, s.pool, start, why)))
}

// use keeps values alive through the latest step.
func (s *subgraph) use(values []*graph.Value) {
	for _, v := range values {
		if region, ok := s.Index(v); ok {
			s.Touch(v, s.Now())
			s.read[region] = true
		}
	}
}

func temporaryName(what string, n *graph.Node) string {
	subgraph, index, _ := n.Position()
	return fmt.Sprintf("%s of operator %d:%d", what, subgraph, index)
}

// addCached counts a weight that the delegate makes while loading.
func (l *lowering) addCached(v *graph.Value, size dim.Expr) {
	if size != dim.Zero {
		l.Cached = append(l.Cached, target.Cached{Key: "xnnpack " + strconv.Itoa(len(l.Cached)), Size: size, Value: v})
	}
}

// finish puts the regions in the order of their tensors, which breaks the planners' ties, and sums up what is kept.
func (l *lowering) finish() {
	used := arenaPool
	if l.delegate {
		used = workspacePool
	}
	for i := range l.Regions {
		r := &l.Regions[i]
		used = max(used, r.Pool)
		if r.Unmanaged {
			r.Start, r.End = 0, len(l.Steps)
		}
	}
	l.Pools = []target.Pool{
		arenaPool:     arena("Arena", l.held.pauses[arenaPool]),
		workspacePool: xnnpack.Pool,
		subgraphPool:  arena("SubgraphArenas", l.held.pauses[subgraphPool]),
	}[:used+1]
	if l.native {
		index := func(r target.Region) int {
			if len(r.Members) == 0 { // kernels add their temporaries after the file's tensors
				return l.NumValues
			}
			return tflite.Index(r.Members[0].Value.Key)
		}
		slices.SortStableFunc(l.Regions, func(a, b target.Region) int { return cmp.Compare(index(a), index(b)) })
	}
	l.State = persistentRequest(l.held.persistent)
	l.Scratch = l.held.temporaries.Add(l.held.pointerTables)
}
