package memstat

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/engine"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/numa"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/target"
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
	latest    *report.Scenario // what predicted was last given
	parts     []stats.Figure   // of the total that it came to
	first     *report.Scenario // the sizes of the first stream's last request
}

// Run executes the requests on real memory from the managers, and returns what was held beside what was predicted.
// Streams take the requests in turn, and keep their memory for later calls. Requests are drawn on another goroutine,
// which Run waits for. The collector, which may be nil, gets the responses in order; like the requests,
// it may not call c's methods. The first error ends the run.
func (c *Compiled) Run(
	ctx context.Context, requests iter.Seq[Request], collector func(Response) error,
) (*stats.Run, error) {
	return load.Use(c.now.Model, func() (*stats.Run, error) { return c.run(ctx, requests, collector) })
}

func (c *Compiled) run(
	ctx context.Context, requests iter.Seq[Request], collector func(Response) error,
) (*stats.Run, error) {
	if err := c.start(ctx); err != nil {
		return nil, err
	}
	result := &stats.Run{Streams: c.asked.Streams}
	collect := func(r engine.Response) error {
		if err := c.asked.model.File.AnyChanged(); err != nil {
			return err
		}
		result.Requests = r.Index + 1
		result.Outputs = describeOutputs(r)
		if collector == nil {
			return nil
		}
		return collector(exportResponse(r))
	}
	if err := c.runner.Run(ctx, c.prepareEach(ctx, requests, result), collect); err != nil {
		return nil, cmp.Or(c.asked.model.File.AnyChanged(), err)
	}
	held, err := c.measured().Write(ctx, report.Totals, report.Findings{})
	if err != nil {
		return nil, err
	}
	result.Header = c.now.Header()
	result.Predicted = c.runner.parts
	result.Held = held.Parts
	result.PeakResidentBytes = engine.PeakResidentBytes()
	return result, nil
}

func describeOutputs(r engine.Response) (outputs []stats.Tensor) {
	for i, x := range r.Outputs {
		outputs = append(outputs, stats.Tensor{
			ID: r.Values[i].Key, Name: r.Values[i].Name, Kind: stats.KindOutput,
			DType: x.Type.String(), Shape: x.Shape, Bytes: x.Bytes(), Exact: r.Exact[i],
			Producer: -1, LastReader: -1,
		})
	}
	return outputs
}

func exportResponse(r engine.Response) Response {
	response := Response{Index: r.Index, Outputs: map[string]Tensor{}}
	for i, x := range r.Outputs {
		response.Outputs[r.Values[i].Name] = exported(x)
	}
	return response
}

// start makes the engine on the machine's own sockets, unless the options ask for several.
func (c *Compiled) start(ctx context.Context) error {
	switch {
	case c.closed:
		return errors.New("the compiled model is closed")
	case c.now.Model.Graph == nil:
		return errors.New("a lifetime list has nothing to run; check a plan with memstat verify")
	case c.runner != nil:
		return nil
	}
	if err := c.useManagers(ctx); err != nil {
		return err
	}
	topology := numa.System()
	if sockets := c.asked.Sockets; sockets > 1 && sockets != len(topology) {
		topology = nil
		for node := range sockets {
			topology = append(topology, []int{node})
		}
	}
	e, err := engine.New(engine.Options{
		Streams:   c.asked.Streams,
		Topology:  topology,
		Allocator: numa.Allocator,
		Planner:   report.Planners[c.asked.Planner],
		Backends:  engine.Backends,
		Debug:     c.asked.Debug,
	})
	if err != nil {
		return err
	}
	c.runner = &runner{Engine: e, predicted: c.now.CountedMemory(len(topology))}
	return nil
}

// prepareEach turns the caller's requests into the engine's, and notes in the result whether they are dry.
func (c *Compiled) prepareEach(
	ctx context.Context, requests iter.Seq[Request], result *stats.Run,
) iter.Seq2[engine.Request, error] {
	return func(yield func(engine.Request, error) bool) {
		index := 0
		for r := range requests {
			result.Dry = r.Dry
			request, err := c.prepare(ctx, r)
			if err == nil && index%c.asked.Streams == 0 {
				c.runner.first = c.now
			}
			if !yield(request, err) {
				return
			}
			index++
		}
	}
}

// prepare gives the model a request's sizes, and checks its inputs against them.
// After an error the model keeps the sizes that it had.
func (c *Compiled) prepare(ctx context.Context, r Request) (engine.Request, error) {
	next, err := c.sizesFor(ctx, r)
	if err != nil {
		return engine.Request{}, err
	}
	inputs, err := checkInputs(next, r.Inputs)
	if err != nil {
		return engine.Request{}, err
	}
	if err := c.predict(ctx, next, r.Dry); err != nil {
		return engine.Request{}, err
	}
	c.now = next
	return engine.Request{Program: next.Program, Binding: next.Binding, Inputs: inputs, Seed: r.Seed, Dry: r.Dry}, nil
}

// sizesFor returns the model at a request's sizes.
func (c *Compiled) sizesFor(ctx context.Context, r Request) (*report.Scenario, error) {
	if _, err := checkInputs(c.now, r.Inputs); err == nil && len(r.Dims) == 0 {
		return c.now, nil
	}
	dims, shapes, err := sizesOf(c.now.Model, r.Inputs)
	if err != nil {
		return nil, err
	}
	maps.Copy(dims, r.Dims)
	next, err := c.now.At(ctx, dims)
	if err != nil {
		return nil, err
	}
	if _, err := checkInputs(next, r.Inputs); err == nil || len(shapes) == 0 {
		return next, nil
	}
	// Some free size has no name, so it takes a new program.
	spec := next.Spec
	spec.Shapes = slices.Concat(c.asked.spec.Shapes, shapes)
	return next.Resize(ctx, spec)
}

// predict replays new sizes on the counted memory, and refuses those that the machine cannot hold.
func (c *Compiled) predict(ctx context.Context, s *report.Scenario, dry bool) error {
	r := c.runner
	if r.latest != nil && r.latest.Program == s.Program && slices.Equal(r.latest.Binding, s.Binding) {
		return nil
	}
	if err := r.predicted.Predict(s.Program, s.Binding); err != nil {
		return err
	}
	totals, err := s.On(r.predicted).Write(ctx, report.Totals, report.Findings{})
	if err != nil {
		return err
	}
	needed := totals.TotalBytes
	if dry {
		needed = totals.Part(stats.PartActivations).Bytes
	}
	if memory := engine.MachineBytes(); memory > 0 && needed > memory {
		r.predicted = c.now.CountedMemory(len(r.predicted.Caches))
		r.latest = nil
		return fmt.Errorf("running it takes %s, but this machine has %s; use smaller sizes or fewer streams",
			bytesize.Format(needed), bytesize.Format(memory))
	}
	if r.parts != nil && c.asked.Streams > 1 { // not every stream gets every size
		at := slices.Index(totals.Parts, totals.Part(stats.PartActivations))
		totals.Parts[at].Accuracy = max(totals.Parts[at].Accuracy, stats.UpperBound)
	}
	r.latest = s
	r.parts = totals.Parts
	return nil
}

// measured returns the sizes of the engine's memory, on that memory, or the present ones if nothing has run.
func (c *Compiled) measured() *report.Scenario {
	if c.runner == nil {
		return c.now
	}
	program, binding := c.runner.Held()
	if program == nil {
		return c.now
	}
	s := c.runner.first.On(c.runner.Memory)
	s.Program, s.Binding = program, binding
	return s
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
		s.Release()
	}
	c.runner.latest = nil
	return nil
}
