package openvino_test

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/stats"
)

const mib = 1 << 20

// reportOn returns memstat's figures for a row of the corpus's table.
func reportOn(t *testing.T, real recorded.Row) *stats.Report {
	t.Helper()
	options := memstat.Options{Static: real["mode"] == "static", Traffic: "fixed", Base: new(int64(0))}
	if strings.HasPrefix(real["model"], "onnx/") {
		options.Dims = map[string]int64{}
		for item := range strings.FieldsFuncSeq(real["dims"], func(r rune) bool { return r == ';' }) {
			name, size, _ := strings.Cut(item, "=")
			options.Dims[name] = recorded.Number(t, size)
		}
		return totals(t, open(t, corpus.Path(t, real["model"]+".onnx")), options)
	}
	name := real["model"] + ".xml.gz"
	for input, sizes := range corpus.ReadTruth(t, name).Runs[0].Inputs {
		options.Shapes = append(options.Shapes, memstat.Shape{Tensor: input, Sizes: sizes})
	}
	return totals(t, open(t, corpus.File(t, name)), options)
}

func countWithin(errors []float64, most float64) (count int) {
	for _, e := range errors {
		if e <= most {
			count++
		}
	}
	return count
}

func TestCorpusGoals(t *testing.T) {
	managers := map[string][]float64{} // the errors, by mode
	var ram, limits []float64
	nearRAM := 0
	for _, real := range recorded.Rows(t, corpus.Read(t, "runtimes/openvino.csv")) {
		if real["model"] == "onnx/ssdlite_nms" { // its sizes depend on data
			continue
		}
		r := reportOn(t, real)
		managed, peak := real.Int(t, "managed_bytes"), real.Int(t, "rss_peak")
		t.Logf("%s %s %s: managers %d for %d, RAM %d for %d",
			real["model"], real["dims"], real["mode"], managedBytes(r), managed, r.RAM.Bytes, peak)

		managers[real["mode"]] = append(managers[real["mode"]], relativeError(managedBytes(r), managed))
		ram = append(ram, relativeError(r.RAM.Bytes, peak))
		if relativeError(r.RAM.Bytes, peak) <= 0.15 || max(r.RAM.Bytes-peak, peak-r.RAM.Bytes) <= 16*mib {
			nearRAM++
		}
		if r.RAM.LimitBytes < peak {
			t.Errorf("%s %s: the limit %d is below the peak %d", real["model"], real["mode"], r.RAM.LimitBytes, peak)
		}
		if peak > 100*mib {
			limits = append(limits, float64(r.RAM.LimitBytes)/float64(peak))
		}
	}

	static, dynamic := managers["static"], managers["dynamic"]
	if exact, worst := countWithin(static, 0), slices.Max(static); exact < 25 || worst > 0.05 {
		t.Errorf("%d of %d arenas are right to the byte and the worst is off by %.3f, want 25 and 0.05",
			exact, len(static), worst)
	}
	if near, worst := countWithin(dynamic, 0.05), slices.Max(dynamic); near*100 < 80*len(dynamic) || worst > 0.2 {
		t.Errorf("%d of %d dynamic rows are within 5%% and the worst is off by %.3f, want 80%% and 0.2",
			near, len(dynamic), worst)
	}
	if recorded.Median(ram) > 0.05 || nearRAM*100 < 90*len(ram) {
		t.Errorf("RAM has the median error %.3f and is near on %d of %d rows, want 0.05 and 90%%",
			recorded.Median(ram), nearRAM, len(ram))
	}
	if recorded.Median(limits) > 1.25 {
		t.Errorf("the median limit is %.2f times the peak, want at most 1.25", recorded.Median(limits))
	}
}

// chat returns the shapes of a call to the corpus's stateful attention, which has 8 heads of 128.
func chat(past, tokens int) string {
	fresh := "=1x8x" + strconv.Itoa(tokens) + "x128;"
	return "q" + fresh + "k" + fresh + "v" + fresh + "beam_idx=1;past*=1x8x" + strconv.Itoa(past) + "x128"
}

func TestCorpusAttention(t *testing.T) {
	const seqFirst = "q=1x1x8x128;k=1x1x8x128;v=1x1x8x128;beam_idx=1;past*=1x8191x8x128"
	for name, tt := range map[string]struct {
		file, shapes string
		setting      string
		mib          int64 // measured, without the inputs
	}{
		"a second turn of 1024":   {"ov_kv_plain", chat(2, 1024), "", 45},
		"a second turn of 2048":   {"ov_kv_plain", chat(2, 2048), "", 154},
		"a second turn of 4096":   {"ov_kv_plain", chat(2, 4096), "", 563},
		"a first turn":            {"ov_kv_plain", chat(0, 4096), "", 33},
		"8 bits by default":       {"ov_kv_plain", chat(8191, 1), "", 34},
		"the file says f16":       {"ov_kv_rtinfo_f16", chat(8191, 1), "", 64},
		"the file says f32":       {"ov_kv_rtinfo_f32", chat(8191, 1), "", 128},
		"the setting wins":        {"ov_kv_rtinfo_f32", chat(8191, 1), "u8", 34},
		"tokens before heads":     {"ov_kv_seq_first", seqFirst, "", 34},
		"stateless, with few":     {"ov_sdpa", "*=1x8x8192x128;q=1x8x32x128", "", 129},
		"stateless, with as many": {"ov_sdpa", "*=1x8x2048x128", "", 40},
	} {
		t.Run(name, func(t *testing.T) {
			options := memstat.Options{Shapes: shapes(t, tt.shapes)}
			if tt.setting != "" {
				options.Settings = map[string]string{"kv-precision": tt.setting}
			}
			r, err := compile(t, open(t, corpus.Path(t, "reported/"+tt.file+".xml")), options).Report()
			if err != nil {
				t.Fatal(err)
			}
			held := r.TotalBytes
			for _, tensor := range r.Tensors {
				if tensor.Kind == stats.KindInput {
					held -= tensor.Bytes
				}
			}
			if relativeError(held, tt.mib*mib) > 0.05 {
				t.Errorf("%.1f MiB without the inputs, want %d", float64(held)/mib, tt.mib)
			}
		})
	}
}

func TestCorpusComputesOtherIntegersIn32Bits(t *testing.T) {
	for _, name := range []string{"ov_int16", "ov_uint64"} {
		r := totals(t, open(t, corpus.Path(t, "reported/"+name+".xml")), memstat.Options{})
		if got := managedBytes(r); got != 16_000_000 {
			t.Errorf("%s: the arena has %d bytes, want the recorded 16000000", name, got)
		}
	}
}

func TestCorpusCopiesACacheThatIsAnOutput(t *testing.T) {
	m := open(t, corpus.Path(t, "onnx/llama_135m_kv.onnx"))
	at := func(tokens int64) int64 {
		dims := map[string]int64{"batch": 1, "seq": 1, "past_seq": tokens - 1, "total_seq": tokens}
		return totals(t, m, memstat.Options{Dims: dims}).TotalBytes
	}
	if growth := at(6144) - at(2048); relativeError(growth, 621*mib) > 0.05 {
		t.Errorf("4096 more tokens take %d MiB, want the measured 621", growth/mib)
	}
}
