package executorch

import (
	"bytes"
	"errors"
	"fmt"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/graph"
)

const formatName = "ExecuTorch"

// Limits that keep sums of sizes in range, and the work of reading linear.
const (
	maxBytes    = 1 << 40 // of a tensor or a memory
	maxMemories = 1 << 10 // of a method
	maxMentions = 1 << 22 // of values by the file's instructions, with lists expanded; also of values
	maxKeyBytes = 1 << 10 // of a weight's name in a delegate
)

// Sniff reports whether data starts as an ExecuTorch program of any version does.
func Sniff(data []byte) bool {
	digit := func(c byte) bool { return '0' <= c && c <= '9' }
	return len(data) >= 8 && string(data[4:6]) == identifier[:2] && digit(data[6]) && digit(data[7])
}

// Parse reads a file's methods. It touches no weights, and keeps no reference to data.
func Parse(data []byte) (*File, error) { return parse(data, int64(len(data)), nil) }

// parse reads a file of the given size. For a copy, data need hold only the program: the delegates are the original's.
func parse(data []byte, size int64, original *File) (*File, error) {
	if !Sniff(data) {
		return nil, errors.New("not an ExecuTorch program, or a truncated one: it lacks the identifier " + identifier)
	}
	if found := string(data[4:8]); found > identifier {
		return nil, fmt.Errorf("the file's format, %s, is newer than the %s that this memstat reads; upgrade memstat",
			found, identifier)
	} else if found < identifier {
		return nil, fmt.Errorf("the file's format, %s, is older than %s; export the model again", found, identifier)
	}
	l, err := readLayout(data, size)
	if err != nil {
		return nil, err
	}
	program := data[:l.programSize]
	file := &File{layout: l, owners: map[int64]int{}, Signed: bytes.HasSuffix(program, []byte(signature))}
	r := &reader{File: flat.NewFile(formatName, program), file: file, owners: file.owners, data: data, original: original}
	root := r.Root()
	r.segments = file.readSegments(root)
	r.readStores(root)

	named := map[string]bool{}
	for _, t := range root.Tables(programMethods) {
		m := r.readMethod(t)
		if named[m.Name] {
			r.damaged("the file has two methods of this name")
		}
		named[m.Name] = true
		file.Methods = append(file.Methods, m)
	}
	if len(file.Methods) == 0 {
		r.Failf("the ExecuTorch file has no method; export the model again")
	}
	if r.Err != nil {
		return nil, r.Err
	}
	for _, m := range file.Methods {
		m.Lifetimes = m.lifetimes()
	}
	file.Entries = file.Methods
	return file, nil
}

type reader struct {
	*flat.File
	file      *File
	owners    map[int64]int
	data      []byte
	original  *File // of a copy
	segments  []segment
	inline    []flat.Table     // delegates' data that lies within the program
	namedData map[string]int64 // the size of each

	method       *Method // the one being read
	mentions     int
	instructions int
}

// damaged fails with a fault of the present method.
func (r *reader) damaged(format string, args ...any) {
	if r.Err == nil {
		r.Failf("method %q: %s; copy or export the file again", r.method.Name, fmt.Sprintf(format, args...))
	}
}

// tooNew fails with something in the present method that a later schema may define.
func (r *reader) tooNew(format string, args ...any) {
	if r.Err == nil {
		r.Failf("method %q: %s, which this memstat does not know; upgrade memstat, or export the file again",
			r.method.Name, fmt.Sprintf(format, args...))
	}
}

func (r *reader) mention(n int) {
	r.mentions += n
	if r.mentions > maxMentions {
		r.Failf("the file has more than %d values and arguments", maxMentions)
	}
}

func (r *reader) readMethod(t flat.Table) *Method {
	m := &Method{Name: t.Text(methodName)}
	r.method = m
	r.readMemories(t)
	r.readValues(t.Tables(methodValues))
	m.Inputs = r.arguments(t.Ints(methodInputs))
	m.Outputs = r.arguments(t.Ints(methodOutputs))
	for _, d := range t.Tables(methodDelegates) {
		m.Delegates = append(m.Delegates, r.readDelegate(d))
	}
	var operators []Instruction
	for _, o := range t.Tables(methodOperators) {
		operators = append(operators, Instruction{Name: o.Text(operatorName), Overload: o.Text(operatorOverload)})
	}
	for _, chain := range t.Tables(methodChains) {
		r.readChain(chain, operators)
	}
	if r.Err == nil && m.loops(len(m.Instructions)).nesting() > graph.MaxNesting {
		r.Failf("method %q has loops nested more than %d deep", m.Name, graph.MaxNesting)
	}
	return m
}

func (r *reader) readDelegate(t flat.Table) Delegate {
	d := Delegate{Backend: t.Text(delegateName), Specs: int(t.Count(delegateSpecs, flat.OffsetWidth))}
	method, index := len(r.file.Methods), len(r.method.Delegates)
	if o := r.original; o != nil && method < len(o.Methods) && index < len(o.Methods[method].Delegates) {
		return o.Methods[method].Delegates[index]
	}
	if d.Backend != XNNPACKBackend || r.Err != nil {
		return d
	}
	reference := t.Table(delegateData)
	i, isInline := unsigned(reference, dataIndex), reference.Byte(dataLocation) == inlineLocation
	switch {
	case reference.Pos != 0 && isInline && i < int64(len(r.inline)):
		d.XNNPACK = r.readXNNGraph(index, r.inline[i].Bytes(inlineBytes))
	case !isInline && i < int64(len(r.segments)) && r.original == nil:
		s := r.segments[i]
		d.SegmentBytes = s.size
		d.XNNPACK = r.readXNNGraph(index, r.data[s.start:][:s.size])
	default:
		r.damaged("the data of delegate %d is missing", index)
	}
	return d
}

func (r *reader) readMemories(t flat.Table) {
	const width = 8
	start, count := t.Vector(methodMemories, width)
	if count > maxMemories {
		r.Failf("method %q has %d memories; the limit is %d", r.method.Name, count, maxMemories)
		return
	}
	r.Spend(64 * count)
	for id := int64(1); id < count; id++ { // entry 0 is unused
		memory := &Memory{ID: int(id), OnCPU: true, sizeAt: start + width*id}
		memory.Size = r.Signed(memory.sizeAt, width)
		if memory.Size < 0 || memory.Size > maxBytes {
			r.damaged("memory %d claims %d bytes, and the limit is 1 TiB", id, memory.Size)
		}
		r.owners[memory.sizeAt]++
		r.method.Memories = append(r.method.Memories, memory)
	}
	for _, device := range t.Tables(methodDevices) {
		if id := device.Int(deviceMemory); id >= 1 && id < count {
			r.method.Memories[id-1].OnCPU = device.Byte(deviceType) == cpuDevice
		}
	}
}

func (r *reader) readValues(tables []flat.Table) {
	r.mention(len(tables))
	if r.Err != nil {
		return
	}
	values := make([]Value, len(tables))
	r.method.Values = values
	for i, t := range tables {
		v := &values[i]
		v.Kind = ValueKind(t.Byte(unionKind))
		switch {
		case v.Kind < NullValue || v.Kind > OptionalTensorList:
			r.tooNew("value %d is of kind %d", i, v.Kind)
		case v.Kind == TensorValue:
			v.Tensor = r.readTensor(i, t.Table(unionTable))
		case v.Kind == IntValue:
			v.Int = t.Table(unionTable).Long(intNumber)
		case v.Kind == IntList:
			r.readList(v, t.Table(unionTable).Longs(listItems))
		case v.Kind == TensorList || v.Kind == OptionalTensorList:
			r.readList(v, t.Table(unionTable).Ints(listItems))
		}
	}
}

func (r *reader) readList(list *Value, items []int64) {
	const absent = -1
	list.Length = len(items)
	for _, item := range items {
		if item != absent || list.Kind != OptionalTensorList {
			list.Items = append(list.Items, r.index(item))
		}
	}
}

func (r *reader) readTensor(index int, t flat.Table) *Tensor {
	extra := t.Table(tensorExtra)
	tensor := &Tensor{
		Index:     index,
		Name:      extra.Text(extraName),
		Type:      dtypes[t.Byte(tensorType)],
		Sizes:     t.Ints(tensorSizes),
		Dynamic:   t.Byte(tensorDynamism) != staticShape,
		Unbounded: t.Byte(tensorDynamism) == unboundedShape,
		Data:      int64(uint32(t.Int(tensorData))),
		External:  extra.Byte(extraLocation) == externalLocation,
	}
	if t.Pos == 0 {
		r.damaged("tensor %d has no description", index)
	}
	if tensor.Type == graph.Undefined {
		r.tooNew("tensor %d has element type %d", index, t.Byte(tensorType))
	}
	if len(tensor.Sizes) > graph.MaxRank {
		r.damaged("tensor %d has %d dimensions, and the limit is %d", index, len(tensor.Sizes), graph.MaxRank)
	}
	width := max(tensor.Type.Bits()/8, 1)
	count, ok := elements(tensor.Sizes, maxBytes/width)
	if !ok {
		r.damaged("tensor %d has the sizes %v, which are negative or pass 1 TiB", index, tensor.Sizes)
	}
	tensor.Bytes = count * width
	r.readAllocation(tensor, t, tensorAllocation)
	return tensor
}

// elements returns the product of some sizes, or false if one is negative or they pass a limit.
func elements(sizes []int64, limit int64) (count int64, ok bool) {
	count = 1
	for _, size := range sizes {
		if size < 0 || size > 0 && count > limit/size {
			return 0, false
		}
		count *= size
	}
	return count, true
}

// readAllocation reads the place of a tensor from a slot of its owner, if it is planned.
func (r *reader) readAllocation(tensor *Tensor, owner flat.Table, slot int) {
	t := owner.Table(slot)
	if t.Pos == 0 {
		return
	}
	tensor.Memory = int(t.Int(allocationMemory))
	tensor.Offset = t.Int(allocationHigh)<<32 | int64(uint32(t.Int(allocationLow)))
	tensor.allocation = allocation{owner.Field(slot), t.Pos, t.Field(allocationLow), t.Field(allocationHigh)}
	r.owners[tensor.allocation.reference]++
	r.owners[t.Pos]++
	if tensor.allocation.high != 0 && t.Int(allocationHigh) == 0 { // the exporter leaves out a field that is zero
		r.file.Patched = true
	}

	if tensor.Memory < 1 || tensor.Memory > len(r.method.Memories) {
		r.damaged("tensor %d lies in memory %d, but there are only %d",
			tensor.Index, tensor.Memory, len(r.method.Memories))
	}
	if tensor.Offset < 0 || tensor.Offset > maxBytes {
		r.damaged("tensor %d lies at offset %d, and the limit is 1 TiB", tensor.Index, uint64(tensor.Offset))
	}
}

// index checks an index into the method's values.
func (r *reader) index(i int64) int {
	if i < 0 || i >= int64(len(r.method.Values)) {
		r.damaged("it refers to value %d, but there are only %d", i, len(r.method.Values))
	}
	return int(i)
}

func (r *reader) arguments(indices []int64) []int {
	args := make([]int, len(indices))
	for i, index := range indices {
		args[i] = r.index(index)
		if r.Err != nil {
			return nil
		}
		r.mention(1 + len(r.method.Values[index].Items))
	}
	return args
}

func (r *reader) readChain(t flat.Table, operators []Instruction) {
	m := r.method
	tables := t.Tables(chainInstructions)
	r.instructions += len(tables)
	if r.instructions > graph.MaxNodes {
		r.Failf("the file has more than %d instructions", graph.MaxNodes)
		return
	}
	m.Chains = append(m.Chains, Chain{
		Length:       len(tables),
		instructions: r.references(t, chainInstructions, tables),
		stackTraces:  r.references(t, chainStackTraces, t.Tables(chainStackTraces)),
	})
	first := len(m.Instructions)
	for _, table := range tables {
		in := r.readInstruction(table, operators)
		if in.Destination < 0 || in.Destination > len(tables) {
			r.damaged("instruction %d jumps to %d, outside its chain", len(m.Instructions), in.Destination)
		}
		in.Destination += first
		m.Instructions = append(m.Instructions, in)
	}
}

func (r *reader) references(owner flat.Table, slot int, tables []flat.Table) references {
	var vector references
	vector.start, _ = owner.Vector(slot, flat.OffsetWidth)
	for _, t := range tables {
		vector.tables = append(vector.tables, t.Pos)
	}
	r.owners[vector.start]++
	return vector
}

func (r *reader) readInstruction(union flat.Table, operators []Instruction) Instruction {
	step := len(r.method.Instructions)
	in := Instruction{Kind: InstructionKind(union.Byte(unionKind))}
	t := union.Table(unionTable)
	if t.Pos == 0 {
		r.damaged("instruction %d is empty", step)
	}
	switch in.Kind {
	case KernelCall:
		i := t.Int(callTarget)
		if i < 0 || i >= int64(len(operators)) {
			r.damaged("instruction %d calls operator %d, but there are only %d", step, i, len(operators))
			break
		}
		in.Name = operators[i].Name
		in.Overload = operators[i].Overload
		in.Args = r.arguments(t.Ints(callArgs))
		r.Spend(int64(len(in.Name)+len(in.Overload)) / 8) // each step's node spells it out
	case DelegateCall:
		i := t.Int(callTarget)
		if i < 0 || i >= int64(len(r.method.Delegates)) {
			r.damaged("instruction %d calls delegate %d, but there are only %d", step, i, len(r.method.Delegates))
			break
		}
		in.Delegate = &r.method.Delegates[i]
		in.Name = in.Delegate.Backend
		in.Args = r.arguments(t.Ints(callArgs))
		if g := in.Delegate.XNNPACK; g != nil && g.arguments > len(in.Args) {
			r.damaged("instruction %d gives %d arguments to a delegate that takes %d", step, len(in.Args), g.arguments)
		}
		in.Scratch = r.readScratch(step, t.Tables(callScratch))
	case MoveCall:
		in.Args = r.arguments([]int64{t.Int(moveFrom), t.Int(moveTo)})
	case JumpFalseCall:
		in.Args = r.arguments([]int64{t.Int(jumpCondition)})
		in.Destination = int(t.Int(jumpDestination))
	case FreeCall:
		in.Args = r.arguments([]int64{t.Int(freeValue)})
	default:
		r.tooNew("instruction %d is of kind %d", step, in.Kind)
	}
	return in
}

func (r *reader) readScratch(step int, tables []flat.Table) []*Tensor {
	r.mention(len(tables))
	var list []*Tensor
	for i, t := range tables {
		size := t.Long(scratchSize)
		scratch := &Tensor{
			Index: -1,
			Name:  fmt.Sprintf("scratch %d of instruction %d", i, step),
			Type:  graph.Uint8,
			Sizes: []int64{size},
			Bytes: size,
		}
		r.readAllocation(scratch, t, scratchAllocation)
		if size < 0 || size > maxBytes || scratch.Memory == 0 {
			r.damaged("%s has no place, or a size beyond 1 TiB", scratch.Name)
		}
		list = append(list, scratch)
	}
	return list
}
