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
	partHoles   = "holes that outgrown blocks leave"
	partArrays  = "the caller's arrays"
	partHalved  = "more kernels on processors with bfloat16"
)

// chargeTraffic adds to a bill what requests of different shapes leave behind.
// What a log shows is charged. What the traffic and the data leave open is allowed for.
func (c *compiled) chargeTraffic(ctx context.Context, r target.Request, bill *process.Bill) error {
	m := mixOf(r)
	logged, worst := c.shaped.growths(m)
	blocks, err := c.holesOf(ctx, m, r.Binding)
	if err != nil {
		return err
	}

	// With no cache a node holds only its latest kernel, but equal layers no longer share one.
	var unshared int64
	if !c.caches() {
		shared, apart := c.shaped.firstKernels(r.Binding)
		unshared = apart - shared
		logged.kernels, worst.kernels = 0, 0
	}
	perStream := func(name string, bytes, most int64, fitted string) process.Charge {
		return process.Charge{
			Name: name, Bytes: bytes, Margin: most - bytes, Per: process.PerStream, When: process.Serving, Fitted: fitted,
		}
	}
	bill.Charges = append(bill.Charges,
		perStream(partOwn, unshared, withMargin(unshared), ""),
		perStream(partActivations, blocks.raised, blocks.raised+blocks.raised/uncertainShare, ""),
		perStream(partKernels, logged.kernels, withMargin(logged.kernels), ""),
		process.Charge{Name: partLayouts, Bytes: logged.layouts, When: process.Serving},
		perStream(partHoles, blocks.usual, blocks.most, "usualHolePercent"),
	)

	narrow := "--traffic FILE.csv"
	if m.Log != nil || len(m.Dims) == 0 { // only data is left to vary the shapes
		narrow = "--set " + cachesSetting + "=off"
	}
	allow := func(name string, bytes int64, per process.Scope, narrow string) {
		bill.Allowances = append(bill.Allowances, process.Allowance{Name: name, Bytes: max(bytes, 0), Per: per, Narrow: narrow})
	}
	allow(partKernels, withMargin(worst.kernels-logged.kernels), process.PerStream, narrow)
	allow(partHoles, blocks.open, process.PerStream, narrow)
	allow(partLayouts, worst.layouts-logged.layouts+c.shaped.relaidConvolutions(m), process.PerModel, "--traffic fixed")

	// Python's infer() returns a copy of each output. Where sizes vary, the caller's arrays leave holes of their own.
	arrays := m.whole.of(c.outputs).Hi
	if inputs := m.whole.of(c.inputs); !inputs.Exact() {
		arrays = sat.Sum(arrays, mostMergedHoles*min(sat.Sum(inputs.Hi, arrays), highestThreshold))
	}
	allow(partArrays, arrays, process.PerStream, "")

	// Where the processor has bfloat16 the plugin computes in that unless it is told not to.
	// Dense weights then keep one layout, but every product makes kernels.
	if c.Precision == graph.Undefined && c.caches() {
		_, halved := c.shaped.inBFloat16().growths(m)
		saved := worst.layouts / int64(max(r.Streams, 1))
		allow(partHalved, withMargin(halved.kernels)-withMargin(worst.kernels)-saved, process.PerStream, "--precision f32")
	}
	return nil
}

func withMargin(kernels int64) int64 {
	return sat.Sum(kernels, sat.Percent(kernels, kernelMarginPercent))
}
