package report

import (
	"cmp"
	"context"
	"maps"
	"path/filepath"
	"slices"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/shell"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

// RAM returns what a fresh process takes for p at the sizes that it was compiled for, under some traffic.
func RAM(ctx context.Context, p *target.Program, streams int, traffic target.Traffic) (stats.RAM, error) {
	b := p.Env.Binding()
	memory := target.NewMemory(1, 1, target.MemoryOptions{Allocator: memplan.Counting})
	if err := memory.Predict(p, b); err != nil {
		return stats.RAM{}, err
	}
	totals, err := stats.Build(Input(stats.Header{}, p, b, memory, true))
	if err != nil {
		return stats.RAM{}, err
	}
	request := target.Request{Binding: b, Streams: max(streams, 1), Held: Held(totals), Traffic: traffic}
	usage, err := p.Lowered.Serve(ctx, request)
	if err != nil {
		return stats.RAM{}, err
	}
	ram := process.RAMOf(usage.Bill, streams)
	if ram.LimitBytes == sat.Max {
		return ram, stats.ErrTooLarge
	}
	return ram, nil
}

// Held returns the parts of a report's total, as a runtime takes them.
func Held(r *stats.Report) target.Held {
	ofOneStream := func(name string) stats.Figure {
		part := r.Part(name)
		part.Bytes /= int64(max(len(r.Streams), 1))
		return part
	}
	return target.Held{
		Weights: r.Part(stats.PartWeights), Cache: r.Part(stats.PartCache),
		Activations: ofOneStream(stats.PartActivations),
		Scratch:     ofOneStream(stats.PartScratch), State: ofOneStream(stats.PartState),
	}
}

// Serve has p's runtime serve a request, and completes the request's report with what the process then holds.
func Serve(ctx context.Context, p *target.Program, r *stats.Report, request target.Request, ledger *process.Ledger) (target.Usage, error) {
	usage, err := p.Lowered.Serve(ctx, request)
	if err != nil {
		return usage, err
	}
	ledger.Post(0, usage.Bill, request.Streams)
	r.RAM = new(ledger.RAM())
	if r.RAM.LimitBytes == sat.Max {
		return usage, stats.ErrTooLarge
	}
	r.Fitted = ledger.Fitted()
	r.Loads = new(p.Rejected == "")
	r.Extras = usage.Extras
	r.Notes = append(r.Notes, usage.Notes...)
	for _, warning := range usage.Warnings {
		r.Warn(warning)
	}
	for _, stream := range r.Streams {
		if len(stream.Controls) > 0 {
			first := &stream.Controls[0]
			first.Managers = append(first.Managers, usage.Records...)
		}
	}
	return usage, nil
}

// Advise returns the savings that only p's runtime knows, each with its command.
func Advise(ctx context.Context, p *target.Program, r *stats.Report, request target.Request) (advice []stats.Advice) {
	adviser, ok := p.Lowered.(target.Adviser)
	if !ok || p.Rejected != "" {
		return nil
	}
	for _, a := range adviser.Advise(ctx, request, *r.RAM, r.Activations.BestBytes) {
		advice = append(advice, stats.Advice{Text: a.Text, SavedBytes: a.SavedBytes, Command: command(p, r, a)})
	}
	return advice
}

// command returns the command that takes some advice, with the options that the model was given.
func command(p *target.Program, r *stats.Report, a target.Advice) string {
	if a.Verb == "" && a.Flags == nil {
		return ""
	}
	words := []string{"memstat", a.Verb, cmp.Or(r.File, "MODEL")}
	if a.Output != "" {
		output := "planned" + a.Output
		if filepath.Base(r.File) == output {
			output = "re" + output
		}
		words = append(words, "-o", output)
	}
	if r.Entry != "" {
		words = append(words, "--entry", r.Entry)
	}
	if p.Reordered() {
		words = append(words, "--reorder")
	}
	words = append(words, a.Flags...)
	for _, name := range slices.Sorted(maps.Keys(p.Given)) {
		words = append(words, "--set", name+"="+p.Settings[name])
	}
	return shell.Join(slices.DeleteFunc(words, func(word string) bool { return word == "" }))
}
