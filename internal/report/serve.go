package report

import (
	"context"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// Serve has p's runtime serve a request, and completes the request's report with what the process then holds.
func Serve(ctx context.Context, p *target.Program, request target.Request) (*target.Process, error) {
	process, err := p.Lowered.Serve(ctx, request)
	if err != nil {
		return nil, err
	}
	if process.RAM.LimitBytes == math.MaxInt64 {
		return nil, stats.ErrTooLarge
	}
	r := request.Report
	r.RAM = new(process.RAM)
	r.Loads = new(p.Rejected == "")
	r.Extras = process.Extras
	r.Notes = append(r.Notes, process.Notes...)
	for _, warning := range process.Warnings {
		r.Warn(warning)
	}
	r.Advice = slices.Concat(process.Advice, r.Advice)
	for _, stream := range r.Streams {
		if len(stream.Controls) > 0 {
			first := &stream.Controls[0]
			first.Managers = append(first.Managers, process.Records...)
		}
	}
	return &process, nil
}
