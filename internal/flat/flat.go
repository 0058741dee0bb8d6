// Package flat reads flatbuffers that may be damaged, by slot number and with every access checked.
package flat

import (
	"encoding/binary"
	"fmt"
)

// OffsetWidth is the size of a reference to a table, a vector or a string.
const OffsetWidth = 4

// A File is a flatbuffer. A read out of bounds gives a zero value
// and sets Err, which callers check once they have a result.
type File struct {
	Err    error
	format string // for errors
	data   []byte
	// budget is the bytes that may still be decoded. Tables can share
	// their parts, so a small file could otherwise stand for a vast one.
	budget int64
}

// NewFile returns a view of data. Errors call it a file of the given format.
func NewFile(format string, data []byte) *File {
	return &File{format: format, data: data, budget: 8*int64(len(data)) + 8<<20}
}

// Failf sets Err, unless it is set.
func (f *File) Failf(format string, args ...any) {
	if f.Err == nil {
		f.Err = fmt.Errorf(format, args...)
	}
}

// At returns n bytes from pos, or nil.
func (f *File) At(pos, n int64) []byte {
	if size := int64(len(f.data)); pos < 0 || n < 0 || pos > size || n > size-pos {
		f.Failf("the %s file is truncated or damaged: it has %d bytes, but refers to %d at offset %d; "+
			"copy or export it again", f.format, size, n, pos)
	}
	if f.Err != nil {
		return nil
	}
	return f.data[pos : pos+n]
}

// Spend counts n bytes as decoded, and fails once that is far more than the file holds.
func (f *File) Spend(n int64) {
	f.budget -= n
	if f.budget < 0 {
		f.Failf("the %s file repeats its own parts far more often than any model does; export it again", f.format)
	}
}

// Unsigned reads a number of up to 8 bytes.
func (f *File) Unsigned(pos, width int64) int64 {
	var wide [8]byte
	copy(wide[:], f.At(pos, width))
	return int64(binary.LittleEndian.Uint64(wide[:]))
}

// Signed reads a number of up to 8 bytes in two's complement.
func (f *File) Signed(pos, width int64) int64 {
	unused := 64 - 8*width
	return f.Unsigned(pos, width) << unused >> unused
}

// follow returns the position that the offset at pos refers to.
func (f *File) follow(pos int64) int64 { return pos + f.Unsigned(pos, OffsetWidth) }

// A Table is a record whose fields are found by slot number. One that is absent has no fields, and Pos 0.
type Table struct {
	*File
	Pos    int64
	vtable []byte // where each field lies
}

func (f *File) tableAt(pos int64) Table {
	f.Spend(32)
	vtable := pos - f.Signed(pos, 4)
	fields := f.At(vtable+4, f.Unsigned(vtable, 2)-4)
	if f.Err != nil {
		return Table{File: f} // pos may lie anywhere
	}
	return Table{f, pos, fields}
}

// Root returns the table that the file starts from.
func (f *File) Root() Table { return f.tableAt(f.follow(0)) }

// Slots returns the number of slots that the table's writer knew of, at least up to the last one that is set.
func (t Table) Slots() int { return len(t.vtable) / 2 }

// Field returns the position of a field, or 0 if it is absent.
func (t Table) Field(slot int) int64 {
	if slot >= t.Slots() {
		return 0
	}
	offset := binary.LittleEndian.Uint16(t.vtable[2*slot:])
	if offset == 0 {
		return 0
	}
	return t.Pos + int64(offset)
}

// Scalar returns a signed field of the given width, or def if it is absent.
func (t Table) Scalar(slot int, width, def int64) int64 {
	if pos := t.Field(slot); pos != 0 {
		return t.Signed(pos, width)
	}
	return def
}

// Byte returns a signed field of 8 bits that defaults to 0.
func (t Table) Byte(slot int) int64 { return t.Scalar(slot, 1, 0) }

// Int returns a signed field of 32 bits that defaults to 0.
func (t Table) Int(slot int) int64 { return t.Scalar(slot, 4, 0) }

// Long returns a signed field of 64 bits that defaults to 0.
func (t Table) Long(slot int) int64 { return t.Scalar(slot, 8, 0) }

// Table returns a field that is a table.
func (t Table) Table(slot int) Table {
	if pos := t.Field(slot); pos != 0 {
		return t.tableAt(t.follow(pos))
	}
	return Table{File: t.File}
}

// Vector returns where a vector's elements start, and their number.
func (t Table) Vector(slot int, width int64) (start, n int64) {
	pos := t.Field(slot)
	if pos == 0 {
		return 0, 0
	}
	start = t.follow(pos) + 4
	n = t.Unsigned(start-4, 4)
	if t.At(start, n*width) == nil {
		return 0, 0
	}
	return start, n
}

// Count returns the length of a vector whose elements have the given width.
func (t Table) Count(slot int, width int64) int64 {
	_, n := t.Vector(slot, width)
	return n
}

// Bytes returns a part of the file, not a copy.
func (t Table) Bytes(slot int) []byte { return t.At(t.Vector(slot, 1)) }

// Text returns a copy of a string.
func (t Table) Text(slot int) string {
	t.Spend(t.Count(slot, 1))
	return string(t.Bytes(slot))
}

// Ints returns a vector of signed 32-bit numbers.
func (t Table) Ints(slot int) []int64 {
	return elements(t, slot, 4, func(pos int64) int64 { return t.Signed(pos, 4) })
}

// Longs returns a vector of signed 64-bit numbers.
func (t Table) Longs(slot int) []int64 {
	return elements(t, slot, 8, func(pos int64) int64 { return t.Signed(pos, 8) })
}

// Tables returns a vector of tables.
func (t Table) Tables(slot int) []Table {
	return elements(t, slot, OffsetWidth, func(pos int64) Table { return t.tableAt(t.follow(pos)) })
}

func elements[T any](t Table, slot int, width int64, read func(pos int64) T) []T {
	start, n := t.Vector(slot, width)
	t.Spend(width * n)
	list := []T{}
	for i := int64(0); i < n && t.Err == nil; i++ {
		list = append(list, read(start+width*i))
	}
	return list
}
