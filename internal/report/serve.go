package report

import (
	"cmp"
	"context"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

// A history is what a process keeps of the requests that it has served.
type history struct {
	requests int
	ledger   process.Ledger
	kept     any   // by the runtime
	held     int64 // the most that one stream's managers have held
}

// served is a scenario's process once it has served the scenario's request.
type served struct {
	history
	request target.Request
	usage   target.Usage
}

// serve has the runtime serve the scenario's request, once.
func (s *Scenario) serve(ctx context.Context) (*served, error) {
	if s.served != nil {
		return s.served, nil
	}
	r, err := s.build(ctx, true)
	if err != nil {
		return nil, err
	}
	return s.serveWith(ctx, r)
}

// build reads the managers. A quick report lists no tensors, and has no search for the best plan.
func (s *Scenario) build(ctx context.Context, quick bool) (*stats.Report, error) {
	if err := s.hold(ctx); err != nil {
		return nil, err
	}
	in := input(s.Header(), s.Program, s.Binding, s.memory, quick)
	in.HeldBytes = s.history.held
	return stats.Build(in)
}

// serveWith is serve for a caller that has read the managers already.
func (s *Scenario) serveWith(ctx context.Context, r *stats.Report) (_ *served, err error) {
	if s.served != nil {
		return s.served, nil
	}
	now := &served{history: s.history}
	now.request = target.Request{
		Binding: s.Binding, Streams: len(r.Streams), Held: held(r), Traffic: s.traffic(), Before: s.history.kept,
	}
	if now.usage, err = s.Program.Lowered.Serve(ctx, now.request); err != nil {
		return nil, err
	}
	now.requests++
	now.kept = now.usage.Kept
	now.held = r.Activations.RuntimeBytes
	now.ledger.Base = s.Recorded.BaseBytes
	now.ledger.Post(0, now.usage.Bill, now.request.Streams)
	if now.ledger.RAM().LimitBytes == sat.Max {
		return nil, stats.ErrTooLarge
	}
	s.served = now
	return now, nil
}

// held returns the parts of a report's total, as a runtime takes them.
func held(r *stats.Report) target.Held {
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

// RAM returns what the process takes for the file as it is.
func (s *Scenario) RAM(ctx context.Context) (stats.RAM, error) {
	served, err := cmp.Or(s.actual, s).serve(ctx)
	if err != nil {
		return stats.RAM{}, err
	}
	return served.ledger.RAM(), nil
}

// Retuned returns the RAM of a fresh process under other settings, or nil if they are not worth trying.
// It returns false if they take another program. Once [Scenario.RAM] has been called, it is safe for concurrent use.
func (s *Scenario) Retuned(ctx context.Context, settings target.Settings) (_ *stats.RAM, ok bool, _ error) {
	retuner, ok := s.Program.Lowered.(target.Retuner)
	if !ok {
		return nil, false, nil
	}
	lowered, ok := retuner.Retune(settings)
	if !ok || lowered == nil {
		return nil, ok, nil
	}
	usage, err := lowered.Serve(ctx, s.served.request)
	ledger := process.Ledger{Base: s.Recorded.BaseBytes}
	ledger.Post(0, usage.Bill, s.served.request.Streams)
	return new(ledger.RAM()), true, err
}

// RAMOf returns what another program for the same model would take in this scenario, such as that of a rewritten copy.
func (s *Scenario) RAMOf(ctx context.Context, p *target.Program) (stats.RAM, error) {
	other := s.Fresh().On(nil)
	other.Program, other.Binding = p, p.Env.Binding()
	return other.RAM(ctx)
}

// RAM returns what a fresh process takes for p alone at the sizes that it was compiled for, under some traffic.
func RAM(ctx context.Context, p *target.Program, streams int, traffic target.Traffic) (stats.RAM, error) {
	b := p.Env.Binding()
	memory := target.NewMemory(1, 1, target.MemoryOptions{Allocator: memplan.Counting})
	if err := memory.Predict(p, b); err != nil {
		return stats.RAM{}, err
	}
	totals, err := stats.Build(input(stats.Header{}, p, b, memory, true))
	if err != nil {
		return stats.RAM{}, err
	}
	usage, err := p.Lowered.Serve(ctx, target.Request{Binding: b, Streams: max(streams, 1), Held: held(totals), Traffic: traffic})
	return process.RAMOf(usage.Bill, streams), err
}
