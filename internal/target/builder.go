package target

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A Builder numbers a program's steps, and grows a region for each group of values that share memory.
// It only keeps the books: which values share, and at which steps they are live, is each runtime's policy.
//
// For y = Relu(x) and z = Reshape(y), where z is a view of y:
//
//	b.Enter(relu)                          // step 0
//	b.Add(RegionFor(x, 0))                 // x: [0, 1)
//	r := b.Add(RegionFor(y, 0))            // y: [0, 1)
//	b.Enter(reshape)                       // step 1
//	b.Join(r, Member{Value: z})
//	b.Touch(z, b.Now())                    // y and z: [0, 2)
//
// Its indices hold until the program's regions are sorted, or some are removed.
type Builder struct {
	*Program
	homes []home // by value ID
}

// A home is where a value lives.
type home struct {
	region int
	known  bool // it has a region
	member bool // and is listed in it
}

// NewBuilder returns a builder for the steps and regions of p, whose values have IDs below numValues.
func NewBuilder(p *Program, numValues int) *Builder {
	return &Builder{Program: p, homes: make([]home, numValues)}
}

// Now returns the latest step, or -1 before the first.
func (b *Builder) Now() int { return len(b.Steps) - 1 }

// Step adds a step that stands for n, and returns it.
func (b *Builder) Step(n *graph.Node) int {
	b.Steps = append(b.Steps, n)
	return b.Now()
}

// Enter adds the step at which n starts. It also ends there, unless [Builder.Leave] follows.
func (b *Builder) Enter(n *graph.Node) {
	n.Entry = b.Step(n)
	n.Exit = n.Entry
}

// Leave makes the latest step the one at which n ends, as it is once its bodies have their steps.
func (b *Builder) Leave(n *graph.Node) { n.Exit = b.Now() }

// RegionFor returns a region that holds v alone, and is live at one step.
func RegionFor(v *graph.Value, step int) Region {
	return Region{Start: step, End: step + 1, Size: v.Bytes(), Members: []Member{{Value: v}}}
}

// Add makes r the region of its members, if it has any, and returns its index.
func (b *Builder) Add(r Region) int {
	index := len(b.Regions)
	b.Regions = append(b.Regions, r)
	for _, m := range r.Members {
		b.homes[m.Value.ID] = home{region: index, known: true, member: true}
	}
	return index
}

// Reserve makes a region v's before v joins it, as when the parts of a concatenation are written before the whole.
func (b *Builder) Reserve(region int, v *graph.Value) {
	b.homes[v.ID] = home{region: region, known: true}
}

// Join lists a value in a region, and reports whether it was in none before. The region's steps and size stay.
func (b *Builder) Join(region int, m Member) bool {
	if b.homes[m.Value.ID].member {
		return false
	}
	b.homes[m.Value.ID] = home{region: region, known: true, member: true}
	r := &b.Regions[region]
	r.Members = append(r.Members, m)
	return true
}

// Index returns the index of v's region, or false if v is nil or has none.
func (b *Builder) Index(v *graph.Value) (int, bool) {
	if v == nil {
		return 0, false
	}
	return b.homes[v.ID].region, b.homes[v.ID].known
}

// RegionOf returns v's region, or nil if v is nil or has none. The pointer lasts until a region is added.
func (b *Builder) RegionOf(v *graph.Value) *Region {
	if index, ok := b.Index(v); ok {
		return &b.Regions[index]
	}
	return nil
}

// Touch makes v's region live at a step, and reports whether v has one.
func (b *Builder) Touch(v *graph.Value, step int) bool {
	r := b.RegionOf(v)
	if r != nil {
		r.Cover(step)
	}
	return r != nil
}

// Cover lengthens the region's life to include a step.
func (r *Region) Cover(step int) {
	r.Start = min(r.Start, step)
	r.End = max(r.End, step+1)
}

// Grow makes the region at least this large.
func (r *Region) Grow(size dim.Expr) {
	if size != r.Size { // most members have the same size, and the test is cheaper than the algebra
		r.Size = dim.Max(r.Size, size)
	}
}
