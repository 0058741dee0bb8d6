// Package tflm models the arena of TFLite Micro, and writes plans that it follows.
package tflm

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// Runtime is the tflm target.
var Runtime = &target.Runtime{
	Name:         "tflm",
	Title:        "TFLite Micro",
	Reads:        []graph.Format{graph.TFLite},
	Default:      []graph.Format{graph.TFLite},
	FollowsPlans: true,
	InFlash:      func(target.Settings) bool { return true },
	Infer:        infer,
	Lower:        lower,
	Settings: []target.Setting{
		{
			Name:     kernelsSetting,
			Summary:  "the firmware's kernel library; a planned file may record it",
			Choices:  kernelChoices(),
			FromFile: recordedKernels,
			Machine:  true,
		},
		{
			Name:    pointerSetting,
			Summary: "the bits in a pointer: 64 on a computer, and 32 on a microcontroller",
			Choices: []target.Choice{{Value: "64"}, {Value: "32"}},
			Machine: true,
		},
	},
}

// infer takes every shape from the file, as the interpreter does, even where a dimension is marked as free.
// The shapes in a model that it cannot run may be mere placeholders, so those are worked out.
func infer(m *graph.Model, o ops.Options) (*ops.Inferred, error) {
	if m.Format != graph.TFLite {
		return target.TrustStoredShapes(m, o)
	}
	fault, shapes := prepare(m)
	o.NothingFree = fault == ""
	inferred, err := target.TrustStoredShapes(shapes.store(m), o)
	switch {
	case err == nil:
		inferred.Fault = fault
	case fault != "":
		err = fmt.Errorf("%s Besides, %w", cannotRun(fault), err)
	}
	return inferred, err
}

// An interpreter is a model as TFLite Micro holds it.
type interpreter struct {
	*target.Program
	build  build
	greedy *greedyPlanner
	// requests are what the interpreter gives its planner. They are the program's regions too, unless a plan joins some.
	requests []target.Region
	// aborting is the node, if any, at which a build with assertions stops. One without them computes it right.
	aborting *graph.Node
	filePlan

	tail     dim.Expr // what it keeps at the end of its arena
	starting dim.Expr // what it borrows from the head while it starts
	margin   int64

	// able are the libraries that can run the model, unless the firmware's is known.
	able []*library
	// others are the same model with each other library that the firmware may have.
	others []*interpreter
}

// Serve implements [target.Lowered]. Each stream is an interpreter with an arena of its own.
func (p *interpreter) Serve(_ context.Context, r target.Request) (target.Usage, error) {
	head := r.Held.Activations
	usage := target.Usage{Bill: p.bill(r.Binding, head.Bytes, head.Accuracy), Extras: []stats.Figure{p.tailAt(r.Binding)}}
	if p.Rejected == "" {
		if err := p.allowForOthers(&usage, r.Binding, head.Bytes); err != nil {
			return target.Usage{}, err
		}
	}
	if p.UnsafePlan {
		const format = "The file's plan is not safe, so the results may be wrong: %s. Plan the model again."
		usage.Warnings = []string{fmt.Sprintf(format, p.planFault)}
	}
	return usage, nil
}

func (p *interpreter) tailAt(b dim.Binding) stats.Figure {
	return stats.Figure{Name: "persistent tail", Bytes: b.Range(p.tail).Hi, Accuracy: stats.Estimate}
}

// bill returns what lies in one arena, given its head.
func (p *interpreter) bill(b dim.Binding, head int64, accuracy stats.Accuracy) process.Bill {
	tail, starting := b.Range(p.tail).Hi, b.Range(p.starting).Hi
	margin := p.arenaToDeclare(b, head) - sat.Sum(max(head, starting), tail)
	bill := process.Bill{Arena: true, LimitName: "arena to declare", Charges: []process.Charge{
		{Name: "tensors and scratch (head)", Bytes: head, Per: process.PerStream, When: process.Serving, Accuracy: accuracy},
		{Name: "interpreter's data (tail)", Bytes: tail, Per: process.PerStream, Accuracy: stats.Estimate, Margin: margin},
		{Name: "borrowed from the head", Bytes: starting, Per: process.PerStream, When: process.Loading},
	}}
	if p.Rejected != "" {
		bill.LimitName = "arena, if it could run"
	}
	return bill
}

// arenaToDeclare returns the size of the array in which the model starts and runs, given its head.
func (p *interpreter) arenaToDeclare(b dim.Binding, head int64) int64 {
	head = max(head, b.Range(p.starting).Hi)
	return sat.RoundUp(sat.Sum(head, b.Range(p.tail).Hi, p.margin), microAlign)
}
