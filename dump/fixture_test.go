package dump

import (
	"strings"
	"testing"
	"time"

	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func printed(t testing.TB, format string, result stats.Result) string {
	t.Helper()
	var out strings.Builder
	for _, f := range Formats() {
		if f.Name == format {
			noError(t, f.Write(&out, result))
		}
	}
	return out.String()
}

// fourTensors reports on a chain whose second tensor has the given name and size.
func fourTensors(t testing.TB, name string, size int64) *stats.Report {
	in := stats.Input{
		Header:    stats.Header{Model: "Model0", File: "dir/net.onnx", Format: "onnx", Target: "openvino", Dims: map[string]int64{"seq": 8, "batch": 1}, Notes: []string{"An assumption."}},
		Nodes:     stats.Nodes{Source: 5, Compiled: 3},
		Weights:   stats.Weights{StoredBytes: 2000, InPlaceBytes: 2000},
		Alignment: 32, ScratchAccuracy: stats.Estimate,
		KVCache: &stats.KVCache{Bytes: 64, BytesPerToken: 8},
		Steps: []stats.Step{{Node: "x", Op: "Input"}, {Node: "/stem/Conv", Op: "Conv", Inputs: []int{0, 4}},
			{Node: "/head/NonZero", Op: "NonZero", Inputs: []int{1}}, {Node: "/head/Add", Op: "Add", Inputs: []int{1, 2}}},
		Tensors: []stats.Tensor{
			{ID: "0", Name: "x", DType: "float32", Shape: []int64{1, 8, 8}, Bytes: 256, Exact: true, Kind: stats.KindInput, LastReader: 1},
			{ID: "1", Name: name, DType: "uint8", Shape: []int64{size}, Bytes: size, Exact: true, Kind: stats.KindActivation, Producer: 1, LastReader: 3},
			{ID: "2", Name: "found", DType: "int64", Shape: []int64{1, 500}, Bytes: 4000, Kind: stats.KindActivation, Producer: 2, LastReader: 3},
			{ID: "3", Name: "y", DType: "float32", Bytes: 4, Exact: true, Kind: stats.KindOutput, Producer: 3, LastReader: 3, Storage: "a copy"},
			{ID: "4", Name: "w", DType: "int8", Shape: []int64{2000}, Bytes: 2000, Exact: true, Kind: stats.KindConstant, Producer: -1, LastReader: 1},
		},
	}
	control := memplan.NewControl("main", memplan.Options{Allocator: memplan.Counting, Statistics: true})
	for i, x := range in.Tensors[:4] {
		in.Needs = append(in.Needs, stats.Need{Region: pack.Region{Start: x.Producer, End: x.LastReader + 1, Size: x.Bytes}, ID: i, Tensors: []int{i}, Accuracy: tensorAccuracy(x)})
	}
	in.Needs[3].ID = stats.Unmanaged
	noError(t, control.Insert([]memplan.Region{{End: 2, Size: 256, Kind: memplan.Input}, {Start: 1, End: 4, Size: size}, {Start: 2, End: 4, Size: memplan.Unknown}}))
	blocks, err := control.Solve()
	noError(t, err)
	pads := memplan.NewScratchpads(1, memplan.Counting)
	for i, block := range append(blocks, pads...) {
		_, err := block.Resize([]int64{256, size, 4000, 512}[i])
		noError(t, err)
	}
	in.Streams = []stats.StreamMemory{{Graph: "main_graph", Controls: []*memplan.Control{control}, Scratchpads: pads}}
	in.Caches = []*memplan.WeightsCache{memplan.NewWeightsCache(memplan.AnyNode, memplan.Counting)}
	r, err := stats.Build(in)
	noError(t, err)
	for i, offset := range []int64{0, 4000, 0, 7008} { // of several optimal plans, the one in the golden files
		r.Regions[i].BestOffset = offset
	}
	return r
}

// everyResult returns one result of each kind, with the given text wherever a user's can appear.
func everyResult(t testing.TB, name string) map[string]stats.Result {
	r, detailed := fourTensors(t, name, 3000), fourTensors(t, name, 3000)
	detailed.Level = 3
	detailed.Budget = stats.NewBudget(9000, detailed.TotalBytes)
	diff := stats.Compare(fourTensors(t, name, 1000), r)
	stats.Limits{Growth: &stats.Growth{Bytes: 100}}.Check(diff)
	point := func(n int64) stats.Point {
		return stats.Point{Dims: map[string]int64{name: n, "batch": 1}, Activations: *r.Activations, TotalBytes: r.TotalBytes}
	}
	return map[string]stats.Result{
		"report":   r,
		"detailed": detailed,
		"tensors":  r.ListTensors(false),
		"diff":     diff,
		"sweep":    &stats.Sweep{Header: r.Header, Swept: []string{name}, Replay: true, Points: []stats.Point{point(8), point(4)}, Plateau: &stats.Plateau{NeedBytes: 7040}},
		"fit": &stats.Fit{Header: r.Header, Dim: name, Fits: true, Value: 8, BudgetBytes: 10000, TotalBytes: r.TotalBytes, NextTotalBytes: 11000,
			RAM: &stats.RAM{Bytes: r.TotalBytes, LimitBytes: r.TotalBytes, Parts: r.Parts}, NextValue: 9, NextBytes: 11000,
			BudgetOn: stats.OnRAM, LimitedBy: stats.LimitedByBudget, Parts: r.Parts},
		"passes": &stats.Passes{Header: r.Header, FoldBuiltin: []stats.Fold{{Op: name, Calls: 2, Time: time.Millisecond}},
			Passes: []stats.Pass{{Name: "read", Nodes: 9, PeakBytes: -1}, {Name: "fold", Nodes: 5, PeakBytes: 4096, Time: time.Millisecond}, {Name: "fuse", Disabled: true, Nodes: 5, PeakBytes: 4096}}},
		"plan": &stats.Plan{Header: r.Header, Output: name, Regions: 4, LowerBoundBytes: 160, BestBytes: 176, RuntimeBytes: 192, Budget: &stats.Budget{AllowedBytes: 170, ExcessBytes: 6}},
		"shrink": &stats.Shrink{Header: r.Header, Output: name, Before: stats.RAM{Bytes: 9000, LimitBytes: 9900}, After: stats.RAM{Bytes: 3000, LimitBytes: 3300},
			ExtraWorkPercent: 1.5, Changes: []string{"A loop runs " + name + "."}, Floor: "The largest whole tensor is " + name + ".", RAMBudget: stats.NewBudget(4000, 3300)},
		"verify": &stats.Verdict{Header: r.Header, Regions: 4, Fault: name + " collides"},
		"run":    &stats.Run{Header: r.Header, Requests: 2, Streams: 1, Predicted: r.Parts, Held: r.Parts[:3], PeakResidentBytes: 1 << 20, Outputs: r.Tensors[1:2]},
	}
}
