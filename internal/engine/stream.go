package engine

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/trace"
)

// A stream runs one request at a time on its own blocks.
type stream struct {
	id     int
	memory *target.Stream
	cache  *memplan.WeightsCache // its socket's
	debug  *debugcaps.Config
	lane   trace.Lane

	program *target.Program // what memory was last sized for
	binding dim.Binding
	tensors []graph.Tensor // by value ID; the zero Tensor for a value in no region

	loaded    *executable
	constants map[*graph.Value]graph.Tensor
	weights   []*memplan.Weights
}

func (s *stream) run(ctx context.Context, j *job) error {
	if s.debug == nil {
		return debugcaps.ErrNotSet
	}
	if err := s.hold(j.Program, j.Binding); err != nil {
		return err
	}
	work := s.compute
	if j.Dry {
		work = s.runDry
	}
	if err := work(ctx, j); err != nil {
		return err
	}
	for _, v := range j.Program.Graph.Outputs {
		x := s.tensor(v)
		if j.Dry {
			x = s.shaped(v)
		}
		j.Values = append(j.Values, v)
		j.Outputs = append(j.Outputs, x)
		j.Exact = append(j.Exact, v.ExactAt(s.binding))
	}
	return nil
}

// hold sizes the blocks, and gives every value in a region its bytes.
func (s *stream) hold(p *target.Program, b dim.Binding) error {
	if s.tensors != nil && s.program == p && slices.Equal(s.binding, b) {
		return nil
	}
	s.program, s.binding, s.tensors = nil, b, nil // let go of the memory that growth replaces
	if err := s.memory.Hold(p, b); err != nil {
		return err
	}
	tensors := make([]graph.Tensor, p.NumValues)
	for i, r := range p.Regions {
		data := s.memory.Blocks[i].Bytes()
		for _, m := range r.Members {
			start := b.Range(m.Offset).Hi
			size := m.Value.BytesAt(b)
			if start < 0 || size > min(b.Range(r.Size).Hi, int64(len(data)))-start {
				return fmt.Errorf("the plan is unsound: tensor %q does not fit its region", m.Value.Name)
			}
			x := s.shaped(m.Value)
			x.Data = data[start : start+size]
			tensors[m.Value.ID] = x
		}
	}
	s.program, s.tensors = p, tensors
	return nil
}

// shaped returns v at the present sizes, with no data.
func (s *stream) shaped(v *graph.Value) graph.Tensor {
	return graph.Tensor{Type: v.Type, Shape: s.binding.Sizes(v.Shape)}
}

func (s *stream) tensor(v *graph.Value) graph.Tensor {
	switch {
	case v == nil:
		return graph.Tensor{}
	case v.Kind == graph.Constant:
		return s.constants[v]
	}
	return s.tensors[v.ID]
}

func (s *stream) compute(ctx context.Context, j *job) error {
	if err := s.load(ctx, j.executable); err != nil {
		return err
	}
	for i, v := range j.Program.Graph.Inputs {
		if given, ok := j.Inputs[v.Name]; ok {
			copy(s.tensor(v).Data, given.Data)
		} else if v.Type.Numeric() { // no kernel reads any other
			randomize(s.tensor(v), rand.New(rand.NewPCG(j.Seed, uint64(i))))
		}
	}
	for i, island := range j.executable.islands {
		if err := s.runIsland(ctx, i, island); err != nil {
			return err
		}
	}
	return nil
}

// randomize draws floats from [-1, 1), and integers from 0 and 1, which suit masks and indices alike.
func randomize(x graph.Tensor, r *rand.Rand) {
	for i := range len(x.Data) * 8 / int(max(x.Type.Bits(), 1)) {
		if x.Type.IsFloat() {
			x.SetFloat(i, 2*r.Float64()-1)
		} else {
			x.SetInt(i, r.Int64N(2))
		}
	}
}

func (s *stream) runIsland(ctx context.Context, number int, island island) error {
	if trace.Enabled() {
		defer inference.On(s.lane).BeginNamed("island", strconv.Itoa(number), "_", nameOf(island.backend)).End()
	}
	return s.runSteps(ctx, island.steps)
}

func (s *stream) runSteps(ctx context.Context, steps []*step) error {
	for _, step := range steps {
		err := context.Cause(ctx)
		if err == nil && stacks(step.node) {
			err = s.runLoop(ctx, step)
		} else if err == nil {
			err = s.runStep(step)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (s *stream) runStep(step *step) error {
	defer inference.On(s.lane).BeginNamed(step.node.Label()).End()
	inner, reserved := s.innerValues(step)
	defer func() {
		for _, value := range inner {
			s.tensors[value.ID] = graph.Tensor{}
		}
	}()
	c := &ops.Context{}
	scratch := func(n int) []byte {
		if int64(n) > s.memory.Scratchpad().Size() {
			err := checkScratch(int64(n))
			c.Need(err == nil, "%w", err)
		}
		_, err := s.memory.Scratchpad().Resize(int64(n))
		c.Need(err == nil, "scratchpad: %w", err)
		return s.memory.Scratchpad().Bytes()[:n]
	}
	c.Scratch = kernel.Above(reserved, scratch)
	err := c.Do(func(c *ops.Context) {
		for _, value := range inner {
			if x := &s.tensors[value.ID]; value.host != nil {
				x.Data = s.tensors[value.host.ID].Data
			} else {
				x.Data = scratch(reserved)[value.offset:][:x.Bytes()]
			}
		}
		for _, call := range step.calls {
			s.call(c, call)
		}
	})
	if err != nil {
		return fmt.Errorf("%v: %w", step.node, err)
	}
	return nil
}

// An innerValue lies between the parts of a fused node, and is in no region.
type innerValue struct {
	*graph.Value
	host   *graph.Value // it takes the bytes of this later value, which is computed from it in place,
	offset int          // or else lies here in the scratchpad
}

// innerValues shapes and places a step's inner values, last first, and returns the scratch bytes that they take.
func (s *stream) innerValues(step *step) (inner []innerValue, reserved int) {
	for _, c := range slices.Backward(step.calls) {
		var host *graph.Value
		mayOverwrite := ops.Lookup(c.node.Op).Storage != ops.Fresh && len(c.node.Outputs) == 1
		if mayOverwrite && !s.overlapsAny(c.node.Outputs[0], step.node.Inputs) {
			host = c.node.Outputs[0]
		}
		for _, v := range slices.Concat(c.node.Outputs, c.node.Inputs) {
			if v == nil || v.Kind == graph.Constant || s.tensors[v.ID].Type != graph.Undefined {
				continue
			}
			x, value := s.shaped(v), innerValue{Value: v, offset: reserved}
			fitsHost := host != nil && host.Type.Bits() == v.Type.Bits() && s.tensors[host.ID].Bytes() == x.Bytes()
			if fitsHost && host != v {
				value.host, host = host, nil
			} else {
				reserved += (int(x.Bytes()) + memplan.Alignment - 1) &^ (memplan.Alignment - 1)
			}
			s.tensors[v.ID] = x
			inner = append(inner, value)
		}
	}
	return inner, reserved
}

func (s *stream) overlapsAny(v *graph.Value, others []*graph.Value) bool {
	a := spanOf(s.tensor(v).Data)
	return slices.ContainsFunc(others, func(other *graph.Value) bool {
		b := spanOf(s.tensor(other).Data)
		return a.start < b.end && b.start < a.end
	})
}

func (s *stream) call(c *ops.Context, call call) {
	gather := func(list []graph.Tensor, values []*graph.Value) []graph.Tensor {
		for _, v := range values {
			list = append(list, s.tensor(v))
		}
		return list
	}
	c.Node, c.In, c.Out = call.node, gather([]graph.Tensor{}, call.node.Inputs), gather(nil, call.node.Outputs)
	if call.counter != nil {
		defer call.counter.record(s.id, c, time.Now())
	}
	call.kernel(c)
}
