package memstat

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/engine"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/numa"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

// Request is one inference. Its tensors must not change until its response has been collected.
type Request struct {
	// Inputs are by name, and their shapes set the model's free sizes. An input that is left out is
	// random: floats from -1 to 1 and integers 0 or 1, the same for the same Seed.
	Inputs map[string]Tensor
	Seed   uint64
	// Dims changes named dimensions, for this request and the later ones.
	Dims map[string]int64
	// Dry computes nothing, so it needs no kernels or weights. Each node
	// checks the tags in its inputs' bytes, and tags its outputs.
	Dry bool
}

// Response is a request's outputs by name. Their Data lies in the stream's own memory,
// so copy what is needed after the collector returns. A dry run gives no Data.
type Response struct {
	Index   int // of the request, from 0
	Outputs map[string]Tensor
}

// A MissingError lists in Missing the operators and types that a model needs and the engine lacks.
type MissingError = engine.MissingError

// An UnsoundError says that a dry run found Tensor spoilt while it was needed. Fault says how.
type UnsoundError = engine.UnsoundError

// A runner is the engine's real memory, beside counted memory that is given the same sizes.
type runner struct {
	*engine.Engine
	predicted *target.Memory
	counted   target.MemoryOptions
	program   *target.Program // what predicted was last given
	binding   dim.Binding
	parts     []stats.Figure
	dims      map[string]int64 // of the first stream's last request
}

// Run executes the requests on real memory from the managers, and returns what was held beside what was predicted.
// Streams take the requests in turn, and keep their memory for later calls. Requests are drawn on another goroutine,
// which Run waits for. The collector, which may be nil, gets the responses in order; like the requests,
// it may not call c's methods. The first error ends the run.
func (c *Compiled) Run(ctx context.Context, requests iter.Seq[Request], collector func(Response) error) (*stats.Run, error) {
	if err := c.start(); err != nil {
		return nil, err
	}
	result := &stats.Run{Streams: c.options.Streams}
	prepared := func(yield func(engine.Request, error) bool) {
		index := 0
		for r := range requests {
			request, err := c.prepare(r)
			if result.Dry = r.Dry; err == nil && index%result.Streams == 0 {
				c.runner.dims = c.dims
			}
			if index++; !yield(request, err) {
				return
			}
		}
	}
	err := c.runner.Run(ctx, prepared, func(r engine.Response) error {
		response := Response{Index: r.Index, Outputs: map[string]Tensor{}}
		result.Requests, result.Outputs = r.Index+1, nil
		for i, x := range r.Outputs {
			v := r.Values[i]
			response.Outputs[v.Name] = exported(x)
			result.Outputs = append(result.Outputs, stats.Tensor{ID: v.Key, Name: v.Name, DType: x.Type.String(), Shape: x.Shape,
				Bytes: x.Bytes(), Exact: r.Exact[i], Kind: stats.KindOutput, Producer: -1, LastReader: -1})
		}
		if collector == nil {
			return nil
		}
		return collector(response)
	})
	if err != nil {
		return nil, err
	}
	held, err := c.measured().Totals()
	if err != nil {
		return nil, err
	}
	result.Header, result.Predicted, result.Held = c.header(), c.runner.parts, held.Parts
	result.PeakResidentBytes = engine.PeakResidentBytes()
	return result, nil
}

// start makes the engine on the machine's own sockets, unless the options ask for several.
func (c *Compiled) start() error {
	switch {
	case c.closed:
		return errors.New("the compiled model is closed")
	case c.model.graph == nil:
		return errors.New("a lifetime list has nothing to run; check a plan with memstat verify")
	case c.runner != nil:
		return nil
	}
	topology, best := numa.System(), c.options.Planner == "best"
	if sockets := c.options.Sockets; sockets > 1 && sockets != len(topology) {
		topology = nil
		for node := range sockets {
			topology = append(topology, []int{node})
		}
	}
	e, err := engine.New(engine.Options{Streams: c.options.Streams, Topology: topology, Allocator: numa.Allocator,
		Best: best, Backends: engine.Backends, Debug: c.options.Debug})
	if err != nil {
		return err
	}
	counted := target.MemoryOptions{Allocator: memplan.Counting, Best: best, Statistics: true}
	c.runner = &runner{Engine: e, counted: counted, predicted: target.NewMemory(c.options.Streams, len(topology), counted)}
	return nil
}

// prepare gives the model a request's sizes, and checks its inputs against them. After an error the model keeps the sizes that it had.
func (c *Compiled) prepare(r Request) (engine.Request, error) {
	next := *c
	if err := next.resizeFor(r); err != nil {
		return engine.Request{}, err
	}
	inputs, err := next.checkInputs(r.Inputs)
	if err == nil {
		err = next.predict(r.Dry)
	}
	if err != nil {
		return engine.Request{}, err
	}
	c.how, c.program, c.dims, c.binding, c.memory, c.held = next.how, next.program, next.dims, next.binding, next.memory, next.held
	return engine.Request{Program: c.program, Binding: c.binding, Inputs: inputs, Seed: r.Seed, Dry: r.Dry}, nil
}

// resizeFor changes nothing if the request has the present sizes.
func (c *Compiled) resizeFor(r Request) error {
	if _, err := c.checkInputs(r.Inputs); err == nil && len(r.Dims) == 0 {
		return nil
	}
	dims, shapes, err := c.model.SizesOf(r.Inputs)
	if err != nil {
		return err
	}
	maps.Copy(dims, r.Dims)
	if err := c.Bind(dims); err != nil {
		return err
	}
	if _, err := c.checkInputs(r.Inputs); err == nil || len(shapes) == 0 {
		return nil
	}
	c.program, c.how.Sizes.Shapes = nil, overrides(slices.Concat(c.options.Shapes, shapes))
	return c.Bind(dims)
}

// predict replays new sizes on the counted memory, and refuses those that the machine cannot hold.
func (c *Compiled) predict(dry bool) error {
	r := c.runner
	if r.program == c.program && slices.Equal(r.binding, c.binding) {
		return nil
	}
	if err := r.predicted.Predict(c.program, c.binding); err != nil {
		return err
	}
	forecast := *c
	forecast.memory = r.predicted
	totals, err := forecast.Totals()
	if err != nil {
		return err
	}
	needed := totals.TotalBytes - totals.Weights.InPlaceBytes
	for i, part := range totals.Parts {
		if part.Name != stats.PartActivations {
			continue
		}
		if r.parts != nil && c.options.Streams > 1 { // not every stream gets every size
			totals.Parts[i].Accuracy = stats.UpperBound
		}
		if dry {
			needed = part.Bytes
		}
	}
	if memory := engine.MachineBytes(); memory > 0 && needed > memory {
		r.predicted, r.program = target.NewMemory(len(r.predicted.Streams), len(r.predicted.Caches), r.counted), nil
		return fmt.Errorf("running it takes %s, but this machine has %s; use smaller sizes or fewer streams", bytesize.Format(needed), bytesize.Format(memory))
	}
	r.program, r.binding, r.parts = c.program, c.binding, totals.Parts
	return nil
}

// measured returns c with the engine's memory in place of the counted one, or c itself if nothing has run.
func (c *Compiled) measured() *Compiled {
	if c.runner == nil {
		return c
	}
	program, binding := c.runner.Held()
	if program == nil {
		return c
	}
	held := *c
	held.program, held.binding, held.dims, held.memory, held.held = program, binding, c.runner.dims, c.runner.Memory, 0
	return &held
}

// Release frees the activations' memory that [Compiled.Run] took; the next request takes what it needs again.
// As in OpenVINO, inputs, outputs, scratchpads and cached weights are kept.
func (c *Compiled) Release() error {
	if c.runner == nil {
		return nil
	}
	if err := c.runner.Release(); err != nil {
		return err
	}
	for _, s := range c.runner.predicted.Streams {
		if s.Control != nil {
			s.Control.Release()
		}
	}
	c.runner.program = nil
	return nil
}
