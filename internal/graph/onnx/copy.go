package onnx

import (
	"bytes"
	"fmt"
	"io"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/sat"
)

// A rope is a message in pieces, most of which are parts of the source's file. Nothing is copied until it is written.
type rope struct {
	pieces [][]byte
	size   int64
}

func (r *rope) add(piece []byte) {
	r.pieces = append(r.pieces, piece)
	r.size += int64(len(piece))
}

func (r *rope) join(other rope) {
	r.pieces = append(r.pieces, other.pieces...)
	r.size += other.size
}

// nest adds a field that holds another message.
func (r *rope) nest(num protowire.Number, inner rope) {
	r.add(protowire.AppendVarint(protowire.AppendTag(nil, num, protowire.BytesType), uint64(inner.size)))
	r.join(inner)
}

// A Copy is a patched file that has not been written. It is valid as long as its source's data is.
type Copy struct {
	// DataBytes is the size of the data file, or 0 if the copy needs no new one.
	DataBytes int64

	source        *Source
	file, outline rope
	weights       map[string]*graph.Weight // by their names in the copy
	moved         []*graph.Value           // to the data file, in order
}

// TooLarge reports whether the file would pass protobuf's limit.
func (c *Copy) TooLarge() bool { return c.file.size > math.MaxInt32 }

// Read returns what [Read] will make of the copy once it is at a path. Its weights are still loaded from the source.
func (c *Copy) Read(path string) (*graph.Model, error) {
	m, err := Read(bytes.Join(c.outline.pieces, nil), path)
	if err != nil {
		return nil, err
	}
	for _, v := range m.Graph.Values() {
		if from := c.weights[v.Key]; from != nil && v.Weight != nil {
			v.Weight.Load = from.Load
		}
	}
	return m, nil
}

// Write writes the model. The original reads the source's file without keeping it in memory, as its mapping would.
func (c *Copy) Write(w io.Writer, original io.ReaderAt) error {
	for _, piece := range c.file.pieces {
		if err := c.source.write(w, piece, original); err != nil {
			return err
		}
	}
	return nil
}

// WriteData writes the data file.
func (c *Copy) WriteData(w io.Writer, original io.ReaderAt) error {
	var written int64
	for _, v := range c.moved {
		x, err := v.Load()
		if err != nil {
			return err
		}
		padding := make([]byte, sat.RoundUp(written, dataAlignment)-written)
		if _, err := w.Write(padding); err != nil {
			return err
		}
		if err := c.source.write(w, x.Data, original); err != nil {
			return err
		}
		written += int64(len(padding) + len(x.Data))
	}
	return nil
}

// write copies a piece, through the original if it is a large part of the file.
func (s *Source) write(w io.Writer, piece []byte, original io.ReaderAt) error {
	// A part of a slice ends its capacity where the whole does, which tells where it starts.
	start := cap(s.file) - cap(piece)
	if len(piece) < largeWeight || start < 0 || start >= len(s.file) || &s.file[start] != &piece[0] {
		_, err := w.Write(piece)
		return err
	}
	_, err := io.CopyN(w, io.NewSectionReader(original, int64(start), int64(len(piece))), int64(len(piece)))
	if err == io.EOF {
		return fmt.Errorf("%s was cut short while it was copied", s.path)
	}
	return err
}
