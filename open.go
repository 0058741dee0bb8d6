package memstat

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	built "github.com/memstat/memstat/graph"
	"github.com/memstat/memstat/internal/bundle"
	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/openvino"
	"github.com/memstat/memstat/internal/graph/tflite"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/memplan/lifetimes"
	"github.com/memstat/memstat/trace"
)

type reader struct {
	sniff      func(data []byte) bool
	extensions []string
	read       func(m *Model, data []byte) error
}

// readers are in the order of how surely they know their own files.
var readers = []reader{
	{tflite.Sniff, []string{".tflite", ".lite"}, func(m *Model, data []byte) (err error) {
		m.graph, err = tflite.ReadEntry(data, m.inner)
		return err
	}},
	{bundle.Sniff, []string{".task", ".zip"}, (*Model).readBundle},
	{executorch.Sniff, []string{".pte"}, func(m *Model, data []byte) (err error) {
		m.graph, err = executorch.Read(data, m.inner, strings.TrimSuffix(m.path, filepath.Ext(m.path))+".ptd")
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
var ErrNotModel = errors.New(
	"not an ONNX, OpenVINO IR, TFLite or ExecuTorch model, nor a CSV with the columns id,lower,upper,size")

var reading = trace.NewDomain("Reader_LT")

// Open reads a file, or the one model in a folder, and tells its format by its contents.
// Weights are mapped, not read. Errors here and in other methods do not repeat the path.
func Open(path string) (*Model, error) { return OpenEntry(path, "") }

// OpenEntry is [Open] for one of several things in a file or a folder: a TFLite signature, an
// ExecuTorch method, or a model. With no entry it takes the obvious one, or else lists them.
func OpenEntry(path, entry string) (*Model, error) {
	defer reading.BeginNamed("Open").End()
	m := &Model{path: path, entry: entry, inner: entry}
	var err error
	if info, _ := os.Stat(path); info != nil && info.IsDir() {
		m.path, m.inner, err = findInFolder(path, entry)
		if err != nil {
			return nil, err
		}
	} else if entry != "" && strings.HasSuffix("/"+filepath.ToSlash(path), "/"+entry) {
		m.inner = "" // the entry is this very file, as a report on its folder names it
	}
	m.file, err = source.Open(m.path)
	if err != nil {
		return nil, err
	}
	return m.load()
}

// OpenBytes is [Open] for a file's contents, which must not change until the model is closed.
// The name stands for its path: reports show it, and any files of weights are looked for beside it.
func OpenBytes(name string, data []byte) (*Model, error) {
	m := &Model{path: name, file: &source.File{Data: data}}
	return m.load()
}

// FromGraph returns the model of a graph that was built in code. It is treated as an ONNX file.
func FromGraph(g *built.Graph) (*Model, error) {
	if g == nil {
		return nil, errors.New("there is no graph")
	}
	data, err := onnx.Encode(g)
	if err != nil {
		return nil, err
	}
	m := &Model{file: &source.File{Data: data}, data: &data}
	m.graph, err = onnx.Read(data, "")
	if err != nil {
		return nil, err
	}
	m.bytes = max(m.graph.StoredBytes, int64(len(data)))
	m.findLanguage()
	return m, nil
}

// load reads the model from its file, which it closes on failure.
func (m *Model) load() (*Model, error) {
	m.data = new(m.file.Data)
	if err := m.file.Use(m.read); err != nil {
		return nil, errors.Join(err, m.file.Close())
	}
	m.measureFiles()
	return m, nil
}

func (m *Model) read() error {
	if err := source.Impostor(*m.data); err != nil {
		return err
	}
	at := slices.IndexFunc(readers, func(r reader) bool { return r.sniff(*m.data) })
	if at < 0 { // the reader that the name points to can say what is wrong
		extension := strings.ToLower(filepath.Ext(m.path))
		at = slices.IndexFunc(readers, func(r reader) bool { return slices.Contains(r.extensions, extension) })
	}
	if at < 0 {
		return ErrNotModel
	}
	if err := readers[at].read(m, *m.data); err != nil {
		return err
	}
	if format := m.format(); m.inner != "" && format != graph.TFLite && format != graph.PTE {
		return fmt.Errorf("there is no entry %q: %s holds just one graph", m.inner, filepath.Base(m.path))
	}
	m.findLanguage()
	return nil
}
