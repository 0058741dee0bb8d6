package memstat

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/all"
)

// Options say how to compile a model. The zero value plans it as its usual runtime does.
type Options struct {
	// Target names one of [Targets]. The default depends on the file's format.
	Target string
	// Settings holds values for the target's settings, by name. The others keep their defaults.
	Settings map[string]string
	// Planner is "runtime", the default, or "best" to put memstat's planners in the managers.
	Planner string

	// Dims gives the sizes of named dimensions.
	Dims map[string]int64
	// Shapes gives whole shapes. A later one wins.
	Shapes []Shape
	// Static fixes the sizes before compiling, where the runtime would compile for any.
	Static bool

	// Streams and Sockets default to 1.
	Streams, Sockets int
	// Precision is "f32", "f16" or "bf16": the type that floating-point activations are computed in.
	Precision string
	// DisablePasses names passes to leave out.
	DisablePasses []string
	// Reorder searches for an order of the nodes with a lower peak.
	Reorder bool
	// SharedKV keeps each past and present pair of a KV cache in one buffer.
	SharedKV bool

	// Debug is shared with every pass and stream. If it is nil, it is read from the environment.
	Debug *debugcaps.Config
	// Stdout takes the statistics that Debug sends to standard output. The default is os.Stdout.
	Stdout io.Writer
}

// Shape gives a shape to each input or state whose name or id matches Tensor, in which * stands for
// any text. For any other tensor it supplies a shape that is unknown, or bounds one that depends on data.
type Shape struct {
	Tensor string
	Sizes  []int64
}

// An UnboundError says that inputs lack sizes. Input and Shape describe the first, Dims names
// each dimension with no value, and Shapes each input that needs a whole shape, as NAME=1x3x?x?.
type UnboundError = ops.UnboundError

// An UnknownShapeError says that the shape of Tensor must be given, for the Reason stated.
type UnknownShapeError = ops.UnknownShapeError

// The most streams and sockets.
const (
	maxStreams = 1024
	maxSockets = 256
)

var precisions = map[string]graph.DType{
	"": graph.Undefined, "f32": graph.Float32, "f16": graph.Float16, "bf16": graph.BFloat16,
}

var planners = map[string]target.Planner{"runtime": target.RuntimePlanner, "best": target.BestPlanner}

// settle checks the options for a model, fills in their defaults, and returns what the runtime needs of them.
// It is the one place that checks them.
func (o *Options) settle(m *Model) (target.Options, error) {
	o.Planner = cmp.Or(strings.ToLower(o.Planner), "runtime")
	o.Precision = strings.ToLower(o.Precision)
	o.Streams = cmp.Or(o.Streams, 1)
	o.Sockets = cmp.Or(o.Sockets, 1)
	if err := cmp.Or(o.checkValues(), o.settleDebug()); err != nil {
		return target.Options{}, err
	}
	runtime, err := all.Lookup(o.Target, m.format())
	if err != nil {
		return target.Options{}, err
	}
	how := target.Options{
		Runtime:   runtime,
		Given:     map[string]string{},
		Sizes:     ops.Options{Static: o.Static, Shapes: overrides(o.Shapes)},
		Precision: precisions[o.Precision],
		Reorder:   o.Reorder,
		SharedKV:  o.SharedKV,
		Debug:     o.Debug,
	}
	for _, name := range slices.Sorted(maps.Keys(o.Settings)) {
		how.Given[strings.ToLower(name)] = o.Settings[name]
	}
	for _, name := range o.DisablePasses {
		how.DisablePasses = append(how.DisablePasses, strings.ToLower(name))
	}
	if _, err := runtime.Settle(how.Given, m.graph); err != nil || m.graph == nil {
		return how, err
	}
	return how, checkPasses(how)
}

func (o *Options) checkValues() error {
	if _, known := planners[o.Planner]; !known {
		return fmt.Errorf("unknown planner %q; choose runtime or best", o.Planner)
	}
	if _, known := precisions[o.Precision]; !known {
		return fmt.Errorf("unknown precision %q; choose f32, f16 or bf16", o.Precision)
	}
	if o.Streams < 1 || o.Streams > maxStreams || o.Sockets < 1 || o.Sockets > maxSockets {
		return fmt.Errorf("cannot have %d streams on %d sockets; use 1 to %d streams and 1 to %d sockets",
			o.Streams, o.Sockets, maxStreams, maxSockets)
	}
	return nil
}

func (o *Options) settleDebug() (err error) {
	if o.Debug != nil {
		return o.Debug.Check()
	}
	o.Debug, err = debugcaps.FromEnv()
	return err
}

// checkPasses refuses to change what the runtime's passes do, where it has no such passes.
func checkPasses(how target.Options) error {
	runtime := how.Runtime
	if how.Precision != graph.Undefined && !runtime.Precisions {
		others := all.Names(func(r *target.Runtime) bool { return r.Precisions })
		return fmt.Errorf("the %s target cannot change precision; use the %s target", runtime.Name, target.Or(others))
	}
	for _, name := range how.DisablePasses {
		if runtime.Passes == nil {
			return noPasses(runtime)
		}
		if !slices.Contains(runtime.Passes, name) {
			return fmt.Errorf("unknown pass %q; the passes are %s", name, strings.Join(runtime.Passes, ", "))
		}
	}
	return nil
}

func noPasses(runtime *target.Runtime) error {
	others := all.Names(func(r *target.Runtime) bool { return r.Passes != nil })
	return fmt.Errorf("the %s target has no passes; use the %s target", runtime.Name, target.Or(others))
}

// checkListOptions refuses the options that need a graph.
func checkListOptions(how target.Options) error {
	if len(how.Sizes.Dims) > 0 || len(how.Sizes.Shapes) > 0 {
		return errors.New("a lifetime list has no dimensions or shapes to set")
	}
	if how.Reorder {
		return errors.New("a lifetime list has no nodes to reorder; open the model itself")
	}
	return nil
}

func overrides(shapes []Shape) (list []ops.ShapeOverride) {
	for _, s := range shapes {
		list = append(list, ops.ShapeOverride{Tensor: s.Tensor, Shape: slices.Clone(s.Sizes)})
	}
	return list
}

// ResolveDims turns formulas into sizes. Each is a whole number, or combines numbers and other
// dimensions with + - * / % and parentheses, as in {"seq": "1", "past": "511", "total": "past+seq"}.
func ResolveDims(formulas map[string]string) (map[string]int64, error) {
	sizes, open := map[string]int64{}, map[string]bool{}
	var resolve func(name string) (dim.Expr, error)
	resolve = func(name string) (dim.Expr, error) {
		formula, given := formulas[name]
		if size, done := sizes[name]; done {
			return dim.Of(size), nil
		} else if !given {
			return dim.Zero, fmt.Errorf("%q has no value; give it one too", name)
		} else if open[name] {
			return dim.Zero, errors.New("it depends on itself; give one of these dimensions a number")
		}
		open[name] = true
		e, err := dim.Parse(formula, resolve)
		size, _ := e.Const()
		if err != nil {
			return e, fmt.Errorf("dimension %q: %w", name, err)
		}
		sizes[name] = size
		return e, nil
	}
	for _, name := range slices.Sorted(maps.Keys(formulas)) {
		if _, err := resolve(name); err != nil {
			return nil, err
		}
	}
	return sizes, checkDims(sizes)
}

func checkDims(sizes map[string]int64) error {
	for _, name := range slices.Sorted(maps.Keys(sizes)) {
		if size := sizes[name]; size < 0 {
			return fmt.Errorf("dimension %q is %d; a size cannot be negative", name, size)
		} else if size == dim.Inf {
			return fmt.Errorf("dimension %q overflows 64 bits; use a smaller size", name)
		}
	}
	return nil
}
