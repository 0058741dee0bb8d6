package memstat

import (
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/stats"
)

// A LanguageModel says what the sizes of a model's inputs and state stand for. Each of its Inputs has a Name and Axes,
// and each axis a Role: "batch", "tokens" for the new ones, "past", "total", or "" for anything else. Limit is the
// longest context that it takes, or 0 if it states none, and LimitSource says where that was found.
type LanguageModel = llm.Model

// Language returns nil unless the model has an input of tokens or an attention cache. The result must not be changed.
func (m *Model) Language() *LanguageModel { return m.language }

// findLanguage runs once the file has been read.
func (m *Model) findLanguage() {
	if m.graph == nil {
		return
	}
	var err error
	m.language, err = llm.Find(m.graph.Graph, m.path)
	if err != nil {
		note := fmt.Sprintf("The model may have a limit on its context that is not checked: %v.", err)
		m.graph.Notes = append(m.graph.Notes, note)
	}
}

// checkContext warns of lengths that contradict one another, or that pass the model's limit.
func (c *Compiled) checkContext(s *sized, r *stats.Report) {
	model := c.model.language
	if model == nil {
		return
	}
	shapes := map[string][]int64{}
	for _, v := range s.program.Values {
		if v.Kind == graph.Input || v.Kind == graph.State {
			shapes[v.Name] = s.binding.Sizes(v.Shape)
		}
	}
	request := llm.Measure(model, shapes, c.options.SharedKV)
	if model.Limit > 0 {
		r.Context = &stats.Context{Tokens: request.Length, LimitTokens: model.Limit, LimitSource: model.LimitSource}
	}
	if r.Context != nil && r.Context.PastLimit() {
		outcome := "The model was not made for so many."
		if model.LimitInGraph {
			outcome = "No runtime can run this request."
			r.Loads = new(false)
		}
		r.Warn(fmt.Sprintf("A context of %s tokens is past the model's limit of %s, set by %s. %s",
			bytesize.Commas(request.Length), bytesize.Commas(model.Limit), model.LimitSource, outcome))
	}
	if request.Contradiction != "" {
		r.Warn("The sizes contradict one another: " + request.Contradiction + ".")
	}
}
