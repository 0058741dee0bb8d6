package executorch

import (
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

// XNNPACKBackend is the one delegate whose data is read: a header, a flatbuffer with its graph, and perhaps weights.
const XNNPACKBackend = "XnnpackBackend"

// An XNNGraph is the part of a model that one call of XNNPACK runs. Dynamic sizes are at their upper bounds.
type XNNGraph struct {
	Values []*XNNValue
	Nodes  []XNNNode
	// Unknown names the first thing that a later schema may define. The graph then has no nodes.
	Unknown string

	outputs   []int // the places of its results among the call's arguments, ascending
	arguments int   // how many the call must have
}

// An XNNValue is a tensor of such a graph.
type XNNValue struct {
	Type  graph.DType
	Sizes []int64

	Argument int   // its place among the call's arguments, or -1
	PerToken bool  // it is quantized while the graph runs
	Block    int64 // how many weights share a scale, if that is fewer than a channel's
	Static   bool

	Data, Scales NamedData // each is empty unless it is stored apart from the graph
}

// NamedData is bytes that are stored once for all delegates, and that each loads by their key.
type NamedData struct {
	Key      string
	Bytes    int64
	External bool // it is in a .ptd file
}

// An XNNNode is one operation.
type XNNNode struct {
	Op              string      // as the schema names it, without the prefix
	Inputs, Outputs []*XNNValue // an absent bias is nil

	Window, Stride, Dilation [2]int64
	Groups                   int64
	Transposed               bool // the weights of a product
	SwapsLastAxes            bool // a transpose does no more than that
	PadsImage                bool // a padding adds only zeros, to the height and width
}

// An xnnReader reads one delegate's flatbuffer.
type xnnReader struct {
	*flat.File
	program   *reader
	graph     *XNNGraph
	constants []NamedData
	byID      map[int64]*XNNValue
}

// readXNNGraph reads a delegate's data. It touches no weights.
func (r *reader) readXNNGraph(index int, data []byte) *XNNGraph {
	x := &xnnReader{File: flat.NewFile("XNNPACK", data), program: r, graph: &XNNGraph{}, byID: map[int64]*XNNValue{}}
	x.read()
	if x.Err != nil && r.Err == nil {
		r.Failf("method %q, delegate %d: %w", r.method.Name, index, x.Err)
	}
	return x.graph
}

func (x *xnnReader) read() {
	// The oldest files have no header, and their weights lie inside the flatbuffer.
	if string(x.At(xnnMagicAt, int64(len(xnnMagic)))) == xnnMagic {
		x.At(x.Unsigned(xnnWeightsAt, 4), x.Unsigned(xnnWeightsSizeAt, 8))
		data := x.At(x.Unsigned(xnnGraphAt, 4), x.Unsigned(xnnGraphSizeAt, 4))
		if x.Err != nil {
			return
		}
		x.File = flat.NewFile("XNNPACK", data)
	}
	switch version := string(x.At(xnnMagicAt, int64(len(xnnIdentifier)))); {
	case x.Err != nil:
		return
	case version[:2] != xnnIdentifier[:2]:
		x.damaged("it lacks the identifier %s", xnnIdentifier)
		return
	case version > xnnIdentifier:
		x.unknown("the format %q", version)
		return
	}

	root := x.Root()
	for _, t := range x.tables(root, xnnGraphConstants) {
		x.constants = append(x.constants, x.readConstant(t))
	}
	for _, t := range x.tables(root, xnnGraphValues) {
		x.readValue(t)
	}
	for _, t := range x.tables(root, xnnGraphNodes) {
		x.readNode(t)
	}
	if x.graph.Unknown != "" {
		*x.graph = XNNGraph{Unknown: x.graph.Unknown}
	} else if len(x.graph.outputs) == 0 {
		x.damaged("it has no output")
	}
	slices.Sort(x.graph.outputs)
	x.graph.outputs = slices.Compact(x.graph.outputs)
}

// tables returns a vector of tables, which count towards the whole file's limit.
func (x *xnnReader) tables(owner flat.Table, slot int) []flat.Table {
	x.program.mention(int(owner.Count(slot, flat.OffsetWidth)))
	if x.program.Err != nil || x.graph.Unknown != "" {
		return nil
	}
	return owner.Tables(slot)
}

func (x *xnnReader) damaged(format string, args ...any) {
	if x.Err == nil {
		x.Failf("the XNNPACK graph is damaged: %s; copy or export the file again", fmt.Sprintf(format, args...))
	}
}

func (x *xnnReader) unknown(format string, args ...any) {
	if x.graph.Unknown == "" {
		x.graph.Unknown = fmt.Sprintf(format, args...)
	}
}

func unsigned(t flat.Table, slot int) int64 { return int64(uint32(t.Int(slot))) }

// axes returns a vector that has a number for each axis of a tensor.
func (x *xnnReader) axes(t flat.Table, slot int) []int64 {
	if rank := t.Count(slot, 4); rank > graph.MaxRank {
		x.damaged("a tensor has %d dimensions, and the limit is %d", rank, graph.MaxRank)
		return nil
	}
	return t.Ints(slot)
}

func (x *xnnReader) readConstant(t flat.Table) NamedData {
	if length := t.Count(xnnConstantKey, 1); length == 0 {
		return NamedData{}
	} else if length > maxKeyBytes {
		x.damaged("a weight has a name of %d bytes, and the limit is %d", length, maxKeyBytes)
		return NamedData{}
	}
	data := NamedData{Key: t.Text(xnnConstantKey), Bytes: t.Long(xnnConstantSize)}
	if stored, inFile := x.program.namedData[data.Key]; inFile {
		data.Bytes = stored
	} else {
		data.External = true
	}
	if data.Bytes < 0 || data.Bytes > maxBytes {
		x.damaged("the weight %q claims %d bytes, and the limit is 1 TiB", data.Key, uint64(data.Bytes))
	}
	return data
}

// constant returns the data that an index stands for. 0 stands for none.
func (x *xnnReader) constant(index int64) NamedData {
	if index == 0 || len(x.constants) == 0 {
		return NamedData{}
	}
	if index >= int64(len(x.constants)) {
		x.damaged("it refers to weight %d, but there are only %d", index, len(x.constants))
		return NamedData{}
	}
	return x.constants[index]
}

func (x *xnnReader) readValue(union flat.Table) {
	v := &XNNValue{Argument: -1}
	t := union.Table(unionTable)
	switch kind := union.Byte(unionKind); kind {
	case xnnPlainValue:
	case xnnQuantizedValue:
		x.readQuantization(v, t)
		t = t.Table(xnnQuantizedTensor)
	default:
		x.unknown("a value of kind %d", kind)
		return
	}
	id := unsigned(t, xnnValueID)
	if t.Pos == 0 {
		x.damaged("value %d has no description", len(x.graph.Values))
	}
	code := t.Scalar(xnnValueType, 2, 0)
	if v.Type = xnnTypes[code]; v.Type == graph.Undefined {
		x.unknown("the element type %d", code)
	}
	v.Sizes = x.axes(t, xnnValueSizes)
	if _, ok := elements(v.Sizes, maxBytes); !ok {
		x.damaged("value %d has the sizes %v, which are negative or too large", id, v.Sizes)
	}
	v.Static = t.Int(xnnValueData) != 0
	v.Data = x.constant(unsigned(t, xnnValueData))

	if flags := t.Int(xnnValueFlags); flags&(xnnInputFlag|xnnOutputFlag) != 0 {
		v.Argument = int(min(unsigned(t, xnnValueArgument), maxMentions))
		x.graph.arguments = max(x.graph.arguments, v.Argument+1)
		if flags&xnnOutputFlag != 0 {
			x.graph.outputs = append(x.graph.outputs, v.Argument)
		}
	}
	x.graph.Values = append(x.graph.Values, v)
	if x.byID[id] == nil { // the runtime keeps the first of an id
		x.byID[id] = v
	}
}

func (x *xnnReader) readQuantization(v *XNNValue, owner flat.Table) {
	t := owner.Table(xnnQuantizedParameters)
	switch kind := owner.Byte(xnnQuantizedKind); kind {
	case xnnPerTensor:
	case xnnPerToken:
		v.PerToken = true
	case xnnPerChannel:
		v.Scales = x.constant(unsigned(t, xnnChannelScales))
	case xnnPerBlock:
		v.Block = unsigned(t, xnnBlockSize)
		v.Scales = x.constant(unsigned(t, xnnBlockScales))
	default:
		x.unknown("quantization of kind %d", kind)
	}
}

func (x *xnnReader) readNode(union flat.Table) {
	kind := int(uint8(union.Byte(unionKind)))
	t := union.Table(unionTable)
	if kind == 0 || t.Pos == 0 {
		x.damaged("node %d is empty", len(x.graph.Nodes))
		return
	}
	if kind >= len(xnnOperators) || xnnOperators[kind].name == "" {
		x.unknown("an operator of kind %d", kind)
		return
	}
	op := &xnnOperators[kind]
	n := XNNNode{Op: op.name}
	for i, slot := range op.inputs {
		if id := unsigned(t, slot); i == xnnBiasInput && id == xnnNoValue {
			n.Inputs = append(n.Inputs, nil)
		} else {
			n.Inputs = append(n.Inputs, x.value(id))
		}
	}
	for _, slot := range op.outputs {
		n.Outputs = append(n.Outputs, x.value(unsigned(t, slot)))
	}
	if op.options != nil {
		op.options(x, t, &n)
	}
	x.graph.Nodes = append(x.graph.Nodes, n)
}

func (x *xnnReader) value(id int64) *XNNValue {
	if x.byID[id] == nil {
		x.damaged("node %d refers to value %d, which it lacks", len(x.graph.Nodes), id)
	}
	return x.byID[id]
}
