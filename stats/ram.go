package stats

// LibraryCode names the part of the RAM that is pages of the runtime's code, where a target counts them by its kernels.
const LibraryCode = "library code"

// RAM is the figure that people size a container or a chip by. Each target's page in the manual defines it.
type RAM struct {
	Bytes int64 `json:"bytes"`
	// LimitBytes is Bytes and the Allowances: the limit to set, or the arena to declare.
	LimitBytes     int64       `json:"limit_bytes"`
	Allowances     []Allowance `json:"allowances,omitzero"` // nil in a report that an earlier release saved
	Accuracy       Accuracy    `json:"accuracy"`
	LoadBytes      int64       `json:"load_bytes"`          // the peak while loading
	AnonymousBytes int64       `json:"anonymous_bytes"`     // what the system cannot drop, once requests are being served
	RestBytes      int64       `json:"rest_bytes,omitzero"` // what stays resident between requests
	Parts          []Figure    `json:"parts"`               // add up to Bytes

	LimitName string `json:"limit_name,omitempty"` // what the runtime's users call the limit, if not "limit to set"
	Note      string `json:"note,omitempty"`       // what comes on top, as a sentence
	// NotCounted names what takes more RAM that the file does not show, such as a delegate. No gate passes with any.
	NotCounted []string `json:"not_counted,omitempty"`
}

// An Allowance is what a limit adds to the RAM for one thing that is not known, or was left open.
type Allowance struct {
	Name   string `json:"name"`
	Bytes  int64  `json:"bytes"`
	Narrow string `json:"narrow"` // the flag that would lower it, if there is one
}

// An OtherRuntime is what a report's model takes on a runtime other than its target.
type OtherRuntime struct {
	Target string
	RAM    RAM
	Loads  bool
}

// NewBudget returns how a size stands against the most that is allowed.
func NewBudget(allowed, size int64) *Budget {
	return &Budget{AllowedBytes: allowed, ExcessBytes: max(0, size-allowed)}
}

// Exceeded reports whether there is a budget, and it is exceeded.
func (b *Budget) Exceeded() bool { return b != nil && b.ExcessBytes > 0 }
