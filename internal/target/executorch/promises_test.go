package executorch_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
	"github.com/memstat/memstat/stats"
)

func tensorsOf(data []byte, method int) (tensors []*pte.Tensor) {
	for _, v := range must(pte.Parse(data)).Methods[method].Values {
		tensors = append(tensors, v.Tensor)
	}
	return tensors
}

// touching returns the indices of the tensors that share bytes with one.
func touching(t *pte.Tensor, others []*pte.Tensor) (indices []int) {
	for _, other := range others {
		if other != t && other.Offset < t.Offset+t.Bytes && t.Offset < other.Offset+other.Bytes {
			indices = append(indices, other.Index)
		}
	}
	return indices
}

func TestInputThatSurvivedACallStillDoes(t *testing.T) {
	steps := []b.Instruction{b.Op(relu, 0, 1), b.Op(relu, 1, 2), b.Op(relu, 2, 3)}
	inBranch := slices.Concat(steps[:1], []b.Instruction{b.JumpUnless(1, 3), b.Op(relu, 1, 2), b.Op(relu, 1, 3)})
	for name, method := range map[string]b.Method{
		"always":                 b.Forward(256, b.Slots(0, 1, 2, 3), steps...),
		"unless a branch is run": b.Forward(384, b.Slots(0, 4, 0, 5), inBranch...),
		"unless sizes are larger": b.Forward(384,
			[]b.Value{b.At(32, 32), b.At(256, 64), b.At(0, 64).Dynamic(), b.At(320, 64)}, steps...),
	} {
		for _, w := range ways {
			data := b.File(method)
			copied := replanned(t, data, w)
			tensors := tensorsOf(copied, 0)
			if over := touching(tensors[0], tensors); over != nil || bytes.Equal(copied, data) {
				t.Errorf("%s, planned %s: nothing moved, or the tensors %v lie on the input", name, w.name, over)
			}
		}
	}
}

func TestOutputsCanStillBeFedBack(t *testing.T) {
	// The inputs are overwritten, so only the output's likeness to them keeps it from their bytes.
	method := b.Forward(256, b.Slots(0, 1, 2, 0, 1, 3), b.Op(add, 0, 1, 2), b.Op(relu, 2, 3), b.Op(relu, 3, 4), b.Op(relu, 4, 5))
	method.Inputs = []int32{0, 1}
	for _, w := range ways {
		tensors := tensorsOf(replanned(t, b.File(method), w), 0)
		if over := touching(tensors[5], tensors[:2]); over != nil {
			t.Errorf("planned %s, the output lies on the inputs %v", w.name, over)
		}
	}
}

// stateful returns a method of the given slots that needs only two at a time, and adds its last tensor to its state.
func stateful(name string, size, state int64, slots ...int64) b.Method {
	return named(name, b.Forward(size, b.Slots(state, slots[0], slots[1], slots[2], slots[0]),
		b.Op(conv, 1, 2), b.Op(conv, 2, 3), b.Op(conv, 3, 0, 4), b.Call(copyInto, 0, 4, 0)))
}

func withInput(input int32, m b.Method) b.Method {
	m.Inputs = []int32{input}
	return m
}

func TestStateStaysOutOfOtherMethodsWay(t *testing.T) {
	step := withInput(1, stateful("step", 640, 9, 0, 1, 2))
	for name, tt := range map[string]struct {
		other b.Method
		want  int64 // the state's offset
	}{
		"it lay beyond the other": {b.Forward(384, b.Slots(0, 5, 0), b.Op(conv, 0, 1), b.Op(conv, 1, 2)), 384},
		"it lay in a hole":        {b.Forward(704, b.Slots(0, 10, 0), b.Op(conv, 0, 1), b.Op(conv, 1, 2)), 576},
		"both had it":             {withInput(1, stateful("peek", 832, 9, 10, 11, 12)), 576},
		"only large sizes reached it": {
			b.Forward(704, []b.Value{b.At(0, 64), b.At(64, 640).Dynamic(), b.At(0, 64)}, b.Op(conv, 0, 1), b.Op(conv, 1, 2)), 576},
	} {
		for _, entry := range []string{"", "step"} {
			copied := replanned(t, b.File(step, tt.other), way{inPlace: true, entry: entry})
			state := tensorsOf(copied, 0)[0]
			was := touching(tensorsOf(b.File(step), 0)[0], tensorsOf(b.File(tt.other), 0))
			if is := touching(state, tensorsOf(copied, 1)); state.Offset != tt.want || !slices.Equal(is, was) {
				t.Errorf("%s: the state is at %d, under the other's tensors %v; want %d and %v", name, state.Offset, is, tt.want, was)
			}
		}
	}

	// State that was in the way is promised nothing.
	wide := b.Forward(704, []b.Value{b.At(0, 64), b.At(64, 640)}, b.Op(conv, 0, 1))
	if got := records(t, replanned(t, b.File(step, wide), plain))["step/Memory1"]; got != 192 {
		t.Errorf("the copy plans %d bytes, want 192", got)
	}
}

func TestDynamicInputIsNotOverwrittenIfItMayBeBroadcast(t *testing.T) {
	for name, tt := range map[string]struct {
		other   b.Value
		inPlace bool
	}{
		"by a dynamic tensor": {b.Weight(64).Dynamic(), false},
		"by a static one":     {b.Weight(64), false},
		"not by one number":   {b.Weight(4), true},
	} {
		values := []b.Value{b.At(0, 32), b.At(64, 64).Dynamic(), tt.other, b.At(0, 64).Dynamic()}
		copied := replanned(t, b.File(b.Forward(128, values, b.Op(conv, 0, 1), b.Op(add, 1, 2, 3))),
			way{inPlace: true, align: "16"})
		if tensors := tensorsOf(copied, 0); (tensors[1].Offset == tensors[3].Offset) != tt.inPlace {
			t.Errorf("%s: the input is at %d, and the result at %d", name, tensors[1].Offset, tensors[3].Offset)
		}
	}
}

// The last step is the last to mention tensor 1, but the caller then reads it through tensor 2.
func TestWhatAnOutputPointsAtIsNotOverwritten(t *testing.T) {
	for name, tt := range map[string]struct {
		pointer b.Value
		step    b.Instruction
	}{
		"by a move": {b.At(256, 64), b.Move(1, 2)},
		"as a view": {b.Unplanned(64), b.Call(view+".default", 1, 2)},
	} {
		values := []b.Value{b.At(0, 16), b.At(64, 64), tt.pointer, b.At(0, 64)}
		method := b.Forward(320, values, b.Op(conv, 0, 1), tt.step, b.Op(relu, 1, 3))
		method.Outputs = []int32{2, 3}
		tensors := tensorsOf(replanned(t, b.File(method), inPlace), 0)
		if touching(tensors[1], tensors[3:]) != nil {
			t.Errorf("%s: the last step overwrites it", name)
		}
	}
}

func TestAlignment(t *testing.T) {
	spaced := func(gap int64) []byte {
		values := []b.Value{b.At(0, 80), b.At(gap, 80), b.At(2*gap, 80), b.At(0, 80)}
		return b.File(b.Forward(3*gap, values, b.Op(conv, 0, 1), b.Op(conv, 1, 2), b.Op(conv, 2, 3)))
	}
	for name, tt := range map[string]struct {
		gap         int64
		align       string
		want, bytes int64
	}{
		"the stored one is kept":          {gap: 192, want: 64, bytes: 256},
		"unless less is named":            {gap: 192, align: "16", want: 16, bytes: 160},
		"more is given, even if it costs": {gap: 80, align: "128", want: 128, bytes: 256},
	} {
		copied := written(t, must(way{align: tt.align}.plan(open(t, spaced(tt.gap), ""))))
		misaligned := func(tensor *pte.Tensor) bool { return tensor.Offset%tt.want != 0 }
		if got := records(t, copied)["forward/Memory1"]; got != tt.bytes || slices.ContainsFunc(tensorsOf(copied, 0), misaligned) {
			t.Errorf("%s: the copy plans %d bytes, want %d at multiples of %d", name, got, tt.bytes, tt.want)
		}
	}

	onDevice := b.Forward(160, []b.Value{b.At(0, 80), b.At(80, 80)}, b.Op(conv, 0, 1))
	onDevice.OnDevice = []int32{1}
	_, err := way{align: "64"}.plan(open(t, b.File(onDevice), ""))
	if err == nil || !strings.Contains(err.Error(), "not a multiple of 64") {
		t.Errorf("a memory that cannot be aligned gives the error %v", err)
	}
}

// Each file is as a planner that knew no promises would leave it. With a signature, the first two are sound.
func TestVerifyDoubtsUnsignedCopies(t *testing.T) {
	inPlaceLater := b.Forward(192, b.Slots(0, 1, 1, 0), b.Op(conv, 0, 1), b.Op(relu, 1, 2), b.Op(conv, 2, 3))
	dynamic := []b.Value{b.At(0, 64), b.At(64, 64).Dynamic(), b.At(64, 64).Dynamic()}
	for want, tt := range map[string]struct {
		data  []byte
		doubt bool
	}{
		"must then be set again": {b.File(b.Forward(64, b.Slots(0, 0), b.Op(relu, 0, 1))), true},
		`"forward" overwrites the state in tensor 0 of method "step"`: {
			b.File(withInput(1, stateful("step", 256, 0, 1, 2, 3)), inPlaceLater), true},
		"may be broadcast": {b.File(b.Forward(128, dynamic, b.Op(conv, 0, 1), b.Op(add, 1, 0, 2))), false},
	} {
		if got := verify(t, tt.data, "").Fault; !strings.Contains(got, want) {
			t.Errorf("got the fault %q, want one with %q", got, want)
		}
		if _, err := plain.plan(open(t, tt.data, "")); err == nil {
			t.Errorf("a file with the fault %q was planned", want)
		}
		if gate := (stats.Limits{RAM: new(int64(1 << 30))}).Check(report(t, tt.data, plain)); gate.Answer == stats.Yes {
			t.Errorf("a file with the fault %q passes a gate", want)
		}
		if signed := verify(t, append(tt.data, "memstat2"...), ""); signed.Valid != tt.doubt {
			t.Errorf("once signed, the file has the fault %q", signed.Fault)
		}
	}
}

func TestCopiesOfTheCorpusFaults(t *testing.T) {
	for name, want := range map[string]int64{
		"align64": 384, "dynamic_broadcast": 288, "input_set_once": 64, "shared_state": 28_944,
	} {
		copied := replanned(t, corpus.Read(t, "faults/pte_"+name+".pte"), inPlace)
		if got := verify(t, copied, "").ArenaBytes; got != want {
			t.Errorf("%s: the copy plans %d bytes, want %d", name, got, want)
		}
	}
	if _, err := plain.plan(open(t, corpus.Read(t, "faults/pte_invalid_plan.pte"), "")); err == nil {
		t.Error("a file whose plan is not valid was planned")
	}
}
