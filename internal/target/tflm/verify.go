package tflm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/tflm/walk"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// Verify checks the offline plan, together with whatever it leaves to the runtime, under each library that
// the firmware may have. A copy that has a record and no plan is valid: planning it saved nothing.
func (p *interpreter) Verify(_ context.Context, capacity int64) (*stats.Verdict, error) {
	switch {
	case p.Model.Offsets == nil && p.Model.Record == graph.PlanRecord{} && p.Rejected == "":
		return nil, target.ErrNoPlan
	case p.Model.EntrySubgraph != 0:
		return nil, errOtherEntry
	}
	plan, err := p.runtimePlan()
	if err != nil {
		return nil, err
	}
	fault := strings.TrimSuffix(p.Rejected, ".")
	if fault == "" && p.Model.Offsets != nil {
		if fault, err = p.findFault(); err != nil {
			return nil, err
		}
	}
	decodeFault, decodeNote := p.checkDecodes()
	fault = cmp.Or(fault, decodeFault)
	if fault == "" && plan.Size > capacity {
		fault = fmt.Sprintf("the arena takes %d bytes, beyond the capacity", plan.Size)
	}

	verdict := &stats.Verdict{Valid: fault == "", Fault: fault, Regions: len(p.requests), ArenaBytes: plan.Size}
	verdict.LowerBoundBytes = p.Peak()
	if capacity != pack.NoCapacity {
		verdict.Budget = stats.NewBudget(capacity, plan.Size)
	}
	if verdict.Valid {
		notes := []string{p.sharingNote(), p.growthNote(), decodeNote, p.workspaceNote()}
		verdict.Notes = slices.DeleteFunc(notes, func(note string) bool { return note == "" })
	}
	return verdict, nil
}

func (p *interpreter) sharingNote() string {
	const followed = "Wherever live tensors share bytes, the reads and writes of "
	switch {
	case p.Model.Offsets == nil:
		return "The file holds no plan, because none saved anything. The runtime places every tensor."
	case len(p.Overlaps) == 0 || p.hasWorkspace():
		return ""
	case p.isLibraryKnown():
		return followed + "the " + p.build.library.name + " kernels were followed. The verdict does not hold for other kernels."
	}
	return followed + "each kernel library were followed."
}

// growthNote names a library, of those left open, with which the file would need a smaller head without its plan.
func (p *interpreter) growthNote() string {
	needsPlan := p.hasWorkspace() || len(p.placeholders) > 0
	if needsPlan || p.Model.Offsets == nil {
		return ""
	}
	for _, firmware := range p.firmwares(p.open()) {
		with, _ := firmware.runtimePlan() // findFault has made both kinds of plan
		without, _ := p.greedy.place(firmware.pinned(nil))
		if with.Size > without.Size {
			return fmt.Sprintf("With the %s kernels the plan makes the head larger: %s, against %s with no plan. "+
				"Plan the original model again.", firmware.build.library.name, bytesize.Full(with.Size), bytesize.Full(without.Size))
		}
	}
	return ""
}

// findFault returns what is wrong with the file's plan under some library that the firmware may have, or "".
func (p *interpreter) findFault() (string, error) {
	if fault := p.staleUnderVela(); fault != "" {
		return fault, nil
	}
	for _, firmware := range p.firmwares(p.open()) {
		v, err := newVerifier(firmware)
		if err != nil {
			return "", err
		}
		err = v.check()
		switch {
		case errors.Is(err, walk.ErrTooLong):
			return "", fmt.Errorf("%w; plan the model with its tensors apart", err)
		case errors.Is(err, errTooEntangled):
			return "", err
		case err != nil:
			return err.Error(), nil
		}
	}
	return "", nil
}

// A verifier checks where the tensors lie in one firmware. It takes no permission from the planner: it finds each
// two requests that are live together and share bytes, and passes them only once it has followed what writes them.
type verifier struct {
	*interpreter
	list      lifetimes.List // the requests at their offsets, with their own sizes
	requestOf map[*graph.Value]int
	isResult  map[*graph.Value]bool
	// bornIn has the tensors between which a loop copies, but for its inputs. startOf has a loop's variables.
	bornIn, startOf map[*graph.Value]*whileLoop

	// What is left to follow:
	spoilt    map[*graph.Value]bool // the variables of loops whose bytes others use too
	busy      map[int]bool          // the steps at which some two requests begin to share bytes
	handovers []handover
}

// A handover is a node that writes its output over an input.
type handover struct {
	node          *graph.Node
	input, output int // indices of requests
}

func newVerifier(p *interpreter) (*verifier, error) {
	plan, err := p.runtimePlan()
	if err != nil {
		return nil, err
	}
	v := &verifier{
		interpreter: p, requestOf: map[*graph.Value]int{}, isResult: p.results(),
		bornIn: map[*graph.Value]*whileLoop{}, startOf: map[*graph.Value]*whileLoop{},
		spoilt: map[*graph.Value]bool{}, busy: map[int]bool{},
	}
	inside := p.insideWorkspace()
	for i, r := range p.requests {
		// Only the tensors' own bytes may not collide; the arena is of the rounded sizes.
		region := pack.Region{Start: r.Start, End: r.End, Offset: plan.Offsets[i]}
		if !inside[i] {
			region.Size = p.Env.Binding().Range(r.Size).Hi
		}
		for _, m := range r.Members {
			v.requestOf[m.Value] = i
			if m.Value.Kind == graph.State { // the next call needs it too, although the runtime does not know that
				region.Start, region.End = 0, len(p.Steps)
			}
		}
		v.list.IDs = append(v.list.IDs, p.requestName(i))
		v.list.Regions = append(v.list.Regions, region)
	}
	for _, w := range p.loops {
		for _, carrier := range walk.Carriers(w.Node) {
			if !slices.Contains(w.Inputs, carrier) {
				v.bornIn[carrier] = w
			}
		}
		for _, variable := range w.variables {
			v.startOf[variable] = w
		}
	}
	return v, nil
}

// check returns the first fault, or an error that says why it cannot tell.
func (v *verifier) check() error {
	offsets := make([]int64, len(v.list.Regions))
	for i, r := range v.list.Regions {
		offsets[i] = r.Offset
	}
	collisions := 0
	for collision := range pack.Overlaps(nil).Collisions(v.list.Regions, offsets) {
		if !v.explain(collision.Index, collision.Other) && !v.explain(collision.Other, collision.Index) {
			return v.list.Explain(collision)
		}
		v.busy[collision.Step] = true
		if collisions++; collisions > mostCollisions {
			return errTooEntangled
		}
	}

	// The loops come first, since they give the indices at which the kernels in them read.
	var walker walk.Walker
	for _, w := range v.loops {
		if loop, needed := v.placeLoop(w); needed {
			if err := walker.Follow(loop); err != nil {
				return fmt.Errorf("in %v, %w", w.Node, err)
			}
		}
	}
	for _, h := range v.handovers {
		distance := offsets[h.input] - offsets[h.output]
		if err := walker.Check(h.node, v.tensorOf(h.input), distance, v.build.library.name); err != nil {
			return fmt.Errorf("%s writes buffer %q over buffer %q, and with the %s kernels %w",
				h.node.Type, v.list.IDs[h.output], v.list.IDs[h.input], v.build.library.name, err)
		}
	}
	return nil
}

// only returns the tensor of a request, or nil for scratch and for a tensor of a subgraph with several callers.
func (v *verifier) only(request int) *graph.Value {
	if len(v.requests[request].Members) != 1 {
		return nil
	}
	return v.tensorOf(request)
}

// explain reports whether it may be safe for request j to take bytes of request i, and notes what will show if it is.
func (v *verifier) explain(i, j int) bool {
	x, y := v.only(i), v.only(j)
	isOtherState := y != nil && y.Kind == graph.State && v.startOf[y] == nil
	if v.startOf[x] != nil && !isOtherState {
		// Nothing writes such a variable, so only its own contents are at risk.
		v.spoilt[x], v.spoilt[y] = true, true
		return true
	}
	if x == nil || y == nil || x.Kind == graph.Unused {
		return false
	}

	loop := v.bornIn[y]
	areCarriers := loop != nil && (v.bornIn[x] == loop || slices.Contains(loop.Inputs, x))
	n := y.Producer
	switch {
	case areCarriers && x.Producer != nil && x.Producer != loop.Node && slices.Contains(x.Producer.Inputs, y):
		return false // x is made from y, which is for the other order of the two to judge
	case n == nil || areCarriers && n == loop.Node:
		return areCarriers
	case slices.Contains(n.Inputs, x):
		// Following a loop shows whether a carrier is read again. Any other input must die here.
		dies := v.list.Regions[i].End == n.Exit+1 && !v.isResult[x] && x.Kind != graph.State
		if areCarriers || dies {
			v.handovers = append(v.handovers, handover{n, i, j})
		}
		return areCarriers || dies
	}
	return areCarriers && x.Producer != n
}

// placeLoop returns a loop as it lies in the arena, and whether it has any shared bytes to follow.
func (v *verifier) placeLoop(w *whileLoop) (loop walk.Loop, needed bool) {
	loop = walk.Loop{Node: w.Node, Spans: map[*graph.Value]walk.Span{}, Needed: w.needed}
	for _, carrier := range walk.Carriers(w.Node) {
		if i, inArena := v.requestOf[carrier]; inArena {
			loop.Spans[carrier] = walk.Span{Offset: v.list.Regions[i].Offset, Size: v.list.Regions[i].Size}
		}
	}
	for _, variable := range w.variables {
		if v.spoilt[variable] {
			loop.Spoilt = append(loop.Spoilt, variable)
		}
	}
	needed = loop.Spoilt != nil
	for step := w.Entry; step <= w.Exit; step++ {
		needed = needed || v.busy[step]
	}
	return loop, needed
}

// requestName returns a tensor's key and name, or the name of some scratch.
func (p *interpreter) requestName(i int) string {
	if p.requests[i].Members == nil {
		return p.requests[i].Name
	}
	v := p.tensorOf(i)
	if key := graph.Original(v.Key); key != v.Name {
		return key + " " + v.Name
	}
	return v.Name
}
