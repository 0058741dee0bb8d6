// Package engine runs a program on planned memory, so that what the managers hold is measured
// and a wrong lifetime shows as a wrong answer. It is a reference, not a fast runtime.
//
// Requests flow from an emitter, through the islands of a stream, to a collector. A stream
// has one set of blocks, so it takes one request at a time; streams run side by side.
package engine

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"
	"sync"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/numa"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/trace"
)

// Options say what an engine runs on.
type Options struct {
	Streams   int
	Topology  numa.Topology
	Allocator memplan.Allocator
	Planner   target.Planner
	Backends  []Backend // in order of preference
	Debug     *debugcaps.Config
}

// Engine keeps its memory from one request to the next.
type Engine struct {
	Memory *target.Memory

	options Options
	streams []*stream
	running sync.Mutex

	latest   *executable
	lowered  int // how many executables there have been
	counters []*counter
}

// Request is one inference.
type Request struct {
	Program *target.Program
	Binding dim.Binding
	Inputs  map[string]graph.Tensor // by name; those left out are random
	Seed    uint64
	Dry     bool // write and check tags, and compute nothing
}

// Response holds the graph's outputs, whose data lies in the stream's blocks. A dry run gives no data.
type Response struct {
	Index   int // of the request
	Values  []*graph.Value
	Outputs []graph.Tensor
	Exact   []bool // false where a shape is only a bound
}

// New spreads the streams over the sockets in turn, and over each socket's nodes.
func New(o Options) (*Engine, error) {
	if o.Debug == nil {
		return nil, debugcaps.ErrNotSet
	}
	e := &Engine{options: o, Memory: &target.Memory{}}
	for _, nodes := range o.Topology {
		e.Memory.Caches = append(e.Memory.Caches, memplan.NewWeightsCache(nodes[0], o.Allocator))
	}
	for i := range o.Streams {
		socket, turn := i%len(o.Topology), i/len(o.Topology)
		nodes := o.Topology[socket]
		memory := target.NewStream(target.MemoryOptions{
			Allocator: o.Allocator,
			Planner:   o.Planner,
			Nodes:     o.Topology.Nodes(),
			Node:      nodes[turn%len(nodes)],
		})
		e.Memory.Streams = append(e.Memory.Streams, memory)
		e.streams = append(e.streams, &stream{id: i, memory: memory, cache: e.Memory.Caches[socket], debug: o.Debug})
	}
	return e, nil
}

// A job is a request on its way.
type job struct {
	Request
	Response
	executable *executable
	err        error
	collected  chan struct{} // closed once the outputs may be overwritten
}

var (
	inference = trace.NewDomain("Inference")

	errRunning = errors.New("the model is running a request")
)

// Run gives the requests to the streams in turn, and calls collect with the responses, in order and on
// the caller's goroutine. It stops at the first error, and returns once all its goroutines have.
func (e *Engine) Run(ctx context.Context, requests iter.Seq2[Request, error], collect func(Response) error) error {
	if !e.running.TryLock() {
		return errRunning
	}
	defer e.running.Unlock()
	var workers sync.WaitGroup
	defer workers.Wait() // even if collect panics
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()

	todo, done := make([]chan *job, len(e.streams)), make([]chan *job, len(e.streams))
	for i, s := range e.streams {
		todo[i], done[i] = make(chan *job), make(chan *job)
		workers.Go(func() { s.serve(ctx, todo[i], done[i]) })
	}
	workers.Go(func() { e.emit(ctx, requests, todo) })
	if err := gather(ctx, done, collect); err != nil {
		return err
	}
	workers.Wait()
	return e.sizeIdle()
}

func send(ctx context.Context, queue chan<- *job, j *job) bool {
	select {
	case queue <- j:
		return true
	case <-ctx.Done():
		return false
	}
}

// emit passes an error on as a job, so that it arrives after the responses before it.
func (e *Engine) emit(ctx context.Context, requests iter.Seq2[Request, error], queues []chan *job) {
	tasks := inference.On(trace.NewLane("emitter"))
	defer tasks.BeginNamed("emitter").End()
	chain, index := tasks.Chain("emitter"), 0
	defer chain.Skip()
	for _, queue := range queues {
		defer close(queue)
	}
	chain.Next("pull")
	for request, err := range requests {
		j := &job{Request: request, Response: Response{Index: index}, collected: make(chan struct{})}
		if err == nil {
			j.executable, err = e.executableFor(request)
		}
		j.err = err
		chain.Next("push")
		if !send(ctx, queues[index%len(queues)], j) || err != nil {
			return
		}
		index++
		chain.Next("pull")
	}
}

func (s *stream) serve(ctx context.Context, todo <-chan *job, done chan<- *job) {
	defer close(done)
	s.lane = trace.NewLane("stream", strconv.Itoa(s.id))
	for j := range todo {
		if j.err == nil {
			j.err = s.run(ctx, j)
		}
		if !send(ctx, done, j) {
			return
		}
		select {
		case <-j.collected:
		case <-ctx.Done():
			return
		}
	}
}

func gather(ctx context.Context, queues []chan *job, collect func(Response) error) error {
	defer inference.BeginNamed("collector").End()
	chain := inference.Chain("collector")
	defer chain.Skip()
	for index := 0; ; index++ {
		chain.Next("get_results")
		j, ok := <-queues[index%len(queues)]
		if !ok || ctx.Err() != nil {
			return context.Cause(ctx)
		}
		if j.err != nil && index > 0 {
			return fmt.Errorf("request %d: %w", index, j.err)
		} else if j.err != nil {
			return j.err
		}
		chain.Next("push")
		if err := collect(j.Response); err != nil {
			return err
		}
		close(j.collected)
	}
}

// Held returns the sizes that describe [Engine.Memory]: those of the first stream's last request.
// The program is nil unless every stream has been given memory.
func (e *Engine) Held() (*target.Program, dim.Binding) {
	if slices.ContainsFunc(e.streams, func(s *stream) bool { return s.program == nil }) {
		return nil, nil
	}
	return e.streams[0].program, e.streams[0].binding
}

// sizeIdle gives the first stream's sizes to those that have had no request, as a runtime builds all its streams.
func (e *Engine) sizeIdle() error {
	first := e.streams[0]
	for _, s := range e.streams {
		if first.program != nil && s.program == nil {
			if err := s.hold(first.program, first.binding); err != nil {
				return err
			}
		}
	}
	return nil
}

// Release frees what the streams' arenas and shared blocks hold. The next request takes it again.
func (e *Engine) Release() error {
	if !e.running.TryLock() {
		return errRunning
	}
	defer e.running.Unlock()
	for _, s := range e.streams {
		s.tensors = nil
		s.memory.Release()
	}
	return nil
}

// Close writes the counters, and gives up the weights.
func (e *Engine) Close() error {
	if err := e.Release(); err != nil {
		return err
	}
	for _, s := range e.streams {
		s.unload()
	}
	counters := e.counters
	e.counters, e.latest = nil, nil
	return writeCounters(e.options.Debug.BrgemmPath, counters)
}
