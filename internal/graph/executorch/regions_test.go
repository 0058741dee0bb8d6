package executorch

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/corpus"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
)

const relu, add = "aten::relu", "aten::add"

func mustParse(t *testing.T, data []byte) *File {
	t.Helper()
	file, err := Parse(data)
	if err != nil {
		t.Fatal(err)
	}
	return file
}

// describe gives each region of memory 1 as its tensors and its life, such as "1+2 [0,3)".
func describe(m *Method) []string {
	var list []string
	for _, r := range m.Arenas[0].Regions {
		var labels []string
		for _, t := range r.Tensors {
			labels = append(labels, t.Label())
		}
		text := fmt.Sprintf("%s [%d,%d)", strings.Join(labels, "+"), r.Start, r.End)
		if r.State {
			text += " state"
		}
		list = append(list, text)
	}
	return list
}

var traps = map[string]struct {
	method b.Method
	want   []string
}{
	"a view belongs to the last writer of its bytes, not to an earlier one": {
		b.Forward(192, b.Slots(0, 1, 0, 1, 0, 2), b.Op(relu, 0, 1), b.Op(relu, 1, 2), b.Op(relu, 2, 3), b.Op(add, 3, 4, 5)),
		[]string{"0 [0,1)", "1 [0,2)", "2+4 [1,4)", "3 [2,4)", "5 [3,4)"},
	},
	"an output may be a view": {
		b.Forward(192, b.Slots(0, 1, 2, 1), b.Op(relu, 0, 1), b.Op(relu, 0, 2)),
		[]string{"0 [0,2)", "1+3 [0,2)", "2 [1,2)"},
	},
	"a view may span several tensors": {
		b.Forward(384, append(b.Slots(0, 1, 2), b.At(64, 128), b.At(256, 128)),
			b.Op(relu, 0, 1), b.Op(relu, 0, 2), b.Op(relu, 3, 4)),
		[]string{"0 [0,2)", "1+2+3 [0,3)", "4 [2,3)"},
	},
	"a result in place stays with its input": {
		b.Forward(128, b.Slots(0, 1, 1, 0), b.Op(relu, 0, 1), b.Op(relu, 1, 2), b.Op(relu, 2, 3)),
		[]string{"0 [0,1)", "1+2 [0,3)", "3 [2,3)"},
	},
	"state needs no name": {
		b.Forward(256, b.Slots(0, 1, 2, 3, 0), b.Op(relu, 0, 2), b.Op(add, 2, 1, 3), b.Op(relu, 3, 4)),
		[]string{"0 [0,1)", "1 [0,3) state", "2 [0,2)", "3 [1,3)", "4 [2,3)"},
	},
	"state may be only copied to": {
		b.Forward(192, b.Slots(0, 1, 2, 0), b.Op(relu, 0, 2), b.Call("aten::copy_", 1, 2, 1), b.Op(relu, 2, 3)),
		[]string{"0 [0,1)", "1 [0,3) state", "2 [0,3)", "3 [2,3)"},
	},
	"a copy may fill a tensor whose bytes are reused": {
		b.Forward(192, b.Slots(0, 1, 2, 1), b.Call("aten::copy_", 1, 0, 1), b.Op(relu, 1, 2), b.Op(relu, 2, 3)),
		[]string{"0 [0,1)", "1 [0,2)", "2 [1,3)", "3 [2,3)"},
	},
	"named state need not be mentioned": {
		b.Forward(192, []b.Value{b.At(0, 64), b.At(64, 64).Named("cache"), b.At(128, 64)}, b.Op(relu, 0, 2)),
		[]string{"0 [0,1)", "cache [0,1) state", "2 [0,1)"},
	},
	"both sources of a move live as long as its target": {
		b.Forward(320, b.Slots(0, 1, 2, 3, 4, 0),
			b.JumpUnless(0, 4), b.Op(relu, 0, 1), b.Move(1, 3), b.JumpUnless(0, 6), b.Op(relu, 0, 2), b.Move(2, 3),
			b.Op(relu, 0, 4), b.Op(add, 3, 4, 5)),
		[]string{"0 [0,7)", "1 [1,8)", "2 [4,8)", "3 [2,8)", "4 [6,8)", "5 [7,8)"},
	},
	"a view of bytes that a branch may have skipped is in doubt": {
		b.Forward(192, b.Slots(0, 1, 1, 1, 2), b.Op(relu, 0, 1), b.JumpUnless(0, 3), b.Op(relu, 0, 2), b.Op(relu, 3, 4)),
		[]string{"0 [0,3)", "1+2+3 [0,4) state", "4 [3,4)"},
	},
	"what crosses an end of a loop lives through it": {
		b.Forward(320, b.Slots(0, 1, 2, 3, 4, 0),
			b.Op(relu, 0, 1), b.Op(relu, 1, 2), b.Op(relu, 2, 3),
			b.Call("executorch_prim::et_copy_index.tensor", 4, 3), b.JumpUnless(3, 1), b.Op(relu, 4, 5)),
		[]string{"0 [0,1)", "1 [0,5)", "2 [1,3)", "3 [2,5)", "4 [1,6)", "5 [5,6)"},
	},
	"inputs and outputs cross a loop that is the whole method": {
		b.Forward(192, b.Slots(0, 1, 2), b.Op(relu, 0, 1), b.Op(relu, 1, 2), b.JumpUnless(2, 0)),
		[]string{"0 [0,3)", "1 [0,2)", "2 [0,3)"},
	},
	"an inner loop does not stretch a life over the outer one": {
		b.Forward(256, b.Slots(0, 1, 2, 3),
			b.Op(relu, 0, 1), b.Op(relu, 1, 2), b.JumpUnless(2, 1), b.Op(relu, 0, 3), b.JumpUnless(3, 0)),
		[]string{"0 [0,5)", "1 [0,3)", "2 [1,3)", "3 [0,5)"},
	},
	"an unplanned output keeps alive what it views": {
		b.Forward(192, append(b.Slots(0, 1, 2), b.Unplanned(64)),
			b.Op(relu, 0, 1), b.Call("executorch_prim::et_view.default", 1, 3), b.Op(relu, 0, 2)),
		[]string{"0 [0,3)", "1 [0,3)", "2 [2,3)"},
	},
	"lists stand for their tensors": {
		b.Forward(256, append(b.Slots(0, 1, 2), b.Tensors(1, 2), b.Optionals(-1, 1, 2), b.At(0, 64)),
			b.Call("aten::topk.values", 0, 1, 2, 3), b.Op("aten::index", 4, 5)),
		[]string{"0 [0,1)", "1 [0,2)", "2 [0,2)", "5 [1,2)"},
	},
	"a known kernel's scratch lives for one step": {
		b.Forward(192, b.Slots(0, 1, 0, 2), b.Op(relu, 0, 1), b.Op("cortex_m::quantized_conv2d", 1, 2, 3)),
		[]string{"0 [0,1)", "1 [0,2)", "2 [1,2)", "3 [1,2)"},
	},
	"an unknown kernel's may be a view": {
		b.Forward(192, b.Slots(0, 1, 0, 2), b.Op(relu, 0, 1), b.Op("vendor::conv", 1, 2, 3)),
		[]string{"0+2 [0,2)", "1 [0,2)", "3 [1,2)"},
	},
	"a delegate takes a view and state, and gives two outputs": {
		b.Forward(320, append(b.Slots(0, 1, 1, 2), b.At(0, 32), b.At(192, 64), b.At(256, 64)),
			b.Op(relu, 0, 1), b.Delegate("X", 2, 3, 4, 5), b.Op(add, 4, 5, 6)),
		[]string{"0 [0,1)", "1+2 [0,2)", "3 [0,3) state", "4 [1,3)", "5 [1,3)", "6 [2,3)"},
	},
	"a delegate's scratch lives for one step": {
		b.Forward(192, b.Slots(0, 1, 0), b.Delegate("X", 0, 1).WithScratch(128, 64), b.Op(relu, 1, 2)),
		[]string{"0 [0,1)", "1 [0,2)", "2 [1,2)", "scratch 0 of instruction 0 [0,1)"},
	},
}

func TestLifetimes(t *testing.T) {
	for name, tt := range traps {
		t.Run(name, func(t *testing.T) {
			m := mustParse(t, b.File(tt.method)).Methods[0]
			if diff := cmp.Diff(tt.want, describe(m)); diff != "" {
				t.Errorf("regions (-want +got):\n%s", diff)
			}
			if m.Collision != "" || m.Outside != "" {
				t.Errorf("a sound plan has the fault %s%s", m.Collision, m.Outside)
			}
		})
	}
}

func TestFaultsOfStoredPlans(t *testing.T) {
	for want, method := range map[string]b.Method{
		"tensor 1 ends at byte 128 of memory 1, which has only 112": b.Forward(112, b.Slots(0, 1), b.Op(relu, 0, 1)),
		"tensor 0 is needed at step 2, but tensor 2 has overwritten it in memory 1": b.Forward(192, b.Slots(0, 1, 0, 2),
			b.Op(relu, 0, 1), b.Delegate("X", 1, 2), b.Op(add, 0, 2, 3)),
		"step 0 writes tensor 1 over tensor 0, which is still needed, in memory 1": b.Forward(96,
			[]b.Value{b.At(0, 64), b.At(32, 64)}, b.Op(relu, 0, 1)),
		"step 0 writes tensor 2 over tensor cache, which is still needed, in memory 1": b.Forward(128,
			[]b.Value{b.At(0, 64), b.At(64, 64).Named("cache"), b.At(64, 64)}, b.Op(relu, 0, 2)),
	} {
		m := mustParse(t, b.File(method)).Methods[0]
		if got := m.Outside + m.Collision; got != want {
			t.Errorf("got the fault %q, want %q", got, want)
		}
	}
}

func TestLifetimesOfRealFiles(t *testing.T) {
	for _, name := range corpus.Glob(t, "executorch/lifetimes/*.csv") {
		parts := strings.Split(path.Base(name), ".") // the file, the method and the memory
		file := mustParse(t, corpus.Read(t, "executorch/"+parts[0]+".pte"))
		m := file.Methods[slices.IndexFunc(file.Methods, func(m *Method) bool { return m.Name == parts[1] })]
		// The lists were made without reading any delegate, so they hold the cautious rule for its arguments.
		for i := range m.Delegates {
			m.Delegates[i].XNNPACK = nil
		}
		m.Lifetimes = m.lifetimes()
		got := []string{"id,lower,upper,size"}
		for _, r := range m.Arenas[parts[2][0]-'1'].Regions {
			if r.Size > 0 {
				got = append(got, fmt.Sprintf("%d,%d,%d,%d", r.Tensors[0].Index, r.Start, r.End, r.Size))
			}
		}
		if diff := cmp.Diff(strings.Fields(string(corpus.Read(t, name))), got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}
