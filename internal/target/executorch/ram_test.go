package executorch_test

import (
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/exercise"
	pte "github.com/memstat/memstat/internal/graph/executorch"
	b "github.com/memstat/memstat/internal/graph/executorch/ptetest"
	"github.com/memstat/memstat/stats"
)

const kib, mib = 1 << 10, 1 << 20

func ramOf(t *testing.T, data []byte, streams int, settings ...string) *stats.RAM {
	return report(t, data, way{streams: streams, settings: settings}).RAM
}

func part(ram *stats.RAM, name string) int64 {
	for _, p := range ram.Parts {
		if p.Name == name {
			return p.Bytes
		}
	}
	return 0
}

// delegating returns a method that calls some delegates in turn. Their arguments are small, whatever their graphs say.
func delegating(name string, delegates ...[]byte) b.Method {
	m := named(name, b.Forward(192, b.Slots(0, 1)))
	for _, data := range delegates {
		m.Instructions = append(m.Instructions, b.XNNPACK(data, 0, 1))
	}
	return m
}

// dense returns a delegate with 4 KiB of weights for each output. Packing adds 4 bytes to those, for a bias.
func dense(key string, outputs int32) []byte {
	var x b.XNN
	x.Dense(x.Input(1, kib), x.Weight(key, outputs, kib), x.Output(1, outputs))
	return x.Bytes()
}

// wide returns a delegate with one inner tensor of so many MiB.
func wide(size int32) []byte {
	var x b.XNN
	input, output, inner := x.Input(16), x.Output(16), x.Inner(size, mib/4)
	x.Node(b.XNNSigmoid, input, inner)
	x.Node(b.XNNSigmoid, inner, output)
	return x.Bytes()
}

func TestEachChargeWhereItDominates(t *testing.T) {
	const (
		packed    = "XNNPACK's copy of the weights"
		packing   = "weights that XNNPACK is packing"
		workspace = "XNNPACK's workspace"
		weights   = "program and weights"
		holes     = "freed weights that the heap keeps"
		borrowed  = "kernels' temporaries"
	)
	var image, adding, many b.XNN
	image.Convolve(image.Input(1, 700, 700, 1), image.Weight("filter", 2, 3, 3, 1), image.Output(1, 700, 700, 2))
	adding.Node(b.XNNAdd, adding.Input(16), adding.Weight("addend", 8*mib), adding.Output(16))
	input, output := many.Input(16), many.Output(16)
	for range 5000 {
		many.Node(b.XNNSigmoid, input, output)
	}
	var layers [][]byte
	for _, key := range strings.Split("abcdefgh", "") {
		layers = append(layers, dense(key, kib))
	}
	twoMethods := b.File(delegating("prefill", layers...), delegating("decode", layers...))
	const layersBytes = 8 * kib * 4100

	weighted := func(weight b.Value) b.Method {
		return b.Forward(128, []b.Value{b.At(0, 64), weight, b.At(64, 64)}, b.Op(add, 0, 1, 2))
	}
	inSegment := b.Program{Methods: []b.Method{weighted(b.Weight(4 * mib))}, Segment: make([]byte, 4*mib), SegmentAlign: 16}
	apart := weighted(b.Unplanned(32 * mib).External("w"))
	topK := b.Forward(4*mib+128, []b.Value{b.At(128, 4*mib).Shaped(mib, 1), b.Int(5), b.Int(0), b.At(0, 64)},
		b.Op("aten::topk", 0, 1, 2, 3))
	attention := b.Forward(2*mib, []b.Value{b.At(0, 0).Shaped(1, 1024, 2, 128), b.At(mib, 64)}, b.Op("llama::custom_sdpa", 0, 1))
	product := b.Forward(8*mib, []b.Value{b.At(0, 0).Shaped(1, 4096), b.At(mib, 0).Shaped(1, 9999)}, b.Op("aten::mm", 0, 1))
	unplanned := b.Forward(0, []b.Value{b.Unplanned(64 * mib), b.Unplanned(32 * mib)}, b.Op(conv, 0, 1))
	long := b.Forward(128, b.Slots(0, 1), slices.Repeat([]b.Instruction{b.Op("cortex_m::add", 0, 1)}, 1000)...)

	for name, tt := range map[string]struct {
		data     []byte
		streams  int
		settings []string
		part     string
		want     int64
	}{
		"planned memory":           {b.File(b.Forward(64*mib, b.Slots(0))), 2, nil, "planned memory", 128 * mib},
		"the program's weights":    {inSegment.Bytes(), 2, nil, weights, 4 * mib},
		"mapped weights":           {inSegment.Bytes(), 1, []string{"loader=mmap"}, weights, 4 * mib},
		"a .ptd file, per method":  {b.File(apart, named("other", apart)), 1, nil, weights, 64 * mib},
		"weights that stay as is":  {b.File(delegating("", adding.Bytes())), 1, nil, weights, 32 * mib},
		"packed for each method":   {twoMethods, 1, nil, packed, 2 * layersBytes},
		"and for each stream":      {twoMethods, 3, nil, packed, 6 * layersBytes},
		"or once, with the cache":  {twoMethods, 3, []string{"weights-cache=on"}, packed, layersBytes},
		"the last to be packed":    {b.File(delegating("", dense("a", kib), dense("b", 16*kib))), 1, nil, packing, 64 * mib},
		"the first to be packed":   {b.File(delegating("", dense("a", 16*kib), dense("b", 32))), 1, nil, packing, 64*mib - 32*4100},
		"holes in the heap":        {b.File(delegating("", dense("a", 4*kib), dense("b", 4*kib))), 1, nil, holes, 16 * mib},
		"one workspace for all":    {b.File(delegating("a", wide(30), wide(20)), delegating("b", wide(10))), 2, nil, workspace, 30 * mib},
		"a workspace that grows":   {b.File(delegating("", wide(10), wide(20), wide(30))), 1, nil, workspace, 50 * mib},
		"pointers to pixels":       {b.File(delegating("", image.Bytes())), 1, nil, "XNNPACK's tables of pointers", 700 * 700 * 9 * 8},
		"nodes":                    {b.File(delegating("", many.Bytes())), 1, nil, "XNNPACK's objects", 10_005_000},
		"sorting":                  {b.File(topK), 1, nil, borrowed, 16 * mib},
		"blocks of a product":      {b.File(product), 1, nil, borrowed, 768 * 10_000 * 4},
		"attention":                {b.File(attention), 1, []string{"loader=flash"}, borrowed, 8 * 4 * (256*514 + 768*128)},
		"unplanned tensors":        {b.File(unplanned), 2, nil, "inputs and outputs", 192 * mib},
		"a microcontroller's code": {b.File(long), 1, nil, "method allocator", 64_000},
		"with wider pointers":      {b.File(long), 1, []string{"pointer=64"}, "method allocator", 128_000},
	} {
		t.Run(name, func(t *testing.T) {
			ram := ramOf(t, tt.data, tt.streams, tt.settings...)
			// The slack is for what comes with each, such as the program beside its weights.
			const slack = 2 * kib
			if got := part(ram, tt.part); got < tt.want || got > tt.want+slack || got < ram.Bytes/4 {
				t.Errorf("%s: got %d bytes, want %d and a large share of %+v", tt.part, got, tt.want, ram.Parts)
			}
			if ram.LimitBytes <= ram.Bytes || ram.NotCounted != nil {
				t.Errorf("the limit of %d has no margin over %d, or leaves out %q", ram.LimitBytes, ram.Bytes, ram.NotCounted)
			}
		})
	}
}

func TestLoaders(t *testing.T) {
	program := func(operator string) []byte {
		method := b.Forward(128, []b.Value{b.At(0, 64), b.Weight(mib), b.At(64, 64)}, b.Op(operator, 0, 1, 2))
		return b.Program{Methods: []b.Method{method}, Segment: make([]byte, mib), SegmentAlign: 16}.Bytes()
	}
	read, mapped := ramOf(t, program(add), 1), ramOf(t, program(add), 1, "loader=mmap")
	if read.AnonymousBytes < mib || mapped.AnonymousBytes > kib || mapped.Bytes != read.Bytes {
		t.Errorf("read, it takes %+v; mapped, %+v", read, mapped)
	}
	for _, ram := range []*stats.RAM{ramOf(t, program(add), 1, "loader=flash"), ramOf(t, program("cortex_m::add"), 1)} {
		if ram.LimitBytes > kib {
			t.Errorf("in flash, it takes %+v", ram)
		}
	}
}

func TestOnlyTheFlashLoaderLeavesTheFileInFlash(t *testing.T) {
	for operator, want := range map[string]bool{relu: false, "cortex_m::relu": true} {
		if got := report(t, b.File(chain(operator)), plain).InFlash; got != want {
			t.Errorf("with %s, the file is in flash: %v", operator, got)
		}
	}
}

func TestLimitCoversAWorkspaceThatGrowsWithTheSizes(t *testing.T) {
	method := delegating("", wide(100))
	static := ramOf(t, b.File(method), 1)
	method.Values[0].Dynamic()
	dynamic := ramOf(t, b.File(method), 1)
	if dynamic.Bytes > static.Bytes+kib || dynamic.LimitBytes < static.LimitBytes+100*mib {
		t.Errorf("with static shapes it takes %+v, and with dynamic ones %+v", static, dynamic)
	}
}

func TestLimitCoversTheErrorOfALargeEstimate(t *testing.T) {
	for name, tt := range map[string]struct {
		method b.Method
		margin int64
	}{
		"a tenth of a workspace":     {delegating("", wide(100)), 10 * mib},
		"and the heap's holes again": {delegating("", dense("a", 4*kib), dense("b", 4*kib)), (48*mib)/10 + 16*mib},
	} {
		if ram := ramOf(t, b.File(tt.method), 1); ram.LimitBytes < ram.Bytes+tt.margin {
			t.Errorf("%s: the limit is %d for %d", name, ram.LimitBytes, ram.Bytes)
		}
	}
}

func TestLimitCoversHalvesThatAreWidened(t *testing.T) {
	var x b.XNN
	input, output, inner := x.Input(16), x.Output(16), x.Inner(50, mib)
	x.Node(b.XNNSigmoid, input, inner)
	x.Node(b.XNNSigmoid, inner, output)
	const float16 = int32(2)
	x.Values[inner][1].(b.Table)[b.XNNTypeSlot] = float16
	if ram := ramOf(t, b.File(delegating("", x.Bytes())), 1); ram.Bytes > 105*mib || ram.LimitBytes < 300*mib {
		t.Errorf("100 MiB of float16 take %+v", ram)
	}
}

func TestWhatIsNotCounted(t *testing.T) {
	unbounded := b.Forward(256, []b.Value{b.At(0, 128).Dynamic(), b.At(128, 64)}, b.XNNPACK(b.Sigmoid(), 0, 1))
	for want, method := range map[string]b.Method{
		"the VulkanBackend delegate":  b.Forward(128, b.Slots(0, 1), b.Delegate("VulkanBackend", 0, 1), b.Delegate("VulkanBackend", 0, 1)),
		`has the format "XN02"`:       delegating("", bytes.Replace(b.Sigmoid(), []byte("XN01"), []byte("XN02"), 1)),
		`kernels "vendor::conv" take`: chain("vendor::conv"),
		"shapes have no bound":        unbounded,
	} {
		if got := ramOf(t, b.File(method), 1).NotCounted; len(got) != 1 || !strings.Contains(got[0], want) {
			t.Errorf("the report leaves out %q, want one with %q", got, want)
		}
	}
}

// The files are the samples of the exporters in tools/oracle, with the peaks that executorch_probe.cpp gave.
func TestRecordedPeaks(t *testing.T) {
	for name, tt := range map[string]struct{ peak, percent int64 }{
		"pyramid":      {62_660 * kib, 3},
		"pyramid-int8": {42_740 * kib, 3},
		// These are mostly the pages of their kernels' code.
		"recurrent": {2_796 * kib, 20},
		"loops":     {2_488 * kib, 35},
		// The library quantized only a few rows of these at a time, which it does where the weights fit its cache.
		"narrow-int8": {29_876 * kib, 15},
		"narrow-int4": {29_908 * kib, 15},
	} {
		ram := ramOf(t, must(os.ReadFile("testdata/"+name+".pte")), 1)
		if off := max(ram.Bytes-tt.peak, tt.peak-ram.Bytes); off > tt.peak/100*tt.percent || ram.LimitBytes < tt.peak {
			t.Errorf("%s: got %d bytes and a limit of %d, for a peak of %d", name, ram.Bytes, ram.LimitBytes, tt.peak)
		}
	}
}

// A 32-bit build of the runtime gave these figures.
func TestMethodAllocatorWithNarrowPointers(t *testing.T) {
	for name, want := range map[string]int64{"branches": 6880, "loops": 6531, "recurrent": 6153} {
		data := must(os.ReadFile("testdata/" + name + ".pte"))
		if got := part(ramOf(t, data, 1, "pointer=32"), "method allocator"); got != want {
			t.Errorf("%s: got %d bytes, want %d", name, got, want)
		}
	}
}

// The figures are what the real runtime took from the heap, or what the tensors come to.
func TestRAMOfTheCorpusFaults(t *testing.T) {
	for name, want := range map[string]int64{
		"faults/pte_delegate.pte":      5_644_080,
		"faults/pte_temp.pte":          512_000 + 2*128_000,
		"faults/pte_unplanned_io.pte":  128 * mib,
		"executorch/full_resnet18.pte": 46_758_048 + 6_422_528 + 602_112,
	} {
		ram := ramOf(t, corpus.Read(t, name), 1)
		if got := ram.AnonymousBytes; got < want || got > want+want/20 || ram.NotCounted != nil {
			t.Errorf("%s: got %d bytes without %q, want %d", name, got, ram.NotCounted, want)
		}
	}
}

func TestACopyGrowsNoMoreThanForeseen(t *testing.T) {
	for seed := range uint64(50) {
		data := randomFile(seed)
		original, copied := must(pte.Parse(data)), must(pte.Parse(replanned(t, data, inPlace)))
		if growth := copied.ProgramBytes() - original.ProgramBytes(); growth > original.MostGrowth() {
			t.Errorf("file %d grew by %d bytes, more than %d", seed, growth, original.MostGrowth())
		}
	}
}

func TestPlanGivesTheRAMOfItsCopy(t *testing.T) {
	plan := must(inPlace.plan(open(t, randomFile(2), "")))
	if got, want := plan.Summary.RAM.LimitBytes, ramOf(t, written(t, plan), 1).LimitBytes; got != want {
		t.Errorf("the plan gives a limit of %d, and a report on the copy %d", got, want)
	}
}

// On the real runtime the corpus's heap grew from 272 to 476 KiB. Its resident peaks were within 2%, either way round.
func TestFewerKernelsDoNotHideADelegatesGrowth(t *testing.T) {
	check := func(t *testing.T, portable, delegated []byte) {
		d := stats.Compare(report(t, portable, plain), report(t, delegated, plain))
		if gate := (stats.Limits{RAMGrowth: &stats.Growth{}}).Check(d); gate.Answer != stats.No {
			t.Errorf("the gate says %+v to %+v", gate, d.RAM)
		}
	}
	t.Run("built", func(t *testing.T) {
		portable := delegating("")
		for _, name := range strings.Fields("relu tanh gelu neg rsqrt sigmoid exp log") {
			portable.Instructions = append(portable.Instructions, b.Op("aten::"+name, 0, 1))
		}
		var x b.XNN
		x.Convolve(x.Input(1, 64, 64, 1), x.Weight("filter", 2, 3, 3, 1), x.Output(1, 64, 64, 2))
		check(t, b.File(portable), b.File(delegating("", x.Bytes())))
	})
	t.Run("corpus", func(t *testing.T) {
		check(t, corpus.Read(t, "executorch/vit-ptd.pte"), corpus.Read(t, "executorch/vit-xnnpack.pte"))
	})
}

// FuzzDelegate carries a delegate's data from the reader to a report.
func FuzzDelegate(f *testing.F) {
	var x b.XNN
	input, output, inner := x.Input(1, 8, 8, 2), x.Output(1, 4), x.Inner(1, 8, 8, 4)
	x.Convolve(input, x.Weight("filter", 4, 3, 3, 2), inner)
	for kind := range int8(48) {
		x.Node(kind+1, input, inner, inner, output)
		f.Add(x.Bytes())
		x.Nodes = x.Nodes[:1]
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		exercise.File(t, exercise.Write(t, t.TempDir(), "model.pte", b.File(delegating("", data))), 0)
	})
}
