// Package tflite reads TensorFlow Lite (LiteRT) models, and writes memory plans into them.
package tflite

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/trace"
)

var stages = trace.NewDomain("Reader_LT")

var le = binary.LittleEndian

func newFile(data []byte) *flat.File { return flat.NewFile("TFLite", data) }

// Sniff reports whether data starts as a TFLite file does.
func Sniff(data []byte) bool { return len(data) >= 8 && string(data[4:8]) == identifier }

// Read translates a TFLite file, as it runs from subgraph 0. The model's weights refer to data.
func Read(data []byte) (*graph.Model, error) { return ReadEntry(data, "") }

// ReadEntry is [Read] for the signature with the given name, if one is given.
func ReadEntry(data []byte, entry string) (*graph.Model, error) {
	defer stages.BeginNamed("tflite", "::read").End()
	if !Sniff(data) {
		return nil, errors.New("not a TFLite file, or a truncated one: it lacks the identifier " + identifier)
	}
	r := &reader{File: newFile(data), counted: map[*graph.Weight]bool{}}
	r.read(r.Root(), entry)
	if r.Err != nil {
		return nil, r.Err
	}
	return &r.model, nil
}

type reader struct {
	*flat.File
	model     graph.Model
	codes     []opcode
	buffers   []*graph.Weight // nil where a buffer is empty
	external  map[int64]*graph.Weight
	counted   map[*graph.Weight]bool
	subgraphs []flat.Table
	uses      []int // of each subgraph
	calling   []int // the subgraphs that are being read, outermost first
	variables []*graph.Value
	nodes     int
	guessed   *graph.Value // the first output with a free dimension and no rule to settle it
}

func (r *reader) read(root flat.Table, entry string) {
	r.codes = opcodes(root.Tables(modelOperatorCodes))
	r.readBuffers(root)
	r.subgraphs = root.Tables(modelSubgraphs)
	r.uses = make([]int, len(r.subgraphs))
	root.Bytes(modelDescription) // so that a file cut short in it is noticed
	if len(r.subgraphs) == 0 {
		r.Failf("the TFLite file has no subgraph; export the model again")
		return
	}
	signatures := readSignatures(root)
	first := r.chooseSubgraph(signatures, entry)
	g := r.subgraph(first)
	m := &r.model
	m.Format, m.Graph, m.SourceNodes = graph.TFLite, &g, len(g.Nodes)
	m.EntrySubgraph = int(first)
	m.IRVersion = root.Int(modelVersion)
	r.listUncalled(signatures, entry != "")
	g.Others = append(g.Others, r.variables...)
	r.readPlan(root)
	r.noteShapes()
	if m.AttributeBytes > 0 {
		m.StoredBytes += m.AttributeBytes
		r.notef("The weights include %s in the options of custom operators.", bytesize.Full(m.AttributeBytes))
	}
}

func (r *reader) notef(format string, args ...any) {
	r.model.Notes = append(r.model.Notes, fmt.Sprintf(format, args...))
}

// noteShapes names the tensors whose stored shapes are only defaults.
func (r *reader) noteShapes() {
	for _, v := range r.model.Graph.Inputs {
		if isFree(v) {
			r.notef("Input %q has free dimensions; it keeps the file's stored shape unless it is given another.",
				v.Name)
		}
	}
	if v := r.guessed; v != nil {
		r.notef("There is no shape rule for %s, so its output %q keeps the stored shape, though a dimension is free. "+
			"Give it a shape if it can be larger.", v.Producer.Type, v.Name)
	}
}

var errExternal = errors.New("its data is in an external file, which is not read")

func (r *reader) readBuffers(root flat.Table) {
	for _, b := range root.Tables(modelBuffers) {
		var w *graph.Weight
		if data := contents(b); len(data) > 0 {
			w = &graph.Weight{
				Bytes:    int64(len(data)),
				Load:     func() ([]byte, error) { return data, nil },
				External: b.Count(bufferData, 1) == 0,
			}
		}
		r.buffers = append(r.buffers, w)
	}
	r.external = map[int64]*graph.Weight{}
	for _, b := range root.Tables(modelExternalBuffers) {
		const largest = 1 << 40 // which keeps their sum in range
		if size := b.Long(externalLength); size < 0 || size > largest {
			r.Failf("an external buffer claims to hold %d bytes; export the model again", uint64(size))
		}
		r.external[b.Int(externalID)] = &graph.Weight{
			Bytes:    b.Long(externalLength),
			Load:     func() ([]byte, error) { return nil, errExternal },
			External: true,
		}
	}
}

// contents returns a buffer's data. A file over 2 GB keeps it after the flatbuffer.
func contents(buffer flat.Table) []byte {
	if offset := buffer.Long(bufferOffset); uint64(offset) > 1 {
		return buffer.At(offset, buffer.Long(bufferSize))
	}
	return buffer.Bytes(bufferData)
}

// listUncalled adds the tensors of the subgraphs that the entry never reaches, such as other signatures.
func (r *reader) listUncalled(signatures []signature, entryNamed bool) {
	m := &r.model
	// list returns nil for a subgraph that has been read, or that the file does not have.
	list := func(i int64) *graph.Graph {
		if i < 0 || i >= int64(len(r.uses)) || r.uses[i] > 0 || r.Err != nil {
			return nil
		}
		g := r.subgraph(i)
		m.Uncalled = append(m.Uncalled, &g)
		for _, v := range g.Values() {
			if v.Kind != graph.State && graph.Original(v.Key) == v.Key {
				m.Graph.Others = append(m.Graph.Others, v)
			}
		}
		return &g
	}
	// Signatures go first, so that their bodies are not listed apart from them.
	for _, s := range signatures {
		if g := list(s.subgraph); g != nil && !entryNamed {
			m.OtherEntries = append(m.OtherEntries, graph.Entry{Name: s.name, Graph: g})
		}
	}
	for i := range r.subgraphs {
		list(int64(i))
	}
	if len(m.Uncalled) > 0 {
		r.notef("The figures are for running subgraph %d. The tensors of %d other subgraphs, which it does not call, "+
			"are only listed.", m.EntrySubgraph, len(m.Uncalled))
	}
}

// readPlan reads the offline plan and its record. As in the runtime, the last one counts.
func (r *reader) readPlan(root flat.Table) {
	for _, entry := range root.Tables(modelMetadata) {
		name := entry.Text(metadataName)
		if name != planName && name != recordName {
			continue
		}
		var data []byte
		if w := pick(r, r.buffers, entry.Int(metadataBuffer), "the offline plan", "buffer"); w != nil {
			data, _ = w.Load() // it is in this file
		}
		if name == planName {
			r.readOffsets(data)
		} else if len(data) > longestRecord || json.Unmarshal(data, &r.model.Record) != nil {
			r.Failf("the %s metadata is damaged; plan the original model again", recordName)
		}
	}
}

// readOffsets reads a plan's header, and then an offset for each tensor of each subgraph.
func (r *reader) readOffsets(words []byte) {
	const remedy = "; plan the original model again"
	var tensors int64
	for _, s := range r.subgraphs {
		tensors += s.Count(subgraphTensors, 4)
	}
	r.Spend(32 * tensors)
	isWhole := int64(len(words)) >= 4*(planHeader+tensors) && int64(le.Uint32(words[8:])) == tensors
	if r.Err != nil || !isWhole {
		r.Failf("the %s metadata does not have one offset for each of the model's %d tensors, as when a tool such as "+
			"Vela rewrites a model after it was planned; run that tool on the original model, and plan last",
			planName, tensors)
		return
	}
	r.model.Offsets = map[string]int64{}
	words = words[4*planHeader:]
	for i, s := range r.subgraphs {
		for j := range s.Count(subgraphTensors, 4) {
			offset := int64(int32(le.Uint32(words)))
			words = words[4:]
			if offset >= 0 {
				r.model.Offsets[key(int64(i), j)] = offset
			} else if offset != unplanned {
				r.Failf("the %s metadata gives tensor %s the offset %d"+remedy, planName, key(int64(i), j), offset)
			}
		}
	}
}

// pick returns list[i], and fails if there is none.
func pick[T any](r *reader, list []T, i int64, who any, what string) (element T) {
	if i < 0 || i >= int64(len(list)) {
		r.Failf("%v refers to %s %d, but there are only %d; export the model again", who, what, i, len(list))
		return element
	}
	return list[i]
}
