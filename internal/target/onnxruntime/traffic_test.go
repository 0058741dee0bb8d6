package onnxruntime_test

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/target/onnxruntime"
	"github.com/memstat/memstat/stats"
)

// A server is a process with a session for each of some files, in the words of a row of recorded traffic.
type server struct {
	files    [][]byte
	dims     string // the largest sizes, as in "batch=8;seq=256"
	settings string // likewise
	callers  int
}

// pairs reads "name=value;name=value".
func pairs(text string) map[string]string {
	values := map[string]string{}
	for pair := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == ';' }) {
		name, value, _ := strings.Cut(pair, "=")
		values[name] = value
	}
	return values
}

// A traffic says how the sizes of a program's requests vary.
type traffic func(*target.Program) target.Traffic

func fixed(*target.Program) target.Traffic { return target.Traffic{} }

// mixed is any sizes up to the program's own.
func mixed(p *target.Program) target.Traffic { return among(nil)(p) }

// among gives some of the dimensions a set of sizes. The others are mixed.
func among(sets map[string][]int64) traffic {
	return func(p *target.Program) target.Traffic {
		var dims []target.Varying
		for _, name := range slices.Sorted(maps.Keys(p.Dims)) {
			dims = append(dims, target.Varying{Name: name, Largest: p.Dims[name], Values: sets[name]})
		}
		return p.NamedTraffic(dims, nil)
	}
}

// logged is a list of requests, each with a size for every name.
func logged(names []string, log [][]int64) traffic {
	return func(p *target.Program) target.Traffic {
		dims := make([]target.Varying, len(names))
		for i, name := range names {
			seen := map[int64]bool{}
			for _, request := range log {
				seen[request[i]] = true
			}
			values := slices.Sorted(maps.Keys(seen))
			dims[i] = target.Varying{Name: name, Largest: slices.Max(values), Values: values}
		}
		return p.NamedTraffic(dims, log)
	}
}

// readLog reads a list of requests from CSV.
func readLog(t testing.TB, data []byte) traffic {
	rows := readRows(t, data)
	names := slices.Sorted(maps.Keys(rows[0]))
	log := make([][]int64, len(rows))
	for i, row := range rows {
		for _, name := range names {
			log[i] = append(log[i], number(t, row[name]))
		}
	}
	return logged(names, log)
}

func (s server) compile(t testing.TB, file []byte) *target.Program {
	t.Helper()
	m := onnxtest.Read(t, file)
	dims := map[string]int64{}
	for _, name := range ops.DimNames(m.Graph) {
		dims[name] = number(t, pairs(s.dims)[name])
	}
	p, err := target.Compile(t.Context(), m, target.Options{
		Runtime: onnxruntime.Runtime, Given: pairs(s.settings), Sizes: ops.Options{Dims: dims}, Debug: &debugcaps.Config{},
	})
	must(t, err)
	return p
}

func (s server) ram(t testing.TB, requests traffic) stats.RAM {
	t.Helper()
	var ledger process.Ledger
	for i, file := range s.files {
		p := s.compile(t, file)
		request := target.Request{Binding: p.Env.Binding(), Streams: max(s.callers, 1), Traffic: requests(p)}
		usage, err := p.Lowered.Serve(t.Context(), request)
		must(t, err)
		ledger.Post(i, usage.Bill, s.callers)
	}
	return ledger.RAM()
}

// corpusServer returns the process of a row of the corpus's traffic, or false if no settings describe it.
func corpusServer(t *testing.T, row map[string]string) (server, bool) {
	settings := strings.NewReplacer("MALLOC_MMAP_THRESHOLD_=131072", "malloc=mmap").Replace(row["settings"])
	if strings.Contains(settings, "env_arena") || strings.Contains(settings, "MALLOC") {
		return server{}, false
	}
	s := server{dims: row["dims"], settings: settings + ";weights=" + row["weights"], callers: int(number(t, row["callers"]))}
	if row["scenario"] == "bytes" {
		s.settings += ";load=bytes"
	} else if strings.Contains(row["scenario"], "load") { // dropping the old session first takes less
		s.settings += ";reload=on"
	}
	for name := range strings.SplitSeq(row["model"], "+") {
		s.files = append(s.files, corpus.Read(t, "onnx/"+name+".onnx"))
	}
	s.files = slices.Repeat(s.files, int(number(t, row["sessions"]))/len(s.files))
	return s, true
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

	rows := readRows(t, corpus.Read(t, "traffic/onnxruntime.csv"))
	for _, row := range append(rows, readRows(t, corpus.Read(t, "traffic/onnxruntime-settings.csv"))...) {
		s, ok := corpusServer(t, row)
		if !ok {
			continue
		}
		name := fmt.Sprintf("%s %s.%s ×%d, %d callers, %s",
			row["model"], row["scenario"], row["seed"], len(s.files), s.callers, s.settings)
		peak := number(t, row["rss_peak"])
		judge := func(kind string, ram stats.RAM) {
			if ram.NotCounted != nil {
				kind = unbounded
			} else if ram.LimitBytes < peak {
				t.Errorf("%s: the limit is %d, below the real peak of %d (%s)", name, ram.LimitBytes, peak, kind)
			}
			ratios[kind] = append(ratios[kind], float64(ram.LimitBytes)/float64(peak))
			t.Logf("%6.1f MiB: RAM %+5.1f%%, limit %.2f: %s (%s)", float64(peak)/mib,
				100*relativeError(ram.Bytes, peak), float64(ram.LimitBytes)/float64(peak), name, kind)
		}

		varies := row["scenario"] != "fixed" && row["scenario"] != "bytes" && !strings.Contains(row["scenario"], "load")
		switch {
		case !varies && s.callers > 1:
			judge(severalCallers, s.ram(t, fixed))
		case !varies:
			judge(loading, s.ram(t, fixed))
		case s.callers > 1:
			judge(severalCallers, s.ram(t, mixed))
		default:
			judge(oneCaller, s.ram(t, mixed))
			list := fmt.Sprintf("traffic/onnxruntime/%s.%s.%s.csv", row["model"], row["scenario"], row["seed"])
			ram := s.ram(t, readLog(t, corpus.Read(t, list)))
			judge(fromList, ram)
			if ram.NotCounted == nil {
				listErrors = append(listErrors, math.Abs(relativeError(ram.Bytes, peak)))
				restErrors = append(restErrors, math.Abs(relativeError(ram.RestBytes, number(t, row["rss_rest"]))))
			}
		}
	}

	for _, kind := range slices.Sorted(maps.Keys(ratios)) {
		all := ratios[kind]
		t.Logf("%s: %d rows, limit ÷ peak from %.2f to %.2f, median %.2f",
			kind, len(all), slices.Min(all), slices.Max(all), median(all))
		if goal, ok := goals[kind]; ok && median(all) > goal {
			t.Errorf("%s: the median limit is %.2f times the peak, want at most %.2f", kind, median(all), goal)
		}
	}
	t.Logf("from the list: the RAM's median error is %.1f%%, and its worst %.1f%%; at rest, %.1f%% and %.1f%%",
		100*median(listErrors), 100*slices.Max(listErrors), 100*median(restErrors), 100*slices.Max(restErrors))
	if median(listErrors) > 0.05 || median(restErrors) > 0.05 {
		t.Errorf("from the list, the median errors are %.3f and, at rest, %.3f; want 0.05", median(listErrors), median(restErrors))
	}
}

// Each of these processes passed a limit that was made for one size in one session, or hid a cause of its own.
// The real peaks, in MiB, are of onnxruntime 1.32.0.
func TestCorpusHardServers(t *testing.T) {
	const dense, embedded = "faults/dense_stack", "weights=embedded"
	sizes := []string{"h", "w"}
	for _, tt := range []struct {
		files, dims, settings string
		requests              traffic
		peak                  int64
		tolerance             float64 // of the RAM, if the requests are known
	}{
		{"faults/sizes_page_detector", "w=1376", "pattern=off", mixed, 389, 0},
		{"faults/long_text_attention", "t=1376", "", mixed, 97, 0},
		{dense, "batch=1", embedded, fixed, 90, 0.2},
		{dense, "batch=1", embedded + ";load=bytes", fixed, 217, 0.1},
		{strings.Repeat(dense+" ", 4), "batch=1", embedded, fixed, 459, 0.15},
		{dense, "batch=1", embedded + ";reload=on", fixed, 387, 0.3},
		{dense + " faults/conv_stack", "batch=1", embedded, fixed, 306, 0.2},
		{"faults/half_prelu_upscaler", "h=240;w=320", "", fixed, 182, 0.03},
		{"onnx/unet", "batch=1;height=512;width=512", "", fixed, 508, 0.03},
		{"onnx/unet", "batch=1;height=1024;width=1024", "", fixed, 1889, 0.03},
		{"faults/long_text_attention_by_head", "t=3072", "", fixed, 107, 0.03},
		{"faults/replay_size_pairs", "h=480;w=1920", "", logged(sizes, [][]int64{{480, 1920}, {480, 1920}, {1920, 480}, {1920, 480}}), 136, 0.1},
	} {
		s := server{dims: tt.dims, settings: tt.settings}
		for name := range strings.FieldsSeq(tt.files) {
			s.files = append(s.files, corpus.Read(t, name+".onnx"))
		}
		ram := s.ram(t, tt.requests)
		t.Logf("%d MiB: RAM %d, limit %d: %s %s", tt.peak, ram.Bytes/mib, ram.LimitBytes/mib, tt.files, tt.settings)
		if ram.LimitBytes < tt.peak*mib || tt.tolerance > 0 && !within(ram.Bytes, tt.peak*mib, tt.tolerance) {
			t.Errorf("%s %s %s: RAM %d MiB with a limit of %d; the real peak is %d",
				tt.files, tt.dims, tt.settings, ram.Bytes/mib, ram.LimitBytes/mib, tt.peak)
		}
	}
}
