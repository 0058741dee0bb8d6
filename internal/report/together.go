package report

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/stats"
)

// Together returns the report of one process that holds every scenario's model. It has each one's own report too.
func Together(ctx context.Context, scenarios []*Scenario, reports []*stats.Report) (*stats.Report, error) {
	first := scenarios[0]
	all := &stats.Report{Models: reports, FileBytes: new(int64), InFlash: true}
	all.Streams, all.WeightsCache = []stats.Stream{}, []stats.Cache{}
	all.Options = new(first.Recorded)
	all.Settings, all.Dims = map[string]string{}, map[string]int64{}
	all.Planner = first.Planner

	ledger := process.Ledger{Base: first.Recorded.BaseBytes}
	stored := map[string]bool{} // a file that is loaded twice is stored once
	for i, s := range scenarios {
		served, err := cmp.Or(s.actual, s).serve(ctx)
		if err != nil {
			return nil, err
		}
		ledger.Post(i, served.usage.Bill, served.request.Streams)
		addModel(all, reports[i], s.Model.Label())
		if !stored[s.Model.Path] {
			stored[s.Model.Path] = true
			*all.FileBytes = sat.Sum(*all.FileBytes, s.Model.FileBytes)
		}
	}
	all.RAM = new(ledger.RAM())
	if all.RAM.LimitBytes == sat.Max || all.TotalBytes == sat.Max {
		return nil, stats.ErrTooLarge
	}
	all.Loads = new(all.Rejection == "")
	var err error
	all.FixedLimitBytes, err = limitIfFixed(ctx, scenarios, all.RAM)
	return all, err
}

// addModel adds one model's report to that of its process. What is the model's own gets its name in front.
func addModel(all, r *stats.Report, name string) {
	all.Model = strings.TrimPrefix(all.Model+" + "+name, " + ")
	all.Format = withWord(all.Format, r.Format)
	all.Target = withWord(all.Target, r.Target)
	all.TargetNamed = r.TargetNamed
	all.InFlash = all.InFlash && r.InFlash
	for dim, size := range r.Dims {
		all.Dims[name+":"+dim] = size
	}
	for _, shape := range r.Shapes {
		all.Shapes = append(all.Shapes, stats.Shape{Tensor: name + ":" + shape.Tensor, Sizes: shape.Sizes})
	}
	for setting, value := range r.Settings {
		if !slices.Contains(r.SettingsFromFile, setting) {
			all.Settings[setting] = value
		}
	}
	for _, note := range r.Notes {
		switch named := name + ": " + note; {
		case note == r.Rejection:
			all.Reject(named)
		case slices.Contains(r.Warnings, note):
			all.Warn(named)
		case !slices.Contains(all.Notes, named):
			all.Notes = append(all.Notes, named)
		}
	}

	all.TotalBytes = sat.Sum(all.TotalBytes, r.TotalBytes)
	all.TotalAccuracy = max(all.TotalAccuracy, r.TotalAccuracy)
	if all.Parts == nil {
		all.Parts = make([]stats.Figure, len(r.Parts))
	}
	for i, part := range r.Parts {
		sum := all.Parts[i]
		all.Parts[i] = stats.Figure{Name: part.Name, Bytes: sat.Sum(sum.Bytes, part.Bytes), Accuracy: max(sum.Accuracy, part.Accuracy)}
	}
}

// withWord adds a word to a list such as "onnx+openvino", unless it is there.
func withWord(list, word string) string {
	if slices.Contains(strings.Split(list, "+"), word) {
		return list
	}
	return strings.TrimPrefix(list+"+"+word, "+")
}
