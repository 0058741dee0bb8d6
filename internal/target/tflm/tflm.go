// Package tflm models the arena of TFLite Micro, and writes plans that it follows.
package tflm

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/ops"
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
	InFlash:      true,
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
	rejection := build{pointer: 64, library: referenceLibrary}.rejection(m)
	o.NothingFree = m.Format == graph.TFLite && rejection == ""
	inferred, err := target.TrustStoredShapes(m, o)
	if err != nil && rejection != "" {
		err = fmt.Errorf("%s Besides, %w", rejection, err)
	}
	return inferred, err
}

// An interpreter is a model as TFLite Micro holds it.
type interpreter struct {
	*target.Program
	build build
	// requests are what the interpreter gives its planner. They are the program's regions too.
	requests []target.Region
	// keepPlan says that the file's plan knows more than its graph shows, so that it may not be changed.
	keepPlan bool

	tail     dim.Expr // what it keeps at the end of its arena
	starting dim.Expr // what it borrows from the head while it starts
	margin   int64
}

// Serve implements [target.Lowered].
func (p *interpreter) Serve(_ context.Context, r target.Request) (target.Process, error) {
	activations := r.Report.Activations
	ram := p.ram(r.Binding, activations.RuntimeBytes, activations.Accuracy)
	process := target.Process{RAM: ram, Extras: []stats.Figure{p.tailAt(r.Binding)}, Advice: p.advise(r)}
	if p.Rejected == "" {
		process.Extras = append(process.Extras, stats.Figure{Name: ram.LimitName, Bytes: ram.LimitBytes, Accuracy: stats.Estimate})
	}
	if p.UnsafePlan {
		const format = "The file's plan overlaps tensors in a way that is not safe with the %s kernels, " +
			"so the results may be wrong. Plan the model again with --set kernels=%[1]s."
		process.Warnings = []string{fmt.Sprintf(format, p.build.library.name)}
	}
	if streams := int64(r.Report.StreamsCount); streams > 1 {
		repeat(&process.RAM, streams)
	}
	return process, nil
}

// repeat turns the RAM of one interpreter into that of several, each of which has an arena of its own.
func repeat(ram *stats.RAM, interpreters int64) {
	sizes := []*int64{&ram.Bytes, &ram.LimitBytes, &ram.LoadBytes, &ram.AnonymousBytes}
	for i := range ram.Parts {
		sizes = append(sizes, &ram.Parts[i].Bytes)
	}
	for _, size := range sizes {
		*size = product(*size, interpreters).Peek().Hi
	}
	ram.LimitName = "all the arenas together"
}

func (p *interpreter) tailAt(b dim.Binding) stats.Figure {
	return stats.Figure{Name: "persistent tail", Bytes: b.Range(p.tail).Hi, Accuracy: stats.Estimate}
}

// ram returns the figures of one arena, given its head.
func (p *interpreter) ram(b dim.Binding, head int64, accuracy stats.Accuracy) stats.RAM {
	tail := p.tailAt(b)
	tail.Name = "interpreter's data (tail)"
	ram := target.SumRAM(stats.Figure{Name: "tensors and scratch (head)", Bytes: head, Accuracy: accuracy}, tail)
	ram.LimitBytes = p.arenaToDeclare(b, head)
	ram.LimitName = "arena to declare"
	if p.Rejected != "" {
		ram.LimitName = "arena, if it could run"
	}
	ram.LoadBytes = target.Sum(b.Range(p.starting).Hi, tail.Bytes)
	ram.AnonymousBytes = ram.Bytes
	return ram
}

// arenaToDeclare returns the size of the array in which the model starts and runs, given its head.
func (p *interpreter) arenaToDeclare(b dim.Binding, head int64) int64 {
	head = max(head, b.Range(p.starting).Hi)
	return target.RoundUp(target.Sum(head, b.Range(p.tail).Hi, p.margin), microAlign)
}
