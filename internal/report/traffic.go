package report

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// atLargest returns the scenario at the request of its log that needs the most memory.
func (s *Scenario) atLargest(ctx context.Context, spec sizes.Spec) (*Scenario, error) {
	candidates := s.Log.Largest()

	// The model must take the largest value in each column. Of those requests, one that would not run matters most.
	for _, row := range candidates[:len(s.Log.Columns)] {
		next, err := s.Resize(ctx, spec.At(s.Log.At(row)))
		if err != nil && !sizes.Lacking(err) {
			err = fmt.Errorf("a request has %v: %w", sizes.Spec{}.At(s.Log.At(row)), err)
		}
		if err != nil || next.checkContext().isPastLimit() {
			return next, err
		}
		s = next
	}

	// The others are judged by the most bytes that are live at once, with no compiling.
	bind := s.binder(s.Log.Columns)
	var largest []int64
	highest := int64(-1)
	for _, row := range candidates {
		if peak := pack.LowerBound(s.Program.Packable(s.Program.Regions, bind(row))).Bytes; peak > highest {
			largest, highest = row, peak
		}
	}
	return s.Resize(ctx, spec.At(s.Log.At(largest)))
}

// traffic returns how the sizes of the scenario's requests vary.
func (s *Scenario) traffic() target.Traffic {
	if s.Model.Graph == nil || s.Sizes.Static {
		return target.Traffic{}
	}
	var t target.Traffic
	if s.Log != nil {
		t.Dims, t.Log = varyingInLog(s.Log), s.Log.Rows
	} else {
		t.Dims = append(s.varyingDims(), s.varyingAxes()...)
	}
	if t.Dims == nil {
		return target.Traffic{}
	}
	names := make([]string, len(t.Dims))
	for i, d := range t.Dims {
		names[i] = d.Name
	}
	t.Bind = s.binder(names)
	return t
}

func varyingInLog(log *sizes.Log) (dims []target.Varying) {
	for i, name := range log.Columns {
		values := log.Values(i)
		dims = append(dims, target.Varying{Name: name, Largest: values[len(values)-1], Values: values})
	}
	return dims
}

func (s *Scenario) isMixed() bool { return s.Recorded.Traffic == stats.TrafficMixed }

// varyingDims returns the dimensions that take several values, other than by following a formula.
func (s *Scenario) varyingDims() (dims []target.Varying) {
	for _, name := range s.Spec.Names() {
		size := s.Spec.Dim(name)
		d := target.Varying{Name: name, Largest: s.point.Dims[name]}
		if size.IsSet() {
			values, _ := s.Spec.Values(name) // the spec has been resolved
			d.Values = slices.Compact(slices.Sorted(slices.Values(values)))
		}
		if (size.IsSet() || size.IsFree() && s.isMixed()) && d.Count() > 1 {
			dims = append(dims, d)
		}
	}
	return dims
}

// A shapedAxis is a free axis of an input or of state that takes its size from a shape.
type shapedAxis struct {
	symbol      string // that the program has for it; empty if the runtime compiles again for each size
	shape, axis int
}

// shapedAxes lists the free axes that no dimension gives.
func (s *Scenario) shapedAxes() (axes []shapedAxis) {
	if len(s.point.Shapes) == 0 {
		return nil
	}
	lastByName := map[string]int{} // counted from 1
	var patterns []int
	for i, shape := range s.point.Shapes {
		lastByName[shape.Tensor] = i + 1
		if ops.IsPattern(shape.Tensor) {
			patterns = append(patterns, i)
		}
	}
	for _, v := range s.Program.Values {
		if v.Kind != graph.Input && v.Kind != graph.State {
			continue
		}
		at := max(lastByName[v.Name], lastByName[v.Key]) - 1
		for _, i := range patterns {
			if pattern := s.point.Shapes[i].Tensor; ops.Matches(pattern, v.Name) || ops.Matches(pattern, v.Key) {
				at = max(at, i)
			}
		}
		for axis, size := range v.Shape {
			symbol, isFree := size.Symbol()
			isFree = isFree || axis < len(v.Declared) && v.Declared[axis].Free
			if at >= 0 && isFree && !s.Spec.Has(symbol) && axis < len(s.point.Shapes[at].Shape) {
				axes = append(axes, shapedAxis{symbol, at, axis})
			}
		}
	}
	return axes
}

// A tie is a place and a size. Axes that have both in common, as those of tokens and their mask do, are taken to vary together.
type tie struct {
	axis int
	size int64
}

// tiedAxes groups the numbers in shapes that the program leaves free, by their names. The first of a group names it.
func (s *Scenario) tiedAxes() (groups [][]string, largest []int64) {
	groupOf := map[tie]int{}
	for _, a := range s.shapedAxes() {
		shape := s.Spec.Shapes[a.shape]
		t := tie{a.axis, s.point.Shapes[a.shape].Shape[a.axis]}
		if !shape.Sizes[a.axis].IsFree() || t.size < 2 {
			continue
		}
		if _, seen := groupOf[t]; !seen {
			groupOf[t] = len(groups)
			groups = append(groups, nil)
			largest = append(largest, t.size)
		}
		groups[groupOf[t]] = append(groups[groupOf[t]], sizes.AxisName(shape.Tensor, a.axis))
	}
	return groups, largest
}

// varyingAxes returns the axes that were given numbers in a shape, and that take any size up to those.
func (s *Scenario) varyingAxes() (dims []target.Varying) {
	if !s.isMixed() {
		return nil
	}
	groups, largest := s.tiedAxes()
	for i, names := range groups {
		dims = append(dims, target.Varying{Name: names[0], Largest: largest[i]})
	}
	return dims
}

// binder returns the function that gives the program's sizes when these dimensions, or tied axes, have other values.
func (s *Scenario) binder(names []string) func(values []int64) dim.Binding {
	resolve, axes, env := s.Spec.Resolver(), s.shapedAxes(), s.Program.Env
	tied := map[string][]string{}
	groups, _ := s.tiedAxes()
	for _, group := range groups {
		tied[group[0]] = group[1:]
	}
	return func(values []int64) dim.Binding {
		changed := make(map[string]int64, len(names))
		for i, name := range names {
			changed[name] = values[i]
			for _, other := range tied[name] {
				changed[other] = values[i]
			}
		}
		point := resolve(changed)
		for _, a := range axes {
			point.Dims[a.symbol] = max(point.Shapes[a.shape].Shape[a.axis], 0)
		}
		for name, size := range point.Dims {
			point.Dims[name] = max(size, 0) // a difference of two that vary may not be negative
		}
		b, _ := env.Bind(point.Dims)
		return b
	}
}

// limitIfFixed returns the limit of a fresh process whose models get exactly their sizes, or 0 if that is no lower than it is.
func limitIfFixed(ctx context.Context, scenarios []*Scenario, ram *stats.RAM) (int64, error) {
	ledger := process.Ledger{Base: scenarios[0].Recorded.BaseBytes}
	for i, s := range scenarios {
		s = cmp.Or(s.actual, s)
		usage, request := s.served.usage, s.served.request
		if s.history.requests > 0 {
			return 0, nil
		}
		if s.isMixed() && request.Traffic.Dims != nil {
			fixed := *s
			fixed.Recorded.Traffic = stats.TrafficFixed
			request.Traffic = fixed.traffic()
			var err error
			if usage, err = s.Program.Lowered.Serve(ctx, request); err != nil {
				return 0, err
			}
		}
		ledger.Post(i, usage.Bill, request.Streams)
	}
	if limit := ledger.RAM().LimitBytes; limit < ram.LimitBytes {
		return limit, nil
	}
	return 0, nil
}
