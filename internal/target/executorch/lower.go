package executorch

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
)

func lower(ctx context.Context, p *target.Program) (target.Lowered, error) {
	file, ok := p.Model.Native.(*pte.File)
	if !ok {
		return lowerOtherFormat(p), nil
	}
	if len(p.Sizes.Shapes) > 0 || p.SharedKV {
		return nil, errors.New("an ExecuTorch program fixes each tensor's size and place; " +
			"export the model again to change them")
	}
	lowered := &program{Program: p, file: file}
	lowered.methods, lowered.chosen = study(file, lowered.align() > 0)
	if p.Settings[cacheSetting] == "on" {
		lowered.delegates.cached = map[[2]string]bool{}
	}
	for _, m := range lowered.chosen {
		if err := lowered.delegates.add(m.Method, p.Env.Binding()); err != nil {
			return nil, err
		}
		lowered.layouts = append(lowered.layouts, m.storedLayout())
	}
	if p.Reorder {
		if err := lowered.reorder(ctx); err != nil {
			return nil, err
		}
	}

	values := map[string]*graph.Value{}
	for _, v := range p.Values {
		values[v.Key] = v
		if v.Weight == nil && (v.Kind == graph.Constant || v.Kind == graph.Unused) {
			v.Kind = graph.Activation // the runtime folds nothing, and a view has contents
		}
	}
	for _, l := range lowered.layouts {
		lowered.addMethod(l, values)
	}
	p.Graph.Nodes = p.Steps
	p.InPlace = dim.Of(p.Model.StoredBytes)
	p.KV = nil
	lowered.addNotes()
	return lowered, nil
}

// lowerOtherFormat guesses at what the exporter would plan for a model that is not yet a .pte file.
func lowerOtherFormat(p *target.Program) target.Lowered {
	p.Pools = []target.Pool{{Align: max(p.Settings.Int(alignSetting), pte.DefaultAlign), Pack: pack.LargestFirst}}
	p.Arrange()
	p.RegionsAsWritten()
	p.CountWeights()
	return target.Total{}
}

// OrdersItself implements [target.SelfOrdering]. A graph shows neither the scalars that instructions
// pass to each other, nor that a new order needs new offsets.
func (p *program) OrdersItself() {}

// reorder gives each method the order that needs the least memory, with a plan for it.
func (p *program) reorder(ctx context.Context) error {
	var changed []string
	for i, stored := range p.layouts {
		best, err := stored.bestOrder(ctx, p.align(), false)
		if err != nil {
			return err
		}
		if best.reordered() {
			p.layouts[i] = best
			changed = append(changed, best.Name)
		} else if why := stored.whyKeepOrder(); why != "" {
			p.notef("Method %q keeps its order: %s.", stored.Name, why)
		}
	}
	if changed == nil {
		p.notef("No order of the instructions needs less memory, with each result in bytes of its own.")
	} else {
		p.notef("The instructions of %s are reordered and planned anew, as in a copy.", graph.Quoted(changed))
	}
	return context.Cause(ctx)
}

// addMethod puts a method's steps after those so far, and makes a pool of each of its memories.
func (p *program) addMethod(l *layout, values map[string]*graph.Value) {
	first := len(p.Steps)
	nodes := p.Graph.Nodes[first:][:l.Steps]
	for step := range nodes {
		n := nodes[step]
		if step < len(l.order) {
			n = nodes[l.order[step]]
		}
		n.Entry, n.Exit = first+step, first+step
		p.Steps = append(p.Steps, n)
	}
	if len(l.Arenas) == 0 { // it still has its control
		p.Pools = append(p.Pools, target.Pool{Control: l.Name, Align: pte.DefaultAlign})
	}
	for i := range l.Arenas {
		regions := p.regions(l, i, values)
		plan := l.plans[i].Plan
		plan.Offsets = nil
		var extent int64
		for _, r := range regions {
			r.Start += first
			r.End += first
			r.Pool = len(p.Pools)
			p.Regions = append(p.Regions, r)
			plan.Offsets = append(plan.Offsets, r.Offset)
			extent = max(extent, r.Offset+p.Env.Binding().Range(r.Size).Hi)
		}
		plan.Size = max(plan.Size, extent) // only a file that would not load has a tensor beyond its memory
		pool := target.Pool{
			Control: l.Name,
			Record:  "Memory" + strconv.Itoa(l.Arenas[i].ID),
			Align:   l.Arenas[i].Align,
			Padding: min(l.padding, plan.Size-extent),
			Pack:    func([]pack.Region) (pack.Plan, error) { return plan, nil },
		}
		if l.pinned[i] != "" {
			pool.Padding = plan.Size - extent
		}
		p.Pools = append(p.Pools, pool)
	}
}

// regions returns those of one memory, with the method's own steps.
func (p *program) regions(l *layout, arena int, values map[string]*graph.Value) []target.Region {
	a := &l.Arenas[arena]
	if len(a.Regions) == 0 && a.Size > 0 {
		name := fmt.Sprintf("%s: unused memory %d", l.Name, a.ID)
		return []target.Region{{Name: name, End: l.Steps, Size: dim.Of(a.Size), Fixed: true}}
	}
	var regions []target.Region
	for i, r := range a.Regions {
		life := l.lives[r]
		if l.duties[r].shadowed && !l.plans[arena].moved { // the stored offsets do not let it last in every call
			life = r.Span
		}
		region := target.Region{
			Start:   life.Start,
			End:     life.End,
			Size:    dim.Of(r.Size),
			Fixed:   true,
			Offset:  l.plans[arena].Offsets[i],
			Movable: l.movable(arena, r),

			Entangled: len(r.Tensors) > 1,
		}
		if align := alignmentOf(r, l.aligns[arena], p.align()); region.Offset%align == 0 {
			region.Align = align
		}
		for _, t := range r.Tensors {
			if t.Index < 0 {
				region.Name = l.Name + ": " + t.Name
				continue
			}
			member := target.Member{Value: values[l.Key(t.Index)], Offset: dim.Of(t.Offset - r.Offset)}
			if len(region.Members) > 0 {
				member.Why = "the file puts it in the bytes of " + region.Members[0].Value.Name
			}
			region.Members = append(region.Members, member)
		}
		regions = append(regions, region)
	}
	return regions
}

func (p *program) addNotes() {
	var loaded []string
	dynamic := false
	for _, l := range p.layouts {
		if l.Outside != "" && p.Rejected == "" {
			p.Rejected = fmt.Sprintf("ExecuTorch would not load method %q: %s.", l.Name, l.Outside)
		}
		if fault := cmp.Or(l.Collision, l.inPlace.unsafe); fault != "" && p.Rejected == "" {
			p.Rejected = fmt.Sprintf("Method %q may compute wrong results: %s.", l.Name, fault)
		}
		for i, a := range l.Arenas {
			if l.pinned[i] != "" && len(a.Regions) > 0 {
				p.notef("Nothing may move in memory %d of %q: %s.", a.ID, l.Name, l.pinned[i])
			}
		}
		if l.size() > 0 {
			loaded = append(loaded, l.Name)
		}
		for _, v := range l.Values {
			dynamic = dynamic || v.Tensor != nil && v.Tensor.Dynamic
		}
	}
	if len(loaded) > 1 {
		p.notef("The figures add up the methods %s, each with buffers of its own; --entry chooses one.",
			graph.Quoted(loaded))
	}
	if dynamic {
		p.notef("Tensors with dynamic shapes are planned, and listed, at their upper bounds.")
	}
}

func (p *program) notef(format string, args ...any) {
	p.Notes = append(p.Notes, fmt.Sprintf(format, args...))
}
