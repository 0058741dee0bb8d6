package report

import (
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/stats"
)

// A contextCheck sets a language model's request against what the model takes.
type contextCheck struct {
	context       *stats.Context // nil if the model states no limit
	cannotRun     bool
	contradiction string
}

func (s *Scenario) checkContext() (c contextCheck) {
	model := s.Model.Language
	if model == nil {
		return c
	}
	shapes := map[string][]int64{}
	for _, v := range s.Program.Values {
		if v.Kind == graph.Input || v.Kind == graph.State {
			shapes[v.Name] = s.Binding.Sizes(v.Shape)
		}
	}
	request := llm.Measure(model, shapes, s.SharedKV)
	if model.Limit > 0 {
		c.context = &stats.Context{Tokens: request.Length, LimitTokens: model.Limit, LimitSource: model.LimitSource}
	}
	c.cannotRun = c.isPastLimit() && model.LimitInGraph
	c.contradiction = request.Contradiction
	return c
}

func (c contextCheck) isPastLimit() bool { return c.context != nil && c.context.PastLimit() }

// warn tells of lengths that contradict one another, or that pass the model's limit.
func (c contextCheck) warn(h *stats.Header) {
	if c.isPastLimit() {
		past := fmt.Sprintf("A context of %s tokens is past the model's limit of %s, set by %s.",
			bytesize.Commas(c.context.Tokens), bytesize.Commas(c.context.LimitTokens), c.context.LimitSource)
		if c.cannotRun {
			h.Reject(past + " No runtime can run this request.")
		} else {
			h.Warn(past + " The model was not made for so many.")
		}
	}
	if c.contradiction != "" {
		h.Warn("The sizes contradict one another: " + c.contradiction + ".")
	}
}
