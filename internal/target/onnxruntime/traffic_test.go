package onnxruntime_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/stats"
)

// processOf returns the files and flags, but the sizes, of a row of the corpus's traffic.
// It reports false if no settings describe the row.
func processOf(t *testing.T, row recorded.Row) (string, bool) {
	settings := strings.ReplaceAll(row["settings"], "MALLOC_MMAP_THRESHOLD_=131072", "malloc=mmap")
	if strings.Contains(settings, "env_arena") || strings.Contains(settings, "MALLOC") {
		return "", false
	}
	settings += ";weights=" + row["weights"]
	if row["scenario"] == "bytes" {
		settings += ";load=bytes"
	} else if strings.Contains(row["scenario"], "load") { // dropping the old session first takes less
		settings += ";reload=on"
	}
	names := strings.Split(row["model"], "+")
	names = slices.Repeat(names, int(row.Int(t, "sessions"))/len(names))
	return "onnx/" + strings.Join(names, " onnx/") + flags("--set", settings) + " --streams " + row["callers"], true
}

func TestCorpusTraffic(t *testing.T) {
	const (
		oneCaller      = "mixed sizes, one caller"
		fromList       = "the same, from the list"
		severalCallers = "several callers"
		loading        = "bytes, sessions, models and reloads"
		unbounded      = "no limit is promised"
	)
	goals := map[string]float64{oneCaller: 1.5, fromList: 1.35, severalCallers: 2, loading: 1.4}
	ratios := map[string][]float64{}
	var listErrors, restErrors []float64

	rows := recorded.Rows(t, corpus.Read(t, "traffic/onnxruntime.csv"))
	for _, row := range append(rows, recorded.Rows(t, corpus.Read(t, "traffic/onnxruntime-settings.csv"))...) {
		line, ok := processOf(t, row)
		if !ok {
			continue
		}
		name := fmt.Sprintf("%s.%s: %s", row["scenario"], row["seed"], line)
		sized := line + flags("--dim", row["dims"])
		peak := row.Int(t, "rss_peak")
		judge := func(kind string, ram stats.RAM) {
			if ram.NotCounted != nil {
				kind = unbounded
			} else if ram.LimitBytes < peak {
				t.Errorf("%s: the limit is %d, below the real peak of %d (%s)", name, ram.LimitBytes, peak, kind)
			}
			ratios[kind] = append(ratios[kind], float64(ram.LimitBytes)/float64(peak))
			t.Logf("%6.1f MiB: RAM %+5.1f%%, limit %.2f: %s (%s)", float64(peak)/mib,
				100*recorded.Error(ram.Bytes, peak), float64(ram.LimitBytes)/float64(peak), name, kind)
		}

		varies := row["scenario"] != "fixed" && row["scenario"] != "bytes" && !strings.Contains(row["scenario"], "load")
		switch {
		case !varies && row["callers"] != "1":
			judge(severalCallers, ramOf(t, sized))
		case !varies:
			judge(loading, ramOf(t, sized))
		case row["callers"] != "1":
			judge(severalCallers, ramOf(t, sized+" --traffic mixed"))
		default:
			judge(oneCaller, ramOf(t, sized+" --traffic mixed"))
			list := fmt.Sprintf("traffic/onnxruntime/%s.%s.%s.csv", row["model"], row["scenario"], row["seed"])
			ram := ramOf(t, line+" --traffic "+corpus.Path(t, list))
			judge(fromList, ram)
			if ram.NotCounted == nil {
				listErrors = append(listErrors, math.Abs(recorded.Error(ram.Bytes, peak)))
				restErrors = append(restErrors, math.Abs(recorded.Error(ram.RestBytes, row.Int(t, "rss_rest"))))
			}
		}
	}

	for _, kind := range slices.Sorted(maps.Keys(ratios)) {
		all := ratios[kind]
		t.Logf("%s: %d rows, limit ÷ peak from %.2f to %.2f, median %.2f",
			kind, len(all), slices.Min(all), slices.Max(all), recorded.Median(all))
		if goal, ok := goals[kind]; ok && recorded.Median(all) > goal {
			t.Errorf("%s: the median limit is %.2f times the peak, want at most %.2f", kind, recorded.Median(all), goal)
		}
	}
	t.Logf("from the list: the RAM's median error is %.1f%%, and its worst %.1f%%; at rest, %.1f%% and %.1f%%",
		100*recorded.Median(listErrors), 100*slices.Max(listErrors), 100*recorded.Median(restErrors), 100*slices.Max(restErrors))
	if recorded.Median(listErrors) > 0.05 || recorded.Median(restErrors) > 0.05 {
		t.Errorf("from the list, the median errors are %.3f and, at rest, %.3f; want 0.05", recorded.Median(listErrors), recorded.Median(restErrors))
	}
}

// Each of these processes passed a limit that was made for one size in one session, or hid a cause of its own.
// The real peaks, in MiB, are of onnxruntime 1.32.0.
func TestCorpusHardServers(t *testing.T) {
	const (
		dense    = "faults/dense_stack "
		embedded = "--dim batch=1 --set weights=embedded"
	)
	turned := writeLog(t, "h,w", [][]int64{{480, 1920}, {480, 1920}, {1920, 480}, {1920, 480}})
	widths := writeLog(t, "h,w", [][]int64{{480, 640}, {480, 640}, {480, 320}, {480, 320}, {480, 960}, {480, 960}})
	for line, want := range map[string]struct {
		peak      int64
		tolerance float64 // of the RAM, if the requests are known
	}{
		"faults/sizes_page_detector --dim w=1376 --set pattern=off --traffic mixed": {389, 0},
		"faults/long_text_attention --dim t=1376 --traffic mixed":                   {97, 0},

		dense + embedded:                        {90, 0.2},
		dense + embedded + " --set load=bytes":  {217, 0.1},
		dense + embedded + " --set reload=on":   {387, 0.3},
		strings.Repeat(dense, 4) + embedded:     {459, 0.15},
		dense + "faults/conv_stack " + embedded: {306, 0.2},

		"faults/half_prelu_upscaler --dim h=240 --dim w=320":               {182, 0.03},
		"onnx/unet --dim batch=1 --dim height=512 --dim width=512":         {508, 0.03},
		"onnx/unet --dim batch=1 --dim height=1024 --dim width=1024":       {1889, 0.03},
		"faults/long_text_attention_by_head --dim t=3072":                  {107, 0.03},
		"faults/replay_size_pairs --traffic " + turned:                     {136, 0.1},
		"faults/replay_unnamed_dims --shape x=1,3,h,w --traffic " + widths: {77, 0.15},
	} {
		ram := ramOf(t, line)
		t.Logf("%d MiB: RAM %d, limit %d: %s", want.peak, ram.Bytes/mib, ram.LimitBytes/mib, line)
		if ram.LimitBytes < want.peak*mib || want.tolerance > 0 && !recorded.Within(ram.Bytes, want.peak*mib, want.tolerance) {
			t.Errorf("%s: RAM %d MiB with a limit of %d; the real peak is %d", line, ram.Bytes/mib, ram.LimitBytes/mib, want.peak)
		}
	}
}
