package openvino_test

import (
	"encoding/binary"
	"flag"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

var modelsFolder = flag.String("models", "", "write the models and requests of the tables in testdata to this folder")

// shapes parses "name=1x2;other=3".
func shapes(t *testing.T, text string) (all []memstat.Shape) {
	t.Helper()
	for item := range strings.SplitSeq(text, ";") {
		name, sizes, _ := strings.Cut(item, "=")
		all = append(all, memstat.Shape{Tensor: name, Sizes: recorded.Numbers(t, sizes, "x")})
	}
	return all
}

func compile(t *testing.T, m *memstat.Model, o memstat.Options) *memstat.Compiled {
	t.Helper()
	if o.Target == "" {
		o.Target = "openvino"
	}
	c, err := m.Compile(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { c.Close() })
	return c
}

func open(t *testing.T, path string) *memstat.Model {
	t.Helper()
	m, err := memstat.Open(path)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { m.Close() })
	return m
}

func totals(t *testing.T, m *memstat.Model, o memstat.Options) *stats.Report {
	t.Helper()
	r, err := compile(t, m, o).Totals(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	return r
}

// managedBytes returns what release_memory() frees: the static arena and the sets.
func managedBytes(r *stats.Report) int64 {
	managers := r.Streams[0].Controls[0].Managers
	return int64(managers[0].TotalBytes + managers[1].TotalBytes)
}

func relativeError(got, want int64) float64 { return math.Abs(recorded.Error(got, want)) }

// knownMisses holds, in percent, the errors that are allowed where the target does not follow the plugin.
var knownMisses = map[string]int64{
	"log_softmax.onnx static": 34, // the plugin's generated kernel has two outputs, and overwrites nothing
	"recurrent.onnx dynamic":  15, // small tensors take other sets
}

// To record the table again, after a change to the models:
//
//	go test -run TestOwnModels -models DIR
//	record_openvino.py --dim batch=2 --dim seq=24 DIR/*.onnx, with and without --static
func TestOwnModelsMatchTheRuntime(t *testing.T) {
	files := ownModels()
	if *modelsFolder != "" {
		for name, data := range files {
			if err := os.WriteFile(filepath.Join(*modelsFolder, name), data, 0o644); err != nil {
				t.Fatal(err)
			}
		}
	}
	rows := recorded.File(t, "testdata/recorded.csv")
	if len(rows) != 2*len(files) {
		t.Errorf("%d rows are recorded for %d models, want one for each mode", len(rows), len(files))
	}
	for _, real := range rows {
		t.Run(real["model"]+"/"+real["mode"], func(t *testing.T) {
			m, err := memstat.OpenBytes(real["model"], files[real["model"]])
			if err != nil {
				t.Fatal(err)
			}
			options := memstat.Options{Shapes: shapes(t, real["shapes"]), Static: real["mode"] == "static", Traffic: "fixed", Base: new(int64(0))}
			r := totals(t, m, options)

			// The few numbers that shapes are computed from are not followed to the byte.
			const shapeBytes = 96
			managed := real.Int(t, "managed_bytes")
			slack := shapeBytes + managed*knownMisses[real["model"]+" "+real["mode"]]/100
			if got := managedBytes(r); max(got-managed, managed-got) > slack {
				t.Errorf("the managers hold %d bytes, want %d in the blocks %s", got, managed, real["blocks"])
			}
			// For images, the count of nodes shows each reorder and each function that was not fused.
			// With fixed shapes the plugin also lists the reorders that move nothing.
			name := strings.TrimSuffix(real["model"], ".onnx")
			counted := images[name] != "" && !options.Static && name != "split_bias" // whose shapes take other nodes
			if want := real.Int(t, "nodes"); counted && int64(r.Nodes.Compiled) != want {
				t.Errorf("%d nodes run, want %d", r.Nodes.Compiled, want)
			}
			const scratchSlack = 8 << 10
			got, want := r.Part(stats.PartScratch).Bytes, real.Int(t, "scratchpad")
			if max(got-want, want-got) > max(scratchSlack, want/4) {
				t.Errorf("the scratchpad has %d bytes, want about %d", got, want)
			}
			if peak := real.Int(t, "rss_peak"); r.RAM.LimitBytes < peak || r.RAM.Bytes > peak+16*mib {
				t.Errorf("RAM %d with the limit %d, for a real peak of %d", r.RAM.Bytes, r.RAM.LimitBytes, peak)
			}

			dry := slices.Values([]memstat.Request{{Dry: true}})
			if _, err := compile(t, m, options).Run(t.Context(), dry, nil); err != nil {
				t.Error(err)
			}
		})
	}
}

// The file is what record_openvino.py --static --graph saved of the model "residual".
// Its third convolution adds its result to the first one's, where that lies.
func TestDryRunOfAnExecutionGraphAllowsASumInPlace(t *testing.T) {
	c := compile(t, open(t, "testdata/residual.exec.xml"), memstat.Options{})
	r, err := c.Report()
	if err != nil {
		t.Fatal(err)
	}
	summed := func(x stats.Tensor) bool { return strings.Contains(x.Storage, "added in place") }
	if !slices.ContainsFunc(r.Tensors, summed) {
		t.Error("no sum is made in place")
	}
	if _, err := c.Run(t.Context(), slices.Values([]memstat.Request{{Dry: true}}), nil); err != nil {
		t.Error(err)
	}
}

func TestNoPartIsCalledExact(t *testing.T) {
	m, err := memstat.OpenBytes("residual.onnx", ownModels()["residual.onnx"])
	if err != nil {
		t.Fatal(err)
	}
	for _, static := range []bool{false, true} {
		r := totals(t, m, memstat.Options{Dims: map[string]int64{"batch": 2}, Static: static})
		for _, part := range slices.Concat(r.Parts, r.RAM.Parts) {
			if part.Bytes > 0 && part.Accuracy != stats.Estimate {
				t.Errorf("with static=%v, %q is labelled %v", static, part.Name, part.Accuracy)
			}
		}
	}
}

func TestNoPlanOrPassIsCalledExact(t *testing.T) {
	m, err := memstat.OpenBytes("residual.onnx", ownModels()["residual.onnx"])
	if err != nil {
		t.Fatal(err)
	}
	c := compile(t, m, memstat.Options{Dims: map[string]int64{"batch": 2}})
	passes, err := c.Passes(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	plan, err := c.Plan(t.Context(), pack.Options{})
	if err != nil {
		t.Fatal(err)
	}
	if peak := passes.Passes[0].Accuracy; peak != stats.Estimate || plan.Summary.Accuracy != stats.Estimate {
		t.Errorf("a pass's peak is labelled %v, and the plan %v", peak, plan.Summary.Accuracy)
	}
}

func TestEachSocketWithAStreamCopiesTheConstants(t *testing.T) {
	m, err := memstat.OpenBytes("pools.onnx", ownModels()["pools.onnx"])
	if err != nil {
		t.Fatal(err)
	}
	const weights = 16 * 16 * 4 // the one kernel that its convolutions share
	for _, tt := range []struct{ streams, sockets, copies int }{{1, 1, 1}, {2, 1, 1}, {1, 2, 1}, {2, 2, 4}} {
		r := totals(t, m, memstat.Options{Dims: map[string]int64{"batch": 2}, Streams: tt.streams, Sockets: tt.sockets})
		if got := r.Part(stats.PartCache).Bytes; got != int64(tt.copies*weights) {
			t.Errorf("%d streams on %d sockets cache %d bytes, want %d copies", tt.streams, tt.sockets, got, tt.copies)
		}
	}
}

// Taking an operator apart may change how results are rounded, and nothing more.
func TestPassesKeepTheResultsOfOwnModels(t *testing.T) {
	const outlined = "recurrent fused_by_ort" // the engine has no kernels for these
	for file, data := range ownModels() {
		name := strings.TrimSuffix(file, ".onnx")
		if slices.Contains(strings.Fields(outlined), name) {
			continue
		}
		m, err := memstat.OpenBytes(file, data)
		if err != nil {
			t.Fatal(err)
		}
		dims := map[string]int64{"batch": 2}
		if sequences[name] != "" {
			dims["seq"] = 5
		}
		want := resultOf(t, m, memstat.Options{Target: "plain", Dims: dims})
		for _, static := range []bool{false, true} {
			got := resultOf(t, m, memstat.Options{Target: "openvino", Dims: dims, Static: static})
			if !cmp.Equal(want, got, cmpopts.EquateApprox(1e-3, 1e-3)) {
				t.Errorf("%s with static=%v: the passes changed the result", name, static)
			}
		}
	}
}

// resultOf runs a model of one float32 output on seeded inputs.
func resultOf(t *testing.T, m *memstat.Model, o memstat.Options) []float32 {
	t.Helper()
	var result []float32
	collect := func(r memstat.Response) error {
		data := r.Outputs["y"].Data
		result = make([]float32, len(data)/4)
		_, err := binary.Decode(data, binary.LittleEndian, result)
		return err
	}
	if _, err := compile(t, m, o).Run(t.Context(), slices.Values([]memstat.Request{{Seed: 1}}), collect); err != nil {
		t.Fatal(err)
	}
	return result
}

func TestTheCommandForPaddingShowsWhatItPromises(t *testing.T) {
	m, err := memstat.OpenBytes("feed_forward.onnx", ownModels()["feed_forward.onnx"])
	if err != nil {
		t.Fatal(err)
	}
	log := "batch,seq\n"
	for seq := 1; seq <= 256; seq++ {
		log += fmt.Sprintf("1,%d\n2,%[1]d\n3,%[1]d\n", seq)
	}
	path := filepath.Join(t.TempDir(), "log.csv")
	if err := os.WriteFile(path, []byte(log), 0o644); err != nil {
		t.Fatal(err)
	}
	r, err := compile(t, m, memstat.Options{Traffic: path}).Report()
	if err != nil {
		t.Fatal(err)
	}
	at := slices.IndexFunc(r.Advice, func(a stats.Advice) bool { return strings.HasPrefix(a.Text, "Padding seq") })
	if at < 0 {
		t.Fatalf("the advice is %v", r.Advice)
	}
	var padded memstat.Options
	for flag := range slices.Chunk(strings.Fields(r.Advice[at].Command)[2:], 2) {
		if err := padded.Set(strings.TrimPrefix(flag[0], "--"), flag[1]); err != nil {
			t.Fatal(err)
		}
	}
	if got, want := totals(t, m, padded).RAM.LimitBytes, r.RAM.LimitBytes-r.Advice[at].SavedBytes; got != want {
		t.Errorf("%s gives the limit %d, want %d", r.Advice[at].Command, got, want)
	}
}
