package executorch

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"slices"

	"github.com/memstat/memstat/internal/flat"
	"github.com/memstat/memstat/internal/sat"
)

var le = binary.LittleEndian

// allocationVTable describes the tables that are added:
// its own length, theirs, the places of three fields, and padding.
var allocationVTable = []uint16{10, 16, 4, 8, 12, 0}

// signature ends the flatbuffer of a signed copy. No record refers to it, so the runtime never reads it.
const signature = "memstat2"

// A Copy is a file with another plan. It differs from the original in a few numbers, and in tables that are added
// at the end of the flatbuffer, so it keeps whatever else the file holds.
type Copy struct {
	file     *File
	original io.ReaderAt
	sizes    map[*Memory]int64 // those that were set
	patches  []patch
	added    []byte // after the original flatbuffer
	vtable   int64  // the position of allocationVTable, once it is added
	err      error
}

// A patch replaces some bytes of the original.
type patch struct {
	at   int64
	data []byte
}

// MostGrowth returns the most bytes that a copy can add to the program, which is with a table for each tensor.
func (f *File) MostGrowth() int64 {
	const tableBytes, restBytes = 16, 32 // the rest is the padding, the vtable and the signature
	growth := int64(restBytes)
	for _, m := range f.Entries {
		for _, a := range m.Arenas {
			growth += tableBytes * int64(len(a.Unused))
			for _, r := range a.Regions {
				growth += tableBytes * int64(len(r.Tensors))
			}
		}
	}
	return growth
}

// NewCopy returns a copy with no changes yet.
// original reads the bytes that the file was parsed from.
func (f *File) NewCopy(original io.ReaderAt) *Copy {
	return &Copy{file: f, original: original, sizes: map[*Memory]int64{}}
}

func (c *Copy) put32(at int64, value uint32) {
	c.patches = append(c.patches, patch{at, le.AppendUint32(nil, value)})
}

func (c *Copy) put64(at, value int64) {
	c.patches = append(c.patches, patch{at, le.AppendUint64(nil, uint64(value))})
}

// own fails if the part at a position also serves something else, which a change to it would harm.
func (c *Copy) own(at int64) {
	if c.file.owners[at] > 1 {
		c.err = errors.New("the file shares one record between tensors or methods that need different plans; " +
			"export the model again")
	}
}

// Resize sets the size of a memory.
func (c *Copy) Resize(m *Memory, size int64) {
	c.own(m.sizeAt)
	c.put64(m.sizeAt, size)
	c.sizes[m] = size
}

// Move sets the offset of a planned tensor.
func (c *Copy) Move(t *Tensor, offset int64) {
	if offset == t.Offset {
		return
	}
	a := t.allocation
	c.own(a.reference)
	low, high := uint32(offset), uint32(offset>>32)
	// A flatbuffer leaves out a field that is zero, so there may be nothing to overwrite.
	if c.file.owners[a.table] > 1 || a.low == 0 && low != 0 || a.high == 0 && high != 0 {
		c.put32(a.reference, uint32(c.addAllocation(uint32(t.Memory), low, high)-a.reference))
		return
	}
	if a.low != 0 {
		c.put32(a.low, low)
	}
	if a.high != 0 {
		c.put32(a.high, high)
	}
}

// addAllocation adds a table with all of its fields, and returns its position.
func (c *Copy) addAllocation(memory, low, high uint32) int64 {
	if c.vtable == 0 {
		c.vtable = sat.RoundUp(c.file.programSize, 4)
		c.added = make([]byte, c.vtable-c.file.programSize)
		for _, entry := range allocationVTable {
			c.added = le.AppendUint16(c.added, entry)
		}
	}
	table := c.programSize()
	for _, field := range []uint32{uint32(table - c.vtable), memory, low, high} {
		c.added = le.AppendUint32(c.added, field)
	}
	return table
}

func (c *Copy) programSize() int64 { return c.file.programSize + int64(len(c.added)) }

// Reorder puts the instructions of a chain without jumps in a new order, given as their present indices.
func (c *Copy) Reorder(chain *Chain, order []int) {
	c.permute(chain.instructions, order)
	if len(chain.stackTraces.tables) == len(order) {
		c.permute(chain.stackTraces, order)
	}
}

func (c *Copy) permute(vector references, order []int) {
	c.own(vector.start)
	for i, from := range order {
		at := vector.start + flat.OffsetWidth*int64(i)
		if vector.tables[from] <= at { // a reference can only point forwards
			c.err = errors.New("the file's instructions lie within their own list; export the model again")
		}
		c.put32(at, uint32(vector.tables[from]-at))
	}
}

// Changed reports whether anything has been moved, resized or reordered.
func (c *Copy) Changed() bool { return len(c.patches) > 0 }

// Sign marks a copy that has changes as one that keeps all that its original let an application rely on,
// which the copy alone could not show. It must be the last change.
func (c *Copy) Sign() {
	stillSigned := c.file.Signed && len(c.added) == 0
	if c.Changed() && !stillSigned {
		c.added = append(c.added, signature...)
	}
}

// Finish ends the changes, and returns the copy's methods as they are read from its bytes.
func (c *Copy) Finish() (*File, error) {
	if len(c.added) > 0 && c.programSize() > math.MaxInt32 {
		return nil, errors.New("a flatbuffer cannot grow beyond 2 GB; export the model with its weights in segments")
	}
	if c.file.extended {
		c.put64(programSizeAt, c.programSize())
		c.put64(segmentBaseAt, c.segmentBase())
	}
	slices.SortStableFunc(c.patches, func(a, b patch) int { return cmp.Compare(a.at, b.at) })
	var end int64
	for _, p := range c.patches {
		if p.at < end || p.at+int64(len(p.data)) > c.file.programSize {
			return nil, fmt.Errorf("the file is damaged: its records overlap at offset %d; copy or export it again", p.at)
		}
		end = p.at + int64(len(p.data))
	}
	if c.err != nil {
		return nil, c.err
	}
	return c.readBack()
}

// readBack parses the copy's flatbuffer. In a damaged file, a patch may also hit some other record.
func (c *Copy) readBack() (*File, error) {
	program := bytes.NewBuffer(make([]byte, 0, c.programSize()))
	if out := c.writeProgram(program); out.err != nil {
		return nil, out.err
	}
	size := c.programSize()
	if c.file.segmentBase != 0 {
		size = c.file.size + c.segmentBase() - c.file.segmentBase
	}
	copied, err := parse(program.Bytes(), size, c.file)
	asPlanned := func(was, is *Method) bool {
		return len(is.Values) == len(was.Values) && slices.EqualFunc(was.Memories, is.Memories, func(was, is *Memory) bool {
			size, resized := c.sizes[was]
			return resized && is.Size == size || !resized && is.Size == was.Size
		})
	}
	if err != nil || !slices.EqualFunc(c.file.Methods, copied.Methods, asPlanned) {
		return nil, errors.New("the copy does not read back as it was planned, so the file may be damaged; " +
			"copy or export it again")
	}
	copied.Entries = nil
	for i, m := range c.file.Methods {
		if len(c.file.Entries) == len(c.file.Methods) || m == c.file.Entries[0] {
			copied.Entries = append(copied.Entries, copied.Methods[i])
		}
	}
	return copied, nil
}

// segmentBase returns where the copy's segments start. They move as one block, and only if the program needs the room.
func (c *Copy) segmentBase() int64 {
	base := c.file.segmentBase
	if base == 0 || c.programSize() <= base {
		return base
	}
	return base + sat.RoundUp(c.programSize()-base, c.file.segmentAlign)
}

// writeProgram writes the flatbuffer, and returns the splicer to go on with.
func (c *Copy) writeProgram(w io.Writer) *splicer {
	const bufferBytes = 256 << 10
	out := &splicer{w: w, original: c.original, buffer: make([]byte, min(bufferBytes, c.file.size))}
	out.copy(0, c.file.programSize, c.patches)
	out.write(c.added)
	return out
}

// Stream writes a finished copy, reading the original through a small buffer.
func (c *Copy) Stream(w io.Writer) error {
	out := c.writeProgram(w)
	rest := c.file.programSize
	if c.file.segmentBase != 0 && len(c.added) > 0 {
		rest = c.file.segmentBase
		out.zeros(c.segmentBase() - c.programSize())
	}
	out.copy(rest, c.file.size, nil)
	return out.err
}

// A splicer writes parts of a file, and new bytes between them. It stops at the first error.
type splicer struct {
	w        io.Writer
	original io.ReaderAt
	buffer   []byte
	err      error
}

func (s *splicer) write(data []byte) {
	if s.err == nil {
		_, s.err = s.w.Write(data)
	}
}

func (s *splicer) zeros(n int64) {
	clear(s.buffer)
	for ; n > 0; n -= int64(len(s.buffer)) {
		s.write(s.buffer[:min(n, int64(len(s.buffer)))])
	}
}

// copy writes the bytes [start, end) of the original, with patches that are in order and do not overlap.
func (s *splicer) copy(start, end int64, patches []patch) {
	for start < end && s.err == nil {
		chunk := s.buffer[:min(end-start, int64(len(s.buffer)))]
		if n, err := s.original.ReadAt(chunk, start); n < len(chunk) {
			s.err = fmt.Errorf("reading the original again: %w", err)
			return
		}
		for len(patches) > 0 && patches[0].at < start+int64(len(chunk)) {
			p := patches[0]
			copy(chunk[max(p.at-start, 0):], p.data[max(start-p.at, 0):])
			if p.at+int64(len(p.data)) > start+int64(len(chunk)) {
				break // the rest of it is in the next chunk
			}
			patches = patches[1:]
		}
		s.write(chunk)
		start += int64(len(chunk))
	}
}
