package tflm

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/target"
)

// isLibraryKnown reports whether the user named the firmware's kernel library, or the file recorded it.
func (p *interpreter) isLibraryKnown() bool {
	return p.Given[kernelsSetting] != "" || recordedKernels(p.Model) != ""
}

// open returns the libraries that the firmware may have: the known one, or else each that can run the model.
// The first is p's own.
func (p *interpreter) open() []*library {
	if p.isLibraryKnown() || p.Rejected != "" || p.Model.Format != graph.TFLite {
		return []*library{p.build.library}
	}
	return slices.DeleteFunc(slices.Clone(libraries), func(l *library) bool {
		return build{p.build.pointer, l}.rejection(p.Model) != ""
	})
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
	other.build.library = l
	other.requests = slices.DeleteFunc(slices.Clone(p.requests), func(r target.Region) bool { return r.Members == nil })
	other.requests = append(other.requests, other.build.scratchRequests(p.Graph)...)
	other.Regions = other.requests
	other.estimateTail()
	return &other
}
