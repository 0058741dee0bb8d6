package tflm

import (
	"bytes"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/tflm/walk"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

var (
	withInPlace = target.PlanOptions{InPlace: true}
	withOverlap = target.PlanOptions{InPlace: true, Overlap: true}
)

func mustCompile(t testing.TB, file []byte, kernels string, reorder bool) *interpreter {
	t.Helper()
	p, err := compileWith(file, kernels, reorder)
	if err != nil {
		t.Fatal(err)
	}
	return p
}

// planned returns a copy of a file with a plan, which must be valid and have the head that was promised.
func planned(t testing.TB, file []byte, kernels string, reorder bool, o target.PlanOptions) ([]byte, *stats.Plan) {
	t.Helper()
	o.Threads = 1
	plan, err := mustCompile(t, file, kernels, reorder).PlanFile(t.Context(), file, o)
	if err != nil {
		t.Fatal(err)
	}
	var out bytes.Buffer
	if err := plan.Write(&out); err != nil {
		t.Fatal(err)
	}
	if v := verdictOn(t, out.Bytes(), ""); !v.Valid || v.ArenaBytes != plan.Summary.BestBytes {
		t.Fatalf("a plan of %d bytes has the verdict %+v", plan.Summary.BestBytes, v)
	}
	return out.Bytes(), plan.Summary
}

func verdictOn(t testing.TB, file []byte, kernels string) *stats.Verdict {
	t.Helper()
	verdict, err := mustCompile(t, file, kernels, false).Verify(t.Context(), pack.NoCapacity)
	if err != nil {
		t.Fatal(err)
	}
	return verdict
}

func wantNoCopy(t *testing.T, file []byte, reason string) {
	t.Helper()
	_, err := mustCompile(t, file, "", false).PlanFile(t.Context(), file, target.PlanOptions{})
	if refusal, ok := errors.AsType[*target.NoCopyError](err); !ok || !strings.Contains(refusal.Reason, reason) {
		t.Errorf("got the error %v, want no copy because of %q", err, reason)
	}
}

func withPlan(t *testing.T, file []byte, plan tflite.Plan) []byte {
	t.Helper()
	out, err := plan.AddTo(file)
	if err != nil {
		t.Fatal(err)
	}
	return out
}

// convolve returns a CONV_2D with SAME padding and a stride of 1.
func convolve(input, filter, output int32) tt.Operator {
	return tt.Op(tt.Conv2D, input, filter, -1, output).With(tt.Table{1: int32(1), 2: int32(1)})
}

// randomNetwork returns convolutions, rectifiers and sums of 8x8 images, each of which may read any earlier one.
func randomNetwork(r *rand.Rand, layers int) tt.Subgraph {
	image := func(channels int32) tt.Tensor { return tt.Floats(1, 8, 8, channels) }
	tensors := []tt.Tensor{image(2)}
	images := []int32{0}
	var ops []tt.Operator
	for range layers {
		x := images[max(len(images)-1-r.IntN(3)/2*r.IntN(4), 0)]
		channels, next := tensors[x].Shape[3], int32(len(tensors))
		switch r.IntN(4) {
		case 0:
			ops = append(ops, tt.Op(tt.Relu, x, next))
		case 1:
			twin := images[slices.IndexFunc(images, func(i int32) bool { return tensors[i].Shape[3] == channels })]
			ops = append(ops, tt.Op(tt.Add, x, twin, next))
		default:
			taps, made := 1+2*r.Int32N(2), 1+r.Int32N(6)
			tensors = append(tensors, f32.constant(made, taps, taps, channels))
			ops = append(ops, convolve(x, next, next+1))
			channels = made
		}
		images = append(images, int32(len(tensors)))
		tensors = append(tensors, image(channels))
	}
	return tt.Graph(tensors, ops...)
}

// randomLists returns lists of many lengths, each made from recent ones. A MEAN among them has scratch.
func randomLists(r *rand.Rand, operators int) tt.Subgraph {
	tensors := []tt.Tensor{tt.Floats(1, 16), tt.Ints(0)}
	lists := []int32{0}
	var ops []tt.Operator
	for range operators {
		earlier := func() int32 { return lists[max(len(lists)-1-r.IntN(4), 0)] }
		x, other, next := earlier(), earlier(), int32(len(tensors))
		length := tensors[x].Shape[1]
		switch r.IntN(4) {
		case 0:
			ops = append(ops, tt.Op(tt.Mean, x, 1, next).With(tt.Table{0: true}))
		case 1:
			ops = append(ops, tt.Op(tt.Concatenation, x, other, next).With(tt.Table{0: int32(1)}))
			length += tensors[other].Shape[1]
		default:
			made := 1 + r.Int32N(50)
			tensors = append(tensors, f32.constant(made, length))
			ops = append(ops, tt.Op(tt.FullyConnected, x, next, -1, next+1))
			length = made
		}
		lists = append(lists, int32(len(tensors)))
		tensors = append(tensors, tt.Floats(1, length))
	}
	return tt.Graph(tensors, ops...)
}

func TestRuntimeFollowsTheOfflinePlan(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	smaller := 0
	for i := range 60 {
		_, plan := planned(t, tt.File(randomLists(r, 14)), "", i%2 == 0, target.PlanOptions{})
		if plan.BestBytes > plan.RuntimeBytes {
			t.Fatalf("model %d: the head grows from %d to %d", i, plan.RuntimeBytes, plan.BestBytes)
		}
		if plan.BestBytes < plan.RuntimeBytes {
			smaller++
		}
	}
	if smaller < 20 {
		t.Errorf("only %d plans were smaller", smaller)
	}
}

func TestEachPermissionSavesMore(t *testing.T) {
	r := rand.New(rand.NewPCG(3, 4))
	var gains [3]int
	for i := range 80 {
		file := tt.File(randomNetwork(r, 9))
		_, plain := planned(t, file, "", false, target.PlanOptions{})
		_, inPlace := planned(t, file, "reference", false, withInPlace)
		copied, overlapped := planned(t, file, "reference", false, withOverlap)
		_, reordered := planned(t, file, "reference", true, withOverlap)
		plans := []*stats.Plan{plain, inPlace, overlapped, reordered}
		for k, plan := range plans[1:] {
			if plan.BestBytes > plans[k].BestBytes || !plan.Optimal {
				t.Fatalf("network %d: plan %+v comes after one of %d bytes", i, plan, plans[k].BestBytes)
			}
			if plan.BestBytes < plans[k].BestBytes {
				gains[k]++
			}
		}
		if _, again := planned(t, copied, "", false, target.PlanOptions{}); again.BestBytes != overlapped.BestBytes {
			t.Errorf("network %d: planning the copy again turns %d bytes into %d", i, overlapped.BestBytes, again.BestBytes)
		}
	}
	if slices.Min(gains[:]) < 10 {
		t.Errorf("in place, overlap and reordering saved bytes on only %v networks", gains)
	}
}

// twoConvolutions has images of 1,024 bytes, in rows of 128. A 3x3 filter looks back a row and a pixel,
// and the pixel being written makes a lead of 160.
var twoConvolutions = func() tt.Subgraph {
	image, filter := tt.Floats(1, 8, 8, 4), f32.constant(4, 3, 3, 4)
	return tt.Graph([]tt.Tensor{image, filter, image, image}, convolve(0, 1, 2), convolve(2, 1, 3))
}()

func TestVerifyCatchesShortLeads(t *testing.T) {
	overlap := graph.PlanRecord{Kernels: "reference", Sharing: "overlap"}
	keepsMiddle := twoConvolutions
	keepsMiddle.Outputs = []int32{2, 3}
	readsAgain := twoConvolutions
	readsAgain.Operators = []tt.Operator{convolve(0, 1, 2), tt.Op(tt.Add, 0, 2, 3)}
	for name, c := range map[string]struct {
		model   tt.Subgraph
		offsets [3]int64
		record  graph.PlanRecord
		kernels string
		fault   string
	}{
		"full leads":              {twoConvolutions, [3]int64{320, 160, 0}, overlap, "", ""},
		"the first is short":      {twoConvolutions, [3]int64{304, 160, 0}, overlap, "", `"0:2" over buffer "0:0"`},
		"the second is halved":    {twoConvolutions, [3]int64{240, 80, 0}, overlap, "", "before it has read it"},
		"the output is above":     {twoConvolutions, [3]int64{0, 160, 0}, overlap, "", "before it has read it"},
		"no record":               {twoConvolutions, [3]int64{320, 160, 0}, graph.PlanRecord{}, "", "with the esp-nn kernels"},
		"no record, but kernels":  {twoConvolutions, [3]int64{320, 160, 0}, graph.PlanRecord{}, "reference", ""},
		"other kernels":           {twoConvolutions, [3]int64{320, 160, 0}, overlap, "esp-nn", "is not known"},
		"the input is a result":   {keepsMiddle, [3]int64{320, 160, 0}, overlap, "", "collide"},
		"the input is read later": {readsAgain, [3]int64{160, 0, 2048}, overlap, "", "collide"},
	} {
		offsets := map[string]int64{"0:0": c.offsets[0], "0:2": c.offsets[1], "0:3": c.offsets[2]}
		v := verdictOn(t, withPlan(t, tt.File(c.model), tflite.Plan{Offsets: offsets, Record: c.record}), c.kernels)
		if v.Valid != (c.fault == "") || !strings.Contains(v.Fault, c.fault) {
			t.Errorf("%s: the fault is %q, want %q", name, v.Fault, c.fault)
		}
	}
}

func TestOverlapNeedsNamedKernels(t *testing.T) {
	file := tt.File(twoConvolutions)
	_, err := mustCompile(t, file, "", false).PlanFile(t.Context(), file, withOverlap)
	if err == nil || !strings.Contains(err.Error(), "--set kernels=") {
		t.Errorf("got the error %v", err)
	}
}

func TestACopyIsPlannedAgainForOtherKernels(t *testing.T) {
	copied, plan := planned(t, tt.File(twoConvolutions), "reference", false, withOverlap)
	if plan.BestBytes != 1024+2*160 {
		t.Errorf("the head is %d bytes, want an image and two leads", plan.BestBytes)
	}
	copied, plan = planned(t, copied, "esp-nn", false, target.PlanOptions{})
	kernels := mustCompile(t, copied, "", false).Settings[kernelsSetting]
	if plan.BestBytes != 2048 || kernels != "esp-nn" {
		t.Errorf("the new copy has a head of %d bytes, for %s; want 2048 for esp-nn", plan.BestBytes, kernels)
	}
}

func TestLeadsOfEachLibrary(t *testing.T) {
	const none = -1
	for name, c := range map[string]struct {
		code                   int32
		channels               int32
		filter                 []int32
		reference, dsp, helium int64
	}{
		"3x3":                 {tt.Conv2D, 16, []int32{16, 3, 3, 16}, 160, 160, 160},
		"1x1":                 {tt.Conv2D, 16, []int32{16, 1, 1, 16}, 16, none, 64},
		"in groups":           {tt.Conv2D, 16, []int32{16, 3, 3, 8}, 160, none, none},
		"depthwise":           {depthwiseCode, 16, []int32{1, 3, 3, 16}, 160, 160, 160},
		"depthwise, 2 blocks": {depthwiseCode, 128, []int32{1, 3, 3, 128}, 1280, 1280, none},
	} {
		image := typed(tt.Int8, 1, 8, 8, c.channels)
		node := convolve(0, 1, 2)
		node.Code = c.code
		file := tt.File(tt.Graph([]tt.Tensor{image, filled(typed(tt.Int8, c.filter...)), image}, node))
		want := map[string]int64{"reference": c.reference, "cmsis-nn": c.dsp, "cmsis-nn-mve": c.helium, "esp-nn": none}
		got := map[string]int64{}
		for kernels := range want {
			got[kernels] = none
			for _, pair := range mustCompile(t, file, kernels, false).layoutFor(overlapping, true).pairs {
				got[kernels] = pair.Lead
			}
			// The walk knows each library's loops by itself, and must refuse a lead just where the planner does.
			n := mustCompile(t, file, kernels, false).Graph.Nodes[0]
			for _, lead := range []int64{c.reference, c.helium} {
				err := new(walk.Walker).Check(n, n.Inputs[0], lead, kernels)
				if allowed := want[kernels] != none && lead >= want[kernels]; lead != none && allowed != (err == nil) {
					t.Errorf("%s with the %s kernels, at a lead of %d: the walk gives the error %v", name, kernels, lead, err)
				}
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

const depthwiseCode = 4

// The samples have each operator in each type, so this holds the table of leads to the table of walks.
func TestEveryPermittedPairPassesTheWalk(t *testing.T) {
	operators := map[string]bool{}
	for name, file := range samples() {
		for _, named := range append(Runtime.Setting(kernelsSetting).Values(), "") {
			p, err := compileWith(file, named, false)
			if err != nil {
				continue
			}
			for _, pair := range p.layoutFor(overlapping, false).pairs {
				n := p.tensorOf(pair.Output).Producer
				operators[n.Type] = true
				for _, l := range p.open() {
					if err := new(walk.Walker).Check(n, p.tensorOf(pair.Input), pair.Lead, l.name); err != nil {
						t.Errorf("%s at a lead of %d, with the %s kernels: %v", name, pair.Lead, l.name, err)
					}
				}
			}
		}
	}
	if len(operators) < 40 {
		t.Errorf("only these operators had a pair: %v", slices.Sorted(maps.Keys(operators)))
	}
}

func TestASubgraphWithTwoCallersStaysApart(t *testing.T) {
	wide := tt.Floats(100)
	body := tt.Graph([]tt.Tensor{wide, wide, wide}, tt.Op(tt.Relu, 0, 1), tt.Op(tt.Relu, 1, 2))
	for otherwise, want := range map[int32]int{1: 0, 2: 4} {
		top := tt.Graph([]tt.Tensor{wide, filled(typed(tt.Bool)), wide},
			tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: int32(1), 1: otherwise}))
		if got := len(mustCompile(t, tt.File(top, body, body), "", false).layoutFor(inPlace, true).pairs); got != want {
			t.Errorf("with subgraph %d as the other branch, %d pairs may share; want %d", otherwise, got, want)
		}
	}
}

func TestPlanSearchesUntilTheArenaFits(t *testing.T) {
	file := tt.File(randomNetwork(rand.New(rand.NewPCG(5, 6)), 30))
	_, best := planned(t, file, "reference", false, withOverlap)
	for _, slack := range []int64{0, -1} {
		o := withOverlap
		o.RAM = new(best.RAM.LimitBytes + slack)
		_, plan := planned(t, file, "reference", false, o)
		if fits := plan.RAM.LimitBytes <= *o.RAM; fits != (slack == 0) || fits == plan.Infeasible {
			t.Errorf("within %d bytes: the arena is %d, and infeasible is %v", *o.RAM, plan.RAM.LimitBytes, plan.Infeasible)
		}
	}
}

func decode(input, output int32) tt.Operator {
	return tt.Operator{Code: tt.Custom, Name: "TFLM_DECODE", Inputs: []int32{input, input}, Outputs: []int32{output}}
}

// compressed has two branches. Tensors 2 to 4 are decoded weights. The wide result 5 is best made last,
// and the peak would be lowest with the large weights 3 decoded while little else is live.
var compressed = tt.Graph(
	[]tt.Tensor{
		tt.Floats(64, 4), filled(typed(tt.Int8, 16)), tt.Floats(32, 4), tt.Floats(64, 4), tt.Floats(1, 64),
		tt.Floats(64, 32), tt.Floats(64, 64), tt.Floats(64, 1), tt.Floats(64, 32),
	},
	decode(1, 2), tt.Op(tt.FullyConnected, 0, 2, -1, 5),
	decode(1, 3), tt.Op(tt.FullyConnected, 0, 3, -1, 6),
	decode(1, 4), tt.Op(tt.FullyConnected, 6, 4, -1, 7),
	tt.Op(tt.Add, 5, 7, 8))

func TestReorderKeepsEachDecodeBeforeItsReader(t *testing.T) {
	copied, plan := planned(t, tt.File(compressed), "", true, target.PlanOptions{})
	if plan.BestBytes >= plan.RuntimeBytes {
		t.Errorf("the head goes from %d to %d bytes, so the pairs did not move", plan.RuntimeBytes, plan.BestBytes)
	}
	nodes := mustCompile(t, copied, "", false).Graph.Nodes
	for i, n := range nodes {
		if n.Type == "TFLM_DECODE" && nodes[i+1].Input(1) != n.Outputs[0] {
			t.Errorf("%v is followed by %v", n, nodes[i+1])
		}
	}
}

func TestVerifyCatchesAPartedDecode(t *testing.T) {
	parted := withPlan(t, tt.File(compressed), tflite.Plan{Offsets: map[string]int64{}, Orders: map[int][]int{0: {0, 2, 3, 4, 5, 1, 6}}})
	if v := verdictOn(t, parted, ""); v.Valid || !strings.Contains(v.Fault, `overwrites tensor "0:2"`) {
		t.Errorf("the verdict is %+v", v)
	}
	wantNoCopy(t, parted, `overwrites tensor "0:2"`)
}

func TestTheHeadNeverGrowsWithDecompressionMemory(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 10))
	for i := range 40 {
		tensors := []tt.Tensor{tt.Floats(1, 8), filled(typed(tt.Int8, 16))}
		var ops []tt.Operator
		for x := int32(0); len(ops) < 10; {
			weights, width := int32(len(tensors)), 4+r.Int32N(60)
			tensors = append(tensors, tt.Floats(width, tensors[x].Shape[1]), tt.Floats(1, width))
			ops = append(ops, decode(1, weights), tt.Op(tt.FullyConnected, x, weights, -1, weights+1))
			x = weights + 1
		}
		file := tt.File(tt.Graph(tensors, ops...))
		copied, _ := planned(t, file, "", false, target.PlanOptions{})
		before, after := mustCompile(t, file, "", false), mustCompile(t, copied, "", false)
		for memory := int64(0); memory < 1<<14; memory += 256 {
			head := func(p *interpreter) int64 {
				plan, _ := pack.TFLiteMicro(p.withDecompression(p.pinned(p.Model.Offsets), memory))
				return plan.Size
			}
			if head(after) > head(before) {
				t.Fatalf("chain %d with %d bytes to decode into: the head grows from %d to %d",
					i, memory, head(before), head(after))
			}
		}
		if keys := slices.Collect(maps.Keys(after.Model.Offsets)); slices.Contains(keys, "0:2") {
			t.Fatalf("chain %d: the plan places a decoded tensor", i)
		}
	}
}

func BenchmarkPlanOverlapped(b *testing.B) {
	file := tt.File(randomNetwork(rand.New(rand.NewPCG(1, 2)), 200))
	for b.Loop() {
		planned(b, file, "reference", false, withOverlap)
	}
}

// upsampling has a transposed convolution, whose scratch is far larger under the reference kernels than under CMSIS-NN.
// A plan that leaves room for the first makes the second's head as large.
func upsampling(r *rand.Rand) []byte {
	size, channels := 4+r.Int32N(8), 1+r.Int32N(8)
	small, large := i8.of(1, size, size, 4), i8.of(1, 2*size, 2*size, channels)
	transposed := tt.Op(tt.TransposeConv, 3, 4, 2, 5).With(tt.Table{1: int32(2), 2: int32(2)})
	return tt.File(tt.Graph([]tt.Tensor{
		small, i8.constant(4, 3, 3, 4), small, tt.Ints(large.Shape...), i8.constant(channels, 2, 2, 4), large,
		i8.constant(2, 3, 3, channels), i8.of(1, 2*size, 2*size, 2),
	}, convolve(0, 1, 2), transposed, convolve(5, 6, 7)))
}

// quantized returns a network of float32 with int8 in its place.
func quantized(network tt.Subgraph) tt.Subgraph {
	for i, t := range network.Tensors {
		network.Tensors[i] = i8.of(t.Shape...)
		if t.Data != nil {
			network.Tensors[i] = i8.constant(t.Shape...)
		}
	}
	return network
}

func TestAPlanForAnyLibraryIsSafeInEachAndLargerInNone(t *testing.T) {
	r := rand.New(rand.NewPCG(13, 14))
	saved := 0
	for i := range 60 {
		file := upsampling(r)
		if i%3 > 0 {
			file = tt.File(quantized(randomNetwork(r, 9)))
		}
		copied, plan := planned(t, file, "", i%2 == 0, withInPlace)
		if plan.BestBytes < plan.RuntimeBytes {
			saved++
		}
		for _, l := range libraries {
			before, _ := mustCompile(t, file, l.name, false).runtimePlan()
			if v := verdictOn(t, copied, l.name); !v.Valid || v.ArenaBytes > before.Size {
				t.Errorf("network %d with the %s kernels: a head of %d bytes has the verdict %+v", i, l.name, before.Size, v)
			}
		}
		if kernels := mustCompile(t, copied, "", false).Model.Record.Kernels; kernels != "" {
			t.Errorf("network %d: the copy names the %s kernels", i, kernels)
		}
	}
	if saved < 15 {
		t.Errorf("only %d plans were smaller", saved)
	}
}

func TestACopyThatSavesNothingHasNoPlan(t *testing.T) {
	copied, plan := planned(t, tt.File(twoConvolutions), "", false, target.PlanOptions{})
	if mustCompile(t, copied, "", false).Model.Offsets != nil || !strings.HasPrefix(plan.Notes[0], "Nothing is saved") {
		t.Errorf("the copy has a plan, or does not say that it has none: %q", plan.Notes)
	}
}

func TestVerifyNamesALibraryThatAPlanCosts(t *testing.T) {
	wasteful := tflite.Plan{Offsets: map[string]int64{"0:0": 0, "0:2": 4096, "0:3": 0}}
	v := verdictOn(t, withPlan(t, tt.File(twoConvolutions), wasteful), "")
	if !v.Valid || len(v.Notes) != 1 || !strings.Contains(v.Notes[0], "makes the head larger") {
		t.Errorf("the verdict is %+v", v)
	}
}

func TestAModelThatDoesNotLoadGetsNoCopy(t *testing.T) {
	file := tt.File(tt.Graph([]tt.Tensor{tt.Floats(4), tt.Ints(2), tt.Floats(8)}, tt.Op(tt.Tile, 0, 1, 2)))
	wantNoCopy(t, file, "cannot run this model")
	if v := verdictOn(t, file, ""); v.Valid {
		t.Errorf("the verdict is %+v", v)
	}
}

// GATHER works its output's shape out again, so a plan for the stored one is too tight.
func TestAPlanIsForTheShapesThatKernelsRewrite(t *testing.T) {
	stored := tt.Tensor{Shape: []int32{1, 8}, Signature: []int32{-1, 8}}
	file := tt.File(tt.Graph([]tt.Tensor{tt.Floats(4, 8), tt.Ints(3, 2, 1, 0, 0), stored, tt.Floats(5, 8)},
		tt.Op(tflite.Gather.Code(), 0, 1, 2), tt.Op(tt.Relu, 2, 3)))
	tight := withPlan(t, file, tflite.Plan{Offsets: map[string]int64{"0:0": 32, "0:2": 0, "0:3": 32}})
	if p := mustCompile(t, tight, "", false); !p.UnsafePlan || verdictOn(t, tight, "").Valid {
		t.Error("a plan with 32 bytes for the gathered rows counts as safe")
	}
	if _, plan := planned(t, tight, "", false, target.PlanOptions{}); plan.BestBytes != 2*160 {
		t.Errorf("the mended plan has a head of %d bytes, want two tensors of five rows", plan.BestBytes)
	}
}

func TestAPlacedVariableMustLastBetweenCalls(t *testing.T) {
	list := tt.Floats(4)
	file := tt.File(tt.Graph([]tt.Tensor{list, f32.variable(4), list, list}, tt.Op(tt.Add, 0, 1, 2), tt.Op(tt.Relu, 2, 3)))
	for last, safe := range map[int64]bool{0: true, 16: false} {
		plan := tflite.Plan{Offsets: map[string]int64{"0:0": 0, "0:1": 16, "0:2": 32, "0:3": last}}
		p := mustCompile(t, withPlan(t, file, plan), "", false)
		if p.keepPlan != safe || p.UnsafePlan == safe {
			t.Errorf("with the output at %d, the plan is kept: %v; its fault is %q", last, p.keepPlan, p.planFault)
		}
	}
}

func TestAPlanFromBeforeVelaIsNamed(t *testing.T) {
	stream, image := u8.constant(16), i8.of(64)
	compiled := tt.Subgraph{
		Tensors: []tt.Tensor{stream, stream, u8.of(256), image, image}, Inputs: []int32{3}, Outputs: []int32{4},
		Operators: []tt.Operator{{Code: tt.Custom, Name: string(ethosU), Inputs: []int32{0, 1, 2, 2, 3}, Outputs: []int32{4}}},
	}
	withOffsets := func(plan ...int32) []byte { return tt.Model{Subgraphs: []tt.Subgraph{compiled}, Plan: plan}.Bytes() }

	own := withOffsets(-1, -1, 0, 192, 0)
	copied, _ := planned(t, own, "", true, withInPlace)
	want, got := mustCompile(t, own, "", false).Model.Offsets, mustCompile(t, copied, "", false).Model.Offsets
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("Vela's own plan is changed (-want +got):\n%s", diff)
	}
	for _, stale := range [][]byte{withOffsets(0, -1, 64, 320, 0), withOffsets(0, -1, -1, 64, 0)} {
		if v := verdictOn(t, stale, ""); v.Valid || !strings.Contains(v.Fault, "plan last") {
			t.Errorf("the verdict is %+v", v)
		}
		wantNoCopy(t, stale, "Vela kept the stale offsets")
	}
}

func TestAdviceNamesNoLibraryForTheUser(t *testing.T) {
	narrow, image := tt.Floats(1, 8, 8, 1), tt.Floats(1, 8, 8, 4)
	file := tt.File(tt.Graph([]tt.Tensor{narrow, f32.constant(4, 3, 3, 1), image, image, f32.constant(1, 3, 3, 4), narrow},
		convolve(0, 1, 2), tt.Op(tt.Relu, 2, 3), convolve(3, 4, 5)))
	for kernels, want := range map[string][]string{
		"":         {"--in-place", "--overlap --set kernels=LIBRARY"},
		"cmsis-nn": {"--overlap"},
	} {
		var got []string
		for _, advice := range mustCompile(t, file, kernels, false).Advise(t.Context(), target.Request{Streams: 1}, stats.RAM{}, 0) {
			got = append(got, strings.Join(advice.Flags, " "))
			if strings.Contains(advice.Text, referenceLibrary.name) {
				t.Errorf("%q: the advice is %q", kernels, advice.Text)
			}
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%q (-want +got):\n%s", kernels, diff)
		}
	}
}
