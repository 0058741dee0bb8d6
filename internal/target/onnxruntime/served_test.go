package onnxruntime_test

import (
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

func serverOf(model, dims, settings string) server {
	return server{files: [][]byte{build(models[model])}, dims: dims, settings: settings}
}

func allowance(ram stats.RAM, name string) int64 {
	if at := slices.IndexFunc(ram.Allowances, func(a stats.Allowance) bool { return a.Name == name }); at >= 0 {
		return ram.Allowances[at].Bytes
	}
	return 0
}

// parseService reads a line of testdata/services.txt. It returns the value of --traffic too.
func parseService(t *testing.T, line string) (s server, requests string) {
	words := strings.Fields(line)
	for ; !strings.HasPrefix(words[0], "--"); words = words[1:] {
		s.files = append(s.files, build(models[strings.TrimSuffix(words[0], ".onnx")]))
	}
	for flag := range slices.Chunk(words, 2) {
		switch flag[0] {
		case "--dim":
			s.dims += ";" + flag[1]
		case "--set":
			s.settings += ";" + flag[1]
		case "--streams":
			s.callers = int(recorded.Number(t, flag[1]))
		case "--traffic":
			requests = flag[1]
		}
	}
	return s, requests
}

// The rows were recorded from onnxruntime 1.32.0.
func TestRecordedServices(t *testing.T) {
	for _, row := range recorded.File(t, "testdata/served.csv") {
		t.Run(row["case"], func(t *testing.T) {
			s, requests := parseService(t, row["case"])
			peak := row.Int(t, "peak_bytes")
			limited := func(requests traffic) stats.RAM {
				ram := s.ram(t, requests)
				t.Logf("%.1f MiB: RAM %+.1f%%, at rest %+.1f%%, limit %.2f", float64(peak)/mib, 100*recorded.Error(ram.Bytes, peak),
					100*recorded.Error(ram.RestBytes, row.Int(t, "rest_bytes")), float64(ram.LimitBytes)/float64(peak))
				if ram.LimitBytes < peak || ram.NotCounted != nil {
					t.Errorf("the limit is %d, without %q; the real peak is %d", ram.LimitBytes, ram.NotCounted, peak)
				}
				return ram
			}

			var ram stats.RAM
			switch requests {
			case "":
				limited(mixed)
				return
			case "fixed":
				ram = limited(fixed)
			default:
				list, err := os.ReadFile(requests)
				must(t, err)
				rows := recorded.Rows(t, list)
				for _, name := range slices.Sorted(maps.Keys(rows[0])) {
					top := slices.MaxFunc(rows, func(a, b recorded.Row) int { return int(a.Int(t, name) - b.Int(t, name)) })
					s.dims += ";" + name + "=" + top[name]
				}
				limited(mixed)
				ram = limited(readLog(t, list))
			}
			if s.callers > 1 { // whose peak depends on how they overlap
				return
			}
			tolerance := 0.14
			if strings.HasPrefix(row["case"], "filters") && s.settings == "" { // they leave more in the heap than most
				tolerance = 0.24
			}
			if !recorded.Within(ram.Bytes, peak, tolerance) {
				t.Errorf("the RAM is %d; the real peak is %d", ram.Bytes, peak)
			}
			if rest := row.Int(t, "rest_bytes"); !recorded.Within(ram.RestBytes, rest, max(tolerance, 0.2)) {
				t.Errorf("%d bytes rest between requests; really %d do", ram.RestBytes, rest)
			}
		})
	}
}

// This climbs towards the worst list of requests, by replaying each.
func TestBoundsCoverASearch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, tt := range []struct {
		model, dims string
		sets        map[string][]int64
	}{
		{model: "convolutions", dims: "batch=33"},
		{model: "convolutions", dims: "batch=64", sets: map[string][]int64{"batch": {1, 4, 8, 64}}},
		{model: "recurrent", dims: "batch=48;seq=300"},
		{model: "dynamic_int8", dims: "batch=11000"},
	} {
		for _, settings := range []string{"pattern=on", "pattern=off"} {
			s := serverOf(tt.model, tt.dims, settings)
			limit := s.ram(t, among(tt.sets)).LimitBytes
			p := s.compile(t, s.files[0])
			dims := among(tt.sets)(p).Dims
			draw := func() (request []int64) {
				for _, d := range dims {
					at := min(random.Int64N(d.Count()*5/4), d.Count()-1) // often the largest
					if request = append(request, at+1); d.Values != nil {
						request[len(request)-1] = d.Values[at]
					}
				}
				return request
			}
			peakOf := func(log [][]int64) int64 {
				usage, err := p.Lowered.Serve(t.Context(), target.Request{Binding: p.Env.Binding(), Traffic: p.NamedTraffic(dims, log)})
				must(t, err)
				return process.RAMOf(usage.Bill, 1).Bytes
			}

			worst := make([][]int64, 8)
			for i := range worst {
				worst[i] = draw()
			}
			slices.SortFunc(worst, slices.Compare)
			most := peakOf(worst)
			for range 150 {
				other := slices.Clone(worst)
				other[random.IntN(len(other))] = draw()
				if peak := peakOf(other); peak >= most {
					worst, most = other, peak
				}
			}
			if most > limit || most < limit/2 {
				t.Errorf("%s %s: the limit is %d, and the requests %v take %d", tt.model, settings, limit, worst, most)
			}
		}
	}
}

func TestKnowingMoreNarrowsTheLimit(t *testing.T) {
	s := serverOf("convolutions", "batch=64", "")
	var limits []int64
	for _, requests := range []traffic{
		fixed,
		among(map[string][]int64{"batch": {1, 64}}),
		among(map[string][]int64{"batch": {16, 32, 48, 64}}),
		mixed,
	} {
		limits = append(limits, s.ram(t, requests).LimitBytes)
	}
	if !slices.IsSorted(limits) || len(slices.Compact(limits)) < 4 {
		t.Errorf("the limits are %v, and should rise", limits)
	}
	if one, want := s.ram(t, among(map[string][]int64{"batch": {64}})).LimitBytes, limits[0]; one != want {
		t.Errorf("a set of one size has a limit of %d, want %d as for fixed sizes", one, want)
	}
}

func TestPatternsAreCountedByTheirKeys(t *testing.T) {
	body := []Part{Node("Neg", "x", "a"), Node("Neg", "a", "y"), Output("y"), Input("x", f32, "rows", "samples")}
	for name, tt := range map[string]struct {
		more []Part
		sets map[string][]int64
		want int64 // keys beyond the first
	}{
		"any length":    {want: 1<<17 - 1},
		"a few lengths": {sets: map[string][]int64{"samples": {50_000, 100_000}}, want: 8*2 - 1},
		"a mask cancels": {
			more: []Part{Input("mask", graph.Bool, "rows", "samples")},
		},
	} {
		s := server{files: [][]byte{Model(17, slices.Concat(body, tt.more)...)}, dims: "rows=8;samples=100000"}
		if got := allowance(s.ram(t, among(tt.sets)), "a pattern for every size"); got != 64*tt.want {
			t.Errorf("%s: the patterns of one buffer take %d bytes, want 64 for each of %d keys", name, got, tt.want)
		}
	}
}

func TestVariedRequestsMapAWholeTable(t *testing.T) {
	const tableBytes = 8000 * 384 * 4
	ram := serverOf("encoder", "batch=1;seq=2", "").ram(t, mixed)
	if got := allowance(ram, "the other rows of embedding tables"); !recorded.Within(got, tableBytes, 0.02) {
		t.Errorf("the allowance is %d, want nearly all of %d", got, tableBytes)
	}
}

func TestNoLimitWhereTheHeapGrows(t *testing.T) {
	for settings, unbounded := range map[string]bool{
		"": false, "shrink=on": true, "arena=off": true, "shrink=on;malloc=mmap": false, "arena=off;malloc=mmap": false,
	} {
		s := serverOf("convolutions", "batch=8", settings)
		if got := s.ram(t, mixed).NotCounted; (got != nil) != unbounded {
			t.Errorf("%q under mixed sizes leaves out %q", settings, got)
		}
		if got := s.ram(t, fixed).NotCounted; got != nil {
			t.Errorf("%q at one size leaves out %q", settings, got)
		}
	}
}

// tokenBytes is what the decoder's cache takes for each token.
const tokenBytes = 6 * 2 * 2 * 64 * 4

func TestConversationHoldsPastsBesidePresents(t *testing.T) {
	const tokens = 1500
	var log [][]int64
	for past := range int64(tokens) {
		log = append(log, []int64{past, 1, past + 1})
	}
	s := serverOf("decoder", "seq=1;past=1499;total=1500", "")
	empty := serverOf("decoder", "seq=1;past=0;total=1", "").ram(t, fixed).Bytes
	talked := s.ram(t, logged([]string{"past", "seq", "total"}, log)).Bytes
	if talked-empty < 2*tokens*tokenBytes {
		t.Errorf("the conversation adds %d bytes, less than two caches", talked-empty)
	}
	ram := s.ram(t, mixed)
	if covered := ram.Bytes + allowance(ram, "any mix of sizes"); covered < talked {
		t.Errorf("any mix comes to %d, but the conversation to %d", covered, talked)
	}
}

func TestMaxLengthAllocatesTheWholeCache(t *testing.T) {
	const sizes = "seq=1;past=99;total=100"
	ram := func(settings string) int64 { return serverOf("decoder", sizes, settings).ram(t, fixed).Bytes }
	if got, want := ram("max-length=8192")-ram("max-length=4096"), int64(4096*tokenBytes); got != want {
		t.Errorf("4,096 more tokens take %d bytes, want %d", got, want)
	}
	if short, enough := ram("max-length=10"), ram("max-length=100"); short != enough {
		t.Errorf("a cache shorter than the request gives %d bytes, want the %d of one that holds it", short, enough)
	}
}

// randomLog returns requests with sizes from 1 to the largest.
func randomLog(count int, largest ...int64) [][]int64 {
	random := rand.New(rand.NewPCG(1, 2))
	log := [][]int64{largest}
	for len(log) < count {
		request := make([]int64, len(largest))
		for i, most := range largest {
			request[i] = 1 + random.Int64N(most)
		}
		log = append(log, request)
	}
	return log
}

func TestLongLogs(t *testing.T) {
	names := []string{"batch"}
	s := serverOf("convolutions", "batch=16", "")
	log := randomLog(100_000, 16)
	whole, start := s.ram(t, logged(names, log)), s.ram(t, logged(names, log[:1000]))
	if whole.Bytes != start.Bytes || allowance(whole, "any mix of sizes") != 0 {
		t.Errorf("a log that repeats its sizes comes to %d, with %v; its start comes to %d", whole.Bytes, whole.Allowances, start.Bytes)
	}

	// With too many distinct sizes to follow, the limit is that of any mix.
	s.dims = "batch=200000"
	unfollowed := s.ram(t, logged(names, randomLog(100_000, 200_000)))
	if got, want := unfollowed.LimitBytes, s.ram(t, mixed).LimitBytes; !recorded.Within(got, want, 0.03) {
		t.Errorf("the limit is %d, want about %d", got, want)
	}
}

// BenchmarkTraffic measures the limit alone, for a model that is compiled.
func BenchmarkTraffic(b *testing.B) {
	s := server{dims: "batch=8;seq=512"}
	p := s.compile(b, corpus.Read(b, "onnx/bert_base.onnx"))
	names := []string{"batch", "seq"}
	for name, requests := range map[string]traffic{
		"fixed": fixed, "mixed": mixed,
		"a thousand requests": logged(names, randomLog(1000, 8, 512)),
		"a million requests":  logged(names, randomLog(1_000_000, 8, 512)),
	} {
		request := target.Request{Binding: p.Env.Binding(), Streams: 1, Traffic: requests(p)}
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				_, err := p.Lowered.Serve(b.Context(), request)
				must(b, err)
			}
		})
	}
}
