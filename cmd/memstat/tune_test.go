package main

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// checkOptions holds each option of a tuning to the report that its flags give, and returns the options.
func checkOptions(t *testing.T, sized []string, pinned ...string) []stats.Option {
	t.Helper()
	options := result[stats.Tuning](t, slices.Concat([]string{"tune"}, sized, pinned)...).Options
	for i, option := range options {
		report := result[stats.Report](t, slices.Concat(sized, option.Flags)...)
		if diff := cmp.Diff(*report.RAM, option.RAM); diff != "" {
			t.Errorf("%v (-report +option):\n%s", option.Flags, diff)
		}
		if i > 0 && tune.Compare(option.RAM, options[i-1].RAM) < 0 {
			t.Errorf("%v has a lower limit than the option before it", option.Flags)
		}
		if option.SavedLimitBytes > 0 && (len(option.How) == 0 || option.Cost == "") {
			t.Errorf("%v does not say how to take it, or what it costs", option.Flags)
		}
	}
	return options
}

func TestEachOptionEqualsItsReport(t *testing.T) {
	dense := filepath.Join(t.TempDir(), "dense.onnx")
	model := ot.Model(17, ot.Input("x", graph.Float32, "batch", 1024), ot.Zeros("w", graph.Float32, 1024, 1024),
		ot.Node("MatMul", "x w", "a"), ot.Node("Neg", "a", "b"), ot.Node("Exp", "b", "y"), ot.Output("y"))
	if err := os.WriteFile(dense, model, 0o644); err != nil {
		t.Fatal(err)
	}
	for _, sized := range [][]string{{example, "--dim=batch=64"}, {dense, "--dim=batch=1"}, {dense, "--dim=batch=4096"}} {
		if options := checkOptions(t, sized); options[0].SavedLimitBytes == 0 {
			t.Errorf("%v: the first option is %+v, want one that saves something", sized, options[0])
		}
		for _, option := range checkOptions(t, sized, "--set=shrink=on", "--streams=2") {
			if option.Settings["shrink"] != "on" || !slices.Contains(option.Flags, "--streams=2") {
				t.Errorf("%v has dropped what was pinned", option.Flags)
			}
		}
	}
}

// Turning the pattern off really takes EfficientNet-B0 from 251 to 149 MiB.
func TestTuningFindsThePattern(t *testing.T) {
	sized := []string{corpus.Path(t, "onnx/efficientnet_b0_dynamo.onnx"), "--dim=batch=8"}
	found := map[string]int64{}
	for _, option := range checkOptions(t, sized, "--target=onnxruntime", "--set=malloc=default") {
		found[strings.TrimSpace(strings.Replace(strings.Join(option.Flags[1:], " "), "--set=malloc=default", "", 1))] = option.RAM.Bytes >> 20
	}
	for flags, real := range map[string]int64{"": 251, "--set=pattern=off": 149} {
		if got := found[flags]; got < real*95/100 || got > real*105/100 {
			t.Errorf("with %q the RAM is %d MiB, want within 5%% of %d", flags, got, real)
		}
	}
}
