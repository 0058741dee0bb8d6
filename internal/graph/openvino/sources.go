package openvino

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

func parameter(l *layer) {
	if l.has(0, 1) {
		v := l.describe("shape", "element_type")
		v.Name = cmp.Or(l.Name, v.Name)
		l.slot = len(l.net.Inputs)
		l.net.Inputs = append(l.net.Inputs, v)
	}
}

func result(l *layer) {
	if !l.has(1, 0) {
		return
	}
	v := l.Inputs[0]
	if name := tensorName(l.xml.attr("output_names")); name != "" && v.Producer != nil && v.Kind != graph.State {
		v.Name = name
	}
	l.slot = len(l.net.Outputs)
	l.net.Outputs = append(l.net.Outputs, v)
}

func readValue(l *layer) {
	if !l.has(0, 1) {
		return
	}
	v := l.describe("variable_shape", "variable_type")
	id := l.data.attr("variable_id")
	// A model made stateful joins an input's and an output's name into the id. Only some keep the first on the port.
	if !strings.Contains(id, v.Name) {
		v.Name = cmp.Or(id, v.Name)
	}
	v.Kind = graph.State
	l.reader.state = append(l.reader.state, v)
	l.set("variable", id)
}

func assign(l *layer) {
	for _, v := range l.Outputs {
		v.Kind = graph.Unused
	}
	l.set("variable", l.data.attr("variable_id"))
}

// span is a range of the weights file.
type span struct{ offset, size int64 }

func constant(l *layer) {
	s := span{l.number(l.data, "offset", -1), l.number(l.data, "size", -1)}
	if s.offset < 0 || s.size < 0 {
		l.failf("it lacks an offset and a size in the weights file")
	}
	if !l.has(0, 1) {
		return
	}
	r := l.reader
	if r.weights[s] == nil {
		path := r.bin
		r.weights[s] = l.weight(s.size, func() ([]byte, error) { return s.read(path) })
		r.weights[s].External = true
	}
	v := l.describe("shape", "element_type")
	v.Weight = r.weights[s]
	l.net.Others = append(l.net.Others, v)
}

// weight returns new stored data, and counts it.
func (l *layer) weight(size int64, load func() ([]byte, error)) *graph.Weight {
	if size >= math.MaxInt64-l.reader.StoredBytes {
		l.failf("the size of the weights overflows 64 bits")
	}
	l.reader.StoredBytes += size
	return &graph.Weight{Bytes: size, Load: load}
}

func (s span) read(path string) ([]byte, error) {
	if s.size == 0 {
		return []byte{}, nil
	}
	switch info, err := os.Stat(path); {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("%s: %w; put the weights beside the XML", path, fs.ErrNotExist)
	case err != nil:
		return nil, err
	case s.size > info.Size()-s.offset:
		const refusal = "the weights file %s is truncated or another model's: it has %d bytes, so not %d at offset %d"
		return nil, fmt.Errorf(refusal, path, info.Size(), s.size, s.offset)
	}
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	data := make([]byte, s.size)
	_, err = f.ReadAt(data, s.offset)
	return data, err
}
