// Package target turns a model into the regions that one runtime would plan, and holds them in managers.
package target

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/trace"
)

// Target is how one runtime makes regions and plans them.
type Target struct {
	Name  string
	Align int64     // sizes in its arena are rounded up to this
	Pack  pack.Rule // its own planner
	// lower fills in a program whose graph has just been inferred.
	lower func(*Program) error
}

var targets = []*Target{
	{Name: "plain", Align: 1, Pack: pack.LargestFirst, lower: lowerPlain},
	{Name: "openvino", Align: 32, Pack: pack.LargestFirst, lower: lowerOpenVINO},
	{Name: "tflm", Align: microAlign, Pack: pack.TFLiteMicro, lower: lowerMicro},
}

// defaults holds the target for each format. Any other file gets plain.
var defaults = map[graph.Format]string{graph.ONNX: "openvino", graph.IR: "openvino", graph.ExecGraph: "openvino", graph.TFLite: "tflm"}

// Lookup returns the named target or, for "", the format's default.
func Lookup(name string, format graph.Format) (*Target, error) {
	var names []string
	for _, t := range targets {
		if strings.EqualFold(t.Name, cmp.Or(name, defaults[format], "plain")) {
			return t, nil
		}
		names = append(names, t.Name)
	}
	return nil, fmt.Errorf("unknown target %q; choose %s", name, strings.Join(names, ", "))
}

// Options say how to compile.
type Options struct {
	Target *Target
	Sizes  ops.Options

	Precision     graph.DType // of floating-point activations; Undefined is the runtime's choice
	DisablePasses []string
	MeasurePasses bool // record the nodes and the peak after each pass
	Reorder       bool // search for an order of nodes with a lower peak
	SharedKV      bool // each past and present pair of a KV cache is one buffer

	Debug *debugcaps.Config
}

var stages = trace.NewDomain("Graph_LT")

// Compile makes the program that runs m.
func Compile(m *graph.Model, o Options) (*Program, error) {
	if o.Debug == nil {
		return nil, debugcaps.ErrNotSet
	}
	defer stages.BeginNamed("CreateGraph").End()
	p, err := compile(m, o, nil)
	if err != nil || !o.Reorder {
		return p, err
	}
	defer stages.BeginNamed("Reorder").End()
	return p.reorder()
}

// compile makes the program that runs m's graphs in the given orders, or else in the target's own.
func compile(m *graph.Model, o Options, orders map[int][]int) (*Program, error) {
	chain := stages.Chain("Graph")
	defer chain.Skip()

	chain.Next("InferShapes")
	o.Sizes.Kernels = kernel.Builtin
	inferred, err := ops.Infer(m, o.Sizes)
	if err != nil {
		return nil, err
	}
	p := &Program{Options: o, Model: m, Inferred: *inferred, Values: inferred.Graph.Values()}
	p.KV, p.orders = findKV(p.Graph), orders

	chain.Next("Lower")
	if err := o.Target.lower(p); err != nil {
		return nil, err
	}
	if o.SharedKV {
		p.shareKV()
	}
	return p, nil
}
