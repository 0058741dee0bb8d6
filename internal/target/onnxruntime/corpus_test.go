package onnxruntime_test

import (
	"math"
	"slices"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/recorded"
)

// lineOf returns a row of the corpus's onnxruntime.csv as a case.
func lineOf(row recorded.Row) string {
	line := row["model"] + ".onnx" + flags("--dim", row["dims"])
	for _, setting := range []string{"optimization", "weights", "arena"} {
		line += " --set " + setting + "=" + row[setting]
	}
	return line
}

func TestCorpusGoals(t *testing.T) {
	var ramErrors, limits []float64
	var ramClose, blocks, blocksClose, blocksExact, arenasExact int
	for _, row := range recorded.Rows(t, corpus.Read(t, "runtimes/onnxruntime.csv")) {
		line := lineOf(row)
		c := parseCase(t, line)
		r := c.report(t, corpus.Path(t, "onnx/"+c.models[0]))
		growth := func(column string) int64 { return row.Int(t, column) - row.Int(t, "rss_idle") }
		peak := max(growth("rss_peak_load"), growth("rss_peak_run"))
		block, realBlock := record(r, "MemoryPattern"), row.Int(t, "pattern_block_bytes")
		t.Logf("%7.1f MiB: RAM %+5.1f%%, load %+5.1f%%, anonymous %+5.1f%%, limit %.2f, block %+5.1f%%: %s",
			float64(peak)/mib,
			100*recorded.Error(r.RAM.Bytes, peak), 100*recorded.Error(r.RAM.LoadBytes, growth("rss_peak_load")),
			100*recorded.Error(r.RAM.AnonymousBytes, row.Int(t, "anon_after_runs")-row.Int(t, "anon_idle")),
			float64(r.RAM.LimitBytes)/float64(peak), 100*recorded.Error(block, realBlock), line)

		if r.Loads == nil || !*r.Loads {
			t.Errorf("%s: it is said not to load: %q", line, r.Notes)
		}
		if r.RAM.LimitBytes < peak {
			t.Errorf("%s: the limit is %d, below the real peak of %d", line, r.RAM.LimitBytes, peak)
		}
		if row["arena"] == "off" || row["model"] == "ssdlite_nms" { // whose sizes depend on the data
			continue
		}
		ramErrors = append(ramErrors, math.Abs(recorded.Error(r.RAM.Bytes, peak)))
		if closeEnough(r.RAM.Bytes, peak) {
			ramClose++
		}
		if record(r, "BFCArena") == row.Int(t, "allocator_after_runs")-row.Int(t, "allocator_loaded") {
			arenasExact++
		}
		if peak > 100*mib {
			limits = append(limits, float64(r.RAM.LimitBytes)/float64(peak))
		}
		if row["optimization"] == "none" {
			if block != realBlock {
				t.Errorf("%s: the block is %d, want %d", line, block, realBlock)
			}
			continue
		}
		blocks++
		if recorded.Within(block, realBlock, 0.10) {
			blocksClose++
		}
		if block == realBlock {
			blocksExact++
		}
	}

	t.Logf("optimised blocks: %d of %d within 10%%, %d exact", blocksClose, blocks, blocksExact)
	t.Logf("RAM: median error %.1f%%, worst %.1f%%; %d of %d within 15%% or 8 MiB; median limit %.2f",
		100*recorded.Median(ramErrors), 100*slices.Max(ramErrors), ramClose, len(ramErrors), recorded.Median(limits))
	t.Logf("arenas: %d of %d exact", arenasExact, len(ramErrors))
	if 100*arenasExact < 80*len(ramErrors) {
		t.Errorf("the arena's regions are exact on %d of %d rows, want 80%% of them", arenasExact, len(ramErrors))
	}
	if 100*blocksClose < 85*blocks {
		t.Errorf("%d of %d optimised blocks are within 10%%, want 85%% of them", blocksClose, blocks)
	}
	if recorded.Median(ramErrors) > 0.06 || 100*ramClose < 90*len(ramErrors) {
		t.Errorf("the RAM has a median error of %.3f, and is close on %d of %d rows; want 0.06, and 90%% of them",
			recorded.Median(ramErrors), ramClose, len(ramErrors))
	}
	if recorded.Median(limits) > 1.25 {
		t.Errorf("the median limit is %.2f times the peak, want at most 1.25", recorded.Median(limits))
	}
}

// The real peaks, in MiB, were measured on onnxruntime 1.32.0 with made-up weights.
func TestCorpusSettings(t *testing.T) {
	const (
		efficientNet = "efficientnet_b0_dynamo.onnx --dim batch=8"
		llama        = "llama_4l_opset23_dynamo.onnx --dim batch=1 --dim seq=16 --dim past_seq=0 --dim total_seq=16"
		resNet       = "resnet50.onnx --dim batch=1"
	)
	for line, want := range map[string]int64{
		efficientNet:                                        251,
		efficientNet + " --set pattern=off":                 149,
		efficientNet + " --set shrink=on":                   149,
		efficientNet + " --set arena=off":                   168,
		efficientNet + " --set arena=off --set pattern=off": 170,
		efficientNet + " --set threads=4":                   252,
		efficientNet + " --set optimization=none":           253,
		efficientNet + " --set optimization=extended":       239,
		efficientNet + " --static true":                     227,
		efficientNet + " --streams 2":                       358,
		efficientNet + " --streams 4":                       603,
		efficientNet + " --streams 4 --set pattern=off":     443,

		"efficientnet_b0_dynamo.onnx --dim batch=2 --then batch=4 --then batch=6 --then batch=8": 262,
		"efficientnet_b0_dynamo.onnx --dim batch=8 --then batch=6 --then batch=4 --then batch=2": 270,

		llama:                             281,
		llama + " --set prepack=off":      180,
		llama + " --set weights=embedded": 400,

		resNet:                             172,
		resNet + " --set weights=embedded": 259,
	} {
		c := parseCase(t, line)
		got := c.report(t, corpus.Path(t, "onnx/"+c.models[0])).RAM
		t.Logf("%+5.1f%%: %s", 100*recorded.Error(got.Bytes, want*mib), line)
		if !recorded.Within(got.Bytes, want*mib, 0.15) || got.LimitBytes < want*mib {
			t.Errorf("%s: RAM %d MiB with a limit of %d; the real peak is %d",
				line, got.Bytes/mib, got.LimitBytes/mib, want)
		}
	}
}
