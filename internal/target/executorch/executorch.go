// Package executorch reports the memory that an ExecuTorch program plans, and writes copies that plan less.
//
// The runtime has no planner: the file fixes each tensor's offset and each memory's size.
package executorch

import (
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

const alignSetting = "align"

// Runtime is the executorch target.
var Runtime = &target.Runtime{
	Name:    "executorch",
	Title:   "ExecuTorch 1.6",
	Reads:   []graph.Format{graph.PTE},
	Default: []graph.Format{graph.PTE},
	Settings: []target.Setting{{
		Name:    alignSetting,
		Summary: "what the hardware needs a tensor's offset to be a multiple of, in a new plan",
		Choices: []target.Choice{
			{Value: "16"}, {Value: "32"}, {Value: "64"}, {Value: "128"}, {Value: "256"},
			{Value: "512"}, {Value: "1024"}, {Value: "2048"}, {Value: "4096"},
		},
		Machine: true,
	}},
	FollowsPlans: true,
	InFlash:      true,
	Infer:        target.TrustStoredShapes,
	Lower:        lower,
}

// A program is a .pte file with the chosen methods loaded.
type program struct {
	*target.Program
	file    *pte.File
	layouts []*layout // of those methods, as the report shows them
}

// The limit allows for the runtime's structures to grow between releases, and for buffers that start unaligned.
const (
	allocatorMarginShare = 8 // an eighth
	marginPerBuffer      = 64
)

// Serve implements [target.Lowered].
func (p *program) Serve(_ context.Context, r target.Request) (target.Usage, error) {
	return target.Usage{Bill: p.bill(r.Held.Activations.Bytes)}, nil
}

// ram returns the RAM of one instance of each method, for so many bytes of planned memory.
func (p *program) ram(planned int64) stats.RAM { return process.RAMOf(p.bill(planned), 1) }

// bill returns the charges for so many bytes of planned memory. Each stream loads its own instance of each method.
func (p *program) bill(planned int64) process.Bill {
	var allocator, margin int64
	var uncounted []string
	for _, l := range p.layouts {
		bytes := methodAllocatorBytes(l.Method)
		allocator += bytes
		margin += bytes/allocatorMarginShare + marginPerBuffer*int64(len(l.Arenas)+1)
		for _, d := range l.Delegates {
			uncounted = append(uncounted, "the "+d.Backend+" delegate")
		}
		if slices.ContainsFunc(l.Values, func(v pte.Value) bool { return v.Tensor != nil && v.Tensor.Unbounded }) {
			uncounted = append(uncounted, "tensors whose shapes have no bound")
		}
	}
	return process.Bill{
		Charges: []process.Charge{
			{Name: "planned memory", Bytes: planned, Per: process.PerStream},
			{Name: "method allocator", Bytes: allocator, Per: process.PerStream, Accuracy: stats.Estimate, Margin: margin},
		},
		Note:       "Weights come on top unless they stay in flash, as does the kernels' temporary allocator.",
		NotCounted: uncounted,
	}
}

// Advise implements [target.Adviser]. It names the commands that write a smaller copy, the larger saving first.
func (p *program) Advise(_ context.Context, r target.Request, _ stats.RAM, best int64) (advice []target.Advice) {
	stored := r.Held.Activations.Bytes
	plan := func(text string, planned int64, flags ...string) target.Advice {
		saved := (stored - planned) * int64(r.Streams)
		return target.Advice{Text: text, SavedBytes: saved, Verb: "plan", Output: ".pte", Flags: flags}
	}
	if best < stored {
		advice = append(advice, plan("With new offsets alone, a copy would plan "+bytesize.Format(best), best))
	}
	var inPlace int64
	for _, shown := range p.layouts {
		l, err := shown.plan(p.Settings.Int(alignSetting), true)
		if err != nil || l.Collision != "" {
			return nil
		}
		inPlace += l.size()
	}
	if inPlace < best {
		text := fmt.Sprintf("With element-wise kernels in place, a copy would plan %s, %s less",
			bytesize.Format(inPlace), bytesize.Percent(stored-inPlace, stored))
		advice = slices.Insert(advice, 0, plan(text, inPlace, "--in-place"))
	}
	return advice
}
