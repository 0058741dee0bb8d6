// Package process turns what runtimes charge for their models into the RAM of a process, and a limit that holds.
//
// A runtime gives a [Bill] for each model, and the [Ledger] alone does the sums. Take these charges:
//
//	library       10   for the process
//	weights      100   for the model
//	second copy   30   for the model, while loading
//	arena         20   for each stream, while serving
//
// With one stream the process peaks while it loads, at 140. With two it peaks while it serves, at 150.
// Two such models of one stream take 260: one library, and the second model loading beside the first.
package process

import "github.com/memstat/memstat/stats"

// A Scope says how many times a charge is made.
type Scope uint8

// The scopes.
const (
	PerModel   Scope = iota
	PerStream        // once for each request that the model serves at a time
	PerProcess       // models that make the same charge share it, and the largest counts
)

// A Phase says when a charge is held.
type Phase uint8

// The phases.
const (
	Always  Phase = iota
	Loading       // only until the model is loaded
	Serving       // from the first request on
	Running       // only during a request
)

// A Charge is memory that a runtime holds for one purpose. Charges of one name are one part of the RAM.
type Charge struct {
	Name      string
	Bytes     int64
	Per       Scope
	When      Phase
	Droppable bool // it is mapped from a file, so the system can drop it
	Accuracy  stats.Accuracy
	// Margin is what the limit adds for the error of this charge, beyond the bill's own margin. It has the same scope.
	Margin int64
	// Fitted names the fitted constant that Bytes is proportional to, if there is one.
	Fitted string
}

// An Allowance is what the limit adds for something that the user has left open.
type Allowance struct {
	Name   string
	Bytes  int64
	Per    Scope
	Narrow string // the flag that would lower it, such as "--traffic fixed"
}

// A Bill is all that a runtime charges for one model.
type Bill struct {
	Charges    []Charge // in the order in which a report lists them
	Allowances []Allowance
	Accuracy   stats.Accuracy // no charge is labelled better than this

	// The limit adds a share of the RAM and a fixed amount, for the error of the estimate.
	MarginPercent, MarginBytes int64
	// HostBytes is what an idle Python process takes with the runtime imported, if that is how most people use it.
	// The limit includes it, unless the user says what their own program takes.
	HostBytes int64

	// Arena says that all of it lies in one array for each stream, which the user declares. The RAM is then what
	// the runtime reports as used once it has started, and only the limit covers what it borrows before that.
	Arena     bool
	LimitName string // what the runtime's users call the limit, if not "limit to set"
	Note      string // what comes on top unless the user gave a base, as a sentence
	// NotCounted names what takes more memory, with no known bound. No gate passes with any.
	NotCounted []string
}
