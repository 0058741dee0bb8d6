// Package memstat tells, from a model file alone, how much RAM a neural network takes on its runtime, and why.
//
// [Open] reads an ONNX, OpenVINO IR, TFLite or ExecuTorch model, or a list of lifetimes. [Model.Report], [Model.Tune],
// [Model.Fit], [Model.Sweep] and [Diff] each answer one question, with a result that package dump prints.
// [Model.CompileContext] gives a model that can be resized, planned and run.
// A runtime that wants to allocate through the managers needs only package memplan.
package memstat

import (
	"errors"
	"slices"

	"github.com/memstat/memstat/graph"
	"github.com/memstat/memstat/internal/config"
	"github.com/memstat/memstat/internal/load"
	"github.com/memstat/memstat/internal/shell"
)

// Model is an open model file. It is safe for concurrent use.
type Model struct{ loaded *load.Model }

// ErrNotModel is the error for a file of a kind that [Open] does not read.
var ErrNotModel = load.ErrNotModel

// Open reads a file, or the one model in a folder, and tells its format by its contents.
// Weights are mapped, not read. Errors here and in the model's methods do not repeat the path.
func Open(path string) (*Model, error) { return OpenEntry(path, "") }

// OpenEntry is [Open] for one of several things in a file or a folder: a TFLite signature, an
// ExecuTorch method, or a model. With no entry it takes the obvious one, or else lists them.
func OpenEntry(path, entry string) (*Model, error) { return opened(load.Open(path, entry)) }

// OpenBytes is [Open] for a file's contents, which must not change until the model is closed.
// The name stands for its path: reports show it, and any files of weights are looked for beside it.
func OpenBytes(name string, data []byte) (*Model, error) { return opened(load.Bytes(name, data)) }

// FromGraph returns the model of a graph that was built in code. It is treated as an ONNX file.
func FromGraph(g *graph.Graph) (*Model, error) { return opened(load.Built(g)) }

func opened(loaded *load.Model, err error) (*Model, error) {
	if pipeline, ok := errors.AsType[*load.PipelineError](err); ok {
		hint := "these serve a request together, in one process: memstat " + shell.Join(pipeline.Files)
		return nil, &Error{Kind: KindInput, Err: err, Hint: hint}
	}
	if err != nil {
		return nil, err
	}
	return &Model{loaded}, nil
}

// Close releases the file, once any call that is using it has returned. Models that were compiled
// from it can still report, but whatever needs the file gives an error. A second call does nothing.
func (m *Model) Close() error { return m.loaded.File.Close() }

// Files returns the path of the model, and those of the files that hold its weights and its configuration.
// The weights may be missing.
func (m *Model) Files() []string {
	files := []string{m.loaded.Path}
	if g := m.loaded.Graph; g != nil {
		files = slices.Concat(files, g.Files)
	}
	return slices.Concat(files, config.Paths(m.loaded.Path))
}

// Dims returns the names of the model's dimensions, in order of first use.
func (m *Model) Dims() []string { return m.loaded.Dims() }

// Name returns the model's own name, or else the file's.
func (m *Model) Name() string { return m.loaded.Name() }

// Format returns the kind of file, as reports name it: "onnx" or "tflite", for instance.
func (m *Model) Format() string { return string(m.loaded.Format()) }
