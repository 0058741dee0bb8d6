package memstat

import (
	"errors"

	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// Passes compiles the model again, and returns what each pass did to its nodes and to its peak.
func (c *Compiled) Passes() (*stats.Passes, error) {
	if c.model.graph == nil {
		return nil, errors.New("a lifetime list has no graph for passes to change; give a model")
	}
	how := c.how
	how.Sizes.Dims, how.MeasurePasses = c.dims, true
	program, err := target.Compile(c.model.graph, how)
	if err != nil {
		return nil, err
	}
	if program.Passes == nil {
		return nil, errors.New("the " + how.Target.Name + " target has no passes; use the openvino target")
	}
	return report.Passes(c.header(), program)
}
