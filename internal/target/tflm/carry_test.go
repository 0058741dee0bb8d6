package tflm

import (
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/target"
)

// A stage is a loop over rows: a 1x1 convolution of X, and then one of three rows into Y, with a history of two rows.
// Pass i, from -1 on, reads row i+1 of X and writes row i of Y. Its images are 4 pixels of float32 wide.
type stage struct {
	height, inChannels, outChannels int32
	seesHistory                     bool // row 0 takes a row of the history where it should take padding
	keepsX                          bool // X is also an output of the model
}

func (s stage) rowBytes() (x, y int64) { return 16 * int64(s.inChannels), 16 * int64(s.outChannels) }

func (s stage) file() []byte {
	const indices, padding = 8, 3 // for each pass; the place of the constant row among the joined ones
	rows := func(count, channels int32) tt.Tensor { return tt.Floats(1, count, 4, channels) }
	counter := typed(tt.Int32, 1)
	x, y, history := rows(s.height, s.inChannels), rows(s.height, s.outChannels), rows(2, 2)
	var table []int32
	for i := int32(-1); i < s.height; i++ {
		window := []int32{0, 1, 2}
		if i <= 0 && !s.seesHistory {
			window[0] = padding
		}
		if i == s.height-1 {
			window[2] = padding
		}
		table = slices.Concat(table, []int32{min(i+1, s.height-1)}, window, []int32{0, max(i, 0), 0, 0})
	}

	loop := tt.Operator{Code: tt.While, Inputs: []int32{1, 0, 2, 3}, Outputs: []int32{4, 5, 7, 6}}
	top := tt.Graph([]tt.Tensor{x, tt.Ints(0), f32.variable(y.Shape...), f32.variable(history.Shape...), counter, x, history, y},
		loop.With(tt.Table{0: int32(1), 1: int32(2)}))
	if s.keepsX {
		top.Outputs = append(top.Outputs, 0)
	}
	condition := tt.Graph([]tt.Tensor{counter, x, y, history, tt.Ints(int32(len(table))), typed(tt.Bool, 1)},
		tt.Op(tt.Less, 0, 4, 5))
	onRows := tt.Table{0: int32(1)}
	body := tt.Graph([]tt.Tensor{
		0: counter, x, y, history,
		4: tt.Ints(table...), tt.Ints(indices), typed(tt.Int32, indices), tt.Ints(1, 3, 4), tt.Ints(0),
		9: typed(tt.Int32, 1), typed(tt.Int32, 3), typed(tt.Int32, 4),
		12: rows(1, s.inChannels), f32.constant(2, 1, 1, s.inChannels), rows(1, 2),
		15: f32.constant(1, 1, 4, 2), rows(4, 2), tt.Ints(1, 2), history, rows(3, 2),
		20: f32.constant(s.outChannels, 3, 1, 2), rows(1, s.outChannels), y, counter,
	},
		tt.Op(tflite.Slice.Code(), 4, 0, 5, 6),
		tt.Operator{Code: tflite.SplitV.Code(), Inputs: []int32{6, 7, 8}, Outputs: []int32{9, 10, 11}, Options: tt.Table{0: int32(3)}},
		tt.Op(tflite.Gather.Code(), 1, 9, 12).With(onRows),
		convolve(12, 13, 14),
		tt.Op(tt.Concatenation, 3, 14, 15, 16).With(onRows),
		tt.Op(tflite.Gather.Code(), 16, 17, 18).With(onRows),
		tt.Op(tflite.Gather.Code(), 16, 10, 19).With(onRows),
		tt.Op(tt.Conv2D, 19, 20, -1, 21).With(tt.Table{0: int8(1), 1: int32(1), 2: int32(1)}),
		tt.Op(tflite.DynamicUpdateSlice.Code(), 2, 21, 11, 22),
		tt.Op(tt.Add, 0, 5, 23))
	condition.Inputs, body.Inputs, body.Outputs = []int32{0, 1, 2, 3}, []int32{0, 1, 2, 3}, []int32{23, 1, 22, 18}
	return tt.File(top, condition, body)
}

// The keys of the tensors that hold a stage's X and Y.
var (
	placesOfX = []string{"0:0", "0:5", "1:1", "2:1"}
	placesOfY = []string{"0:2", "0:7", "1:2", "2:2", "2:22"}
)

// moved returns a planned file in which some tensors have other offsets.
func moved(t *testing.T, file []byte, offsets map[int64][]string) []byte {
	t.Helper()
	m := mustCompile(t, file, "", false).Model
	plan := tflite.Plan{Offsets: maps.Clone(m.Offsets), Record: m.Record}
	for offset, keys := range offsets {
		for _, key := range keys {
			plan.Offsets[key] = offset
		}
	}
	return withPlan(t, file, plan)
}

func TestVerifyRefusesAStageLeadThatIsTooShort(t *testing.T) {
	r := rand.New(rand.NewPCG(11, 12))
	for range 40 {
		s := stage{height: 8 + r.Int32N(30), inChannels: 1 + r.Int32N(8), outChannels: 1 + r.Int32N(8)}
		copied, plan := planned(t, s.file(), "", false, target.PlanOptions{})
		rowX, rowY := s.rowBytes()
		height := int64(s.height)
		const others = 1024 // more than the history, the indices and a pass's rows take
		if plan.BestBytes > height*max(rowX, rowY)+rowY+others {
			t.Errorf("%+v: the head is %d bytes, so Y does not grow into X", s, plan.BestBytes)
		}

		// Pass i has written i+1 rows, or one in the warm-up, when row i+2 of X is the first that is still needed.
		least := max(rowY-rowX, (height-2)*rowY-(height-1)*rowX, rowY-2*rowX)
		const far = 1 << 20
		for lead, valid := range map[int64]bool{least: true, least - 16: false} {
			v := verdictOn(t, moved(t, copied, map[int64][]string{far: placesOfX, far - lead: placesOfY}), "")
			if v.Valid != valid || !valid && !strings.Contains(v.Fault, "which spoils row") {
				t.Errorf("%+v at a lead of %d, where %d is needed: the fault is %q", s, lead, least, v.Fault)
			}
		}
	}
}

func TestVerifyFollowsCarriedValues(t *testing.T) {
	s := stage{height: 12, inChannels: 4, outChannels: 4}
	copied, _ := planned(t, s.file(), "", false, target.PlanOptions{})
	const far = 1 << 20
	history, counter := []string{"0:3", "0:6", "1:3", "2:3", "2:18"}, []string{"0:4", "1:0", "2:0", "2:23"}
	for name, c := range map[string]struct {
		offsets map[int64][]string
		fault   string
	}{
		"the body has its own history":     {map[int64][]string{far: {"2:3"}, 2 * far: {"2:18"}}, ""},
		"a copy overlaps its source":       {map[int64][]string{far: history[:3], far + 16: history[3:]}, "partly overlap"},
		"the history lies in Y":            {map[int64][]string{far: placesOfY, far + 64: history}, "spoil"},
		"the history lies in X":            {map[int64][]string{far: placesOfX, far + 256: history}, "spoil"},
		"the counter lies in Y":            {map[int64][]string{far: placesOfY, far + 64: counter}, "spoil"},
		"a row of a pass lies in the rest": {map[int64][]string{far: placesOfY, far + 640: {"2:14"}}, "collide"},
		"a window overtakes its source":    {map[int64][]string{far: {"2:16", "2:19"}}, "before it has read it"},
		"a window follows its source":      {map[int64][]string{far: {"2:19"}, far + 32: {"2:16"}}, ""},
	} {
		v := verdictOn(t, moved(t, copied, c.offsets), "")
		if v.Valid != (c.fault == "") || !strings.Contains(v.Fault, c.fault) {
			t.Errorf("%s: the fault is %q, want %q", name, v.Fault, c.fault)
		}
	}
}

func TestALoopLeavesWhatIsNeeded(t *testing.T) {
	sound := stage{height: 12, inChannels: 4, outChannels: 4}
	soundCopy, _ := planned(t, sound.file(), "", false, target.PlanOptions{})
	tight := mustCompile(t, soundCopy, "", false).Model
	for name, s := range map[string]stage{
		"the first contents of a variable": {height: 12, inChannels: 4, outChannels: 4, seesHistory: true},
		"an input that is read later":      {height: 12, inChannels: 4, outChannels: 4, keepsX: true},
	} {
		copied, _ := planned(t, s.file(), "", false, withInPlace)
		if _, placed := mustCompile(t, copied, "", false).Model.Offsets["0:3"]; placed == s.seesHistory {
			t.Errorf("%s: that the plan places the history is %v", name, placed)
		}
		// The sound stage's plan lets Y take X's bytes. The history's are used before the loop here.
		plan := tflite.Plan{Offsets: maps.Clone(tight.Offsets), Record: tight.Record}
		plan.Offsets["0:3"] = plan.Offsets["0:0"]
		unsafe := withPlan(t, s.file(), plan)
		if v := verdictOn(t, unsafe, ""); v.Valid {
			t.Errorf("%s: a plan that loses it is valid", name)
		}
	}
}

// A body that swaps two values must keep them apart from the loop's outputs, which are copied one after the other.
func TestALoopThatSwapsItsValues(t *testing.T) {
	counter, list := typed(tt.Int32, 1), tt.Floats(64)
	loop := tt.Operator{Code: tt.While, Inputs: []int32{2, 0, 1}, Outputs: []int32{3, 4, 5}}
	top := tt.Graph([]tt.Tensor{list, list, tt.Ints(0), counter, list, list}, loop.With(tt.Table{0: int32(1), 1: int32(2)}))
	top.Inputs, top.Outputs = []int32{0, 1}, []int32{4, 5}
	condition := tt.Graph([]tt.Tensor{counter, list, list, tt.Ints(3), typed(tt.Bool, 1)}, tt.Op(tt.Less, 0, 3, 4))
	body := tt.Graph([]tt.Tensor{counter, list, list, tt.Ints(1), counter}, tt.Op(tt.Add, 0, 3, 4))
	condition.Inputs, body.Inputs, body.Outputs = []int32{0, 1, 2}, []int32{0, 1, 2}, []int32{4, 2, 1}

	copied, _ := planned(t, tt.File(top, condition, body), "", false, withInPlace)
	const far = 1 << 20
	joined := moved(t, copied, map[int64][]string{far: {"0:4", "2:1"}, 2 * far: {"0:5", "2:2"}})
	if v := verdictOn(t, joined, ""); v.Valid {
		t.Error("a plan that joins the swapped values is valid")
	}
}

func TestALoopedCopyIsReportedAndPlannedAgain(t *testing.T) {
	file := stage{height: 20, inChannels: 4, outChannels: 6}.file()
	for _, kernels := range []string{"", "cmsis-nn"} {
		copied, plan := planned(t, file, kernels, false, target.PlanOptions{Quick: true})
		p := mustCompile(t, copied, "", true)
		if p.UnsafePlan || p.keepPlan || p.Peak() > plan.BestBytes || p.Peak() != plan.LowerBoundBytes {
			t.Errorf("%q: the copy has a peak of %d, and the plan %+v; its fault is %q", kernels, p.Peak(), plan, p.planFault)
		}
		if _, again := planned(t, copied, "", true, target.PlanOptions{}); again.BestBytes > plan.BestBytes {
			t.Errorf("%q: planning the copy again turns %d bytes into %d", kernels, plan.BestBytes, again.BestBytes)
		}
	}
}

func TestLoopedFilesOfTheCorpus(t *testing.T) {
	for name, head := range map[string]int64{"person_detect": 18_816, "pretrainedResnet_quant": 22_016} {
		file := corpus.Read(t, "shrink/"+name+".looped.tflite")
		if v := verdictOn(t, file, ""); !v.Valid || v.ArenaBytes != head {
			t.Errorf("%s: the verdict is %+v", name, v)
		}
		bare := withPlan(t, file, tflite.Plan{})
		for _, kernels := range []string{"", "reference"} {
			if _, plan := planned(t, bare, kernels, false, target.PlanOptions{Quick: true}); plan.BestBytes > head {
				t.Errorf("%s for %q: a new plan has a head of %d bytes, and the file's %d", name, kernels, plan.BestBytes, head)
			}
		}
	}
}

func BenchmarkPlanALoop(b *testing.B) {
	file := stage{height: 224, inChannels: 8, outChannels: 16}.file()
	for b.Loop() {
		planned(b, file, "", false, target.PlanOptions{Quick: true})
	}
}
