package memstat_test

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/stats"
)

// filter is a convolution on an image of any size. Its sizes have these names, or none for "".
func filter(t *testing.T, name, height, width string) *memstat.Model {
	return open(t, saved(t, name+".onnx", Model(17,
		Input("x", graph.Float32, 1, 16, height, width), Zeros("w", graph.Float32, 16, 16, 3, 3),
		Node("Conv", "x w", "a", "pads", []int64{1, 1, 1, 1}), Node("Softmax", "a", "y"), Output("y"))))
}

// with returns options from flags, as the command would.
func with(t *testing.T, flags string) (o memstat.Options) {
	t.Helper()
	for flag := range strings.FieldsSeq(flags) {
		name, value, _ := strings.Cut(flag, "=")
		if err := o.Set(name, value); err != nil {
			t.Fatal(err)
		}
	}
	return o
}

func reportWith(t *testing.T, m *memstat.Model, flags string) *stats.Report {
	t.Helper()
	r, err := m.Report(t.Context(), with(t, flags))
	if err != nil {
		t.Fatalf("%s: %v", flags, err)
	}
	return r
}

func TestWhatIsSaidOfTrafficNarrowsTheLimit(t *testing.T) {
	named, unnamed := filter(t, "named", "h", "w"), filter(t, "unnamed", "", "")
	for _, target := range []string{"target=onnxruntime ", "target=openvino "} {
		mixed := reportWith(t, named, target+"dim=h=512 dim=w=512").RAM
		listed := reportWith(t, named, target+"dim=h=512 dim=w=256,512 traffic=fixed").RAM
		fixed := reportWith(t, named, target+"dim=h=512 dim=w=512 traffic=fixed").RAM
		if mixed.Bytes != fixed.Bytes || listed.Bytes != fixed.Bytes {
			t.Errorf("%sthe traffic changes the estimate: %d, %d, %d", target, mixed.Bytes, listed.Bytes, fixed.Bytes)
		}
		if mixed.LimitBytes < listed.LimitBytes || listed.LimitBytes <= fixed.LimitBytes {
			t.Errorf("%sthe limits do not narrow: %d, %d, %d", target, mixed.LimitBytes, listed.LimitBytes, fixed.LimitBytes)
		}

		// A report says what fixed traffic would give, so it must be that.
		if told := reportWith(t, named, target+"dim=h=512 dim=w=512").FixedLimitBytes; told != fixed.LimitBytes {
			t.Errorf("%sthe report says that fixed traffic gives %d, but it gives %d", target, told, fixed.LimitBytes)
		}

		// Axes with no names vary as those with names do.
		for _, shape := range []string{"shape=x=1x16x512x512", "shape=x=1,16,a,b dim=a=512 dim=b=512"} {
			if got := reportWith(t, unnamed, target+shape).RAM.LimitBytes; got != mixed.LimitBytes {
				t.Errorf("%s%s: the limit is %d, want %d", target, shape, got, mixed.LimitBytes)
			}
		}
	}
}

func TestALogsSizesAreNotCrossed(t *testing.T) {
	log := "traffic=" + saved(t, "log.csv", []byte("Sizes\nH;W;note\n100;900;wide\n900;120;tall\n50;50;\n"))
	for _, r := range []*stats.Report{
		reportWith(t, filter(t, "named", "h", "w"), "target=plain "+log),
		reportWith(t, filter(t, "unnamed", "", ""), "target=plain shape=x=1,16,h,w "+log),
	} {
		if diff := cmp.Diff(map[string]int64{"h": 900, "w": 120}, r.Dims); diff != "" {
			t.Errorf("the largest request (-want +got):\n%s", diff)
		}
	}

	o := with(t, "target=onnxruntime shape=x=1,16,h,w "+log)
	sweep, err := filter(t, "unnamed", "", "").Sweep(t.Context(), o, memstat.SweepOptions{Replay: true})
	if err != nil || len(sweep.Points) != 3 || sweep.Points[2].RAM.Bytes < sweep.Points[1].RAM.Bytes {
		t.Errorf("a replay of the log gives %+v, %v", sweep, err)
	}
	o.RAM = new(int64(1 << 30))
	_, err = filter(t, "unnamed", "", "").Fit(t.Context(), o, memstat.Solve{Dim: "h"})
	wantError(t, "a fit of a column", err, "gives every request")
}

func TestTheBaseIsInTheLimit(t *testing.T) {
	m := filter(t, "m", "h", "w")
	limit := func(flags string) int64 { return reportWith(t, m, "dim=h=8 dim=w=8 "+flags).RAM.LimitBytes }
	if own, idle := limit("base=1000")-limit("base=0"), limit("")-limit("base=0"); own != 1000 || idle < 30<<20 {
		t.Errorf("a base of 1000 adds %d, and the default %d", own, idle)
	}
	if limit("target=plain") != limit("target=plain base=0") {
		t.Error("the plain target has a base of its own")
	}
}

func TestSeveralModelsAreOneProcess(t *testing.T) {
	det, rec := filter(t, "det", "h", "w"), filter(t, "rec", "h", "w")
	const flags = "target=onnxruntime dim=det:h=640 dim=h=48 dim=w=320 ram=1GiB"
	r, err := memstat.Report(t.Context(), []*memstat.Model{det, rec}, with(t, flags))
	if err != nil {
		t.Fatal(err)
	}
	if diff := cmp.Diff(map[string]int64{"det:h": 640, "det:w": 320, "rec:h": 48, "rec:w": 320}, r.Dims); diff != "" {
		t.Errorf("the sizes (-want +got):\n%s", diff)
	}
	a, b := r.Models[0].RAM, r.Models[1].RAM
	if r.RAM.Bytes <= a.Bytes || r.RAM.Bytes > a.Bytes+b.Bytes-8<<20 || r.Gate.Answer != stats.Yes {
		t.Errorf("models of %d and %d take %d together, which should hold one runtime; the gate says %v", a.Bytes, b.Bytes, r.RAM.Bytes, r.Gate)
	}
	for flags, want := range map[string]string{
		"dim=h=1 dim=w=1 dim=cls:h=1": `no model has a dimension or tensor "cls:h"`,
		"dim=h=1 dim=det:w=1":         `rec.onnx: input "x"`,
		"dim=h=1 dim=w=1 ram=1GiB":    "add --target",
	} {
		_, err := memstat.Report(t.Context(), []*memstat.Model{det, rec}, with(t, flags))
		wantError(t, flags, err, want)
	}
}

func TestFilesOfOneNameGoByTheirFolders(t *testing.T) {
	file := negated(graph.Float32, "n")
	for _, tt := range []struct {
		paths, flags string
		want         map[string]int64
	}{
		{"e5/onnx/model.onnx marco/onnx/model.onnx", "dim=n=1 dim=marco:n=2", map[string]int64{"e5:n": 1, "marco:n": 2}},
		{"e5/model.onnx marco/model.onnx det.onnx", "dim=n=1 dim=model:n=2", map[string]int64{"e5:n": 2, "marco:n": 2, "det:n": 1}},
		{"a/x/m.onnx a/y/m.onnx b/x/m.onnx", "dim=n=1 dim=b/x:n=2", map[string]int64{"a/x:n": 1, "y:n": 1, "b/x:n": 2}},
		{"e5/model.onnx e5/model.onnx", "dim=model:n=2", map[string]int64{"model:n": 2}},
	} {
		root := t.TempDir()
		var models []*memstat.Model
		for name := range strings.FieldsSeq(tt.paths) {
			path := filepath.Join(root, name)
			if _, err := os.Stat(path); err != nil {
				if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, file, 0o644)); err != nil {
					t.Fatal(err)
				}
			}
			models = append(models, open(t, path))
		}
		r, err := memstat.Report(t.Context(), models, with(t, tt.flags))
		if err != nil {
			t.Fatal(err)
		}
		if diff := cmp.Diff(tt.want, r.Dims); diff != "" {
			t.Errorf("%s: the sizes (-want +got):\n%s", tt.paths, diff)
		}
	}
}

func TestWhatIfsLeaveTheRAMAlone(t *testing.T) {
	m := open(t, "testdata/example.onnx")
	const flags = "target=openvino dim=batch=64 "
	actual := reportWith(t, m, flags)
	for _, whatIf := range []string{"planner=best", "reorder=true", "disable-pass=fuse-elementwise"} {
		r := reportWith(t, m, flags+whatIf)
		if diff := cmp.Diff(actual.RAM, r.RAM); diff != "" || r.WhatIf == nil {
			t.Errorf("%s: the what-if is %v; the RAM (-as it is +got):\n%s", whatIf, r.WhatIf, diff)
		}
	}
	if r := reportWith(t, m, flags+"planner=best"); r.WhatIf.Bytes >= r.RAM.Bytes {
		t.Errorf("the best planner would take %d bytes for %d", r.WhatIf.Bytes, r.RAM.Bytes)
	}
}

func TestTuneFindsTheBatchThatFits(t *testing.T) {
	m := open(t, "testdata/example.onnx")
	tuning, err := m.Tune(t.Context(), with(t, "dim=batch=512 ram=200MiB"))
	if err != nil || tuning.Gate.Answer != stats.No || tuning.LargestBatch == nil {
		t.Fatalf("got %+v, %v", tuning, err)
	}
	for more, want := range []stats.Answer{stats.Yes, stats.No} {
		o := with(t, strings.ReplaceAll(strings.Join(tuning.Options[0].Flags, " "), "--", "")+" ram=200MiB")
		o.Dims = map[string]int64{"batch": tuning.LargestBatch.Value + int64(more)}
		if r, err := m.Report(t.Context(), o); err != nil || r.Gate.Answer != want {
			t.Errorf("at %v: got %v, %v; want %s", o.Dims, r.Gate, err, want)
		}
	}
}
