package report

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/stats"
)

// Detail is how much of a report is wanted. The figures that two levels share are the same.
type Detail int

// The levels of detail.
const (
	Totals  Detail = iota // the totals and the RAM
	Figures               // and the tensors, the peak and the best plan
	Advice                // and the savings that the runtime knows of, which take a search
)

// Findings are what other scenarios have shown, for a report to include.
type Findings struct {
	// Lead gives the advice that comes first. It is called once the scenario has its own figures, which it may then reuse.
	Lead func() ([]stats.Advice, error)
	// Others, if not nil, gives the RAM on other runtimes. It is called last.
	Others func() []stats.OtherRuntime
}

// Write returns the scenario's report.
func (s *Scenario) Write(ctx context.Context, detail Detail, found Findings) (*stats.Report, error) {
	// The managers give the figures that hold for any runtime.
	r, err := s.build(ctx, detail == Totals)
	if err != nil {
		return nil, err
	}
	r.Options = s.recorded()
	if s.Model.Graph != nil { // the size of a list says nothing of its model's
		r.FileBytes = new(s.Model.FileBytes)
	}

	// The runtime gives the rest. The RAM is that of the file as it is, whatever the managers were asked to try.
	own, err := s.serveWith(ctx, r)
	if err != nil {
		return nil, err
	}
	actual, err := cmp.Or(s.actual, s).serve(ctx)
	if err != nil {
		return nil, err
	}
	r.RAM = new(actual.ledger.RAM())
	r.Fitted = actual.ledger.Fitted()
	if s.actual != nil {
		r.WhatIf = new(own.ledger.RAM())
	}
	r.Extras = actual.usage.Extras
	r.Notes = append(r.Notes, actual.usage.Notes...)
	for _, stream := range r.Streams {
		if len(stream.Controls) > 0 {
			first := &stream.Controls[0]
			first.Managers = append(first.Managers, own.usage.Records...)
		}
	}

	// Then comes all that would keep the model from running.
	for _, warning := range actual.usage.Warnings {
		if s.Program.UnsafePlan { // it starts, but computes wrong results
			r.Reject(warning)
		}
		r.Warn(warning)
	}
	check := s.checkContext()
	check.warn(&r.Header)
	r.Context = check.context
	s.checkDeclaredArena(r)
	r.Loads = new(r.Rejection == "")

	if detail == Advice {
		if r.FixedLimitBytes, err = limitIfFixed(ctx, []*Scenario{s}, r.RAM); err != nil {
			return nil, err
		}
	}

	// Savings that come with the way to take them make the general remarks needless.
	if detail == Advice {
		lead, err := found.Lead()
		if err != nil {
			return nil, err
		}
		savings, err := s.advise(ctx, own, r.Activations.BestBytes)
		if err != nil {
			return nil, err
		}
		if takeable := slices.Concat(lead, savings); takeable != nil {
			r.Advice = takeable
		}
	}
	if found.Others != nil {
		r.Others = found.Others()
	}
	return r, nil
}

// checkDeclaredArena rejects C source that declares less than its model needs.
func (s *Scenario) checkDeclaredArena(r *stats.Report) {
	declared := s.Model.DeclaredArena
	if declared == 0 || r.RAM.LimitName == "" || r.Rejection != "" {
		return
	}
	needed := r.RAM.LimitBytes
	if base := s.Recorded.BaseBytes; base != nil {
		needed -= *base
	}
	if needed /= int64(len(r.Streams)); declared < needed {
		const format = "The source declares an arena of %s bytes, but with these settings the model needs %s. " +
			"Write it again with the firmware's settings."
		r.Reject(fmt.Sprintf(format, bytesize.Commas(declared), bytesize.Commas(needed)))
	}
}

// HeaderOf returns the header of a result that is about a model on no runtime.
func HeaderOf(m *load.Model) stats.Header {
	return stats.Header{Model: m.Name(), File: m.Path, Format: string(m.Format()), Dims: map[string]int64{}}
}

const gapsNote = "The lower bound and the best plan use the list's gaps. A runtime's rule holds each buffer throughout."

// Header returns the header of any result in this scenario.
func (s *Scenario) Header() stats.Header {
	h := HeaderOf(s.Model)
	h.Target = s.Runtime.Name
	h.Planner = s.Planner
	if !s.Named {
		h.TargetNamed = new(false)
	}
	if s.Model.Graph == nil {
		if len(s.Model.List.Gaps) > 0 {
			h.Notes = append(h.Notes, gapsNote)
		}
		return h
	}
	maps.Copy(h.Dims, s.Program.Dims)
	maps.Copy(h.Dims, s.point.Dims)
	if why := cmp.Or(s.Program.Rejected, cmp.Or(s.actual, s).Program.Rejected); why != "" {
		h.Reject(why)
	}
	h.Notes = slices.Concat(h.Notes, s.Notes, s.Model.Graph.Notes, s.Program.Notes)
	return h
}

// recorded returns what a saved report needs for another model to be compiled the same way.
func (s *Scenario) recorded() *stats.Options {
	o := s.Recorded
	o.Settings = maps.Clone(s.Program.Settings)
	for _, setting := range s.Runtime.Settings {
		if _, given := s.Given[setting.Name]; setting.FromFile != nil && !given {
			o.SettingsFromFile = append(o.SettingsFromFile, setting.Name)
		}
	}
	for _, given := range s.point.Shapes {
		o.Shapes = append(o.Shapes, stats.Shape{Tensor: given.Tensor, Sizes: slices.Clone(given.Shape)})
	}
	for _, name := range s.Spec.Names() {
		if size := s.Spec.Dim(name); size.IsSet() {
			if o.DimSets == nil {
				o.DimSets = map[string]string{}
			}
			o.DimSets[name] = string(size)
		}
	}
	return &o
}
