package stats

// Fit is the largest value of one dimension, or the longest context, whose RAM limit is within a budget.
type Fit struct {
	Header
	Dim   string `json:"dim"`
	Fits  bool   `json:"fits"`  // false if no value does; the figures are then the smallest value's
	Value int64  `json:"value"` // 0 if no value fits; for a context, past and new tokens together

	BudgetBytes int64  `json:"budget_bytes"`
	BudgetOn    string `json:"budget_on"`  // always OnRAM
	LimitedBy   string `json:"limited_by"` // LimitedByBudget or LimitedByModel

	// For a context, these are the figures of the phase that takes the most.
	TotalBytes    int64    `json:"total_bytes"`
	TotalAccuracy Accuracy `json:"total_accuracy"`
	RAM           *RAM     `json:"ram,omitempty"`
	Loads         *bool    `json:"loads,omitempty"` // as in a report
	Parts         []Figure `json:"parts"`
	KVCache       *KVCache `json:"kv_cache,omitempty"`

	NextValue      int64 `json:"next_value,omitempty"`       // the next that the model takes; 0 if there is none
	NextBytes      int64 `json:"next_bytes,omitempty"`       // the RAM's limit at NextValue
	NextTotalBytes int64 `json:"next_total_bytes,omitempty"` // at Value+1; 0 if the model cannot take that value

	// These are set only for a context.
	Phases        []Phase    `json:"phases,omitempty"`
	LimitingPhase string     `json:"limiting_phase,omitempty"` // PhasePrompt or PhaseGeneration
	Chunk         int64      `json:"chunk,omitempty"`          // the prompt's tokens in one request; 0 for all
	SmallerChunk  *ChunkGain `json:"smaller_chunk,omitempty"`  // nil if a smaller chunk gains nothing
	// MaxLength is what a runtime that reserves its whole cache must be told for these figures to hold, and How tells it.
	MaxLength int64  `json:"max_length,omitempty"`
	How       string `json:"how,omitempty"`
}

// The words of a [Fit].
const (
	OnRAM = "ram" // the RAM's limit

	LimitedByBudget = "budget"
	LimitedByModel  = "model"

	PhasePrompt     = "prompt"
	PhaseGeneration = "generation"
)

// Smallest returns, for a result that does not fit, the value whose figures it has.
func (f *Fit) Smallest() int64 {
	if len(f.Phases) > 0 {
		return f.Phases[0].PastTokens + f.Phases[0].NewTokens
	}
	return f.Dims[f.Dim]
}

// A Phase is the request of a language model that takes the most memory while it reads its prompt, or generates.
type Phase struct {
	Name       string `json:"name"`
	PastTokens int64  `json:"past_tokens"`
	NewTokens  int64  `json:"new_tokens"`
	TotalBytes int64  `json:"total_bytes"`
	RAM        *RAM   `json:"ram,omitempty"`
}

// A ChunkGain is the longest context that fits if the prompt goes in Chunk tokens at a time.
type ChunkGain struct {
	Chunk int64 `json:"chunk"`
	Value int64 `json:"value"`
}

// Context is the length of a language model's request, beside the most that the model takes.
type Context struct {
	Tokens      int64  `json:"tokens"` // past and new together
	LimitTokens int64  `json:"limit_tokens"`
	LimitSource string `json:"limit_source"` // a table in the graph, or a key of the configuration
}

// PastLimit reports whether the request is longer than the model takes.
func (c *Context) PastLimit() bool { return c.Tokens > c.LimitTokens }
