package executorch

import (
	"slices"
	"sort"
)

// beforeStart is the step at which inputs and state get their contents.
const beforeStart = -1

// flow follows the bytes of a method's memories through its instructions. A static view has no instruction, and
// state need have no mark, so only the stored offsets show which tensors stand for the same contents.
type flow struct {
	*Method
	accesses []Access
	// items has one entry for each value, and then one for each scratch of a delegate.
	items []item

	contents []ranges // by memory id: the item that last wrote or read each byte
	// skippable marks the steps that the present one can be reached without. certain lists the other earlier steps.
	skippable []bool
	certain   []int

	updates []bool // by step: its result lies on its own argument, and may be the same contents
	fault   string
}

// An item is a value, with what is known of its life.
type item struct {
	*Tensor     // nil for another kind of value
	parent  int // in the sets of items that stand for the same bytes

	steps         []int // at which instructions mention it
	life          Span  // over which its contents are needed
	aliased       bool  // an item outside its region points at it
	state         bool
	input, output bool
	written       bool // so far
	overwritten   bool // somewhere, a new tensor is written over its bytes
}

func (it *item) planned() bool { return it.Tensor != nil && it.Memory != 0 }

func (it *item) used() bool { return len(it.steps) > 0 || it.state || it.input || it.output }

func (f *flow) find(i int) int {
	for f.items[i].parent != i {
		f.items[i].parent = f.items[f.items[i].parent].parent
		i = f.items[i].parent
	}
	return i
}

// tie records that two items stand for the same bytes.
func (f *flow) tie(a, b int) {
	a, b = f.find(a), f.find(b)
	f.items[max(a, b)].parent = min(a, b)
}

func follow(m *Method) *flow {
	f := &flow{
		Method:    m,
		accesses:  m.accesses(),
		items:     make([]item, len(m.Values)),
		contents:  make([]ranges, len(m.Memories)+1),
		updates:   make([]bool, len(m.Instructions)),
		skippable: make([]bool, len(m.Instructions)),
	}
	for i, v := range m.Values {
		f.items[i] = item{Tensor: v.Tensor, parent: i, state: v.Tensor != nil && v.Tensor.markedAsState()}
	}
	f.markOverwritten()

	for i, it := range f.items {
		if it.state {
			f.write(i, beforeStart)
		}
	}
	for _, i := range m.Arguments() {
		f.items[i].input = true
		f.write(i, beforeStart)
	}
	earliestJump := map[int]int{} // by destination
	for step, in := range slices.Backward(m.Instructions) {
		if in.Kind == JumpFalseCall && in.Destination > step {
			earliestJump[in.Destination] = step
		}
	}
	for step := 0; ; step++ {
		if jump, lands := earliestJump[step]; lands {
			f.markSkippable(jump)
		}
		if step == len(m.Instructions) {
			break
		}
		f.execute(step)
	}
	for _, i := range m.Results() {
		f.items[i].output = true
		f.read(i, len(m.Instructions))
	}
	return f
}

// markSkippable marks the steps since a jump, on reaching its destination.
func (f *flow) markSkippable(jump int) {
	first, _ := slices.BinarySearch(f.certain, jump+1)
	for _, step := range f.certain[first:] {
		f.skippable[step] = true
	}
	f.certain = f.certain[:first]
}

func (f *flow) execute(step int) {
	a := &f.accesses[step]
	f.certain = append(f.certain, step)
	for _, i := range a.Reads {
		f.read(i, step)
	}
	var outputs []int
	for _, i := range a.unsure {
		if f.mayBeInput(i) {
			a.Reads = append(a.Reads, i)
			f.read(i, step)
		} else if !slices.Contains(a.Writes[:min(len(a.Writes), 1)], i) { // a copy names its target twice
			outputs = append(outputs, i)
		}
	}
	a.Writes = append(outputs, a.Writes...)
	for _, i := range a.Writes {
		f.write(i, step)
	}
	for _, scratch := range f.Instructions[step].Scratch {
		i := len(f.items)
		f.items = append(f.items, item{Tensor: scratch, parent: i})
		f.write(i, step)
	}
}

func (f *flow) mention(i, step int) {
	if step > beforeStart && step < len(f.Instructions) {
		f.items[i].steps = append(f.items[i].steps, step)
	}
}

func (f *flow) write(i, step int) {
	f.mention(i, step)
	it := &f.items[i]
	it.written = true
	if !it.planned() {
		return
	}
	contents := &f.contents[it.Memory]
	for _, p := range contents.cut(it.Offset, it.end()) {
		f.checkOverwrite(i, p, step)
	}
	contents.put(piece{it.Offset, it.end(), i, step})
}

// read ties a tensor to those that hold its bytes. If nothing is sure to have written them all in this call,
// they may be left from the last one, so it is state.
func (f *flow) read(i, step int) {
	f.mention(i, step)
	it := &f.items[i]
	if !it.planned() {
		return
	}
	contents := &f.contents[it.Memory]
	unwritten := it.Bytes
	lastWrite := beforeStart
	for _, p := range contents.cut(it.Offset, it.end()) {
		if f.find(p.holder) != f.find(i) {
			f.checkRead(i, p, step)
			it.state = it.state || !it.written && p.step > beforeStart && f.skippable[p.step]
		}
		f.tie(i, p.holder)
		unwritten -= p.hi - p.lo
		lastWrite = max(lastWrite, p.step)
	}
	it.state = it.state || unwritten > 0
	contents.put(piece{it.Offset, it.end(), i, lastWrite})
}

// mayBeInput reports whether an argument that nothing has mentioned yet could be a view, or state.
// To take an output for one of those only makes it live longer.
func (f *flow) mayBeInput(i int) bool {
	it := &f.items[i]
	if !it.planned() {
		return false
	}
	contents := &f.contents[it.Memory]
	pieces := contents.take(it.Offset, it.end())
	for _, p := range pieces {
		contents.put(p)
	}
	if len(pieces) == 0 {
		return !it.overwritten
	}
	// A view has the bytes of a tensor that is still whole.
	foreign := func(p piece) bool { return f.find(p.holder) != f.find(pieces[0].holder) }
	alike := func(p piece) bool { return sameBytes(f.items[p.holder].Tensor, it.Tensor) }
	return !slices.ContainsFunc(pieces, foreign) && slices.ContainsFunc(pieces, alike)
}

func sameBytes(a, b *Tensor) bool {
	return a.Memory == b.Memory && a.Offset == b.Offset && a.Bytes == b.Bytes
}

// markOverwritten finds the tensors whose bytes some call takes for a new result, as state's never are.
func (f *flow) markOverwritten() {
	fresh := make([]ranges, len(f.contents))
	add := func(t *Tensor) {
		fresh[t.Memory].cut(t.Offset, t.end())
		fresh[t.Memory].put(piece{lo: t.Offset, hi: t.end()})
	}
	type place struct {
		memory int
		offset int64
	}
	for _, a := range f.accesses {
		read := map[place]bool{} // a result in such a place may be an update of state
		for _, i := range slices.Concat(a.Reads, a.unsure) {
			if it := &f.items[i]; it.planned() {
				read[place{it.Memory, it.Offset}] = true
			}
		}
		for _, i := range a.Writes {
			if it := &f.items[i]; it.planned() && !read[place{it.Memory, it.Offset}] {
				add(it.Tensor)
			}
		}
	}
	sorted := make([][]piece, len(fresh))
	for id := range fresh {
		sorted[id] = fresh[id].root.appendTo(nil)
	}
	for i := range f.items {
		if it := &f.items[i]; it.planned() {
			pieces := sorted[it.Memory]
			first := sort.Search(len(pieces), func(i int) bool { return pieces[i].hi > it.Offset })
			it.overwritten = first < len(pieces) && pieces[first].lo < it.end()
		}
	}
}
