package tflite

import (
	"encoding/binary"
	"fmt"
)

var le = binary.LittleEndian

// A file is a flatbuffer that may be damaged. A read out of bounds gives
// a zero value and sets err, which callers check once they have a result.
type file struct {
	data []byte
	err  error
	// budget is the bytes that may still be decoded. Tables can share
	// their parts, so a small file could otherwise stand for a vast one.
	budget int64
}

func newFile(data []byte) *file {
	return &file{data: data, budget: 8*int64(len(data)) + 8<<20}
}

func (f *file) failf(format string, args ...any) {
	if f.err == nil {
		f.err = fmt.Errorf(format, args...)
	}
}

// at returns n bytes from pos, or nil.
func (f *file) at(pos, n int64) []byte {
	if size := int64(len(f.data)); pos < 0 || n < 0 || pos > size || n > size-pos {
		f.failf("the TFLite file is truncated or damaged: it has %d bytes, but refers to %d at offset %d; copy or export it again", size, n, pos)
	}
	if f.err != nil {
		return nil
	}
	return f.data[pos : pos+n]
}

func (f *file) spend(n int64) {
	if f.budget -= n; f.budget < 0 {
		f.failf("the TFLite file repeats its own parts far more often than any model does; export it again")
	}
}

// unsigned reads a number of up to 8 bytes.
func (f *file) unsigned(pos, width int64) int64 {
	var wide [8]byte
	copy(wide[:], f.at(pos, width))
	return int64(le.Uint64(wide[:]))
}

func (f *file) signed(pos, width int64) int64 {
	unused := 64 - 8*width
	return f.unsigned(pos, width) << unused >> unused
}

// follow returns the position that the offset at pos refers to.
func (f *file) follow(pos int64) int64 { return pos + f.unsigned(pos, 4) }

// A table is a record whose fields are found by slot number. One that is absent has no fields.
type table struct {
	*file
	pos    int64
	vtable []byte // where each field lies
}

func (f *file) tableAt(pos int64) table {
	f.spend(32)
	vtable := pos - f.signed(pos, 4)
	if fields := f.at(vtable+4, f.unsigned(vtable, 2)-4); f.err == nil {
		return table{f, pos, fields}
	}
	return table{file: f} // pos may lie anywhere
}

func (f *file) root() table { return f.tableAt(f.follow(0)) }

func (t table) slots() int { return len(t.vtable) / 2 }

// field returns the position of a field, or 0 if it is absent.
func (t table) field(slot int) int64 {
	if slot >= t.slots() || le.Uint16(t.vtable[2*slot:]) == 0 {
		return 0
	}
	return t.pos + int64(le.Uint16(t.vtable[2*slot:]))
}

func (t table) scalar(slot int, width, def int64) int64 {
	if pos := t.field(slot); pos != 0 {
		return t.signed(pos, width)
	}
	return def
}

func (t table) byte(slot int) int64 { return t.scalar(slot, 1, 0) }
func (t table) int(slot int) int64  { return t.scalar(slot, 4, 0) }
func (t table) long(slot int) int64 { return t.scalar(slot, 8, 0) }

func (t table) table(slot int) table {
	if pos := t.field(slot); pos != 0 {
		return t.tableAt(t.follow(pos))
	}
	return table{file: t.file}
}

// vector returns where a vector's elements start, and their number.
func (t table) vector(slot int, width int64) (start, n int64) {
	if pos := t.field(slot); pos != 0 {
		start = t.follow(pos) + 4
		if n = t.unsigned(start-4, 4); t.at(start, n*width) != nil {
			return start, n
		}
	}
	return 0, 0
}

func (t table) count(slot int, width int64) int64 {
	_, n := t.vector(slot, width)
	return n
}

// bytes returns a part of the file, not a copy.
func (t table) bytes(slot int) []byte { return t.at(t.vector(slot, 1)) }

func (t table) text(slot int) string {
	t.spend(t.count(slot, 1))
	return string(t.bytes(slot))
}

func (t table) ints(slot int) []int64 {
	return elements(t, slot, func(pos int64) int64 { return t.signed(pos, 4) })
}

func (t table) tables(slot int) []table {
	return elements(t, slot, func(pos int64) table { return t.tableAt(t.follow(pos)) })
}

func elements[T any](t table, slot int, read func(pos int64) T) []T {
	t.spend(4 * t.count(slot, 4))
	start, n := t.vector(slot, 4)
	list := []T{}
	for i := int64(0); i < n && t.err == nil; i++ {
		list = append(list, read(start+4*i))
	}
	return list
}
