// Package load opens what users name as a model: a file, a folder, a bundle or a C array.
package load

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	built "github.com/memstat/memstat/graph"
	"github.com/memstat/memstat/internal/bundle"
	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/openvino"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/llm"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/sheet"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/trace"
)

// Model is an open model file, or a lifetime list. It is safe for concurrent use.
type Model struct {
	Path  string
	Entry string // as the caller named it
	File  *source.File
	Data  []byte // of the model itself, which may be a part of the file; read it only within [Use]

	Graph    *graph.Model    // nil for a lifetime list
	List     *lifetimes.List // nil for a model
	Language *llm.Model      // nil for any other kind of model

	// FileBytes is what the model takes to store: all of its files, or all the arrays in C source.
	FileBytes int64
	// InSource says that it is an array in C source, and DeclaredArena is the size that the source gives its arena, or 0.
	InSource      bool
	DeclaredArena int64

	dims  []string
	label string // see [Labelled]
	inner string // what is left of the entry to name within the file
}

// Format returns the kind of file.
func (m *Model) Format() graph.Format {
	if m.Graph == nil {
		return graph.Lifetimes
	}
	return m.Graph.Format
}

// Name returns the model's own name, or else the file's.
func (m *Model) Name() string {
	if m.Graph == nil {
		return m.stem()
	}
	return cmp.Or(m.Graph.Name, m.stem())
}

// Dims returns the names of the model's dimensions, in order of first use.
func (m *Model) Dims() []string { return slices.Clone(m.dims) }

// Use runs work that reads the model's file, and returns its result unless the file is closed or has changed.
func Use[T any](m *Model, work func() (T, error)) (T, error) {
	var result, none T
	err := m.File.Use(func() (err error) {
		result, err = work()
		return err
	})
	if err != nil {
		return none, err
	}
	return result, nil
}

type reader struct {
	sniff      func(data []byte) bool
	extensions []string
	read       func(m *Model, data []byte) error
}

// readers are in the order of how surely they know their own files.
var readers = []reader{
	{tflite.Sniff, []string{".tflite", ".lite"}, func(m *Model, data []byte) (err error) {
		m.Graph, err = tflite.ReadEntry(data, m.inner)
		return err
	}},
	{bundle.Sniff, []string{".task", ".zip"}, (*Model).readBundle},
	{executorch.Sniff, []string{".pte"}, func(m *Model, data []byte) (err error) {
		m.Graph, err = executorch.Read(data, m.inner, strings.TrimSuffix(m.Path, filepath.Ext(m.Path))+".ptd")
		return err
	}},
	{openvino.Sniff, []string{".xml"}, func(m *Model, data []byte) (err error) {
		m.Graph, err = openvino.Read(data, strings.TrimSuffix(m.Path, filepath.Ext(m.Path))+".bin")
		return err
	}},
	{onnx.Sniff, []string{".onnx"}, func(m *Model, data []byte) (err error) {
		m.Graph, err = onnx.Read(data, m.Path)
		return err
	}},
	{carray.Sniff, carray.Extensions, (*Model).readArrays},
	{lifetimes.Sniff, []string{".csv", ".tsv"}, func(m *Model, data []byte) (err error) {
		if sheet.HasMoreRows(data, lifetimes.MaxBuffers) { // which reading them would take seconds to find
			return fmt.Errorf("the list has more than %d buffers, which is the limit", lifetimes.MaxBuffers)
		}
		m.List, err = lifetimes.Read(bytes.NewReader(data))
		return err
	}},
}

// ErrNotModel is the error for a file of a kind that [Open] does not read.
var ErrNotModel = errors.New(
	"not an ONNX, OpenVINO IR, TFLite or ExecuTorch model, nor a CSV with the columns id,lower,upper,size")

var reading = trace.NewDomain("Reader_LT")

// Open reads a file, or a model in a folder. The entry, which may be empty, names one of several things there.
func Open(path, entry string) (*Model, error) {
	defer reading.BeginNamed("Open").End()
	m := &Model{Path: path, Entry: entry, inner: entry}
	var err error
	if info, _ := os.Stat(path); info != nil && info.IsDir() {
		m.Path, m.inner, err = findInFolder(path, entry)
		if err != nil {
			return nil, err
		}
	} else if entry != "" && strings.HasSuffix("/"+filepath.ToSlash(path), "/"+entry) {
		m.inner = "" // the entry is this very file, as a report on its folder names it
	}
	m.File, err = source.Open(m.Path)
	if err != nil {
		return nil, err
	}
	return m.load()
}

// Bytes is [Open] for a file's contents. The name stands for its path.
func Bytes(name string, data []byte) (*Model, error) {
	m := &Model{Path: name, File: &source.File{Data: data}}
	return m.load()
}

// Built returns the model of a graph that was built in code, as if it were an ONNX file.
func Built(g *built.Graph) (*Model, error) {
	if g == nil {
		return nil, errors.New("there is no graph")
	}
	data, err := onnx.Encode(g)
	if err != nil {
		return nil, err
	}
	m := &Model{File: &source.File{Data: data}, Data: data}
	m.Graph, err = onnx.Read(data, "")
	if err != nil {
		return nil, err
	}
	m.FileBytes = max(m.Graph.StoredBytes, int64(len(data)))
	m.findSizes()
	return m, nil
}

// load reads the model from its file, which it closes on failure.
func (m *Model) load() (*Model, error) {
	m.Data = m.File.Data
	m.FileBytes = int64(len(m.Data))
	if err := m.File.Use(m.read); err != nil {
		return nil, errors.Join(err, m.File.Close())
	}
	m.measureWeightFiles()
	return m, nil
}

func (m *Model) read() error {
	if err := source.Impostor(m.Data); err != nil {
		return err
	}
	at := slices.IndexFunc(readers, func(r reader) bool { return r.sniff(m.Data) })
	if at < 0 { // the reader that the name points to can say what is wrong
		extension := strings.ToLower(filepath.Ext(m.Path))
		at = slices.IndexFunc(readers, func(r reader) bool { return slices.Contains(r.extensions, extension) })
	}
	if at < 0 {
		return ErrNotModel
	}
	if err := readers[at].read(m, m.Data); err != nil {
		return err
	}
	if format := m.Format(); m.inner != "" && format != graph.TFLite && format != graph.PTE {
		return fmt.Errorf("there is no entry %q: %s holds just one graph", m.inner, filepath.Base(m.Path))
	}
	m.findSizes()
	return nil
}

// measureWeightFiles adds the other files to the model's size. For those that are missing it counts the weights in them.
func (m *Model) measureWeightFiles() {
	if m.Graph == nil || len(m.Graph.Files) == 0 {
		return
	}
	present := m.File.Watch(m.Graph.Files)
	m.FileBytes = sat.Sum(m.FileBytes, max(present, graph.ExternalBytes(m.Graph.Graph.Values())))
}

// findSizes finds the dimensions, and their roles in a language model.
func (m *Model) findSizes() {
	if m.Graph == nil {
		return
	}
	m.dims = ops.DimNames(m.Graph.Graph)
	var err error
	m.Language, err = llm.Find(m.Graph.Graph, m.Path)
	if err != nil {
		note := fmt.Sprintf("The model may have a limit on its context that is not checked: %v.", err)
		m.Graph.Notes = append(m.Graph.Notes, note)
	}
	if m.Language != nil && m.Language.Reserved > 0 && m.Graph.Format == graph.ONNX {
		m.Graph.RuntimeOptions = map[string]string{"max_length": strconv.FormatInt(m.Language.Reserved, 10)}
	}
}

// Extensions returns those of the files that hold models.
func Extensions() (extensions []string) {
	for _, r := range readers[:len(readers)-1] { // the last reads lists
		extensions = append(extensions, r.extensions...)
	}
	return extensions
}

// largeNodes is the size of model above which memstat's own memory matters more than its time.
const largeNodes = 20_000

// IsLarge reports whether the model should be compiled only once at a time.
func (m *Model) IsLarge() bool { return m.Graph != nil && m.Graph.SourceNodes > largeNodes }
