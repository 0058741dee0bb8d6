package target

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
)

// Program is a compiled model: what runs at each step, and the memory that it needs.
// Its sizes are expressions, which a [dim.Binding] of its Env turns into numbers.
// Nothing changes it once it is compiled, so streams share it.
type Program struct {
	Options
	Model        *graph.Model // nil for a lifetime list
	ops.Inferred              // Graph is as the target left it
	// Values are the model's tensors as inferred, whether or not a pass removed them, then any that passes made.
	Values []*graph.Value

	// Steps holds the node at each step. A step that only stands for an input, a constant or
	// an output has a node that is in no graph. Where nodes share a step, it has the innermost.
	Steps      []*graph.Node
	Regions    []Region
	SyncPoints []int
	// Requests are what TFLite Micro gives its planner: Regions, before those that the file overlaps are joined.
	Requests []Region
	Pinned   bool // the file's plan knows more than its graph shows, so it may not be changed
	ordering

	InPlace dim.Expr // bytes of weights that are used where they lie
	Cached  []Cached // the objects in each socket's weights cache
	Scratch dim.Expr // the scratchpad's size, outside the arena; an estimate
	State   dim.Expr // bytes that one stream keeps between calls, outside the regions
	Extras  []Extra
	KV      []KVPair

	Passes *Passes // only with MeasurePasses

	CacheEstimated bool // the objects' sizes are modelled, not known
}

// Region is memory that one or more values use over the steps [Start, End).
type Region struct {
	Name       string // if it has no members, as a kernel's scratch has none
	Start, End int
	Size       dim.Expr
	Members    []Member

	Kind      memplan.Kind
	Dynamic   bool // it is sized at run time, not when the model is compiled
	Unmanaged bool // the request owns it, and no manager sees it

	Align   int64
	Fixed   bool // the file fixes its Offset
	Offset  int64
	Movable bool // only the runtime heeds Offset; a new plan may put it elsewhere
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

// Extra is an estimate that a target shows beside the total.
type Extra struct {
	Name string
	// Bytes returns it, given the size of the arena.
	Bytes func(b dim.Binding, arena int64) int64
}

// FromList returns the program whose regions are the rows of a lifetime list.
func FromList(list *lifetimes.List, o Options) *Program {
	p := &Program{Options: o, Inferred: ops.Inferred{Graph: &graph.Graph{}, Env: dim.NewEnv()}}
	p.Regions = make([]Region, len(list.Regions))
	for i, r := range list.Regions {
		p.Regions[i] = Region{Name: list.IDs[i], Start: r.Start, End: r.End, Size: dim.Of(r.Size), Align: r.Align, Fixed: r.Fixed, Offset: r.Offset}
	}
	return p
}

// Label returns the region's name, or else its first member's.
func (r *Region) Label() string {
	if r.Name == "" && len(r.Members) > 0 {
		return r.Members[0].Value.Name
	}
	return r.Name
}

// ToPlan returns the region at the given size as a new plan sees it: free to move if it is Movable.
func (r *Region) ToPlan(size int64) pack.Region {
	return pack.Region{Start: r.Start, End: r.End, Size: size, Align: r.Align, Fixed: r.Fixed && !r.Movable, Offset: r.Offset}
}

// Packable returns regions at the sizes b, rounded up to the target's alignment.
func (p *Program) Packable(regions []Region, b dim.Binding) []pack.Region {
	packable := make([]pack.Region, len(regions))
	for i, r := range regions {
		size := dim.Of(b.Range(r.Size).Hi).CeilDiv(dim.Of(p.Target.Align)).Times(p.Target.Align)
		packable[i] = pack.Region{Start: r.Start, End: r.End, Size: b.Range(size).Hi, Align: r.Align, Fixed: r.Fixed, Offset: r.Offset}
	}
	return packable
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
