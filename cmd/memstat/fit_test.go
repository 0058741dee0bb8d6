package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	ot "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/target/all"
	"github.com/memstat/memstat/stats"
)

// decoder is one layer of attention with a cache, and a table of 300 positions. Its inputs have the given sizes.
func decoder(batch, tokens, past, total any) []byte {
	return ot.Model(17,
		ot.Input("input_ids", graph.Int64, batch, tokens), ot.Input("position_ids", graph.Int64, batch, tokens),
		ot.Input("attention_mask", graph.Float32, batch, total), ot.Input("past.0.key", graph.Float32, batch, past, 16),
		ot.Zeros("words", graph.Float32, 50, 16), ot.Zeros("places", graph.Float32, 300, 16), ot.Ints("middle", 1),
		ot.Node("Gather", "words input_ids", "word"), ot.Node("Gather", "places position_ids", "place"),
		ot.Node("Add", "word place", "x"), ot.Node("Concat", "past.0.key x", "present.0.key", "axis", 1),
		ot.Node("Transpose", "present.0.key", "keys", "perm", []int64{0, 2, 1}), ot.Node("MatMul", "x keys", "scores"),
		ot.Node("Unsqueeze", "attention_mask middle", "mask"), ot.Node("Mul", "scores mask", "masked"),
		ot.Node("MatMul", "masked present.0.key", "y"), ot.Output("y present.0.key"))
}

// decoders are named as their exporters would name their sizes.
var decoders = map[string][]byte{
	"genai":    decoder("batch", "seq", "past_seq", "total_seq"),
	"optimum":  decoder("batch_size", "sequence_length", "past_sequence_length", "past_sequence_length + 1"),
	"dynamo":   decoder("s3", "s70", "s53", "s53 + s70"),
	"unnamed":  decoder("", "", "", ""),
	"one name": decoder("batch", "seq", "past", "seq"),
}

// fussy holds models that take only some sizes.
var fussy = map[string][]byte{
	"windows of 512": ot.Model(17, ot.Input("x", graph.Float32, 1, "seq", 8), ot.Ints("shape", -1, 512, 8),
		ot.Node("Reshape", "x shape", "w"), ot.Node("Softmax", "w", "y"), ot.Output("y")),
	"400 samples or more": ot.Model(
		17,
		ot.Input("audio", graph.Float32, "", 1, ""),
		ot.Zeros("w", graph.Float32, 4, 1, 400),
		ot.Node("Conv", "audio w", "y"),
		ot.Output("y"),
	),
	"a batch of 1": ot.Model(17, ot.Input("x", graph.Float32, "batch", 6), ot.Ints("shape", 2, 3),
		ot.Node("Reshape", "x shape", "y"), ot.Output("y")),
	"halved and doubled": ot.Model(17, ot.Input("x", graph.Float32, 1, 1, "h", "w"), ot.Floats("scales", 1, 1, 32, 32),
		ot.Node("MaxPool", "x", "small", "kernel_shape", []int64{32, 32}, "strides", []int64{32, 32}),
		ot.Node("Resize", "small _ scales", "large"), ot.Node("Add", "x large", "y"), ot.Output("y")),
	"a custom operator": ot.Model(17, ot.Input("x", graph.Float32, "n", 3), ot.Node("own.Op", "x", "a"),
		ot.Node("Transpose", "a", "y", "perm", []int64{2, 0, 1}), ot.Output("y")),
}

func writeModel(t testing.TB, data []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "model.onnx")
	if err := os.WriteFile(path, data, 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

var flagInHint = regexp.MustCompile(`(--dim|--shape) (?:'([^']*)'|(\S*[^\s,;]|\S+,))`)

// hinted runs a command that must fail, and returns its hint with the flags in that.
func hinted(t *testing.T, args ...string) (hint string, flags []string) {
	t.Helper()
	status, _, stderr := execute(t.Context(), append(slices.Clip(args), "--format=csv")...)
	lines := strings.Split(strings.TrimSpace(stderr), "\n")
	if status != exitBadInput || len(lines) != 2 {
		t.Fatalf("memstat %s: status %d: %s", args, status, stderr)
	}
	for _, m := range flagInHint.FindAllStringSubmatch(lines[1], -1) {
		flags = append(flags, m[1]+"="+m[2]+m[3])
	}
	return lines[1], flags
}

func checkHintWorks(t *testing.T, args ...string) {
	t.Helper()
	hint, flags := hinted(t, args...)
	if r := result[stats.Header](t, slices.Concat(args, flags)...); r.Warnings != nil {
		t.Errorf("%s gives the warnings %q", hint, r.Warnings)
	}
}

func TestHintsWorkWhenPasted(t *testing.T) {
	for _, models := range []map[string][]byte{decoders, fussy} {
		for name, data := range models {
			t.Run(name, func(t *testing.T) { checkHintWorks(t, writeModel(t, data), "--target=plain") })
		}
	}
	genai := writeModel(t, decoders["genai"])
	for _, given := range []string{"--dim=past_seq=9", "--dim=total_seq=200", "--dim=seq=7", "--shape=input_ids=2x5"} {
		t.Run(given, func(t *testing.T) { checkHintWorks(t, genai, given) })
	}
	checkHintWorks(t, "fit", genai, "--solve=past_seq", "--target=plain", "--ram=1GiB")
	if hint, _ := hinted(t, genai); !strings.HasSuffix(hint, " --dim total_seq=past_seq+seq") {
		t.Errorf("the hint lacks the relation: %s", hint)
	}
}

func TestRefusedSizesNameTheNearest(t *testing.T) {
	for _, tt := range []struct{ model, flags, want string }{
		{"windows of 512", "--dim=seq=1300", "the nearest sizes that work: --dim seq=1024, or --dim seq=1536"},
		{"400 samples or more", "--shape=audio=1x1x1", "the nearest size that works: --shape audio=1x1x400"},
		{
			"a batch of 1", "--dim=batch=8",
			"baked into the model, so a larger one needs a new export; the largest that works: --dim batch=1",
		},
		{"halved and doubled", "--dim=h=250 --dim=w=250", "--dim h=224 --dim w=224, or --dim h=256 --dim w=256"},
		{"halved and doubled", "--dim=h=250 --dim=w=300", "--dim h=224 --dim w=288, or --dim h=256 --dim w=320"},
	} {
		hint, _ := hinted(t, append(strings.Fields(tt.flags), writeModel(t, fussy[tt.model]))...)
		if !strings.HasSuffix(hint, tt.want) {
			t.Errorf("%s with %s: the hint is %q, want %q", tt.model, tt.flags, hint, tt.want)
		}
	}
}

func TestContextIsTheSameUnderAnyNames(t *testing.T) {
	// The prompt's peak is its scores twice and x, the present and the mask: 8n² + 68n bytes. The weights take 22,408.
	const want = 200
	budget := fmt.Sprint("--ram=", 22_408+8*want*want+68*want)
	for name, data := range decoders {
		f := result[stats.Fit](t, "fit", writeModel(t, data), "--solve=context", "--target=plain", budget)
		if f.Value != want || f.LimitedBy != "budget" || f.LimitingPhase != "prompt" || f.Warnings != nil {
			t.Errorf("%s: got %+v", name, f)
		}
		doubled := result[stats.Fit](
			t,
			"fit",
			writeModel(t, data),
			"--solve=context",
			"--target=plain",
			budget,
			"--dim=batch=2",
		)
		if doubled.Value != 140 {
			t.Errorf("%s: a batch of 2 has a context of %d", name, doubled.Value)
		}
		if gain := f.SmallerChunk; gain == nil || *gain != (stats.ChunkGain{Chunk: 32, Value: 300}) {
			t.Errorf("%s: the gain of a chunk is %+v", name, gain)
		}
	}
}

func TestContextFitsBothPhasesOnEveryTarget(t *testing.T) {
	path := writeModel(t, decoders["genai"])
	for _, runtime := range all.Names(nil) {
		flags := []string{path, "--target=" + runtime, "--dim=batch=500", "--traffic=fixed"}
		report := func(past, tokens int64) stats.Report {
			sizes := fmt.Sprintf("--dim=past_seq=%d --dim=seq=%d --dim=total_seq=past_seq+seq", past, tokens)
			return result[stats.Report](t, slices.Concat(flags, strings.Fields(sizes))...)
		}
		if !*report(0, 1).Loads {
			continue
		}
		ram := max(report(90, 30).RAM.LimitBytes, report(119, 1).RAM.LimitBytes)
		f := result[stats.Fit](
			t,
			slices.Concat([]string{"fit", "--solve=context", "--chunk=30", fmt.Sprint("--ram=", ram)}, flags)...)
		need := func(length int64) int64 {
			return max(report(length-30, 30).RAM.LimitBytes, report(length-1, 1).RAM.LimitBytes)
		}
		if need(f.Value) != f.RAM.LimitBytes || f.RAM.LimitBytes > ram || need(f.Value+1) <= ram {
			t.Errorf(
				"%s: %d tokens in %d bytes, but they need %d and one more %d",
				runtime,
				f.Value,
				ram,
				need(f.Value),
				need(f.Value+1),
			)
		}
	}
}

func TestModelsOwnLimit(t *testing.T) {
	path := writeModel(t, decoders["genai"])
	if f := result[stats.Fit](t, "fit", path, "--solve=context", "--target=plain", "--ram=1GiB"); f.Value != 300 ||
		f.LimitedBy != "model" {
		t.Errorf("the context: got %+v", f)
	}
	sizes := []string{path, "--target=plain", "--dim=batch=1", "--dim=seq=1", "--dim=total_seq=past_seq+seq"}
	f := result[stats.Fit](t, append([]string{"fit", "--solve=past_seq", "--ram=1GiB"}, sizes...)...)
	if f.Value != 299 || f.LimitedBy != "model" {
		t.Errorf("the past: got %+v", f)
	}
	status, stdout, _ := execute(t.Context(), append(sizes, "--dim=past_seq=300", "--ram=1GiB")...)
	if status != exitNo ||
		!strings.HasPrefix(
			stdout,
			`Warning: A context of 301 tokens is past the model's limit of 300, set by the table "places".`,
		) {
		t.Errorf("a report past the limit has status %d: %s", status, stdout)
	}
	sweep := result[stats.Sweep](t, append([]string{"sweep", "--dim=past_seq=299..310"}, sizes...)...)
	if len(sweep.Notes) != 1 || len(sweep.Warnings) != 1 || !strings.Contains(sweep.Warnings[0], "301 tokens") {
		t.Errorf("a sweep past the limit has the notes %q", sweep.Notes)
	}
	r := result[stats.Report](t, append(sizes, "--dim=past_seq=20", "--dim=total_seq=1")...)
	if len(r.Warnings) != 1 || !strings.Contains(r.Warnings[0], "total_seq=past_seq+seq") {
		t.Errorf("sizes that contradict one another give the warnings %q", r.Warnings)
	}
}

func TestContextSaysWhatIsMissing(t *testing.T) {
	for want, args := range map[string][]string{
		"neither an input of tokens":   {example},
		"its cache has room for 20":    {writeModel(t, decoder(1, 1, 20, 21))},
		"exactly 1 at a time":          {writeModel(t, decoder(1, 1, "past", "total")), "--chunk=8"},
		"leave out that --shape":       {writeModel(t, decoders["unnamed"]), "--shape=past*=1x5x16"},
		"--chunk must be at least 1":   {example, "--chunk=0"},
		"--target onnxruntime (":       {writeModel(t, decoders["genai"]), "--ram=1GiB"},
		"--chunk needs --solve contex": {example, "--chunk=8", "--solve=batch"},
	} {
		status, _, stderr := execute(
			t.Context(),
			append([]string{"fit", "--solve=context", "--ram=1GiB"}, args...)...)
		if status != exitBadInput || !strings.Contains(stderr, want) {
			t.Errorf("status %d and %q, want %q", status, stderr, want)
		}
	}
}

func TestCorpusFits(t *testing.T) {
	for _, tt := range []struct {
		file, flags string
		want        int64
		limitedBy   string
	}{
		{"reported/fit_multiple_of_32.onnx", "--target=plain --solve=n --ram=4MiB", 832, "budget"},
		{"reported/fit512.onnx", "--target=plain --solve=seq --ram=3MiB", 5632, "budget"},
		{"onnx/llama_135m_gqa_int4.onnx", "--target=onnxruntime --solve=context --ram=64GiB", 2048, "model"},
		{"onnx/gpt2_kv.onnx", "--target=plain --solve=context --ram=64GiB", 1024, "model"},
		{"onnx/bert_base.onnx", "--target=plain --solve=context --ram=64GiB", 512, "model"},
	} {
		f := result[stats.Fit](t, append([]string{"fit", corpus.File(t, tt.file)}, strings.Fields(tt.flags)...)...)
		if f.Value != tt.want || f.LimitedBy != tt.limitedBy {
			t.Errorf("%s: got %d, limited by the %s; want %d", tt.file, f.Value, f.LimitedBy, tt.want)
		}
	}
	for _, file := range []string{
		"onnx/llama_4l_opset23_dynamo.onnx", "onnx/tiny_llama.onnx", "openvino/tiny_llama_stateful.xml.gz",
	} {
		f := result[stats.Fit](t, "fit", corpus.File(t, file), "--solve=context", "--target=plain", "--ram=1GiB")
		if f.Value < 100 || f.LimitedBy != "budget" || f.Warnings != nil {
			t.Errorf("%s: got %+v", file, f)
		}
	}
}

func TestCorpusHints(t *testing.T) {
	for _, file := range []string{
		"reported/hint_too_small.onnx", "reported/fit512.onnx", "reported/ov_bounded.xml",
		"onnx/llama_135m_gqa_int4.onnx", "openvino/tiny_llama_stateful.xml.gz",
	} {
		t.Run(file, func(t *testing.T) { checkHintWorks(t, corpus.File(t, file)) })
	}
}

// BenchmarkManySizes gives a model of 8,000 inputs a --dim or a --shape for each.
func BenchmarkManySizes(b *testing.B) {
	var parts []ot.Part
	flags := map[string][]string{}
	for i := range 8000 {
		x := fmt.Sprint("x", i)
		parts = append(parts, ot.Input(x, graph.Float32, "n"+x), ot.Output(x))
		flags["dim"] = append(flags["dim"], "--dim=n"+x+"=2")
		flags["shape"] = append(flags["shape"], "--dim=m"+x+"=1", "--shape="+x+"=m"+x+"+1,")
	}
	path := writeModel(b, ot.Model(17, parts...))
	for _, kind := range []string{"dim", "shape"} {
		b.Run(kind, func(b *testing.B) {
			for b.Loop() {
				result[stats.Header](b, append(flags[kind], path, "--target=plain")...)
			}
		})
	}
}
