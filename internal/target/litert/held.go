package litert

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/target"
)

// A kind is a builtin kernel for one type, whose code is read in when it first runs.
type kind struct {
	op    tflite.Op
	input graph.DType
}

// held is what an interpreter holds besides its program's regions, and how it holds those.
type held struct {
	program *target.Program

	pauses     [numPools][]int // the steps after which each arena's planner stops, until they have run
	partitions []int           // the last step of each
	untouched  map[label]bool  // the regions that nothing reads or writes

	persistent    []dim.Expr          // the tensors in the persistent arena
	variables     map[string]dim.Expr // the resource variables, by name
	temporaries   dim.Expr            // those that kernels keep on the heap
	borrowed      dim.Expr            // the most that one kernel takes from the heap and gives back
	products      []dim.Expr          // what each of ruy's products packs its operands into
	widened       []dim.Expr          // the float32 copy of each float16 weight, which lasts while XNNPACK packs it
	pointerTables dim.Expr
	delegated     int64 // nodes of XNNPACK
	threaded      int64 // builtin convolutions that run on several threads
	kinds         map[kind]bool

	guessed    dim.Expr // a bound on the temporaries that are not modelled
	notCounted []string
	signatures []*held // the others that the caller may run
}

// maxNotCounted is how many things a report names as not counted.
const maxNotCounted = 8

func (h *held) uncounted(what string) {
	if len(h.notCounted) < maxNotCounted && !slices.Contains(h.notCounted, what) {
		h.notCounted = append(h.notCounted, what)
	}
}

// assign counts the resource variable that a node writes.
func (h *held) assign(n tflite.Node) {
	name := tflite.Variable(n.Node)
	if name == "" { // its handle comes from the caller, and may be any
		name = n.In(0).Key
	}
	h.variables[name] = dim.Max(h.variables[name], bytesOf(n.In(1).Value))
}
