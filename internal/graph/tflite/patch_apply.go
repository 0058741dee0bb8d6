package tflite

import (
	"errors"
	"fmt"
	"math"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

// ErrUnpatchable is the error for a file that holds something which a patch would lose or make untrue.
var ErrUnpatchable = errors.New("its operators cannot be rewritten")

// compressionName is metadata that refers to tensors by index.
const compressionName = "COMPRESSION_METADATA"

// ApplyTo returns a copy of the file from which the patch's sources were read, with s as its first subgraph.
// The bodies of new operators follow the file's other subgraphs. Any offline plan is dropped.
//
// As with [Plan.AddTo], the old file follows the new tables whole, and they point into it for all that stays.
func (s *Subgraph) ApplyTo(data []byte) ([]byte, error) {
	const room = 64 << 10 // for the new tables; the builder grows if they need more
	if len(data) > math.MaxInt32/2-room {
		return nil, fmt.Errorf("%w: the file has 1 GB or more", ErrUnpatchable)
	}
	old := newFile(data)
	root := old.Root()
	subgraphs := root.Tables(modelSubgraphs)
	if len(subgraphs) == 0 {
		old.Failf("the TFLite file has no subgraph; export the model again")
		return nil, old.Err
	}
	p := &patcher{
		writer:    writer{Builder: flatbuffers.NewBuilder(len(data) + room)},
		root:      root,
		main:      subgraphs[0],
		tensors:   subgraphs[0].Tables(subgraphTensors),
		operators: subgraphs[0].Tables(subgraphOperators),
		written:   map[*Operand]ref{},
		bufferOf:  map[string]int{},
		codeOf:    map[Op]int{},
	}
	p.start = p.aligned(data) - 4
	p.subgraphs = p.keptAll(subgraphs)
	p.buffers = p.keptAll(root.Tables(modelBuffers))
	p.codes = p.keptAll(root.Tables(modelOperatorCodes))
	if len(p.buffers) == 0 {
		p.buffer(nil) // buffer 0 must be the empty one
	}
	p.FinishWithFileIdentifier(p.model(s), []byte(identifier))

	out := p.FinishedBytes()
	shift := len(out) - int(p.start)
	out = out[:shift+len(data)]
	moveOutside(root, out[shift:], uint64(shift))
	moveArchive(out[shift:], uint64(shift))
	if old.Err != nil {
		return nil, old.Err
	}
	return out, nil
}

// A patcher writes the tables of one patch. Its errors are the old file's.
type patcher struct {
	writer
	root, main         flat.Table
	tensors, operators []flat.Table // of the old first subgraph

	subgraphs, buffers, codes []ref
	written                   map[*Operand]ref
	bufferOf                  map[string]int // by contents
	codeOf                    map[Op]int     // of new operators
}

func (p *patcher) refusef(format string, args ...any) {
	p.root.Failf("%w: "+format, append([]any{ErrUnpatchable}, args...)...)
}

func (p *patcher) keptAll(tables []flat.Table) []ref {
	refs := make([]ref, len(tables))
	for i, t := range tables {
		refs[i] = p.kept(t.Pos)
	}
	return refs
}

// A field is a scalar of some width in bytes, or else a reference. A record is a table's fields, by slot.
type (
	field  struct{ width, value int64 }
	record []field
)

func refField(r ref) field        { return field{0, int64(r)} }
func byteField(value int64) field { return field{1, value} }
func intField(value int64) field  { return field{4, value} }

// The layouts of the tables that a patch copies. Each slot has a letter: b is a byte, i is a 32-bit number,
// r is a reference, and - is a field that cannot be copied.
const (
	modelLayout     = "irrrrrrrrr"
	subgraphLayout  = "rrrrri"
	operatorLayout  = "irrbrrbrr--bri"
	signatureLayout = "rrr-i"
	tensorMapLayout = "ri"
)

// slidingLayouts are those of the options that [Sliding] changes. All start with the padding and the two strides.
var slidingLayouts = map[Op]string{
	Conv2D: "biibiib", DepthwiseConv2D: "biiibii", AveragePool2D: "biiiib", MaxPool2D: "biiiib",
}

const (
	slidingPadding, slidingRowStride = 0, 2
	operatorOptionsType              = 3
	tensorMapIndex                   = 1
	codeVersion                      = 2
)

// copied returns the fields of an old table, which must have no others than its layout knows.
func (p *patcher) copied(t flat.Table, layout string) record {
	fields := make(record, len(layout))
	for slot := range t.Slots() {
		at := t.Field(slot)
		switch {
		case at == 0:
		case slot >= len(layout) || layout[slot] == '-':
			p.refusef("a table has a field (%d) that this memstat would lose", slot)
		case layout[slot] == 'b':
			fields[slot] = byteField(t.Byte(slot))
		case layout[slot] == 'i':
			fields[slot] = intField(t.Int(slot))
		default:
			fields[slot] = p.reference(t, slot)
		}
	}
	return fields
}

// reference returns a field that refers to what a field of an old table does.
func (p *patcher) reference(t flat.Table, slot int) field {
	at := t.Field(slot)
	if at == 0 {
		return field{}
	}
	to := at + t.Unsigned(at, flat.OffsetWidth)
	if t.At(to, 4) == nil {
		return field{}
	}
	return refField(p.kept(to))
}

// table writes a record. A scalar is written even if it is 0, which need not be its default.
func (p *patcher) table(fields record) ref {
	p.StartObject(len(fields))
	for _, width := range []int64{0, 4, 1} { // the bytes go together, to save padding
		for slot, f := range fields {
			switch {
			case f.width != width || f == field{}:
				continue
			case width == 0:
				p.PrependUOffsetT(ref(f.value))
			case width == 1:
				p.PrependInt8(int8(f.value))
			default:
				p.PrependInt32(int32(f.value))
			}
			p.Slot(slot)
		}
	}
	return p.EndObject()
}

func (p *patcher) ints(values []int64) field {
	p.StartVector(4, len(values), 4)
	for _, v := range slices.Backward(values) {
		p.PrependInt32(int32(v))
	}
	return refField(p.EndVector(len(values)))
}

func (p *patcher) list(tables []ref) field { return refField(p.CreateVectorOfTables(tables)) }

// model writes the root table, and all that is new below it.
func (p *patcher) model(main *Subgraph) ref {
	fields := p.copied(p.root, modelLayout)
	numbers := p.number(main, true)
	first := p.subgraph(main, numbers, p.copied(p.main, subgraphLayout))
	p.subgraphs[0] = first

	var metadata []ref
	for _, m := range p.root.Tables(modelMetadata) {
		switch name := m.Text(metadataName); name {
		case planName, recordName, controlEdgesName: // they no longer hold
		case compressionName:
			p.refusef("its %s refers to tensors by number", name)
		default:
			metadata = append(metadata, p.kept(m.Pos))
		}
	}
	fields[modelMetadata] = p.list(metadata)
	if signatures := p.root.Tables(modelSignatures); len(signatures) > 0 {
		var tables []ref
		for _, s := range signatures {
			tables = append(tables, p.signature(s, numbers))
		}
		fields[modelSignatures] = p.list(tables)
	}
	fields[modelSubgraphs] = p.list(p.subgraphs)
	fields[modelBuffers] = p.list(p.buffers)
	fields[modelOperatorCodes] = p.list(p.codes)
	return p.table(fields)
}

// signature follows the tensors of the first subgraph to their new numbers.
func (p *patcher) signature(old flat.Table, numbers *numbering) ref {
	if old.Int(signatureSubgraph) != 0 {
		return p.kept(old.Pos)
	}
	fields := p.copied(old, signatureLayout)
	for _, slot := range []int{signatureInputs, signatureOutputs} {
		var entries []ref
		for _, entry := range old.Tables(slot) {
			number, stays := numbers.index[identity{source: entry.Int(tensorMapIndex)}]
			if !stays {
				p.refusef("a signature names tensor %d, which is no input or output", entry.Int(tensorMapIndex))
			}
			copied := p.copied(entry, tensorMapLayout)
			copied[tensorMapIndex] = intField(number)
			entries = append(entries, p.table(copied))
		}
		fields[slot] = p.list(entries)
	}
	return p.table(fields)
}

// An identity is a new tensor, or else the index of an old one.
type identity struct {
	operand *Operand
	source  int64
}

func identityOf(o *Operand) identity {
	if o.IsKept {
		return identity{source: int64(Index(o.Source.Key))}
	}
	return identity{operand: o}
}

// A numbering is the list of one subgraph's tensors.
type numbering struct {
	tensors []identity
	index   map[identity]int64
}

// of returns the numbers of some operands, and -1 for an absent one.
func (n *numbering) of(operands ...*Operand) []int64 {
	numbers := make([]int64, len(operands))
	for i, o := range operands {
		numbers[i] = -1
		if o != nil {
			numbers[i] = n.index[identityOf(o)]
		}
	}
	return numbers
}

// number lists the tensors that a subgraph uses, and no others: each costs RAM in TFLite Micro. With stable,
// an old tensor keeps its number if the list is long enough, so that most old operators can stay as they are.
func (p *patcher) number(s *Subgraph, stable bool) *numbering {
	n := &numbering{index: map[identity]int64{}}
	var used []identity
	use := func(id identity) {
		if _, seen := n.index[id]; !seen {
			n.index[id] = -1
			used = append(used, id)
		}
	}
	useAll := func(operands []*Operand) {
		for _, o := range operands {
			if o != nil {
				use(identityOf(o))
			}
		}
	}
	useAll(s.Inputs)
	for _, o := range s.Operators {
		useAll(o.Inputs)
		useAll(o.Outputs)
		if o.Source != nil {
			for _, i := range p.sourceOf(o).Ints(operatorIntermediates) {
				use(identity{source: i})
			}
		}
	}
	useAll(s.Outputs)

	n.tensors = make([]identity, len(used))
	taken := make([]bool, len(used))
	place := func(id identity, at int64) { n.tensors[at], n.index[id], taken[at] = id, at, true }
	for _, id := range used {
		if stable && id.operand == nil && id.source >= 0 && id.source < int64(len(used)) {
			place(id, id.source)
		}
	}
	var free int64
	for _, id := range used {
		if n.index[id] < 0 {
			for taken[free] {
				free++
			}
			place(id, free)
		}
	}
	return n
}

// subgraph writes a subgraph, with those of the given fields that do not list its tensors and operators.
func (p *patcher) subgraph(s *Subgraph, numbers *numbering, fields record) ref {
	var tensors, operators []ref
	for _, id := range numbers.tensors {
		tensors = append(tensors, p.tensor(id))
	}
	for _, o := range s.Operators {
		operators = append(operators, p.operator(o, numbers))
	}
	fields[subgraphTensors] = p.list(tensors)
	fields[subgraphOperators] = p.list(operators)
	fields[subgraphInputs] = p.ints(numbers.of(s.Inputs...))
	fields[subgraphOutputs] = p.ints(numbers.of(s.Outputs...))
	if s.Name != "" {
		fields[subgraphName] = refField(p.CreateString(s.Name))
	}
	return p.table(fields)
}

// old returns a table of the old first subgraph.
func (p *patcher) old(tables []flat.Table, index int64) flat.Table {
	if index < 0 || index >= int64(len(tables)) {
		p.refusef("it has no tensor or operator %d", index)
		return p.main
	}
	return tables[index]
}

func (p *patcher) sourceOf(o *Operator) flat.Table {
	_, index, _ := o.Source.Position()
	return p.old(p.operators, int64(index))
}

func (p *patcher) tensor(id identity) ref {
	o := id.operand
	if o == nil {
		return p.kept(p.old(p.tensors, id.source).Pos)
	}
	if table, again := p.written[o]; again {
		return table
	}
	fields := make(record, tensorIsVariable+1)
	fields[tensorShape] = p.ints(o.Shape)
	fields[tensorType] = byteField(int64(slices.Index(dtypes, o.Type)))
	fields[tensorBuffer] = intField(p.buffer(o.Data))
	if o.Source != nil {
		source := p.old(p.tensors, int64(Index(o.Source.Key)))
		fields[tensorName] = p.reference(source, tensorName)
		fields[tensorQuantization] = p.reference(source, tensorQuantization)
	}
	if o.Variable {
		fields[tensorIsVariable] = byteField(1)
	}
	p.written[o] = p.table(fields)
	return p.written[o]
}

// buffer returns the index of a new buffer with these contents.
func (p *patcher) buffer(data []byte) int64 {
	index, again := p.bufferOf[string(data)]
	if !again {
		var fields record
		if len(data) > 0 { // LiteRT takes even an empty list for a constant's data
			fields = record{bufferData: refField(p.aligned(data))}
		}
		index = len(p.buffers)
		p.bufferOf[string(data)] = index
		p.buffers = append(p.buffers, p.table(fields))
	}
	return int64(index)
}

func (p *patcher) operator(o *Operator, numbers *numbering) ref {
	if o.Source == nil {
		return p.newOperator(o, numbers)
	}
	old := p.sourceOf(o)
	lists := [...]struct {
		slot    int
		sources []*graph.Value
		numbers []int64
	}{
		{operatorInputs, o.Source.Inputs, numbers.of(o.Inputs...)},
		{operatorOutputs, o.Source.Outputs, numbers.of(o.Outputs...)},
		{slot: operatorIntermediates},
	}
	// The reader may have put the operands in another order, so each is found by the tensor that it was.
	changed := map[int][]int64{}
	for _, list := range lists {
		replaced := map[int64]int64{-1: -1}
		for i, v := range list.sources {
			if v != nil {
				replaced[int64(Index(v.Key))] = list.numbers[i]
			}
		}
		indices := old.Ints(list.slot)
		for i, index := range indices {
			number, isOperand := replaced[index]
			if !isOperand {
				number = numbers.index[identity{source: index}]
			}
			if indices[i] = number; number != index {
				changed[list.slot] = indices
			}
		}
	}
	if len(changed) == 0 && o.Sliding == nil {
		return p.kept(old.Pos)
	}

	fields := p.copied(old, operatorLayout)
	for _, list := range lists {
		if indices := changed[list.slot]; indices != nil {
			fields[list.slot] = p.ints(indices)
		}
	}
	if o.Sliding != nil {
		options := p.copied(old.Table(operatorOptions), slidingLayouts[o.Op])
		options[slidingPadding] = byteField(1)
		if o.Sliding.Same {
			options[slidingPadding] = byteField(0)
		}
		options[slidingRowStride] = intField(o.Sliding.RowStride)
		fields[operatorOptions] = refField(p.table(options))
	}
	return p.table(fields)
}

// optionTypes numbers the options of the new operators that have some, as the schema's BuiltinOptions does.
var optionTypes = map[Op]int64{Concatenation: 10, Add: 11, Gather: 23, Sum: 27, ReduceMax: 27, Div: 29, SplitV: 79, While: 93}

func (p *patcher) newOperator(o *Operator, numbers *numbering) ref {
	var options record
	switch o.Op {
	case Concatenation, Gather:
		options = record{intField(o.Axis)}
	case Sum, ReduceMax:
		options = record{byteField(1)} // they keep the axes
	case SplitV:
		options = record{intField(int64(len(o.Outputs)))}
	case While:
		for _, body := range o.Bodies {
			table := p.subgraph(body, p.number(body, false), make(record, subgraphSlots))
			options = append(options, intField(int64(len(p.subgraphs))))
			p.subgraphs = append(p.subgraphs, table)
		}
	}
	fields := make(record, operatorOptions+1)
	fields[operatorCode] = intField(p.code(o.Op))
	fields[operatorInputs] = p.ints(numbers.of(o.Inputs...))
	fields[operatorOutputs] = p.ints(numbers.of(o.Outputs...))
	if number, has := optionTypes[o.Op]; has {
		fields[operatorOptionsType] = byteField(number)
		fields[operatorOptions] = refField(p.table(options))
	}
	return p.table(fields)
}

// code returns the index of the entry for a new operator in the list of types.
func (p *patcher) code(op Op) int64 {
	if _, listed := p.codeOf[op]; !listed {
		number := int64(op.Code())
		p.codeOf[op] = len(p.codes)
		p.codes = append(p.codes, p.table(record{
			codeNarrow: byteField(min(number, math.MaxInt8)), codeVersion: intField(1), codeWide: intField(number),
		}))
	}
	return int64(p.codeOf[op])
}
