package load

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/source"
)

// ReadCopy reads a rewritten copy of the model as if it lay in the model's place, and with the same entry.
func (m *Model) ReadCopy(data []byte) (*graph.Model, error) {
	copied := &Model{Path: m.Path, File: &source.File{Data: data}, Data: data, inner: m.inner}
	err := copied.read()
	return copied.Graph, err
}
