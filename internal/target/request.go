package target

import (
	"context"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/stats"
)

// Lowered is a model as one runtime holds it. The runtime's own facts stay inside.
// It may also be an [Adviser], a [Retuner] and a [FilePlanner].
type Lowered interface {
	// Serve returns what the runtime charges for the model once it has served a request. It changes nothing that it is given.
	Serve(context.Context, Request) (Usage, error)
}

// A Request is a size of inference, repeated until the process's memory has settled, and the traffic around it.
type Request struct {
	Binding dim.Binding // the largest sizes, or the largest request of a log
	Streams int         // how many are served at once; at least 1
	Held    Held
	Traffic Traffic
	// Before is what the runtime kept of the requests of other sizes that came first, or nil in a fresh process.
	Before any
}

// Held is what the managers and caches hold under the runtime's own plan.
type Held struct {
	Weights, Cache              stats.Figure // of the model: used where they lie, and cached on all sockets
	Activations, Scratch, State stats.Figure // of one stream
}

// Traffic says how the sizes of requests vary. In its zero value they do not.
//
// Without a log, the charges are for the request's own sizes, and an allowance covers any mix and order of the others.
// With a log, the charges are for its peak.
type Traffic struct {
	Dims []Varying
	// Log lists the requests in their order, each as a value for each of Dims. It is nil if they are not known.
	Log [][]int64
	// Bind returns the program's sizes when each of Dims has a value. It takes time in proportion to the program's
	// distinct expressions. The program is not compiled again, so its decisions stay those of the request's own sizes.
	Bind func(values []int64) dim.Binding
}

// Varying is a dimension whose size differs between requests. Any that is a formula of it follows.
type Varying struct {
	Name    string // the user's name for it, as --dim takes it, or TENSOR[AXIS] for an axis that has none
	Largest int64
	Values  []int64 // those that occur, ascending; nil for any from 1 up
}

// Count returns how many values the dimension takes.
func (v Varying) Count() int64 {
	if v.Values != nil {
		return int64(len(v.Values))
	}
	return v.Largest
}

// Usage is what a runtime holds for a model after some requests.
type Usage struct {
	process.Bill
	Extras []stats.Figure // to show beside the total
	// Records are further arenas, which join each stream's first control. They are not added to the total.
	Records  []stats.Manager
	Notes    []string
	Warnings []string // notes that come before any figure
	// Kept is what the runtime remembers for later requests, such as the chunks of an arena.
	Kept any
}

// A Retuner can take some other settings without being compiled again, which makes tuning quick.
type Retuner interface {
	// Retune returns the model under other settings, or false if they need another program.
	// The result gives the right charges for a request that was made for the receiver.
	// It is nil if the settings are not worth trying, since they would fail or cannot pay.
	Retune(Settings) (Lowered, bool)
}

// An Adviser knows savings that no setting gives. It may read the model's file.
type Adviser interface {
	// Advise returns them, the best first, for a request that came to this RAM.
	// best is the smallest arena that a short search found for one stream's activations.
	Advise(ctx context.Context, r Request, ram stats.RAM, best int64) []Advice
}

// Advice is a saving, and how to take it. If it has a Verb or Flags, a report ends it with the whole command,
// which names the model and the options that it was given, and Text then has no full stop.
type Advice struct {
	Text       string
	SavedBytes int64    // of the limit; 0 if that is not known
	Verb       string   // "plan" or "shrink"; "" for a report
	Output     string   // the extension of the copy that the command writes
	Flags      []string // words that are not yet quoted
}

// Total is a Lowered that charges for tensors and weights alone, with no runtime around them.
type Total struct{}

// Serve implements [Lowered].
func (Total) Serve(_ context.Context, r Request) (Usage, error) {
	h := r.Held
	charges := []process.Charge{
		{Name: stats.PartWeights, Bytes: h.Weights.Bytes, Accuracy: h.Weights.Accuracy},
		{Name: stats.PartCache, Bytes: h.Cache.Bytes, Accuracy: h.Cache.Accuracy},
	}
	for _, f := range []stats.Figure{h.Activations, h.Scratch, h.State} {
		charges = append(charges, process.Charge{
			Name: f.Name, Bytes: f.Bytes, Accuracy: f.Accuracy, Per: process.PerStream, When: process.Serving,
		})
	}
	return Usage{Bill: process.Bill{Charges: charges}}, nil
}
