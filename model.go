// Package memstat tells, from a model file alone, how much memory a neural network needs and why.
//
// [Open] reads an ONNX, OpenVINO IR, TFLite or ExecuTorch model, or a list of lifetimes.
// [Model.Compile] plans it as a runtime would, and [Compiled.Report] gives the figures, which
// package dump prints. A runtime that wants to allocate through the managers needs only package memplan.
package memstat

import (
	"bytes"
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/bundle"
	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/openvino"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/stats"
	"github.com/memstat/memstat/trace"
)

// Model is an open model file. It is safe for concurrent use.
type Model struct {
	path  string
	entry string // as the caller named it
	file  *source.File
	data  []byte          // of the model itself, which may be a part of the file
	bytes int64           // of all its files
	graph *graph.Model    // nil for a lifetime list
	list  *lifetimes.List // nil for a model
}

type reader struct {
	sniff      func(data []byte) bool
	extensions []string
	read       func(m *Model, data []byte) error
}

// readers are in the order of how surely they know their own files.
var readers = []reader{
	{tflite.Sniff, []string{".tflite", ".lite"}, func(m *Model, data []byte) (err error) {
		m.graph, err = tflite.ReadEntry(data, m.entry)
		return err
	}},
	{bundle.Sniff, []string{".task", ".zip"}, (*Model).readBundle},
	{executorch.Sniff, []string{".pte"}, func(m *Model, data []byte) (err error) {
		m.graph, err = executorch.Read(data, m.entry, strings.TrimSuffix(m.path, filepath.Ext(m.path))+".ptd")
		return err
	}},
	{openvino.Sniff, []string{".xml"}, func(m *Model, data []byte) (err error) {
		m.graph, err = openvino.Read(data, strings.TrimSuffix(m.path, filepath.Ext(m.path))+".bin")
		return err
	}},
	{onnx.Sniff, []string{".onnx"}, func(m *Model, data []byte) (err error) {
		m.graph, err = onnx.Read(data, m.path)
		return err
	}},
	{carray.Sniff, carray.Extensions, (*Model).readArrays},
	{lifetimes.Sniff, []string{".csv", ".tsv"}, func(m *Model, data []byte) (err error) {
		m.list, err = lifetimes.Read(bytes.NewReader(data))
		return err
	}},
}

// ErrNotModel is the error for a file of a kind that [Open] does not read.
var ErrNotModel = errors.New("not an ONNX, OpenVINO IR, TFLite or ExecuTorch model, " +
	"nor a CSV with the columns id,lower,upper,size")

var reading = trace.NewDomain("Reader_LT")

// Open reads a file, and tells its format by its contents. Weights are mapped, not read.
// Errors here and in other methods do not repeat the path.
func Open(path string) (*Model, error) { return OpenEntry(path, "") }

// OpenEntry is [Open] for one of several things in a file or a folder: a TFLite signature, an
// ExecuTorch method, or a model. With no entry it takes the obvious one, or else lists them.
func OpenEntry(path, entry string) (*Model, error) {
	defer reading.BeginNamed("Open").End()
	file, err := source.Open(path)
	if err != nil {
		return nil, err
	}
	m := &Model{path: path, entry: entry, file: file, data: file.Data}
	if err := m.read(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	m.bytes = m.fileBytes()
	return m, nil
}

func (m *Model) read() error {
	data := m.data
	if err := source.Impostor(data); err != nil {
		return err
	}
	at := slices.IndexFunc(readers, func(r reader) bool { return r.sniff(data) })
	if at < 0 { // the reader that the name points to can say what is wrong
		at = slices.IndexFunc(readers, func(r reader) bool { return slices.Contains(r.extensions, strings.ToLower(filepath.Ext(m.path))) })
	}
	if at < 0 {
		return ErrNotModel
	}
	return readers[at].read(m, data)
}

// Close releases the file. Close the models that were compiled from it first.
func (m *Model) Close() error { return m.file.Close() }

// Files returns the path of the model, and of any files that hold its weights. Those may be missing.
func (m *Model) Files() []string {
	if m.graph == nil {
		return []string{m.path}
	}
	return slices.Concat([]string{m.path}, m.graph.Files)
}

// Dims returns the names of the model's dimensions, in order of first use.
func (m *Model) Dims() []string {
	if m.graph == nil {
		return nil
	}
	return ops.DimNames(m.graph.Graph)
}

// Name returns the model's own name, or else the file's.
func (m *Model) Name() string {
	stem := strings.TrimSuffix(filepath.Base(m.path), filepath.Ext(m.path))
	if m.graph == nil {
		return stem
	}
	return cmp.Or(m.graph.Name, stem)
}

// Format returns the kind of file, as reports name it: "onnx" or "tflite", for instance.
func (m *Model) Format() string { return string(m.format()) }

func (m *Model) header() stats.Header {
	return stats.Header{Model: m.Name(), File: m.path, Format: string(m.format()), Dims: map[string]int64{}}
}

// fileBytes returns the size of the model's files together. For those that are missing it counts the weights in them.
func (m *Model) fileBytes() int64 {
	if m.graph == nil || len(m.graph.Files) == 0 {
		return int64(len(m.data))
	}
	var present, stated int64
	for _, path := range m.graph.Files {
		if info, err := os.Stat(path); err == nil {
			present += info.Size()
		}
	}
	counted := map[*graph.Weight]bool{nil: true}
	for _, v := range m.graph.Graph.Values() {
		if !counted[v.Weight] && v.Weight.External {
			counted[v.Weight] = true
			stated = target.Sum(stated, v.Weight.Bytes)
		}
	}
	return target.Sum(int64(len(m.data)), max(present, stated))
}

func (m *Model) format() graph.Format {
	if m.graph == nil {
		return graph.Lifetimes
	}
	return m.graph.Format
}
