package tflite

import (
	"encoding/json"
	"fmt"
	"math"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

// dataAlignment is what the schema asks of a buffer's data.
const dataAlignment = 16

// controlEdgesName is metadata that refers to operators by index. Without it
// the runtime keeps all operators with side effects in order, which is safe.
const controlEdgesName = "model_control_dependencies"

// recordName is metadata of our own, which the runtime ignores. It holds a [graph.PlanRecord] as JSON.
const (
	recordName    = "memstat_plan"
	longestRecord = 1024
)

// A Plan is what is added to a file.
type Plan struct {
	Offsets map[string]int64 // by tensor key; the runtime places the other tensors. With nil, the copy has no plan.
	Orders  map[int][]int    // for some subgraphs, the present indices of their operators in a new order
	Record  graph.PlanRecord
}

// AddTo returns a copy of a file that [Read] accepts, with this plan in place of any that it had.
//
// Only the root table is built anew. It points into the old file, which follows it
// whole, so everything is kept, whether or not this package knows what it means.
func (p Plan) AddTo(data []byte) ([]byte, error) {
	old := newFile(data)
	root := old.Root()
	for slot := modelSlots; slot < root.Slots(); slot++ {
		if root.Field(slot) != 0 {
			return nil, fmt.Errorf("the model has a field (%d) that is newer than this memstat, and would be lost", slot)
		}
	}
	words := planWords(root, p.Offsets)
	const newTables = 1024 // more than the root and the new metadata take
	references := root.Count(modelBuffers, 4) + root.Count(modelMetadata, 4)
	size := int64(len(data)+len(words)) + 4*references + newTables
	if size > math.MaxInt32 {
		old.Failf("a plan cannot be added to a file of 2 GB or more")
	}
	if old.Err != nil {
		return nil, old.Err
	}
	w := writer{Builder: flatbuffers.NewBuilder(int(size))}
	w.start = w.aligned(data) - 4
	w.FinishWithFileIdentifier(w.model(root, words, p), []byte(identifier))
	out := w.FinishedBytes()
	shift := len(out) - int(w.start)
	out = out[:shift+len(data)] // an archive of label files may be appended, and is found from the end

	moveOutside(root, out[shift:], uint64(shift))
	moveArchive(out[shift:], uint64(shift))
	for i, subgraph := range root.Tables(modelSubgraphs) {
		permute(subgraph, out[shift:], p.Orders[i])
	}
	return out, old.Err
}

func planWords(root flat.Table, offsets map[string]int64) []byte {
	words := make([]byte, 4*planHeader)
	for i, subgraph := range root.Tables(modelSubgraphs) {
		for j := range subgraph.Count(subgraphTensors, 4) {
			offset, planned := offsets[key(int64(i), j)]
			if !planned {
				offset = unplanned
			} else if offset > math.MaxInt32 {
				root.Failf("tensor %s would lie at offset %d, but an offline plan ends at 2 GB", key(int64(i), j), offset)
			}
			words = le.AppendUint32(words, uint32(offset))
		}
	}
	le.PutUint32(words, 1) // the version
	le.PutUint32(words[4:], uint32(root.Count(modelSubgraphs, 4)))
	le.PutUint32(words[8:], uint32(len(words)/4-planHeader))
	return words
}

type ref = flatbuffers.UOffsetT

type writer struct {
	*flatbuffers.Builder
	start ref // of the old file
}

// kept refers to a position in the old file.
func (w writer) kept(pos int64) ref { return w.start - ref(pos) }

func (w writer) aligned(data []byte) ref {
	w.Prep(dataAlignment, len(data))
	return w.CreateByteVector(data)
}

// model builds the root table. words is the offline plan as the runtime reads it.
func (w writer) model(root flat.Table, words []byte, p Plan) ref {
	var buffers, metadata []ref
	for _, b := range root.Tables(modelBuffers) {
		buffers = append(buffers, w.kept(b.Pos))
	}
	for _, m := range root.Tables(modelMetadata) {
		name := m.Text(metadataName)
		outdated := name == planName || name == recordName || name == controlEdgesName && len(p.Orders) > 0
		if !outdated {
			metadata = append(metadata, w.kept(m.Pos))
		}
	}
	if len(buffers) == 0 { // buffer 0 must be the empty one
		w.StartObject(0)
		buffers = append(buffers, w.EndObject())
	}
	add := func(name string, contents []byte) {
		text, data := w.CreateString(name), w.aligned(contents)
		w.StartObject(bufferData + 1)
		w.PrependUOffsetTSlot(bufferData, data, 0)
		buffers = append(buffers, w.EndObject())
		w.StartObject(metadataBuffer + 1)
		w.PrependUOffsetTSlot(metadataName, text, 0)
		w.PrependUint32Slot(metadataBuffer, uint32(len(buffers)-1), 0)
		metadata = append(metadata, w.EndObject())
	}
	if p.Record != (graph.PlanRecord{}) {
		record, _ := json.Marshal(p.Record) // strings cannot fail
		add(recordName, record)
	}
	if p.Offsets != nil {
		add(planName, words)
	}

	var fields [modelSlots]ref
	fields[modelBuffers] = w.CreateVectorOfTables(buffers)
	fields[modelMetadata] = w.CreateVectorOfTables(metadata)
	w.StartObject(modelSlots)
	w.PrependUint32Slot(modelVersion, uint32(root.Int(modelVersion)), 0)
	for slot := modelVersion + 1; slot < modelSlots; slot++ {
		if start, _ := root.Vector(slot, 1); fields[slot] == 0 && start != 0 {
			fields[slot] = w.kept(start - 4)
		}
		w.PrependUOffsetTSlot(slot, fields[slot], 0)
	}
	return w.EndObject()
}

// moveOutside mends, in the copy of the old file, the positions that count from the start of the whole file.
func moveOutside(root flat.Table, copied []byte, shift uint64) {
	move := func(t flat.Table, slot int) {
		if offset := uint64(t.Long(slot)); offset > 1 {
			le.PutUint64(copied[t.Field(slot):], offset+shift)
		}
	}
	for _, b := range root.Tables(modelBuffers) {
		move(b, bufferOffset)
	}
	for _, subgraph := range root.Tables(modelSubgraphs) {
		for _, op := range subgraph.Tables(subgraphOperators) {
			move(op, operatorLargeOffset)
		}
	}
}

// permute rewrites a subgraph's list of operators in the copy of the old file.
func permute(subgraph flat.Table, copied []byte, order []int) {
	operators := subgraph.Tables(subgraphOperators)
	if len(order) == 0 {
		return
	}
	if len(order) != len(operators) || slices.Max(order) >= len(operators) {
		subgraph.Failf("an order of %d operators does not suit a subgraph of %d", len(order), len(operators))
		return
	}
	start, _ := subgraph.Vector(subgraphOperators, 4)
	for i, from := range order {
		at := start + 4*int64(i)
		le.PutUint32(copied[at:], uint32(operators[from].Pos-at))
	}
}
