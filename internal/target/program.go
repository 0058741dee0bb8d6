package target

import (
	"cmp"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Program is a compiled model: what runs at each step, and the memory that it needs.
// Its sizes are expressions, which a [dim.Binding] of its Env turns into numbers.
// Nothing changes it once it is compiled, so streams share it.
type Program struct {
	Options
	Settings     Settings     // every setting of the runtime, as used
	Model        *graph.Model // nil for a lifetime list
	ops.Inferred              // Graph is as the runtime left it
	Lowered      Lowered
	// Values are the model's tensors as inferred, whether or not a pass removed them, then any that passes made.
	Values []*graph.Value

	// Steps holds the node at each step. A step that only stands for an input, a constant or
	// an output has a node that is in no graph. Where nodes share a step, it has the innermost.
	Steps      []*graph.Node
	Pools      []Pool // at least one
	Regions    []Region
	SyncPoints []int
	// Overlaps lets regions of one pool share bytes while both are live. The bound and the best plan take the
	// same pairs, so they must cover every overlap in the runtime's own plan. Leads are multiples of the pool's
	// alignment, unless both regions stay where they are fixed.
	Overlaps pack.Overlaps
	// Gaps are those of a lifetime list, which has one pool and no Overlaps. No runtime's planner uses them.
	Gaps pack.Gaps

	InPlace dim.Expr // bytes of weights that are used where they lie
	Cached  []Cached // the objects in each socket's weights cache
	// Replicated are further objects in each cache, if streams run on more than one socket.
	Replicated []Cached
	Scratch    dim.Expr // the scratchpad's size, outside the pools; an estimate
	State      dim.Expr // bytes that one stream keeps between calls, outside the regions
	KV         []KVPair

	// Accuracy says how far each part of the total can be trusted, beyond any bounds on its sizes.
	// A part is exact only if a recorded test shows it for this runtime.
	Accuracy Accuracy
	// Rejected says, in a sentence that names the node, why the runtime would not load the model. It is "" if it would.
	Rejected string
	// KeepOrder says, in a sentence, why the nodes may not be reordered. It is "" if they may.
	KeepOrder string
	// UnsafePlan says that the file's plan would spoil a tensor with some kernels that these settings allow.
	// The regions that it overlaps are Entangled, but nobody vouches for them.
	UnsafePlan bool

	Passes *Passes // only with MeasurePasses

	orders Orders
	graphs []nested
}

// Accuracy holds a label for each part of the total that is not always an estimate.
type Accuracy struct{ Weights, Cache, Activations, State stats.Accuracy }

// A Pool is memory that is planned by itself, with its own alignment and rule.
type Pool struct {
	Control string // the id under which reports list it; the default is "main"
	// Record names a pool that is one arena. A pool with no name has the three managers of a [memplan.Control].
	Record string
	Align  int64 // sizes in it are rounded up to this
	// Padding follows the last region in any plan. The size that Pack gives includes it.
	Padding int64
	// Pack is the runtime's planner, which gets the pool's regions in the program's order.
	// If it is nil, the pool has no record, and each region is Unmanaged.
	Pack pack.Rule
}

// ControlID returns the id under which reports list the pool.
func (p Pool) ControlID() string { return cmp.Or(p.Control, "main") }

// Region is memory that one or more values use over the steps [Start, End).
type Region struct {
	Name       string // if it has no members, as a kernel's scratch has none
	Start, End int
	Size       dim.Expr
	Members    []Member
	Pool       int // an index in Program.Pools
	Align      int64
	Offset     int64 // if it is Fixed

	Kind      memplan.Kind
	Dynamic   bool // it is sized at run time, not when the model is compiled
	Unmanaged bool // it is a buffer by itself, which no manager sees
	Fixed     bool // the runtime puts it at Offset
	Movable   bool // although it is Fixed, a new plan may put it elsewhere
	// Entangled says that the file's plan overlaps its tensors with others, for a reason that the graph does not show.
	Entangled bool
}

// Member is a value's place in its region.
type Member struct {
	Value  *graph.Value
	Offset dim.Expr
	Why    string // why it shares the region, or why it could not share another
}

// Cached is a constant that the runtime computes or repacks, once for each socket.
type Cached struct {
	Key   string
	Size  dim.Expr
	Value *graph.Value
}

// Label returns the region's name, or else its first member's.
func (r *Region) Label() string {
	if r.Name == "" && len(r.Members) > 0 {
		return r.Members[0].Value.Name
	}
	return r.Name
}

// A Planner is whose plan a region is placed by.
type Planner uint8

// The planners.
const (
	RuntimePlanner Planner = iota // it keeps every Fixed region at its offset
	BestPlanner                   // it moves those that are Movable
)

// Accuracy says whether the region's size is exact, a bound on what data decides, or rests on an assumption.
func (r *Region) Accuracy(b dim.Binding) stats.Accuracy {
	switch {
	case slices.ContainsFunc(r.Members, func(m Member) bool { return m.Value.Estimated }):
		return stats.Estimate
	case !b.Range(r.Size).Exact():
		return stats.UpperBound
	}
	return stats.Exact
}

// Sized returns the region at the sizes b, not rounded, as a planner sees it.
func (r *Region) Sized(b dim.Binding, planner Planner) pack.Region {
	sized := pack.Region{Start: r.Start, End: r.End, Size: b.Range(r.Size).Hi, Align: r.Align, Offset: r.Offset}
	sized.Fixed = r.Fixed && (planner == RuntimePlanner || !r.Movable)
	return sized
}

// Packable returns regions as the runtime's planner sees them, with sizes rounded up to their pools' alignments.
func (p *Program) Packable(regions []Region, b dim.Binding) []pack.Region {
	packable := make([]pack.Region, len(regions))
	for i := range regions {
		sized := regions[i].Sized(b, RuntimePlanner)
		sized.Size = sat.RoundUp(sized.Size, p.Pools[regions[i].Pool].Align)
		packable[i] = sized
	}
	return packable
}

// RegionsApart returns the regions for a plan that knows no overlaps.
// If some are Entangled, one region stands for all that are fixed, and covers their steps and bytes.
func (p *Program) RegionsApart(b dim.Binding) []Region {
	first := slices.IndexFunc(p.Regions, func(r Region) bool { return r.Entangled })
	if first < 0 {
		return p.Regions
	}
	whole := p.Regions[first]
	var top int64
	var free []Region
	for i, sized := range p.Packable(p.Regions, b) {
		if !sized.Fixed {
			free = append(free, p.Regions[i])
			continue
		}
		whole.Start, whole.End = min(whole.Start, sized.Start), max(whole.End, sized.End)
		whole.Offset = min(whole.Offset, sized.Offset)
		top = max(top, sat.Sum(sized.Offset, sized.Size))
	}
	whole.Size = dim.Of(top - whole.Offset)
	return slices.Insert(free, 0, whole)
}

// Peak returns the most bytes that are live at one step, at the sizes that p was compiled for.
func (p *Program) Peak() int64 {
	return p.Overlaps.LowerBound(p.Packable(p.Regions, p.Env.Binding())).Bytes
}

// CompiledNodes counts the top-level nodes that depend on an input or on state.
func (p *Program) CompiledNodes() int {
	count := 0
	for _, n := range p.Graph.Nodes {
		if !n.Constant() {
			count++
		}
	}
	return count
}
