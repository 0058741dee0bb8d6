package openvino

import (
	"context"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/openvino/transform"
	"github.com/memstat/memstat/stats"
)

// What the runtime holds beyond its tensors. The figures are a least-squares fit to the
// resident memory of the corpus's models, as tools/oracle/record_openvino.py records it.
const (
	libraryBytes    = 42 << 20  // the code that gets touched, and what it allocates for any model
	onnxReaderBytes = 4 << 20   // the same for the library that reads ONNX
	nodeBytes       = 72 << 10  // a node's objects and generated code, in each stream
	kernelBytes     = 150 << 10 // the generated code of each different convolution
	readingBytes    = 8 << 20   // of libraryBytes, what has been touched once the model is read
	codeBytes       = 36 << 20  // of libraryBytes and onnxReaderBytes, what is mapped from files

	paddingShare = 64       // one part in this many is added to the weights cache as it is repacked
	idleBytes    = 60 << 20 // a Python process that has imported openvino and made a Core
)

// The margin of the limit covers the worst errors that were recorded, part by part.
const (
	marginBytes    = 16 << 20
	marginPercent  = 5 // of the whole
	uncertainShare = 3 // one part in this many of the activations and the runtime's own memory
)

// The names of the RAM's parts.
const (
	partWeights     = "the model's weights"
	partRepacked    = "weights rearranged for kernels"
	partActivations = "activations, inputs and scratch"
	partMasks       = "causal masks, made when compiling"
	partState       = "state between requests"
	partOwn         = "OpenVINO's code and objects"
	partLoading     = "more while loading"
)

// Serve implements [target.Lowered].
func (c *compiled) Serve(ctx context.Context, r target.Request) (target.Usage, error) {
	size := func(e dim.Expr) int64 { return r.Binding.Range(e).Hi }

	// The plugin reads every stored weight, to repack it or to look for subnormal numbers in it.
	originals := max(c.Model.StoredBytes+c.Model.ConstantBytes-c.storedInPlace, 0)
	weights := sat.Sum(r.Held.Weights.Bytes, originals)
	mapped := min(c.mappedBytes(), weights)
	repacked := sat.Sum(r.Held.Cache.Bytes, r.Held.Cache.Bytes/paddingShare)
	late := min(size(c.packedLate), repacked)

	// Nothing is freed between requests: the blocks of activations stay at their largest.
	activations := sat.Sum(r.Held.Activations.Bytes, r.Held.Scratch.Bytes, size(c.inputs))
	charges := []process.Charge{
		{Name: partWeights, Bytes: mapped, Droppable: true},
		{Name: partWeights, Bytes: weights - mapped},
		{Name: partMasks, Bytes: size(c.masks), Margin: size(c.masks)},         // on a processor with bfloat16, converted once more
		{Name: partLoading, Bytes: size(c.largestMask), When: process.Loading}, // the fill that it is selected from
		{Name: partRepacked, Bytes: repacked - late},
		{Name: partRepacked, Bytes: late, When: process.Serving},
		uncertain(process.Charge{Name: partActivations, Bytes: activations, Per: process.PerStream, When: process.Serving}),
		{Name: partState, Bytes: r.Held.State.Bytes, Per: process.PerStream, When: process.Serving},
	}
	usage := target.Usage{Bill: process.Bill{
		Charges:  append(charges, c.ownCharges(size(c.leftovers))...),
		Accuracy: stats.Estimate, MarginPercent: marginPercent, MarginBytes: marginBytes, HostBytes: idleBytes,
	}}
	loaded := process.RAMOf(usage.Bill, r.Streams).LoadBytes
	usage.Charges = append(usage.Charges, process.Charge{
		Name: partLoading, Bytes: max(c.loadingPeak()-loaded, 0), When: process.Loading,
	})
	if originals > 0 {
		usage.Extras = []stats.Figure{{Name: "originals of repacked weights", Bytes: originals, Accuracy: stats.Estimate}}
	}
	err := c.chargeTraffic(ctx, r, &usage)
	return usage, err
}

func uncertain(charge process.Charge) process.Charge {
	charge.Margin = charge.Bytes / uncertainShare
	return charge
}

// ownCharges returns what the runtime holds beyond tensors.
func (c *compiled) ownCharges(leftovers int64) []process.Charge {
	charges := []process.Charge{
		{Bytes: codeBytes, Per: process.PerProcess, Fitted: "libraryBytes", Droppable: true},
		{Bytes: libraryBytes - codeBytes, Per: process.PerProcess, Fitted: "libraryBytes"},
		{Bytes: c.nodes * nodeBytes, Per: process.PerStream, Fitted: "nodeBytes"},
		{Bytes: c.convolutions * kernelBytes, Per: process.PerStream, Fitted: "kernelBytes"},
		{Bytes: leftovers},
	}
	if c.Model.Format == graph.ONNX {
		charges = append(charges, process.Charge{Bytes: onnxReaderBytes, Per: process.PerProcess, Fitted: "onnxReaderBytes"})
	}
	for i, charge := range charges {
		charge.Name = partOwn
		charges[i] = uncertain(charge)
	}
	return charges
}

// loadingPeak returns the most that the process holds at two moments before the model is compiled.
func (c *compiled) loadingPeak() int64 {
	// The reader parses a whole ONNX file, and then copies the weights out of it.
	reading := sat.Sum(readingBytes, c.embeddedBytes, c.embeddedBytes)
	// Later the largest compressed table exists twice as float32.
	expanding := sat.Sum(libraryBytes, c.embeddedBytes, c.tables.bytes, c.tables.largest)
	return max(reading, expanding)
}

// mappedBytes returns the size of the weights that are mapped from their file, whose pages the system can drop.
func (c *compiled) mappedBytes() int64 {
	return c.Model.StoredBytes + c.Model.ConstantBytes - c.embeddedBytes
}

// measureProcess works out what Serve needs and no size changes.
func (c *compiled) measureProcess() {
	// A request has a tensor of its own for each input, beside the graph's.
	for _, v := range c.Graph.Inputs {
		c.inputs = c.inputs.Add(v.Bytes())
	}

	for _, v := range c.Graph.Outputs {
		c.outputs = c.outputs.Add(v.Bytes())
	}

	type convolution struct{ weights, result dim.Expr } // their sizes tell nearly all apart
	different := map[convolution]bool{}
	for n := range c.Graph.AllNodes() {
		if n.Constant() {
			continue
		}
		c.nodes++
		if mask := transform.FoldedMask(n); mask != dim.Zero && c.Model.Format != graph.ExecGraph {
			c.masks, c.largestMask = c.masks.Add(mask), dim.Max(c.largestMask, mask)
		}
		if weights := transform.Packed(n); weights != nil && pass.Is(n, op.Conv, op.ConvTranspose) {
			different[convolution{weights[0].Bytes(), n.Outputs[0].Bytes()}] = true
		}
	}
	c.convolutions = int64(len(different))

	if c.Model.Format == graph.ONNX {
		c.embeddedBytes = c.Model.StoredBytes + c.Model.ConstantBytes - graph.ExternalBytes(c.Values)
	}
}
