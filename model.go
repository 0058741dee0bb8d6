// Package memstat tells, from a model file alone, how much RAM a neural network takes on its runtime, and why.
//
// [Open] reads an ONNX, OpenVINO IR, TFLite or ExecuTorch model, or a list of lifetimes.
// [Model.Compile] plans it as a runtime would, and [Compiled.Report] gives the figures, which
// package dump prints. A runtime that wants to allocate through the managers needs only package memplan.
package memstat

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/stats"
)

// Model is an open model file. It is safe for concurrent use.
type Model struct {
	path  string
	entry string // as the caller named it
	inner string // what is left of that to name within the file
	file  *source.File
	data  *[]byte         // of the model itself, which may be a part of the file; a pointer keeps Model comparable
	bytes int64           // of all its files
	graph *graph.Model    // nil for a lifetime list
	list  *lifetimes.List // nil for a model

	language *LanguageModel // nil for any other kind of model
}

// Close releases the file, once any call that is using it has returned. Models that were compiled
// from it can still report, but whatever needs the file gives an error. A second call does nothing.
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

// measureFiles finds the size of the model's files together. For those that are missing it counts the weights in them.
func (m *Model) measureFiles() {
	m.bytes = int64(len(*m.data))
	if m.graph == nil || len(m.graph.Files) == 0 {
		return
	}
	present := m.file.Watch(m.graph.Files)
	var stated int64
	counted := map[*graph.Weight]bool{nil: true}
	for _, v := range m.graph.Graph.Values() {
		if !counted[v.Weight] && v.Weight.External {
			counted[v.Weight] = true
			stated = sat.Sum(stated, v.Weight.Bytes)
		}
	}
	m.bytes = sat.Sum(m.bytes, max(present, stated))
}

// using runs work that reads the model's file, and returns its result unless the file is closed or has changed.
func using[T any](m *Model, work func() (T, error)) (T, error) {
	var result, none T
	err := m.file.Use(func() (err error) {
		result, err = work()
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

func (m *Model) format() graph.Format {
	if m.graph == nil {
		return graph.Lifetimes
	}
	return m.graph.Format
}
