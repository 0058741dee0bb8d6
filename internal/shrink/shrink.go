// Package shrink holds what all rewrites of a model's file share: the question, and how answers are judged and chosen.
// Each format's rewrite is a folder below this one.
//
// A candidate is judged by reading and compiling the patched file as a report would,
// so a report on the copy repeats every figure.
package shrink

import (
	"context"
	"io"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// DefaultMaxExtraWork is the cap on extra work that users get unless they give another, in percent.
const DefaultMaxExtraWork = 10

// Options say what a rewrite may do, and when it is good enough.
type Options struct {
	RAM          *int64  // if set, the cheapest copy whose limit is within it wins, not the smallest
	MaxExtraWork float64 // in percent of the original's arithmetic
	LastLogits   bool    // a language model may give the logits of its last token alone
	Inexact      bool    // dynamic quantization may take its scale from a piece, not from the whole
}

// A Job is one model to shrink.
type Job struct {
	Options
	File     []byte          // the model, mapped
	Original io.ReaderAt     // reads the same bytes without keeping them in memory
	Path     string          // where the model is
	Output   string          // where the copy will be
	Program  *target.Program // the model, compiled as the user asked
	Before   stats.RAM       // its RAM

	// Read reads a copy of the file as the model was read.
	Read func([]byte) (*graph.Model, error)
	// Measure returns a program's RAM under the user's streams, traffic and base.
	Measure func(context.Context, *target.Program) (stats.RAM, error)
}

// A Rewrite returns the copies of a job's model that it has judged. [Job.Choose] picks among them.
// If it returns an error, the model or the options are at fault; finding nothing is no error.
type Rewrite func(context.Context, *Job) (Outcome, error)

// An Outcome is what a search found.
type Outcome struct {
	Copies []*Copy // the simplest first
	// Floor says in a sentence what keeps the RAM from falling further, with its remedy if there is one.
	Floor string
}

// A Copy is a rewritten model, judged and ready to be written.
type Copy struct {
	RAM       stats.RAM
	ExtraWork float64  // in percent of the original's arithmetic; negative if it does less
	Changes   []string // what was done, a sentence each
	Notes     []string // what its user must know or do, a sentence each
	Floor     string   // replaces the outcome's, if set

	Model *graph.Model // the copy as it will be read, if settings of the runtime may help it further

	Write func(io.Writer) error // the model's own format, which the caller may wrap in a C array
	// Beside are further files that the copy needs, which are written first.
	Beside []File
}

// A File is a path and its contents.
type File struct {
	Path  string
	Write func(io.Writer) error
}

// Judge compiles a patched model under the job's options, and returns its program and RAM.
// The caller checks that the program is not Rejected.
func (j *Job) Judge(ctx context.Context, m *graph.Model) (*target.Program, stats.RAM, error) {
	p, err := target.Compile(ctx, m, j.Program.Options)
	if err != nil {
		return nil, stats.RAM{}, err
	}
	ram, err := j.Measure(ctx, p)
	return p, ram, err
}

// Fits reports whether a copy is within the RAM that was asked for. With none, no copy is small enough to end a search.
func (o Options) Fits(c *Copy) bool { return o.RAM != nil && c.RAM.LimitBytes <= *o.RAM }

// Choose returns the best of the copies that lower the limit within the cap on extra work, or nil.
// That is the cheapest that fits, or else the smallest. Of equals it is the first.
func (j *Job) Choose(copies []*Copy) (best *Copy) {
	for _, c := range copies {
		allowed := c.RAM.LimitBytes < j.Before.LimitBytes && c.ExtraWork <= j.MaxExtraWork
		if allowed && (best == nil || j.better(c, best)) {
			best = c
		}
	}
	return best
}

func (o Options) better(c, than *Copy) bool {
	if o.Fits(c) && o.Fits(than) {
		return c.ExtraWork < than.ExtraWork
	}
	return c.RAM.LimitBytes < than.RAM.LimitBytes
}
