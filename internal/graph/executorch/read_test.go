package executorch

import (
	"bytes"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
)

func twoSteps() b.Method { return b.Forward(192, b.Slots(0, 1, 2), b.Op(relu, 0, 1), b.Op(relu, 1, 2)) }

func TestRefusals(t *testing.T) {
	withValue := func(v b.Value) []byte { return b.File(b.Forward(64, []b.Value{v})) }
	withInstructions := func(list ...b.Instruction) []byte { return b.File(b.Forward(64, b.Slots(0), list...)) }
	withIdentifier := func(id string) []byte { return bytes.Replace(b.File(twoSteps()), []byte("ET12"), []byte(id), 1) }
	farSegments := b.Program{Methods: []b.Method{twoSteps()}, Segment: []byte{}, SegmentAlign: 16}.Bytes()
	le.PutUint64(farSegments[segmentBaseAt:], 1<<60)
	var nested []b.Instruction
	for range graph.MaxNesting + 1 {
		nested = append(nested, b.JumpUnless(0, 0))
	}
	for want, data := range map[string][]byte{
		"lacks the identifier":              withIdentifier("FT01"),
		"ET13, is newer":                    withIdentifier("ET13"),
		"ET11, is older":                    withIdentifier("ET11"),
		"extended header":                   farSegments,
		"no method":                         b.File(),
		"two methods":                       b.File(twoSteps(), twoSteps()),
		"instruction 0 is of kind 6":        withInstructions(b.Instruction{Kind: 6, Table: b.Table{}}),
		"refers to value 7":                 withInstructions(b.Op(relu, 0, 7)),
		"jumps to 2":                        withInstructions(b.JumpUnless(0, 2)),
		"nested more than":                  withInstructions(nested...),
		"value 0 is of kind 12":             withValue(b.Value{Kind: 12, Table: b.Table{}}),
		"element type 99":                   withValue(b.At(0, 64).With(b.TypeSlot, int8(99))),
		"negative":                          withValue(b.At(0, -64)),
		"memory 2, but there are only 1":    withValue(b.In(2, 0, 64)),
		"offset 4398046511104":              withValue(b.At(1<<42, 64)),
		"refers to value -1":                withValue(b.Tensors(-1)),
		`"forward": memory 1 claims -1 byt`: b.File(b.Forward(-1, b.Slots(0))),
	} {
		if _, err := Parse(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}

func TestEveryTruncationIsNoticed(t *testing.T) {
	data := b.Program{Methods: []b.Method{twoSteps()}, Segment: make([]byte, 64), SegmentAlign: 16}.Bytes()
	mustParse(t, data)
	for size := range len(data) {
		if _, err := Parse(data[:size]); err == nil {
			t.Errorf("the first %d of %d bytes were accepted", size, len(data))
		}
	}
}

func TestGraphsAreWellFormed(t *testing.T) {
	for name, tt := range traps {
		model, err := Read(b.File(tt.method), "", "")
		if err == nil {
			err = graph.Check(model.Graph)
		}
		if err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestEntryAndSharedWeights(t *testing.T) {
	method := func(name string) b.Method {
		m := b.Forward(128, []b.Value{b.At(0, 64), b.Weight(64), b.At(64, 64)}, b.Op(add, 0, 1, 2))
		m.Name = name
		return m
	}
	data := b.File(method("prefill"), method("decode"))
	for entry, nodes := range map[string]int{"": 2, "decode": 1} {
		model, err := Read(data, entry, "")
		if err != nil || len(model.Graph.Nodes) != nodes || model.StoredBytes != 64 {
			t.Errorf("entry %q gives %+v, %v; want %d nodes and one weight", entry, model, err, nodes)
		}
	}
	if _, err := Read(data, "forward", ""); err == nil || !strings.Contains(err.Error(), `"prefill", "decode"`) {
		t.Errorf("got the error %v, want a list of the methods", err)
	}
}
