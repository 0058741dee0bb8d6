package stats

import (
	"fmt"
	"strings"
)

// A Report says how much memory a model needs and why. One that was read from an
// OpenVINO dump has only the managers' records: no bound, peak, regions or tensors.
type Report struct {
	Header
	// These are nil, which means unknown, in a dump and in a report that an earlier release saved.
	RAM       *RAM   `json:"ram,omitempty"`
	Loads     *bool  `json:"loads,omitempty"`      // false if the runtime would reject it, as a warning says
	FileBytes *int64 `json:"file_bytes,omitempty"` // the model's files together, whether or not the weights are present
	*Options
	// FixedLimitBytes is the limit if every request had exactly the sizes given. It is 0 unless that is lower, and in a quick report.
	FixedLimitBytes int64 `json:"fixed_limit_bytes,omitempty"`
	// WhatIf is the RAM with the planner, order or passes that were asked for, where the runtime cannot be made to use them.
	WhatIf *RAM `json:"ram_what_if,omitempty"`
	// Fitted gives, for each constant that was fitted to recorded runs, the bytes of the RAM that are proportional to it.
	Fitted map[string]int64 `json:"fitted,omitempty"`

	RAMBudget   *Budget `json:"ram_budget,omitempty"`   // on the limit
	FlashBudget *Budget `json:"flash_budget,omitempty"` // on FileBytes
	// Others are further runtimes that read the file. Only the formats for people show them.
	Others []OtherRuntime `json:"-"`

	InFlash     bool `json:"in_flash,omitempty"`      // the model's file is not in RAM
	OwnPlanOnly bool `json:"own_plan_only,omitempty"` // the runtime cannot be made to follow a better plan

	TotalBytes    int64    `json:"total_bytes"`
	TotalAccuracy Accuracy `json:"total_accuracy"`
	Parts         []Figure `json:"parts"`            // add up to the total, over all streams and sockets
	Extras        []Figure `json:"extras,omitempty"` // a target's own figures, outside the total
	Budget        *Budget  `json:"budget,omitempty"` // on the total; only an earlier release set it

	Nodes       Nodes        `json:"nodes"`
	Weights     Weights      `json:"weights"`
	Activations *Activations `json:"activations,omitempty"`
	KVCache     *KVCache     `json:"kv_cache,omitempty"`
	Context     *Context     `json:"context,omitempty"` // of a language model that has a limit
	Advice      []Advice     `json:"advice,omitempty"`

	Streams      []Stream `json:"streams"`
	WeightsCache []Cache  `json:"weights_cache"`

	// Models has the report of each model, if several share the process. It then has no activations or streams of its own.
	Models []*Report `json:"models,omitempty"`

	// IsBaseline says that of the rest it has only a few tensors: see [Report.Baseline].
	IsBaseline bool `json:"baseline,omitempty"`

	// The rest describes one stream.
	Peak    *Peak    `json:"peak,omitempty"`
	Pools   []Pool   `json:"pools,omitempty"` // if there are several
	Blocks  []Block  `json:"blocks,omitempty"`
	Regions []Region `json:"regions,omitempty"`
	Gaps    []Gap    `json:"gaps,omitempty"` // in a lifetime list
	Steps   []Step   `json:"steps,omitempty"`
	Loops   []Loop   `json:"loops,omitempty"` // by their first steps, so each comes before those inside it
	Tensors []Tensor `json:"tensors,omitempty"`

	// Level is how much of that is printed, as in package debugcaps: 2 adds the blocks
	// and the whole peak, and 3 every region. JSON always has everything.
	Level int `json:"-"`
}

// The names of a report's parts, in their order.
const (
	PartWeights     = "weights"       // used where they lie in the model
	PartCache       = "weights cache" // folded and repacked weights, on every socket
	PartActivations = "activations"   // what the managers and the request hold
	PartScratch     = "scratch"       // scratchpads, outside the arena
	PartState       = "state"         // kept from one request to the next
)

// A Budget is a limit on a figure, and how the figure stands against it.
type Budget struct {
	AllowedBytes int64 `json:"allowed_bytes"`
	ExcessBytes  int64 `json:"excess_bytes"` // 0 if the figure fits
}

// IsDump reports whether it has only the managers' records, as one that was read from an OpenVINO dump.
func (r *Report) IsDump() bool { return r.Activations == nil && r.Models == nil }

// Part returns the part of the total that has this name. One that the report lacks has no bytes.
func (r *Report) Part(name string) Figure {
	for _, part := range r.Parts {
		if part.Name == name {
			return part
		}
	}
	return Figure{Name: name}
}

// Nodes counts a model's nodes.
type Nodes struct {
	Source   int `json:"source"`   // in the file
	Compiled int `json:"compiled"` // that depend on an input; inputs and outputs are not counted
}

// Weights sizes a model's constants.
type Weights struct {
	StoredBytes  int64 `json:"stored_bytes"`   // in the file
	InPlaceBytes int64 `json:"in_place_bytes"` // that the runtime uses where they lie
	// ConstantBytes lie in ONNX's Constant nodes, and are no part of StoredBytes.
	ConstantBytes int64 `json:"constant_bytes,omitempty"`
}

// Activations are one stream's working tensors, inputs and outputs included, each
// rounded up to the alignment. LowerBoundBytes <= BestBytes <= RuntimeBytes.
type Activations struct {
	LowerBoundBytes int64    `json:"lower_bound_bytes"` // the most bytes live at one step
	RuntimeBytes    int64    `json:"runtime_bytes"`     // what the target's planner holds
	BestBytes       int64    `json:"best_bytes"`        // the smallest single arena found
	Optimal         bool     `json:"optimal"`           // no smaller arena exists
	Alignment       int64    `json:"alignment"`
	Accuracy        Accuracy `json:"accuracy"`
	// Overlapped says that the file's plan lets some live regions share bytes. All three figures allow for that.
	Overlapped bool `json:"overlapped,omitempty"`
}

// KVCache is a language model's attention cache, in one stream. Its bytes are
// already counted among the activations or the state.
type KVCache struct {
	Bytes         int64 `json:"bytes"`           // past and present together
	BytesPerToken int64 `json:"bytes_per_token"` // of one copy; separate past and present hold two
	Shared        bool  `json:"shared"`          // past and present are one buffer
}

// A Stream is one copy of the graph, with memory of its own.
type Stream struct {
	Graph       string       `json:"graph"`
	Controls    []Control    `json:"controls"`
	Scratchpads []Scratchpad `json:"scratchpads"`
}

// A Control is a set of managers that plan one graph's regions.
type Control struct {
	ID       string    `json:"id"`
	Managers []Manager `json:"managers"`
}

// A Manager is the record that OpenVINO keeps of one memory manager. The figures
// are unsigned because its dumps use the whole range.
type Manager struct {
	Name           string `json:"name"`
	Regions        uint64 `json:"regions"`
	UniqueBlocks   uint64 `json:"unique_blocks"`
	TotalBytes     uint64 `json:"total_bytes"`
	OptimalBytes   uint64 `json:"optimal_bytes"`
	MaxRegionBytes uint64 `json:"max_region_bytes"`
}

// A Scratchpad is the temporary space that a stream's kernels share on one NUMA node.
type Scratchpad struct {
	ID    int    `json:"id"`
	Bytes uint64 `json:"bytes"`
}

// A Cache holds the weights that one socket's streams share.
type Cache struct {
	Socket  int    `json:"socket"`
	Bytes   uint64 `json:"bytes"`
	Objects uint64 `json:"objects"`
}

// A Pool is memory that is planned by itself. The activations' figures are the sums of their pools'.
type Pool struct {
	Control         string `json:"control"`
	Name            string `json:"name"` // of its record; empty for buffers that no planner places
	Alignment       int64  `json:"alignment"`
	LowerBoundBytes int64  `json:"lower_bound_bytes"`
	RuntimeBytes    int64  `json:"runtime_bytes"`
	BestBytes       int64  `json:"best_bytes"`
	Optimal         bool   `json:"optimal"`
	Offset          int64  `json:"offset"`      // in the runtime's plan, with the pools laid end to end
	BestOffset      int64  `json:"best_offset"` // in the best plan, likewise

	// PaddingBytes come after the last region in any plan, but are not in the lower bound.
	PaddingBytes int64 `json:"padding_bytes,omitempty"`
}

// A Block is memory that regions share.
type Block struct {
	Manager string `json:"manager"`        // empty for a buffer that the request owns
	Offset  int64  `json:"offset"`         // with all blocks laid end to end
	Bytes   int64  `json:"bytes"`          // rounded up to the alignment
	Regions int    `json:"regions"`        // how many use it
	Pool    int    `json:"pool,omitempty"` // index in Report.Pools
}

// A Region is bytes needed over the steps [Start, End).
type Region struct {
	Name       string   `json:"name"`
	Start      int      `json:"start"`
	End        int      `json:"end"`
	Bytes      int64    `json:"bytes"` // rounded up to the alignment
	Accuracy   Accuracy `json:"accuracy"`
	Block      int      `json:"block"`             // index in Report.Blocks
	Offset     int64    `json:"offset"`            // in the runtime's plan, with all blocks laid end to end
	BestOffset int64    `json:"best_offset"`       // in the best plan
	Tensors    []int    `json:"tensors,omitempty"` // indices in Report.Tensors
}

// A Gap is the steps [Start, End) of a region's life in which it needs only so many of its bytes.
type Gap struct {
	Region int   `json:"region"` // index in Report.Regions
	Start  int   `json:"start"`
	End    int   `json:"end"`
	Bytes  int64 `json:"bytes"`
}

// A Step runs one node.
type Step struct {
	Node   string   `json:"node"`
	Op     string   `json:"op"`
	Fused  []string `json:"fused,omitempty"`  // the source nodes that were folded into it
	Inputs []int    `json:"inputs,omitempty"` // the tensors it reads, as indices in Report.Tensors
}

// A Loop is a node that repeats the steps [Start, End). Those are listed once, however often they run.
type Loop struct {
	Node  string `json:"node"`
	Start int    `json:"start"`
	End   int    `json:"end"`
}

// Kind is a tensor's role.
type Kind string

// The kinds of tensor.
const (
	KindInput      Kind = "input"
	KindActivation Kind = "activation"
	KindOutput     Kind = "output"
	KindConstant   Kind = "constant"
	KindState      Kind = "state"
)

// A Tensor is one value of the model.
type Tensor struct {
	ID         string  `json:"id"`
	Name       string  `json:"name"`
	DType      string  `json:"dtype"`
	Shape      []int64 `json:"shape"`
	Bytes      int64   `json:"bytes"`
	Exact      bool    `json:"exact"` // false for an upper bound
	Kind       Kind    `json:"kind"`
	Producer   int     `json:"producer"`          // a step, or -1
	LastReader int     `json:"last_reader"`       // a step, or -1
	Storage    string  `json:"storage,omitempty"` // why it is a view, is written in place, or is a copy
}

// ShapeText returns the shape as "1x3x224x224", or "scalar".
func (t Tensor) ShapeText() string {
	if len(t.Shape) == 0 {
		return "scalar"
	}
	return strings.ReplaceAll(strings.Trim(fmt.Sprint(t.Shape), "[]"), " ", "x")
}

// Peak is the first step at which the most bytes are live.
type Peak struct {
	Step      int     `json:"step"`
	Node      string  `json:"node,omitempty"`
	Op        string  `json:"op,omitempty"`
	Bytes     int64   `json:"bytes"`
	NodeBytes int64   `json:"node_bytes"` // of Bytes, what the node itself reads and writes
	Live      []Live  `json:"live"`       // largest first
	Layers    []Layer `json:"layers"`     // Live, rolled up; largest first
}

// Live is a region at the peak, named after the tensor that it holds at that step.
// Its bytes leave out any that it may share with older regions in an overlapped plan.
type Live struct {
	Name       string `json:"name"`
	Bytes      int64  `json:"bytes"`
	Region     int    `json:"region"`                // index in Report.Regions
	Tensor     int    `json:"tensor"`                // index in Report.Tensors, or -1
	Producer   string `json:"producer,omitempty"`    // the node that writes it
	LastReader string `json:"last_reader,omitempty"` // the last node that needs the region
}

// A Layer is the regions at the peak whose producers' names share a prefix.
type Layer struct {
	Prefix  string `json:"prefix"`
	Bytes   int64  `json:"bytes"`
	Regions int    `json:"regions"`
}

// Node returns the name of the node at a step, or "" if there is none.
func (r *Report) Node(step int) string {
	if step < 0 || step >= len(r.Steps) {
		return ""
	}
	return r.Steps[step].Node
}
