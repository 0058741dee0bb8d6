package tflm

import (
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// isLibraryKnown reports whether the user named the firmware's kernel library, or the file recorded it.
func (p *interpreter) isLibraryKnown() bool {
	return p.Given[kernelsSetting] != "" || recordedKernels(p.Model) != ""
}

// open returns the libraries that the firmware may have: the known one, or else each that can run the model.
// The first is p's own.
func (p *interpreter) open() []*library {
	if p.isLibraryKnown() || p.able == nil {
		return []*library{p.build.library}
	}
	return p.able
}

// ableLibraries returns the libraries that can run the model, or nil where that is not asked.
func (p *interpreter) ableLibraries() []*library {
	if p.isLibraryKnown() || p.Rejected != "" || p.Model.Format != graph.TFLite {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(libraries), func(l *library) bool { return p.refusal(l) != "" })
}

// under returns the same model, with the same offline plan, in firmware that has another library.
// The requests for tensors keep their indices, and that library's scratch follows them.
func (p *interpreter) under(l *library) *interpreter {
	if l == p.build.library {
		return p
	}
	other := *p
	other.Program = new(*p.Program)
	other.Lowered = &other
	other.build.library, other.others = l, nil
	tensors := p.requests
	if first := slices.IndexFunc(tensors, func(r target.Region) bool { return r.Members == nil }); first >= 0 {
		tensors = tensors[:first]
	}
	scratch, aborting := other.build.scratchRequests(p.Graph)
	other.requests, other.aborting = slices.Concat(tensors, scratch), aborting
	other.Regions = other.requests
	other.estimateTail()
	return &other
}

// allowForOthers raises the limit to the largest arena that any open library needs, and lists each one's.
func (p *interpreter) allowForOthers(usage *target.Usage, b dim.Binding, head int64) error {
	own := p.arenaToDeclare(b, head)
	names, arenas := []string{p.build.library.name}, []int64{own}
	for _, other := range p.others {
		plan, err := p.greedy.place(other.Packable(other.requests, b))
		if err != nil {
			return err
		}
		names = append(names, other.build.library.name)
		arenas = append(arenas, other.arenaToDeclare(b, plan.Size))
	}
	largest := slices.Max(arenas)
	usage.Extras = append(usage.Extras, stats.Figure{Name: usage.LimitName, Bytes: largest, Accuracy: stats.Estimate})
	if len(p.others) == 0 {
		return nil
	}

	const narrow = "--set " + kernelsSetting + "=NAME"
	if largest > own {
		usage.Allowances = append(usage.Allowances, process.Allowance{
			Name: "any kernel library", Bytes: largest - own, Per: process.PerStream, Narrow: narrow,
		})
	}
	var each []string
	for i, name := range names {
		usage.Extras = append(usage.Extras, stats.Figure{Name: arenaWith + name, Bytes: arenas[i], Accuracy: stats.Estimate})
		each = append(each, name+" "+bytesize.Commas(arenas[i]))
	}
	usage.Notes = append(usage.Notes, fmt.Sprintf("With %s, the bytes to declare are: %s.", narrow, strings.Join(each, "; ")))
	return nil
}

// arenaWith starts the name of the arena to declare for one library.
const arenaWith = "arena with kernels="
