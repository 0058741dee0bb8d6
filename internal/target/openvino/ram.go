package openvino

import (
	"context"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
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

	paddingShare = 64 // one part in this many is added to the weights cache as it is repacked
	idleMiB      = 60 // a Python process that has imported openvino and made a Core
)

// The margin of the limit covers the worst errors that were recorded, part by part.
const (
	marginBytes    = 16 << 20
	marginShare    = 20 // one part in this many of the whole
	uncertainShare = 3  // and of the activations and the runtime's own memory
)

// adviceShare says when a saving gets advice: from one part in this many of the RAM.
const adviceShare = 20

// Serve implements [target.Lowered].
func (c *compiled) Serve(_ context.Context, r target.Request) (target.Process, error) {
	part := func(name string) int64 { return r.Report.Part(name).Bytes }
	streams := len(r.Report.Streams)

	// The plugin reads every stored weight, to repack it or to look for subnormal numbers in it.
	originals := max(c.Model.StoredBytes+c.Model.ConstantBytes-c.storedInPlace, 0)
	weights := target.Sum(part(stats.PartWeights), originals)
	repacked := target.Sum(part(stats.PartCache), part(stats.PartCache)/paddingShare)
	inputs := r.Binding.Range(c.inputs).Hi
	activations := target.Sum(part(stats.PartActivations), part(stats.PartScratch), times(inputs, streams))
	own := target.Sum(c.fixedBytes(), times(c.graphBytes, streams), r.Binding.Range(c.leftovers).Hi)

	ram := target.SumRAM(
		estimate("the model's weights", weights),
		estimate("weights rearranged for kernels", repacked),
		estimate("activations, inputs and scratch", activations),
		estimate("state between requests", part(stats.PartState)),
		estimate("OpenVINO's code and objects", own),
	)
	ram.AnonymousBytes = max(ram.Bytes-c.mappedBytes()-codeBytes, 0)

	// The reader parses a whole ONNX file, and then copies the weights out of it.
	reading := target.Sum(c.embeddedBytes, c.embeddedBytes, readingBytes)
	loaded := target.Sum(weights, repacked, own) - r.Binding.Range(c.packedLate).Hi
	ram.LoadBytes = max(loaded, reading)
	if reading > ram.Bytes {
		ram.Parts = append(ram.Parts, estimate("more while loading", reading-ram.Bytes))
		ram.Bytes = reading
	}
	uncertain := target.Sum(activations, own)
	ram.LimitBytes = target.Sum(ram.Bytes, marginBytes, ram.Bytes/marginShare, uncertain/uncertainShare)
	ram.Note = fmt.Sprintf(target.HostNote, idleMiB)

	process := target.Process{RAM: ram, Advice: c.advise(r, ram.Bytes)}
	if originals > 0 {
		process.Extras = []stats.Figure{estimate("originals of repacked weights", originals)}
	}
	return process, nil
}

func estimate(name string, bytes int64) stats.Figure {
	return stats.Figure{Name: name, Bytes: bytes, Accuracy: stats.Estimate}
}

// times multiplies a size, and stops at the largest int64.
func times(size int64, count int) int64 { return dim.Of(size).Times(int64(count)).Peek().Hi }

func (c *compiled) fixedBytes() int64 {
	if c.Model.Format == graph.ONNX {
		return libraryBytes + onnxReaderBytes
	}
	return libraryBytes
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

	type kernel struct{ weights, result dim.Expr } // their sizes tell nearly all apart
	kernels := map[kernel]bool{}
	for n := range c.Graph.AllNodes() {
		if n.Constant() {
			continue
		}
		c.graphBytes += nodeBytes
		if weights := transform.Packed(n); weights != nil && pass.Is(n, op.Conv, op.ConvTranspose) {
			kernels[kernel{weights[0].Bytes(), n.Outputs[0].Bytes()}] = true
		}
	}
	c.graphBytes += kernelBytes * int64(len(kernels))

	if c.Model.Format == graph.ONNX {
		c.embeddedBytes = c.Model.StoredBytes + c.Model.ConstantBytes - externalBytes(c.Values)
	}
}

// externalBytes returns the size of the weights that an ONNX file keeps in other files.
func externalBytes(values []*graph.Value) (total int64) {
	counted := map[*graph.Weight]bool{}
	for _, v := range values {
		if v.Weight != nil && v.Weight.External && !counted[v.Weight] {
			counted[v.Weight] = true
			total += v.Weight.Bytes
		}
	}
	return total
}

// advise returns the savings that only this runtime has.
func (c *compiled) advise(r target.Request, ram int64) (advice []string) {
	for i := range c.Regions {
		region := &c.Regions[i]
		if size := r.Binding.Range(region.Size).Hi; region.Name == scoresName && size > ram/adviceShare {
			advice = append(advice, "With a past, attention holds the scores of all the new tokens at once, "+
				bytesize.Format(size)+". Feeding them in smaller chunks would save most of that.")
		}
	}
	return advice
}
