package stats

import "time"

// A TensorList is a report's tensors, with the steps that they refer to.
type TensorList struct {
	Header
	Peak    *Peak    `json:"-"` // set if only the tensors at the peak are listed
	Tensors []Tensor `json:"tensors"`
	Steps   []string `json:"steps"` // the node at each step
}

// A Sweep is one model at several sizes.
type Sweep struct {
	Header
	Swept   []string `json:"swept"`  // the dimensions that vary, the slowest first
	Replay  bool     `json:"replay"` // the points went in order through one set of managers
	Points  []Point  `json:"points"`
	Plateau *Plateau `json:"plateau,omitempty"` // of a replay
}

// A Plateau is where held memory stops growing in a replay.
type Plateau struct {
	Point     int   `json:"point"`      // the first at which the most is held
	NeedBytes int64 `json:"need_bytes"` // the highest lower bound of any point
}

// A Point is the headline figures of one report.
type Point struct {
	Dims          map[string]int64 `json:"dims"`
	RAM           *RAM             `json:"ram,omitempty"`
	Activations   Activations      `json:"activations"`
	KVCache       *KVCache         `json:"kv_cache,omitempty"`
	TotalBytes    int64            `json:"total_bytes"`
	TotalAccuracy Accuracy         `json:"total_accuracy"`
}

// Passes is what compiling did to a model. It holds times, so it differs from run to run.
type Passes struct {
	Header
	Passes      []Pass `json:"passes"`       // the first row is the model as read
	FoldLibrary []Fold `json:"fold_library"` // constants folded by the library's kernels
	FoldBuiltin []Fold `json:"fold_builtin"` // and by the built-in ones
}

// A Pass is the state of the graph after one pass.
type Pass struct {
	Name      string        `json:"name"`
	Disabled  bool          `json:"disabled,omitempty"`
	Nodes     int           `json:"nodes"`
	PeakBytes int64         `json:"peak_bytes"` // -1 while some size is unknown
	Accuracy  Accuracy      `json:"accuracy"`
	Time      time.Duration `json:"time_ns"`
}

// A Fold counts the calls of one operator's kernel during constant folding.
type Fold struct {
	Op    string        `json:"op"`
	Calls int           `json:"calls"`
	Time  time.Duration `json:"time_ns"`
}

// A Plan sums up a search for offsets.
type Plan struct {
	Header
	Output          string   `json:"output,omitempty"` // the file that holds the offsets
	Regions         int      `json:"regions"`
	LowerBoundBytes int64    `json:"lower_bound_bytes"`
	RuntimeBytes    int64    `json:"runtime_bytes,omitempty"` // 0 if it was not worked out
	BestBytes       int64    `json:"best_bytes"`
	Accuracy        Accuracy `json:"accuracy"`
	Optimal         bool     `json:"optimal"`
	Budget          *Budget  `json:"capacity,omitempty"`
	Infeasible      bool     `json:"infeasible,omitempty"` // proved not to fit the capacity
	// RAM is that of a copy of the model with the plan inside, and RAMBudget a gate on its limit.
	RAM       *RAM    `json:"ram,omitempty"`
	RAMBudget *Budget `json:"ram_budget,omitempty"`
	Loads     *bool   `json:"loads,omitempty"` // of a copy; false if the runtime would reject it, and a warning says why
}

// A Verdict says whether a plan is valid.
type Verdict struct {
	Header
	Valid           bool    `json:"valid"`
	Fault           string  `json:"fault,omitempty"` // the first broken rule
	Regions         int     `json:"regions"`
	LowerBoundBytes int64   `json:"lower_bound_bytes"`
	ArenaBytes      int64   `json:"arena_bytes"`
	Budget          *Budget `json:"capacity,omitempty"`
}

// A Run sets what running a model held beside what was predicted.
type Run struct {
	Header
	Requests          int      `json:"requests"`
	Streams           int      `json:"streams"`
	Dry               bool     `json:"dry"`
	Predicted         []Figure `json:"predicted"` // a report's parts
	Held              []Figure `json:"held"`      // the same parts, measured
	PeakResidentBytes int64    `json:"peak_resident_bytes,omitempty"`
	Outputs           []Tensor `json:"outputs,omitempty"`
}
