package executorch

import (
	"bytes"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
)

// rewritten returns a copy of a file with the given changes to its first method.
func rewritten(t *testing.T, data []byte, change func(*Copy, *Method)) []byte {
	t.Helper()
	file := mustParse(t, data)
	c := file.NewCopy(bytes.NewReader(data))
	change(c, file.Methods[0])
	if _, err := c.Finish(); err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if err := c.Stream(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func placeAt(offsets ...int64) func(*Copy, *Method) {
	return func(c *Copy, m *Method) {
		for i, offset := range offsets {
			c.Move(m.Values[i].Tensor, offset)
		}
		c.Resize(m.Memories[0], slices.Max(offsets)+64)
	}
}

func TestOffsetsThatWereAbsentAreWritten(t *testing.T) {
	want := []int64{64, 0, 5 << 32} // the first had no offset, and the last no upper half
	m := mustParse(t, rewritten(t, b.File(twoSteps()), placeAt(want...))).Methods[0]
	var got []int64
	for _, v := range m.Values {
		got = append(got, v.Tensor.Offset)
	}
	if diff := cmp.Diff(want, got); diff != "" || m.Memories[0].Size != 5<<32+64 {
		t.Errorf("a memory of %d bytes, and offsets (-want +got):\n%s", m.Memories[0].Size, diff)
	}
}

func TestSegmentsMoveAsOneAlignedBlock(t *testing.T) {
	segment := bytes.Repeat([]byte("weights"), 100_000) // several buffers long
	for _, align := range []int{8, 16, 128, 4096} {
		data := b.Program{Methods: []b.Method{twoSteps()}, Segment: segment, SegmentAlign: align}.Bytes()
		out := rewritten(t, data, placeAt(64, 0, 64))
		file := mustParse(t, out)
		if file.programSize <= mustParse(t, data).programSize || file.Methods[0].Values[0].Tensor.Offset != 64 {
			t.Errorf("alignment %d: the program does not hold the added table", align)
		}
		if file.segmentBase%int64(align) != 0 || !bytes.Equal(out[file.segmentBase:], segment) {
			t.Errorf("alignment %d: the segment is not whole at %d", align, file.segmentBase)
		}
		if !bytes.Equal(rewritten(t, data, func(*Copy, *Method) {}), data) {
			t.Errorf("alignment %d: a copy with no changes differs", align)
		}
	}
}

func TestPatchMaySpanBuffers(t *testing.T) {
	var out bytes.Buffer
	s := &splicer{w: &out, original: bytes.NewReader([]byte("..........")), buffer: make([]byte, 3)}
	s.copy(0, 10, []patch{{2, []byte("abcde")}, {8, []byte("fg")}})
	if got := out.String(); got != "..abcde.fg" || s.err != nil {
		t.Errorf("got %q, %v", got, s.err)
	}
}

func TestSharedRecordsAreNotOverwritten(t *testing.T) {
	data := b.File(b.Forward(128, b.Slots(0, 1, 1), b.Op(relu, 0, 1)))
	values := mustParse(t, data).Methods[0].Values
	first, second := values[1].Tensor.allocation, values[2].Tensor.allocation
	le.PutUint32(data[second.reference:], uint32(first.table-second.reference))

	values = mustParse(t, rewritten(t, data, placeAt(0, 128, 64))).Methods[0].Values
	if got := []int64{values[1].Tensor.Offset, values[2].Tensor.Offset}; !slices.Equal(got, []int64{128, 64}) {
		t.Errorf("got the offsets %v", got)
	}
}
