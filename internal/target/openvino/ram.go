package openvino

import (
	"context"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// What the plugin holds beyond its tensors, fitted to recorded processes.
const (
	libraryBytes = 42 << 20
	nodeBytes    = 60_000
	idleMiB      = 75
)

// Serve implements [target.Lowered].
func (c *compiled) Serve(_ context.Context, r target.Request) (target.Process, error) {
	var process target.Process
	originals := stats.Figure{Name: "originals of repacked weights", Accuracy: stats.Estimate}
	originals.Bytes = r.Binding.Range(c.originals).Hi
	if c.originals != dim.Zero {
		process.Extras = []stats.Figure{originals}
	}
	own := stats.Figure{Name: "runtime", Bytes: libraryBytes + nodeBytes*int64(c.CompiledNodes()), Accuracy: stats.Estimate}
	process.RAM = target.SumRAM(append(slices.Clip(r.Report.Parts), originals, own)...)
	process.RAM.LimitBytes = target.Sum(process.RAM.Bytes, process.RAM.Bytes/2)
	process.RAM.Note = fmt.Sprintf(target.HostNote, idleMiB)
	return process, nil
}
