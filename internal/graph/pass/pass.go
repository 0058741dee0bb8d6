// Package pass rewrites an inferred graph as OpenVINO's CPU plugin does, as far as that changes memory.
//
// The result still computes the model. A folded value has kind Constant and keeps its Producer,
// though that node leaves the graph. A fused node computes its Parts, whose inner values need no region.
package pass

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/trace"
)

// A pass is one row of the pipeline. It neither times, traces nor checks itself.
type pass struct {
	name  string
	stage string // the plugin's name for the stage that does this work
	run   func(*Unit) error
	// planning marks a pass that changes no node, and so suits an execution graph too.
	planning bool
	// clues, if set, names operators of which the model must have one for the pass to find any work.
	clues string
}

const (
	transformation = "Transformation"
	common         = "ApplyCommonGraphOptimizations"
)

var passes = []pass{
	{name: "fold-constants", stage: transformation, run: foldConstants},
	{name: "convert-precision", stage: transformation, run: convertPrecision},
	{name: "drop-noops", stage: transformation, run: dropNoOps},
	{name: "drop-dead-nodes", stage: transformation, run: dropDeadNodes},
	{name: "lower-quantization", stage: transformation, run: lowerQuantization, clues: "DequantizeLinear FakeQuantize"},
	{name: "fuse-norms", stage: transformation, run: fuseNorms, clues: "ReduceMean"},
	{name: "fuse-activations", stage: transformation, run: fuseActivations, clues: "Mul"},
	{name: "fuse-rope", stage: transformation, run: fuseRoPE, clues: "Concat"},
	{name: "fuse-kv-cache", stage: transformation, run: fuseKVCache, clues: "ReadValue"},
	{name: "fuse-attention", stage: transformation, run: fuseAttention, clues: "Softmax ScaledDotProductAttention"},
	{name: "fuse-decompression", stage: common, run: fuseDecompression, clues: "Conv ConvTranspose Gather Gemm MatMul"},
	{name: "fuse-post-ops", stage: common, run: fusePostOps},
	{name: "fuse-elementwise", stage: common, run: fuseElementwise},
	{name: "insert-reorders", stage: "InitEdges", run: insertReorders, clues: "Conv ConvTranspose"},
	{name: "sort-depth-first", stage: "SortTopologically", run: sortDepthFirst, planning: true},
	{name: "share-storage", stage: "ResolveInPlaceEdges", run: shareStorage, planning: true},
}

// ordering lists the passes that must come before others. A test holds the table to it.
var ordering = []struct{ first, then, why string }{
	{"fold-constants", "convert-precision", "shape arithmetic folds at its own width"},
	{"convert-precision", "drop-noops", "it leaves casts that change nothing"},
	{"drop-noops", "drop-dead-nodes", "a dropped reshape no longer reads its shape"},
	{"drop-dead-nodes", "fuse-norms", "a dead reader would keep an inner value alive"},
	{"lower-quantization", "fuse-post-ops", "it gives each reader its own dequantisation to absorb"},
	{"fuse-norms", "fuse-activations", "both are made of elementwise nodes"},
	{"fuse-activations", "fuse-post-ops", "a post-operation has one input, and a spelt-out GELU reads it twice"},
	{"fuse-rope", "fuse-attention", "the transposition before a rotation belongs to the rotation"},
	{"fuse-kv-cache", "fuse-attention", "attention would absorb the nodes that lead to the cache"},
	{"fuse-attention", "fuse-post-ops", "the scaling of the scores belongs to attention"},
	{"fuse-post-ops", "fuse-elementwise", "chains take only what no convolution took"},
	{"fuse-elementwise", "insert-reorders", "a reorder would cut a chain"},
	{"insert-reorders", "sort-depth-first", "the order covers every node"},
	{"sort-depth-first", "share-storage", "overwriting is safe only in the final order"},
}

// Options say how to run the pipeline.
type Options struct {
	// Arrange may put the sorted nodes in another order, and reports whether it did.
	Arrange func() bool

	// Precision is the type of floating-point activations. Undefined is float32.
	Precision graph.DType
	Disable   []string
	// Compiled says that the graph is an execution graph, whose nodes are final.
	Compiled bool
	// Library and Builtin fold constants, and are tried in that order.
	Library, Builtin ops.Kernels
	// Debug is the compiled model's one configuration.
	Debug *debugcaps.Config
	// Check verifies the graph after each pass.
	Check bool
	// After, if set, is called after each pass, disabled or not.
	After func(Result)
}

// Result is what the runner knows of one pass.
type Result struct {
	Name     string
	Disabled bool
	Time     time.Duration
}

// Unit is a graph on its way through the passes.
type Unit struct {
	*ops.Inferred
	Options

	Made                       []*graph.Value // by the passes
	LibraryFolds, BuiltinFolds Folds

	operators  map[graph.Op]bool // of the model as read
	depthFirst bool
	marks      []mark  // by value ID; all outer between calls of Steps
	places     []Place // by value ID

	// The state of the present rewrite.
	uses  []use // by value ID
	swaps map[*graph.Node][]*graph.Node
	stamp int
}

// New returns a unit that will change the inferred graph in place.
func New(in *ops.Inferred, o Options) *Unit {
	operators := map[graph.Op]bool{}
	for n := range in.Graph.AllNodes() {
		if !wellFormed(n) {
			n.Op = "" // an operator that no pass knows
		}
		operators[n.Op] = true
		for _, b := range n.Bodies {
			if b.Skipped {
				b.Graph = graph.Graph{Name: b.Name} // or it would go on reading values that passes remove
			}
		}
	}
	return &Unit{Inferred: in, Options: o, LibraryFolds: Folds{}, BuiltinFolds: Folds{}, operators: operators}
}

// Names returns the names of the passes, in order.
func Names() []string {
	var names []string
	for _, p := range passes {
		names = append(names, p.name)
	}
	return names
}

var (
	stageTasks = trace.NewDomain("Graph_LT")
	passTasks  = trace.NewDomain("Pass_LT")
)

// Run runs the pipeline.
func (u *Unit) Run() error {
	if u.Debug == nil {
		return debugcaps.ErrNotSet
	}
	disabled := map[string]bool{}
	for _, given := range u.Disable {
		name := strings.ToLower(given)
		if disabled[name] = true; !slices.Contains(Names(), name) {
			return fmt.Errorf("unknown pass %q; the passes are %s", given, strings.Join(Names(), ", "))
		}
	}
	stages, stage := stageTasks.Chain("Graph"), ""
	defer stages.Skip()
	for _, p := range passes {
		if u.Compiled && !p.planning {
			continue
		}
		if p.stage != stage {
			stage = p.stage
			stages.NextHandle(trace.Intern(stage))
		}
		result := Result{Name: p.name, Disabled: disabled[p.name]}
		if !result.Disabled {
			var err error
			if result.Time, err = u.run(p); err != nil {
				return fmt.Errorf("pass %s: %w", p.name, err)
			}
		}
		if u.After != nil {
			u.After(result)
		}
	}
	return nil
}

func (u *Unit) run(p pass) (time.Duration, error) {
	task, start := passTasks.BeginNamed(p.name), time.Now()
	var err error
	if p.clues == "" || slices.ContainsFunc(strings.Fields(p.clues), func(op string) bool { return u.operators[graph.Op(op)] }) {
		err = p.run(u)
	}
	took := time.Since(start)
	task.End()
	if err == nil && u.Check {
		err = graph.Check(u.Graph)
	}
	return took, err
}
