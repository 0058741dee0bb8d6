package engine

import (
	"errors"
	"fmt"
	"strconv"
	"sync"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/trace"
)

// A Backend supplies kernels. Traces call it by its Name method, or else by its full type name.
type Backend interface {
	// Kernel returns nil for a node that it does not take.
	Kernel(*graph.Node) ops.Kernel
}

// Backends are the library's kernels, then the built-in ones.
var Backends = []Backend{library{}, builtin{}}

type (
	library struct{}
	builtin struct{}
)

func (library) Name() string { return "BLAS" }
func (builtin) Name() string { return "Go" }

func (library) Kernel(n *graph.Node) ops.Kernel {
	a, b, out := n.Input(0), n.Input(1), n.Output(0)
	if a == nil || b == nil || out == nil || !kernel.LibraryTakes(a.Type, b.Type, out.Type) {
		return nil
	}
	return kernel.Library[n.Op]
}

func (builtin) Kernel(n *graph.Node) ops.Kernel {
	if n.Op == guard {
		return checkGuard
	}
	return kernel.Builtin[n.Op]
}

func nameOf(b Backend) string {
	if named, ok := b.(interface{ Name() string }); ok {
		return named.Name()
	}
	return fmt.Sprintf("%T", b)
}

// An executable is a program with its kernels chosen. Streams share it.
type executable struct {
	*target.Program
	serial   string          // tells its keys in a weights cache from another executable's
	objects  []target.Cached // of each socket's weights cache
	backends []Backend
	streams  int
	debug    *debugcaps.Config

	nodes    []*graph.Node
	steps    []*step // of the top graph
	allSteps []*step // those in loops too
	islands  []island
	counters []*counter

	mu     sync.Mutex
	stored map[*graph.Value]graph.Tensor
}

// A step is a node of the compiled graph: one call, or several if it is fused.
type step struct {
	node    *graph.Node
	calls   []call
	backend int     // the most preferred among its calls
	body    []*step // if it is a loop, which has no calls
}

type call struct {
	node    *graph.Node
	kernel  ops.Kernel
	backend int
	counter *counter // nil unless it is timed
}

// An island is a run of steps on one backend.
type island struct {
	backend Backend
	steps   []*step
}

type pass struct {
	name string
	run  func(*executable, dim.Binding) error
}

// passes returns the pipeline. What the configuration does not ask for is not in it.
func passes(debug *debugcaps.Config) ([]pass, error) {
	if debug == nil {
		return nil, debugcaps.ErrNotSet
	}
	list := []pass{
		{"inline-branches", inlineBranches},
		{"check-support", checkSupport},
		{"choose-kernels", chooseKernels},
		{"cut-islands", cutIslands},
	}
	if debug.BrgemmPath != "" {
		list = append(list, pass{"insert-brgemm-counters", insertCounters})
	}
	return list, nil
}

var lowering = trace.NewDomain("Pass_LT")

// executableFor lowers the request's program, unless the one before had the same. A dry run needs none.
func (e *Engine) executableFor(r Request) (*executable, error) {
	if r.Program.SharedKV {
		return nil, errors.New("a shared KV cache is planned, but not run; keep past and present apart")
	}
	if r.Dry {
		return nil, nil
	}
	if e.latest != nil && e.latest.Program == r.Program {
		return e.latest, nil
	}
	e.lowered++
	x := &executable{Program: r.Program, serial: strconv.Itoa(e.lowered) + ":", backends: e.options.Backends,
		streams: len(e.streams), debug: e.options.Debug, stored: map[*graph.Value]graph.Tensor{}}
	x.objects = e.Memory.Objects(r.Program)
	list, err := passes(x.debug)
	for ; err == nil && len(list) > 0; list = list[1:] {
		task := lowering.BeginNamed(list[0].name)
		err = list[0].run(x, r.Binding)
		task.End()
	}
	if err != nil {
		return nil, err
	}
	e.latest, e.counters = x, append(e.counters, x.counters...)
	return x, nil
}

// partsOf returns the nodes that kernels compute for n. A view stands for itself,
// since the kernel of the node that it replaced may not expect its output to be its input.
func partsOf(n *graph.Node) (parts []*graph.Node) {
	if len(n.Parts) == 0 || ops.Lookup(n.Op).Storage == ops.View {
		return []*graph.Node{n}
	}
	for _, part := range n.Parts {
		parts = append(parts, partsOf(part)...)
	}
	return parts
}

// varies reports whether n has to run for each request.
func varies(n *graph.Node) bool {
	return !n.Constant()
}

// choose returns n's call on the first backend that takes it. Its kernel is nil if none does.
func (x *executable) choose(n *graph.Node) call {
	for i, b := range x.backends {
		if k := b.Kernel(n); k != nil {
			return call{node: n, kernel: k, backend: i}
		}
	}
	return call{node: n}
}

func chooseKernels(x *executable, _ dim.Binding) error {
	x.steps = x.stepsOf(x.nodes)
	return nil
}

func (x *executable) stepsOf(nodes []*graph.Node) (steps []*step) {
	for _, n := range nodes {
		if stacks(n) {
			loop := &step{node: n, backend: len(x.backends) - 1, body: x.stepsOf(bodyOf(n))}
			steps, x.allSteps = append(steps, loop), append(x.allSteps, loop)
			continue
		}
		s := &step{node: n, backend: len(x.backends)}
		for _, part := range partsOf(n) {
			if varies(part) {
				c := x.choose(part)
				s.calls, s.backend = append(s.calls, c), min(s.backend, c.backend)
			}
		}
		if len(s.calls) > 0 {
			steps, x.allSteps = append(steps, s), append(x.allSteps, s)
		}
	}
	return steps
}

func cutIslands(x *executable, _ dim.Binding) error {
	start := 0
	for i, s := range x.steps {
		if i+1 == len(x.steps) || x.steps[i+1].backend != s.backend {
			x.islands, start = append(x.islands, island{x.backends[s.backend], x.steps[start : i+1]}), i+1
		}
	}
	return nil
}
