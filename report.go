package memstat

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

// Report returns the figures at the present sizes.
func (c *Compiled) Report() (*stats.Report, error) { return c.report(c.now, false) }

// Totals is a quicker Report with the same totals and RAM,
// but with no search for the best plan, no tensors and no advice.
func (c *Compiled) Totals() (*stats.Report, error) { return c.report(c.now, true) }

func (c *Compiled) report(s *sized, quick bool) (*stats.Report, error) {
	r, _, err := c.serve(s, quick)
	return r, err
}

// served is a process after some requests.
type served struct {
	ledger process.Ledger
	kept   any
	advice []stats.Advice
}

// serve reports on the model once it has served requests of these sizes, and returns the process that has.
func (c *Compiled) serve(s *sized, quick bool) (*stats.Report, *served, error) {
	if err := c.hold(s); err != nil {
		return nil, nil, err
	}
	in := report.Input(c.header(s), s.program, s.binding, s.memory, quick)
	in.HeldBytes = s.held
	r, err := stats.Build(in)
	if err != nil {
		return nil, nil, err
	}
	r.Options = c.usedOptions(s)
	if c.model.graph != nil { // the size of a list says nothing of its model's
		r.FileBytes = new(c.model.bytes)
	}
	after := &served{}
	if s.before != nil {
		*after = *s.before
	}
	request := target.Request{Binding: s.binding, Streams: len(r.Streams), Held: report.Held(r), Before: after.kept}
	usage, err := report.Serve(context.Background(), s.program, r, request, &after.ledger)
	if err != nil {
		return nil, nil, err
	}
	after.kept = usage.Kept
	if !quick {
		after.advice, err = using(c.model, func() ([]stats.Advice, error) {
			return report.Advise(context.Background(), s.program, r, request), nil
		})
		if err != nil && !errors.Is(err, source.ErrClosed) {
			return nil, nil, err
		}
		r.Advice = slices.Concat(after.advice, r.Advice)
	}
	c.checkContext(s, r)
	s.totals = new(*r)
	s.totals.Steps, s.totals.Tensors, s.totals.Peak = nil, nil, nil
	return r, after, nil
}

// maxReported keeps the report of a lifetime list within 2 GiB.
const maxReported = 1_200_000

// hold gives s counted memory for its sizes, unless it has memory already.
func (c *Compiled) hold(s *sized) (err error) {
	if s.program == nil {
		if n := len(c.model.list.Regions); n > maxReported {
			return fmt.Errorf("a report takes at most %d buffers, and the list has %d; memstat plan takes more", maxReported, n)
		}
		s.program, err = target.FromList(context.Background(), c.model.list, s.how)
		if err != nil {
			return err
		}
	}
	if s.memory != nil {
		return nil
	}
	memory := c.countedMemory(c.options.Sockets)
	if err := memory.Predict(s.program, s.binding); err != nil {
		return err
	}
	s.memory = memory
	return nil
}

// countedMemory returns managers whose blocks only count their bytes.
func (c *Compiled) countedMemory(sockets int) *target.Memory {
	options := target.MemoryOptions{Allocator: memplan.Counting, Planner: planners[c.options.Planner]}
	return target.NewMemory(c.options.Streams, sockets, options)
}

const gapsNote = "The lower bound and the best plan use the list's gaps. A runtime's rule holds each buffer throughout."

func (c *Compiled) header(s *sized) stats.Header {
	h := c.model.header()
	h.Target = s.how.Runtime.Name
	h.Planner = c.options.Planner
	if c.model.graph == nil {
		if len(c.model.list.Gaps) > 0 {
			h.Notes = append(h.Notes, gapsNote)
		}
		return h
	}
	maps.Copy(h.Dims, s.program.Dims)
	maps.Copy(h.Dims, s.how.Sizes.Dims)
	if why := s.program.Rejected; why != "" {
		h.Warn(why)
	}
	h.Notes = slices.Concat(h.Notes, c.model.graph.Notes, s.program.Notes)
	return h
}

// usedOptions returns what a saved report needs for another model to be compiled the same way.
func (c *Compiled) usedOptions(s *sized) *stats.Options {
	used := &stats.Options{
		Settings:       maps.Clone(s.program.Settings),
		StreamsCount:   c.options.Streams,
		SocketsCount:   c.options.Sockets,
		Static:         c.options.Static,
		Precision:      c.options.Precision,
		Reorder:        c.options.Reorder,
		DisabledPasses: append([]string{}, s.how.DisablePasses...),
		Entry:          c.model.entry,
	}
	for _, setting := range s.how.Runtime.Settings {
		if _, given := s.how.Given[setting.Name]; setting.FromFile != nil && !given {
			used.SettingsFromFile = append(used.SettingsFromFile, setting.Name)
		}
	}
	if c.options.SharedKV {
		used.KV = "shared"
	}
	for _, given := range s.how.Sizes.Shapes {
		used.Shapes = append(used.Shapes, stats.Shape{Tensor: given.Tensor, Sizes: slices.Clone(given.Shape)})
	}
	return used
}

// Passes compiles the model again, and returns what each pass did to its nodes and to its peak.
func (c *Compiled) Passes() (*stats.Passes, error) {
	if c.model.graph == nil {
		return nil, errors.New("a lifetime list has no graph for passes to change; give a model")
	}
	how := c.now.how
	if how.Runtime.Passes == nil {
		return nil, noPasses(how.Runtime)
	}
	how.MeasurePasses = true
	program, err := c.model.compile(context.Background(), how)
	if err != nil {
		return nil, err
	}
	return report.Passes(c.header(c.now), program)
}
