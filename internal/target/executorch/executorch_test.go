package executorch_test

import (
	"bytes"
	"context"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/exercise"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

// A way is a set of options for planning.
type way struct {
	name             string
	inPlace, reorder bool
	entry, align     string
	streams          int
	settings         []string // each as NAME=VALUE
}

var (
	plain     = way{name: "plainly"}
	inPlace   = way{name: "in place", inPlace: true}
	reordered = way{name: "reordered", reorder: true}
	both      = way{name: "reordered and in place", inPlace: true, reorder: true}
	ways      = []way{plain, inPlace, reordered, both}
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func saved(t testing.TB, data []byte) string {
	path := filepath.Join(t.TempDir(), "model.pte")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func open(t testing.TB, data []byte, entry string) *memstat.Model {
	m := must(memstat.OpenEntry(saved(t, data), entry))
	t.Cleanup(func() { m.Close() })
	return m
}

func (w way) compile(m *memstat.Model) (*memstat.Compiled, error) {
	o := memstat.Options{Reorder: w.reorder, Streams: w.streams, Settings: map[string]string{}, Debug: &debugcaps.Config{}}
	if w.align != "" {
		o.Settings["align"] = w.align
	}
	for _, setting := range w.settings {
		name, value, _ := strings.Cut(setting, "=")
		o.Settings[name] = value
	}
	return m.Compile(o)
}

// plan returns the first plan found, so that no test waits for a search.
func (w way) plan(m *memstat.Model) (*memstat.FilePlan, error) {
	c, err := w.compile(m)
	if err != nil {
		return nil, err
	}
	options := memstat.FileOptions{Options: pack.Options{Capacity: new(pack.NoCapacity)}, InPlace: w.inPlace}
	return c.PlanFile(context.Background(), options)
}

func written(t testing.TB, plan *memstat.FilePlan) []byte {
	var out bytes.Buffer
	if err := plan.WriteModel(&out); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

// replanned returns a copy with a new plan, which it has checked to be valid and of the promised size.
func replanned(t *testing.T, data []byte, w way) []byte {
	t.Helper()
	plan := must(w.plan(open(t, data, w.entry)))
	out := written(t, plan)
	verdict := must(open(t, out, w.entry).Verify(t.Context(), memstat.Options{}, plan.Summary.RuntimeBytes))
	if !verdict.Valid || verdict.ArenaBytes != plan.Summary.BestBytes {
		t.Fatalf("planned %s for %d bytes, the copy has %d, and the fault %q",
			w.name, plan.Summary.BestBytes, verdict.ArenaBytes, verdict.Fault)
	}
	return out
}

func verify(t *testing.T, data []byte, entry string) *stats.Verdict {
	return must(open(t, data, entry).Verify(t.Context(), memstat.Options{}, pack.NoCapacity))
}

func report(t *testing.T, data []byte, w way) *stats.Report {
	return must(must(w.compile(open(t, data, w.entry))).Report())
}

// records returns the size of each record in a file's report, by keys such as "forward/Memory1".
func records(t *testing.T, data []byte) map[string]int64 {
	sizes := map[string]int64{}
	for _, control := range report(t, data, plain).Streams[0].Controls {
		for _, m := range control.Managers {
			sizes[control.ID+"/"+m.Name] = int64(m.TotalBytes)
		}
	}
	return sizes
}

func allocatorBytes(t *testing.T, data []byte, method string) int64 {
	return part(report(t, data, way{entry: method}).RAM, "method allocator")
}

func TestCorpus(t *testing.T) {
	rows := must(csv.NewReader(bytes.NewReader(corpus.Read(t, "executorch/truth.csv"))).ReadAll())
	for _, row := range rows[1:] {
		figure := func(column string) int64 {
			n, _ := strconv.ParseInt(row[slices.Index(rows[0], column)], 10, 64) // 0 where none was recorded
			return n
		}
		method, record := row[1], row[1]+"/Memory"+row[2]
		t.Run(row[0]+"/"+record, func(t *testing.T) {
			data := corpus.Read(t, "executorch/"+row[0])
			if got := records(t, data)[record]; got != figure("stored_bytes") {
				t.Errorf("the report has %d bytes, want %d", got, figure("stored_bytes"))
			}
			if got, want := allocatorBytes(t, data, method), figure("method_allocator_bytes"); want > 0 && got != want {
				t.Errorf("the method allocator takes %d bytes, want %d", got, want)
			}
			columns := map[string]way{"planned_bytes": plain, "in_place_bytes": inPlace, "reordered_bytes": reordered}
			for column, w := range columns {
				w.entry, w.align = method, "16"
				if got, most := records(t, replanned(t, data, w))[record], figure(column); most > 0 && got > most {
					t.Errorf("planned %s, it takes %d bytes, want at most %d", w.name, got, most)
				}
			}
		})
	}
}

// The files are from tools/oracle/executorch_export.py. The runtime gave the allocator's bytes, and it ran
// copies of these sizes with the original's outputs.
func TestExportedModels(t *testing.T) {
	for name, want := range map[string]struct{ Stored, Planned, Allocator int64 }{
		"branches":          {12288, 6656, 11992},
		"loops":             {5792, 4672, 11611},
		"recurrent":         {9216, 7680, 10721},
		"recurrent-xnnpack": {4176, 4176, 4254},
	} {
		data := must(os.ReadFile("testdata/" + name + ".pte"))
		got := want
		got.Stored = records(t, data)["forward/Memory1"]
		got.Planned = records(t, replanned(t, data, plain))["forward/Memory1"]
		got.Allocator = allocatorBytes(t, data, "")
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
		if best := report(t, data, plain).Activations.BestBytes; best != want.Planned {
			t.Errorf("%s: the report's best plan has %d bytes, want the copy's %d", name, best, want.Planned)
		}
	}
}

// chain returns four steps of one operator. Only the input and the output share bytes.
func chain(operator string) b.Method {
	return b.Forward(256, b.Slots(0, 1, 2, 3, 0),
		b.Op(operator, 0, 1), b.Op(operator, 1, 2), b.Op(operator, 2, 3), b.Op(operator, 3, 4))
}

func named(name string, m b.Method) b.Method {
	m.Name = name
	return m
}

// fork makes two large tensors before it reduces either.
func fork(first, second b.Instruction) b.Method {
	values := []b.Value{
		b.At(0, 16), b.At(16, 256), b.At(272, 256), b.At(528, 16), b.At(544, 16), b.Int(0), b.Ints(5), b.At(0, 16),
	}
	return b.Forward(560, values, first, second, b.Op(conv, 1, 3), b.Op(conv, 2, 4), b.Op(conv, 3, 4, 7))
}

func TestSizesOfCopies(t *testing.T) {
	onDevice := chain(relu)
	onDevice.OnDevice = []int32{1}
	earlyOutput := b.Forward(192, b.Slots(0, 1, 2), b.Op(conv, 0, 1), b.Op(relu, 1, 2))
	earlyOutput.Outputs = []int32{0, 1, 2}

	for name, tt := range map[string]struct {
		method b.Method
		way    way
		want   int64
	}{
		"new offsets":                {chain(relu), plain, 128},
		"in place":                   {chain(relu), inPlace, 64},
		"a kernel that is not known": {chain(conv), inPlace, 128},
		"a larger alignment":         {chain(relu), way{inPlace: true, align: "128"}, 128},
		"another device":             {onDevice, inPlace, 256},
		"an output is kept":          {earlyOutput, inPlace, 192},
		"state is kept": {
			b.Forward(256, b.Slots(0, 1, 3), b.Op(relu, 1, 2), b.Op(conv, 0, 2)), inPlace, 192},
		"an input of another type": {
			b.Forward(192, []b.Value{b.At(0, 64).With(b.TypeSlot, int8(3)), b.At(128, 64)}, b.Op(relu, 0, 1)), inPlace, 128},
		"an input with a part that is broadcast": {
			b.Forward(192, []b.Value{b.At(0, 64), b.At(0, 4), b.At(128, 64)}, b.Op(add, 0, 1, 2)), inPlace, 128},
		"nothing is in place in a loop": {
			b.Forward(320, b.Slots(0, 1, 2, 3), b.Op(conv, 0, 1), b.Op(relu, 1, 2), b.Op(conv, 2, 3), b.JumpUnless(3, 0)),
			inPlace, 256},
		"XNNPACK keeps its padding": {
			b.Forward(320, b.Slots(0, 1, 2), b.XNNPACK(b.Sigmoid(), 0, 1), b.Op(relu, 1, 2)), plain, 256},
		"a delegate's scratch moves too": {
			b.Forward(512, b.Slots(0, 1), b.Delegate("X", 0, 1).WithScratch(448, 64)), plain, 192},
		"an unused tensor still fits": {
			b.Forward(512, []b.Value{b.At(0, 64), b.At(256, 256), b.At(64, 64)}, b.Op(relu, 0, 2)), plain, 256},
		"a smaller alignment is kept": {
			b.Forward(60, []b.Value{b.At(0, 20), b.At(20, 20), b.At(40, 20), b.At(0, 20)},
				b.Op(conv, 0, 1), b.Op(conv, 1, 2), b.Op(conv, 2, 3)), plain, 40},

		"the stored order":       {fork(b.Op(conv, 0, 1), b.Op(conv, 0, 2)), plain, 528},
		"a new order":            {fork(b.Op(conv, 0, 1), b.Op(conv, 0, 2)), reordered, 288},
		"no order with delegate": {fork(b.Delegate("X", 0, 1), b.Op(conv, 0, 2)), reordered, 528},
	} {
		t.Run(name, func(t *testing.T) {
			if got := records(t, replanned(t, b.File(tt.method), tt.way))["forward/Memory1"]; got != tt.want {
				t.Errorf("the copy plans %d bytes, want %d", got, tt.want)
			}
		})
	}
}

// In each case the second step must follow the first, though it would save memory to run it before.
func TestNewOrderKeepsHiddenDependencies(t *testing.T) {
	for name, steps := range map[string][2]b.Instruction{
		"none":               {b.Op("aten::first", 0, 1), b.Op("aten::second", 0, 2)},
		"random numbers":     {b.Op("aten::rand_like", 0, 1), b.Op("aten::bernoulli", 0, 2)},
		"unknown operators":  {b.Op("vendor::first", 1), b.Op("vendor::second", 2)},
		"a scalar in a list": {b.Call("aten::first", 0, 1, 3, 7), b.Op("aten::second", 0, 4, 2)},
	} {
		values := []b.Value{
			b.At(0, 16), b.At(16, 256), b.At(272, 512), b.Int(0), b.Ints(3), b.At(784, 16), b.At(800, 16), b.Tensors(1, 3),
		}
		method := b.Forward(816, values, steps[0], steps[1], b.Op(conv, 2, 5), b.Op(conv, 1, 5, 6))
		method.Outputs = []int32{6}
		copied := must(pte.Parse(replanned(t, b.File(method), reordered))).Methods[0]
		if kept := strings.HasPrefix(steps[0].Name, copied.Instructions[0].Name); kept == (name == "none") {
			t.Errorf("%s: the copy starts with %s", name, copied.Instructions[0].Name)
		}
	}
}

func TestSharedStateStaysPut(t *testing.T) {
	method := func(name string, second b.Instruction) b.Method {
		values := append(b.Slots(0, 2), b.In(2, 128, 64), b.At(256, 64))
		m := b.Forward(320, values, b.Op(relu, 0, 1), second)
		m.Memories = append(m.Memories, 256)
		return named(name, m)
	}
	// Only the reader shows that the tensor is state.
	data := b.File(method("read", b.Op(add, 1, 2, 3)), method("write", b.Op(relu, 1, 2)))
	for _, entry := range []string{"", "write"} {
		for _, m := range must(pte.Parse(replanned(t, data, way{inPlace: true, entry: entry}))).Methods {
			if offset := m.Values[2].Tensor.Offset; offset != 128 || m.Memories[1].Size != 256 {
				t.Errorf("method %s has its state at %d of %d bytes", m.Name, offset, m.Memories[1].Size)
			}
		}
	}
}

func TestEachMethodHasItsControl(t *testing.T) {
	constant := b.Method{Name: "get_length", Values: []b.Value{b.Int(7)}, Outputs: []int32{0}}
	idle := named("idle", chain(relu))
	idle.Memories = append(idle.Memories, 0, 48)
	data := b.File(named("decode", chain(relu)), constant, idle)

	var ids []string
	for _, control := range report(t, data, plain).Streams[0].Controls {
		ids = append(ids, control.ID)
	}
	if diff := cmp.Diff([]string{"decode", "idle", "get_length"}, ids); diff != "" {
		t.Errorf("controls (-want +got):\n%s", diff)
	}
	want := map[string]int64{"decode/Memory1": 128, "idle/Memory1": 256, "idle/Memory2": 0, "idle/Memory3": 48}
	if diff := cmp.Diff(want, records(t, replanned(t, data, way{entry: "decode"}))); diff != "" {
		t.Errorf("records after planning one method (-want +got):\n%s", diff)
	}
}

func TestOptimalFileIsCopiedAsItIs(t *testing.T) {
	data := b.File(b.Forward(128, b.Slots(1, 0), b.Op(conv, 0, 1)))
	if !bytes.Equal(replanned(t, data, both), data) {
		t.Error("the copy differs")
	}
}

func TestVerifyFindsFaults(t *testing.T) {
	for want, method := range map[string]b.Method{
		"has only 64":           b.Forward(64, b.Slots(0, 1), b.Op(relu, 0, 1)),
		"has overwritten it":    b.Forward(192, b.Slots(0, 1, 0, 2), b.Op(relu, 0, 1), b.Op(relu, 1, 2), b.Op(add, 0, 2, 3)),
		"is not known to allow": b.Forward(64, b.Slots(0, 0), b.Op(conv, 0, 1)),
		"not a multiple of 4":   b.Forward(144, []b.Value{b.At(0, 64), b.At(66, 64)}, b.Op(relu, 0, 1)),
		"beyond the capacity":   chain(relu),
	} {
		verdict := must(open(t, b.File(method), "").Verify(t.Context(), memstat.Options{}, 200))
		if verdict.Valid || !strings.Contains(verdict.Fault, want) {
			t.Errorf("got the fault %q, want one with %q", verdict.Fault, want)
		}
	}
}

func TestDamagedPlanIsReportedButNotRewritten(t *testing.T) {
	data := b.File(b.Forward(64, b.Slots(0, 1), b.Op(relu, 0, 1)))
	if r := report(t, data, plain); *r.Loads {
		t.Error("the report says that the file loads")
	}
	if _, err := plain.plan(open(t, data, "")); err == nil || !strings.Contains(err.Error(), "tensor 1 ends at byte 128") {
		t.Errorf("got the error %v", err)
	}
}

func TestViewsDoNotFailADryRun(t *testing.T) {
	for seed := range uint64(10) {
		c := must(reordered.compile(open(t, replanned(t, randomFile(seed), inPlace), "")))
		if _, err := c.Run(t.Context(), slices.Values([]memstat.Request{{Dry: true}}), nil); err != nil {
			t.Errorf("seed %d: %v", seed, err)
		}
		c.Close()
	}
}

func TestCapacityIsForAllMemories(t *testing.T) {
	c := must(plain.compile(open(t, b.File(named("a", chain(relu)), named("b", chain(relu))), "")))
	for capacity, infeasible := range map[int64]bool{255: true, 256: false} {
		summary := must(c.PlanFile(t.Context(), memstat.FileOptions{Options: pack.Options{Capacity: &capacity}})).Summary
		if summary.BestBytes != 256 || summary.Infeasible != infeasible {
			t.Errorf("a capacity of %d gives %+v", capacity, summary)
		}
	}
}

func TestAdviceForAnyKernelsComesFirst(t *testing.T) {
	advice := report(t, b.File(chain(relu)), plain).Advice
	isInPlace := func(i int) bool { return strings.Contains(fmt.Sprint(advice[i]), "--in-place") }
	if len(advice) < 2 || isInPlace(0) || !isInPlace(1) {
		t.Errorf("got the advice %v", advice)
	}

	vendors := chain(relu)
	vendors.Instructions[0] = b.Op("cadence::quantized_relu", 0, 1)
	advice = report(t, b.File(vendors), plain).Advice
	if _, err := inPlace.plan(open(t, b.File(vendors), "")); err == nil || strings.Contains(fmt.Sprint(advice), "--in-place") {
		t.Errorf("with a vendor's kernels, got the error %v and the advice %v", err, advice)
	}
}

// FuzzPlan carries a file from the reader to the writer. A copy must read back, and be no larger.
func FuzzPlan(f *testing.F) {
	for seed := range uint8(8) {
		f.Add(randomFile(uint64(seed)), seed)
	}
	f.Add(b.Program{Methods: []b.Method{chain(relu)}, Segment: []byte("weights"), SegmentAlign: 16}.Bytes(), uint8(1))
	f.Add(b.File(fork(b.Delegate("X", 0, 1).WithScratch(0, 0), b.Op(conv, 0, 6, 2))), uint8(2))
	f.Fuzz(func(t *testing.T, data []byte, choice uint8) {
		original, err := pte.Parse(data)
		if err != nil {
			return
		}
		exercise.File(t, exercise.Write(t, t.TempDir(), "model.pte", data), choice)
		plan, err := ways[int(choice)%len(ways)].plan(open(t, data, ""))
		if err != nil {
			return
		}
		copied, err := pte.Parse(written(t, plan))
		if err != nil {
			t.Fatalf("the copy cannot be read: %v", err)
		}
		for i, m := range copied.Methods {
			for j, memory := range m.Memories {
				if was := original.Methods[i].Memories[j].Size; memory.Size > was || m.Outside != "" {
					t.Errorf("memory %d has %d bytes after %d. %s", memory.ID, memory.Size, was, m.Outside)
				}
			}
		}
	})
}

func BenchmarkReport(bench *testing.B) {
	report := func(bench *testing.B, path string) {
		for bench.Loop() {
			m := must(memstat.Open(path))
			must(must(plain.compile(m)).Report())
			m.Close()
		}
	}
	bench.Run("portable", func(bench *testing.B) { report(bench, corpus.Path(bench, "executorch/full_llama.pte")) })
	// A language model of 32 layers has about so many delegates and nodes.
	bench.Run("delegated", func(bench *testing.B) {
		var delegates [][]byte
		for layer := range 400 {
			var x b.XNN
			last, output := x.Input(1, kib), x.Output(1, kib)
			for i := range 8 {
				next := x.Inner(1, kib)
				x.Dense(last, x.Weight(fmt.Sprint(layer, i), kib, kib), next)
				last = next
			}
			x.Node(b.XNNSigmoid, last, output)
			delegates = append(delegates, x.Bytes())
		}
		report(bench, saved(bench, b.File(delegating("", delegates...))))
	})
}

func BenchmarkPlan(bench *testing.B) {
	m := open(bench, corpus.Read(bench, "executorch/full_llama.pte"), "")
	for _, w := range ways {
		bench.Run(w.name, func(bench *testing.B) {
			for bench.Loop() {
				if err := must(w.plan(m)).WriteModel(io.Discard); err != nil {
					bench.Fatal(err)
				}
			}
		})
	}
}
