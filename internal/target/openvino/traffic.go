package openvino

import (
	"context"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
)

// kernelMarginPercent covers the worst error in the cost of kernels that was recorded.
const kernelMarginPercent = 25

// The names of what different shapes add, as parts of the RAM and as allowances.
const (
	partKernels = "kernels for other shapes"
	partLayouts = "weights in further layouts"
	partHoles   = "holes left by growing blocks"
	partArrays  = "the caller's arrays"
	partHalved  = "more kernels with bfloat16"
)

// A history is what one stream remembers of its requests.
type history struct {
	made, madeInBFloat16 made
	heap                 heap
	// openKernels and openHoles are the allowances for the mixes so far, such as a decoder's prompts before its tokens.
	openKernels, openHoles int64
}

// chargeTraffic adds what requests of different shapes leave behind.
// What known requests leave is charged. What the traffic and the data leave open is allowed for.
func (c *compiled) chargeTraffic(ctx context.Context, r target.Request, usage *target.Usage) error {
	var past history
	if !c.Sizes.Static { // or else each size is a model of its own
		past, _ = r.Before.(history)
	}
	m, now := mixOf(r), past

	var known, worst growth
	now.made, known, worst = c.shaped.grow(past.made, m)
	blocks, err := c.growHeap(ctx, &now.heap, m)
	if err != nil {
		return err
	}

	// With no cache a node holds only its latest kernel, but equal layers no longer share one.
	var unshared int64
	if !c.caches() {
		shared, apart := c.shaped.firstKernels(r.Binding)
		unshared = apart - shared
		known.kernels, worst.kernels = 0, 0
	}
	perStream := func(name string, bytes, most int64) process.Charge {
		return process.Charge{Name: name, Bytes: bytes, Margin: most - bytes, Per: process.PerStream, When: process.Serving}
	}
	holes := perStream(partHoles, blocks.usual, blocks.most)
	holes.Fitted = "usualHolePercent"
	usage.Charges = append(usage.Charges,
		perStream(partOwn, unshared, withMargin(unshared)),
		uncertain(perStream(partActivations, blocks.raised, blocks.raised)),
		perStream(partKernels, known.kernels, withMargin(known.kernels)),
		process.Charge{Name: partLayouts, Bytes: known.layouts, When: process.Serving},
		holes,
	)

	allow := func(name string, bytes int64, per process.Scope, narrow string) {
		usage.Allowances = append(usage.Allowances, process.Allowance{Name: name, Bytes: max(bytes, 0), Per: per, Narrow: narrow})
	}
	openKernels := sat.Sum(past.openKernels, withMargin(worst.kernels-known.kernels))
	openHoles := sat.Sum(past.openHoles, blocks.open)
	fewerKernels, fewerHoles := "--set caches=off", "--set malloc=mmap" // where only data is left to vary the shapes
	if mayAttend(c.Model) {
		fewerKernels = "--set caches=latest"
	}
	if m.Log == nil && len(m.Dims) > 0 {
		fewerKernels, fewerHoles = "--traffic FILE.csv", "--set warmup=largest"
		now.openKernels, now.openHoles = openKernels, openHoles
	}
	if c.isWarm() {
		fewerHoles = "--set malloc=mmap"
	}
	allow(partKernels, openKernels, process.PerStream, fewerKernels)
	allow(partHoles, openHoles, process.PerStream, fewerHoles)
	allow(partLayouts, worst.layouts-known.layouts+c.shaped.relaid.ofConvolutions(m.whole), process.PerModel, "--traffic fixed")
	allow(partArrays, c.callersArrays(m.whole), process.PerStream, "")

	// Where the processor has bfloat16, the plugin computes in that unless it is told not to.
	if c.Precision == graph.Undefined && c.caches() {
		var halved growth
		now.madeInBFloat16, _, halved = c.shaped.inBFloat16().grow(past.madeInBFloat16, m)
		saved := worst.layouts / int64(max(r.Streams, 1))
		allow(partHalved, withMargin(halved.kernels)-withMargin(worst.kernels)-saved, process.PerStream, "--precision f32")
	}
	usage.Kept = now
	return nil
}

func withMargin(kernels int64) int64 {
	return sat.Sum(kernels, sat.Percent(kernels, kernelMarginPercent))
}

// callersArrays returns the bytes of the copy of each output that Python's infer() returns.
// Where sizes vary, those copies and the caller's inputs also leave holes of their own.
func (c *compiled) callersArrays(s span) int64 {
	inputs, outputs := s.of(c.inputs), s.of(c.outputs)
	if inputs.Exact() {
		return outputs.Hi
	}
	return sat.Sum(outputs.Hi, mostMergedHoles*min(sat.Sum(inputs.Hi, outputs.Hi), highestThreshold))
}
