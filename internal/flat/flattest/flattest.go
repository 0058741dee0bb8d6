// Package flattest builds flatbuffers for tests, by slot number.
package flattest

import (
	"maps"
	"slices"

	flatbuffers "github.com/google/flatbuffers/go"
)

// Table holds fields by slot: int8, int32, int64, bool, string, []byte, []int32, []int64, Table or []Table.
// As in any flatbuffer, a number that is 0 is left out.
type Table map[int]any

// File returns a flatbuffer with the given identifier and root.
func File(identifier string, root Table) []byte {
	b := flatbuffers.NewBuilder(0)
	b.FinishWithFileIdentifier(build(b, root), []byte(identifier))
	return b.FinishedBytes()
}

func build(b *flatbuffers.Builder, t Table) flatbuffers.UOffsetT {
	slots := slices.Sorted(maps.Keys(t))
	refs := map[int]flatbuffers.UOffsetT{}
	for _, slot := range slots {
		refs[slot] = buildPart(b, t[slot])
	}
	b.StartObject(slices.Max(append(slots, 0)) + 1)
	for _, slot := range slots {
		switch v := t[slot].(type) {
		case bool:
			b.PrependBoolSlot(slot, v, false)
		case int8:
			b.PrependInt8Slot(slot, v, 0)
		case int32:
			b.PrependInt32Slot(slot, v, 0)
		case int64:
			b.PrependInt64Slot(slot, v, 0)
		default:
			b.PrependUOffsetTSlot(slot, refs[slot], 0)
		}
	}
	return b.EndObject()
}

// buildPart writes a field that lies outside its table.
func buildPart(b *flatbuffers.Builder, field any) flatbuffers.UOffsetT {
	switch v := field.(type) {
	case string:
		return b.CreateString(v)
	case []byte:
		return b.CreateByteVector(v)
	case []int32:
		b.StartVector(4, len(v), 4)
		for _, n := range slices.Backward(v) {
			b.PrependInt32(n)
		}
		return b.EndVector(len(v))
	case []int64:
		b.StartVector(8, len(v), 8)
		for _, n := range slices.Backward(v) {
			b.PrependInt64(n)
		}
		return b.EndVector(len(v))
	case Table:
		return build(b, v)
	case []Table:
		refs := make([]flatbuffers.UOffsetT, len(v))
		for i, t := range v {
			refs[i] = build(b, t)
		}
		return b.CreateVectorOfTables(refs)
	}
	return 0
}
