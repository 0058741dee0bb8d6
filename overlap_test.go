package memstat_test

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/memplan/pack"
	"github.com/memstat/memstat/stats"
)

func withKernels(name string) memstat.Options {
	return memstat.Options{Settings: map[string]string{"kernels": name}}
}

// overlapped returns a copy of m that is planned for the reference kernels, and the plan's summary.
func overlapped(t *testing.T, m *memstat.Model) (*memstat.Model, *stats.Plan) {
	t.Helper()
	plan, err := compile(t, m, withKernels("reference")).PlanFile(t.Context(), memstat.FileOptions{Overlap: true})
	if err != nil {
		t.Fatal(err)
	}
	var file bytes.Buffer
	if err := plan.WriteModel(&file); err != nil {
		t.Fatal(err)
	}
	return openTFLite(t, file.Bytes()), plan.Summary
}

// The heads are those of the real interpreter, which gave the originals' outputs.
func TestOverlappedHeadsOfTheCorpus(t *testing.T) {
	for name, want := range map[string]int64{
		"vww_96_int8":            36896,
		"person_detect":          36896,
		"kws_ref_model":          10048,
		"pretrainedResnet_quant": 33312,
		"micro_speech_quantized": 4176,
		"str_ww_ref_model":       4016,
		"ad01_int8":              768,
		"person_detect_vela":     74464,
	} {
		copied, plan := overlapped(t, open(t, corpus.Path(t, "tflite/"+name+".tflite")))
		if got := report(t, compile(t, copied, memstat.Options{})).Activations; got.RuntimeBytes != want || !plan.Optimal {
			t.Errorf("%s: %+v from the plan %+v; want %d bytes, proved optimal", name, got, plan, want)
		}
	}
}

// convolutions has three images of 16,384 bytes. Each may start 544 bytes below the one before.
func convolutions() []byte {
	image := tt.Floats(1, 32, 32, 4)
	filter := tt.Tensor{Shape: []int32{4, 3, 3, 4}, Data: make([]byte, 4*4*3*3*4)}
	strides := tt.Table{1: int32(1), 2: int32(1)}
	return tt.File(tt.Graph([]tt.Tensor{image, filter, image, image},
		tt.Op(tt.Conv2D, 0, 1, -1, 2).With(strides), tt.Op(tt.Conv2D, 2, 1, -1, 3).With(strides)))
}

func TestReportsOnAnOverlappedCopy(t *testing.T) {
	copied, plan := overlapped(t, openTFLite(t, convolutions()))
	for _, planner := range []string{"", "best"} {
		c := compile(t, copied, memstat.Options{Planner: planner})
		r := report(t, c)
		a := r.Activations
		got := []int64{r.Peak.Bytes, a.LowerBoundBytes, a.BestBytes, a.RuntimeBytes, r.RAM.LimitBytes}
		if want := []int64{16928, 16928, 17472, 17472, plan.RAM.LimitBytes}; !slices.Equal(got, want) || !a.Optimal {
			t.Errorf("planner %q: the peak, bound, best plan, head and arena are %v, want %v", planner, got, want)
		}
		runAll(t, c, nil, memstat.Request{Dry: true})
	}
	warnings := report(t, compile(t, copied, withKernels("esp-nn"))).Warnings
	if len(warnings) != 1 || !strings.Contains(warnings[0], "with the esp-nn kernels") {
		t.Errorf("with other kernels the warnings are %q", warnings)
	}
}

func TestADryRunCatchesAShortLead(t *testing.T) {
	plan := tflite.Plan{Offsets: map[string]int64{"0:0": 1072, "0:2": 528, "0:3": 0}}
	plan.Record.Kernels, plan.Record.Sharing = "reference", "overlap"
	file, err := plan.AddTo(convolutions())
	if err != nil {
		t.Fatal(err)
	}
	c := compile(t, openTFLite(t, file), memstat.Options{})
	_, err = c.Run(t.Context(), slices.Values([]memstat.Request{{Dry: true}}), nil)
	if err == nil || !strings.Contains(err.Error(), `tensor "0:2" is overwritten`) {
		t.Errorf("the dry run gave the error %v", err)
	}
}

func TestAReportSaysWhatOverlapWouldSave(t *testing.T) {
	advice := report(t, compile(t, openTFLite(t, convolutions()), memstat.Options{})).Advice
	saving, command := "saves up to 14.94 KiB", "model.tflite -o planned.tflite --overlap --set kernels=LIBRARY"
	if last := len(advice) - 1; last < 0 || !strings.Contains(advice[last].Text, saving) || !strings.HasSuffix(advice[last].Command, command) {
		t.Errorf("the advice is %q", advice)
	}
}

func TestACSVPlanKeepsEntangledTensorsAsOne(t *testing.T) {
	file, err := tflite.Plan{Offsets: map[string]int64{"0:0": 64, "0:2": 32}}.AddTo(convolutions())
	if err != nil {
		t.Fatal(err)
	}
	plan, err := compile(t, openTFLite(t, file), memstat.Options{}).Plan(t.Context(), pack.Options{})
	if err != nil {
		t.Fatal(err)
	}
	want := pack.Region{End: 2, Size: 32 + 16384, Fixed: true, Offset: 32}
	if regions := plan.List.Regions; len(regions) != 2 || regions[0] != want {
		t.Errorf("the regions are %+v, want %+v and the output", regions, want)
	}
}
