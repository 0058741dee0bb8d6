package stats

// Tuning is the runtimes and settings that are worth taking for one model, the least limit first.
// Each runtime's defaults are among them, to compare with.
type Tuning struct {
	Header
	Options []Option `json:"options"`
	Advice  []Advice `json:"advice,omitempty"`     // savings that no setting gives, each with its command
	Budget  *Budget  `json:"ram_budget,omitempty"` // on the option that comes closest to passing
	// LargestBatch is the largest that fits under the first option, if no option fits with the batch that was given.
	LargestBatch *Fit `json:"largest_batch,omitempty"`
}

// An Option is one runtime with some settings changed.
type Option struct {
	Target   string            `json:"target"`
	Settings map[string]string `json:"settings"` // those that are not left at their defaults
	RAM      RAM               `json:"ram"`
	// These say how much lower the RAM and its limit are than with the runtime's defaults and any settings that were pinned.
	SavedBytes      int64 `json:"saved_bytes"`
	SavedLimitBytes int64 `json:"saved_limit_bytes"`

	How   []string `json:"how"`   // the runtime's own options, ready to paste
	Cost  string   `json:"cost"`  // what they give up
	Flags []string `json:"flags"` // after the file and its sizes, they make a report give this figure
}

// A Target describes a runtime that memstat can predict.
type Target struct {
	Name     string    `json:"name"`
	Title    string    `json:"title"`
	Reads    []string  `json:"reads"`       // the formats that the real runtime loads
	Default  []string  `json:"default_for"` // the formats that get it if no target is named
	Settings []Setting `json:"settings"`
}

// A Setting is an option of a runtime, or a fact of its machine, that changes its memory.
type Setting struct {
	Name     string   `json:"name"`
	Summary  string   `json:"summary"`
	Default  string   `json:"default"`
	Values   []string `json:"values,omitempty"`    // none for a whole number
	Most     int      `json:"most,omitempty"`      // the largest such number
	FromFile bool     `json:"from_file,omitempty"` // the model's file may give another default
	Machine  bool     `json:"machine,omitempty"`   // a fact of the machine, which tuning leaves alone
}

// A TargetList is every target. Its header is empty.
type TargetList struct {
	Header
	Targets []Target `json:"targets"`
}
