package report

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"

	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/sizes"
	"github.com/memstat/memstat/internal/target"
)

// A Workload is what a real runtime must be given to do what a report on one model assumes.
type Workload struct {
	Target   string   `json:"target"`
	Path     string   `json:"path"`
	Contents []byte   `json:"contents,omitempty"` // the model, if it is only a part of that file
	Weights  []string `json:"weights,omitempty"`  // the other files that it needs
	Subgraph int      `json:"subgraph"`           // of a TFLite file

	Settings map[string]string `json:"settings"` // all of the target's
	// Changed has each setting that is not at its default, with the lines that ask the runtime for it.
	Changed map[string][]string `json:"changed"`

	Inputs  []WorkloadInput `json:"inputs"` // in the file's order, and then the state
	Outputs []string        `json:"outputs"`
	// Shapes has, for each size of request, the shape of each input. The first is the one that the RAM is for.
	Shapes [][][]int64 `json:"shapes"`
	// Order lists the requests, as indices in Shapes. It is empty if they all have the first size.
	Order []int `json:"order,omitempty"`
	Drawn bool  `json:"drawn,omitempty"` // they are random, and not those of a file
}

// maxMeasured is the most requests in a workload. A runtime would take hours over them.
const maxMeasured = 100_000

// Workload returns the requests of the scenario's log, or else so many that are drawn from its mix of sizes.
func (s *Scenario) Workload(ctx context.Context, requests int, rng *rand.Rand) (*Workload, error) {
	if s.Log != nil {
		requests = len(s.Log.Rows)
	}
	switch {
	case s.Model.Graph == nil:
		return nil, errors.New("a lifetime list cannot be run; give a model")
	case requests < 1 || requests > maxMeasured:
		return nil, fmt.Errorf("cannot measure %d requests; give 1 to %d", requests, maxMeasured)
	}
	w, err := s.describe()
	if err != nil {
		return nil, err
	}

	// Requests of one size share their entry.
	known, fed := map[string]int{}, s.fed()
	indexOf := func(at *Scenario) int {
		shapes := at.inputShapes(fed)
		key := fmt.Sprint(shapes)
		if _, seen := known[key]; !seen {
			known[key] = len(w.Shapes)
			w.Shapes = append(w.Shapes, shapes)
		}
		return known[key]
	}
	indexOf(s)
	if s.Log != nil {
		for _, row := range s.Log.Rows {
			at, err := s.Resize(ctx, s.Spec.At(s.Log.At(row)))
			if err != nil {
				return nil, fmt.Errorf("a request has %v: %w", sizes.Spec{}.At(s.Log.At(row)), err)
			}
			w.Order = append(w.Order, indexOf(at))
		}
	} else if dims := s.traffic().Dims; dims != nil {
		for range requests - 1 {
			w.Order = append(w.Order, indexOf(s.draw(ctx, dims, rng)))
		}
		// The largest comes late, when smaller ones have left their marks on the heap.
		w.Order = slices.Insert(w.Order, 2*len(w.Order)/3, 0)
		w.Drawn = true
	}
	return w, ctx.Err()
}

// describe returns a workload with no requests.
func (s *Scenario) describe() (*Workload, error) {
	m := s.Model
	w := &Workload{
		Target: s.Runtime.Name, Path: m.Path, Weights: m.Graph.Files, Subgraph: m.Graph.EntrySubgraph,
		Settings: map[string]string{}, Changed: map[string][]string{}, Inputs: s.describeInputs(),
	}
	for _, setting := range s.Runtime.Settings {
		value := s.Program.Settings[setting.Name]
		w.Settings[setting.Name] = value
		if value == setting.Default(m.Graph) {
			continue
		}
		w.Changed[setting.Name] = []string{}
		if at := slices.Index(setting.Values(), value); at >= 0 {
			w.Changed[setting.Name] = append(w.Changed[setting.Name], setting.Choices[at].How...)
		}
	}
	for _, v := range m.Graph.Graph.Outputs {
		w.Outputs = append(w.Outputs, v.Name)
	}
	return load.Use(m, func() (*Workload, error) {
		if m.InSource || len(m.Data) != len(m.File.Data) {
			w.Contents = slices.Clone(m.Data)
		}
		return w, nil
	})
}

// grains are what a drawn size is rounded up to a multiple of, in turn, until the model takes it.
var grains = []int64{1, 8, 32, 128}

// draw returns the scenario at random sizes that the model takes. It lowers one dimension at a time from the largest
// sizes, so that one which the model refuses does not cost the others theirs.
func (s *Scenario) draw(ctx context.Context, dims []target.Varying, rng *rand.Rand) *Scenario {
	drawn, values := s, map[string]int64{}
	for _, d := range dims {
		nth := rng.Int64N(d.Count())
		for _, grain := range grains {
			tried := maps.Clone(values)
			tried[d.Name] = min((nth/grain+1)*grain, d.Largest)
			if d.Values != nil {
				tried[d.Name] = d.Values[nth]
			}
			if at, err := s.Resize(ctx, s.specAt(tried)); err == nil && at.Program.Rejected == s.Program.Rejected {
				drawn, values = at, tried
				break
			}
		}
	}
	return drawn
}

// specAt returns the scenario's sizes with other values for some dimensions, or for tied axes.
func (s *Scenario) specAt(values map[string]int64) sizes.Spec {
	values = maps.Clone(values)
	groups, _ := s.tiedAxes()
	for _, names := range groups {
		if size, changed := values[names[0]]; changed {
			for _, name := range names {
				values[name] = size
			}
		}
	}
	spec := s.Spec.With(sizes.Spec{})
	for name, size := range values {
		if spec.Has(name) {
			spec.Set(name, sizes.Of(size))
		}
	}
	for i, shape := range spec.Shapes {
		spec.Shapes[i].Sizes = slices.Clone(shape.Sizes)
		for axis := range shape.Sizes {
			if size, changed := values[sizes.AxisName(shape.Tensor, axis)]; changed {
				spec.Shapes[i].Sizes[axis] = sizes.Of(size)
			}
		}
	}
	s.followTokens(&spec)
	return spec
}

// followTokens keeps a language model's total length at the past and the new tokens together, if it was given as that number.
func (s *Scenario) followTokens(spec *sizes.Spec) {
	if s.Model.Language == nil {
		return
	}
	named := map[llm.Role]string{}
	for _, input := range s.Model.Language.Inputs {
		for _, axis := range input.Axes {
			if spec.Has(axis.Dim) {
				named[axis.Role] = axis.Dim
			}
		}
	}
	past, tokens, total := named[llm.Past], named[llm.Tokens], named[llm.Total]
	given := s.point.Dims
	if past == "" || tokens == "" || total == "" || total == tokens || given[total] != given[past]+given[tokens] {
		return
	}
	if at, err := spec.Resolve(); err == nil && spec.Dim(past).IsFree() && spec.Dim(tokens).IsFree() {
		spec.Set(total, sizes.Of(at.Dims[past]+at.Dims[tokens]))
	}
}
