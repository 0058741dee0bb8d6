package onnxruntime_test

import (
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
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

const mixed = " --traffic mixed"

// writeLog writes requests to a file, and returns its path.
func writeLog(t testing.TB, header string, requests [][]int64) string {
	var text strings.Builder
	text.WriteString(header + "\n")
	for _, request := range requests {
		text.WriteString(strings.ReplaceAll(strings.Trim(fmt.Sprint(request), "[]"), " ", ",") + "\n")
	}
	path := filepath.Join(t.TempDir(), "requests.csv")
	must(t, os.WriteFile(path, []byte(text.String()), 0o644))
	return path
}

func allowance(ram stats.RAM, name string) int64 {
	if at := slices.IndexFunc(ram.Allowances, func(a stats.Allowance) bool { return a.Name == name }); at >= 0 {
		return ram.Allowances[at].Bytes
	}
	return 0
}

// largestIn returns the flags for the largest sizes in a file of requests.
func largestIn(t *testing.T, path string) (line string) {
	rows := recorded.File(t, path)
	for name := range rows[0] {
		top := slices.MaxFunc(rows, func(a, b recorded.Row) int { return int(a.Int(t, name) - b.Int(t, name)) })
		line += " --dim " + name + "=" + top[name]
	}
	return line
}

// The rows were recorded from onnxruntime 1.32.0.
func TestRecordedServices(t *testing.T) {
	for _, row := range recorded.File(t, "testdata/served.csv") {
		t.Run(row["case"], func(t *testing.T) {
			line, peak := row["case"], row.Int(t, "peak_bytes")
			limited := func(line string) stats.RAM {
				ram := ramOf(t, line)
				if ram.LimitBytes < peak || ram.NotCounted != nil {
					t.Errorf("the limit is %d, without %q; the real peak is %d", ram.LimitBytes, ram.NotCounted, peak)
				}
				return ram
			}
			ram := limited(line)
			if list := parseCase(t, line).options.Traffic; strings.HasSuffix(list, ".csv") {
				limited(line + largestIn(t, list) + mixed)
			}
			if strings.Contains(line, "--streams") { // the peak depends on how the callers overlap
				return
			}

			tolerance := 0.14
			if strings.HasPrefix(line, "filters") && !strings.Contains(line, "--set") { // they leave more in the heap than most
				tolerance = 0.24
			}
			if !recorded.Within(ram.Bytes, peak, tolerance) {
				t.Errorf("the RAM is %d; the real peak is %d", ram.Bytes, peak)
			}
			if rest := row.Int(t, "rest_bytes"); !recorded.Within(ram.RestBytes, rest, 0.3) {
				t.Errorf("%d bytes rest between requests; really %d do", ram.RestBytes, rest)
			}
		})
	}
}

// This climbs towards the worst list of requests, by replaying each.
func TestBoundsCoverASearch(t *testing.T) {
	random := rand.New(rand.NewPCG(3, 4))
	for _, tt := range []struct {
		model string
		dims  []target.Varying
	}{
		{"convolutions", []target.Varying{{Name: "batch", Largest: 33}}},
		{"convolutions", []target.Varying{{Name: "batch", Largest: 64, Values: []int64{1, 4, 8, 64}}}},
		{"recurrent", []target.Varying{{Name: "batch", Largest: 48}, {Name: "seq", Largest: 300}}},
		{"encoder", []target.Varying{{Name: "batch", Largest: 11}, {Name: "seq", Largest: 480}}},
		{"dynamic_int8", []target.Varying{{Name: "batch", Largest: 11000}}},
	} {
		for _, settings := range []string{"pattern=on", "pattern=off"} {
			dims, line := tt.dims, "--set "+settings
			for _, d := range dims {
				line += fmt.Sprintf(" --dim %s=%d", d.Name, d.Largest)
			}
			p := program(t, build(models[tt.model]), line)
			serve := func(log [][]int64) stats.RAM {
				request := target.Request{Binding: p.Env.Binding(), Streams: 1, Traffic: p.NamedTraffic(dims, log)}
				usage, err := p.Lowered.Serve(t.Context(), request)
				must(t, err)
				return process.RAMOf(usage.Bill, 1)
			}
			limit := serve(nil).LimitBytes
			draw := func() (request []int64) {
				for _, d := range dims {
					at := min(random.Int64N(d.Count()*5/4), d.Count()-1) // often the largest
					if request = append(request, at+1); d.Values != nil {
						request[len(request)-1] = d.Values[at]
					}
				}
				return request
			}

			worst := make([][]int64, 8)
			for i := range worst {
				worst[i] = draw()
			}
			slices.SortFunc(worst, slices.Compare)
			most := serve(worst).Bytes
			for range 100 {
				other := slices.Clone(worst)
				other[random.IntN(len(other))] = draw()
				if peak := serve(other).Bytes; peak >= most {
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
	var limits []int64
	for _, sizes := range []string{"64", "1,64" + mixed, "16..64:16" + mixed, "64" + mixed} {
		limits = append(limits, ramOf(t, "convolutions --dim batch="+sizes).LimitBytes)
	}
	if !slices.IsSorted(limits) || len(slices.Compact(limits)) < 4 {
		t.Errorf("the limits are %v, and should rise", limits)
	}
}

func TestPatternsAreCountedByTheirKeys(t *testing.T) {
	body := []Part{Node("Neg", "x", "a"), Node("Neg", "a", "y"), Output("y"), Input("x", f32, "rows", "samples")}
	for name, tt := range map[string]struct {
		more    []Part
		samples string
		want    int64 // keys beyond the first
	}{
		"any length":     {samples: "100000", want: 100_016 - 1},
		"a few lengths":  {samples: "50000,100000", want: 8*2 - 1},
		"a mask cancels": {samples: "100000", more: []Part{Input("mask", graph.Bool, "rows", "samples")}},
	} {
		path := write(t, Model(17, slices.Concat(body, tt.more)...))
		r := parseCase(t, "--dim rows=8 --dim samples="+tt.samples+mixed).report(t, path)
		if got := allowance(*r.RAM, "a pattern for every size"); got != 64*tt.want {
			t.Errorf("%s: the patterns of one buffer take %d bytes, want 64 for each of %d keys", name, got, tt.want)
		}
	}
}

func TestVariedRequestsMapAWholeTable(t *testing.T) {
	const tableBytes = 8000 * 384 * 4
	ram := ramOf(t, "encoder --dim batch=1 --dim seq=2"+mixed)
	if got := allowance(ram, "the other rows of embedding tables"); !recorded.Within(got, tableBytes, 0.02) {
		t.Errorf("the allowance is %d, want nearly all of %d", got, tableBytes)
	}
}

func TestNoLimitWhereTheHeapGrows(t *testing.T) {
	for settings, unbounded := range map[string]bool{
		"": false, "shrink=on": true, "arena=off": true, "shrink=on;malloc=mmap": false, "arena=off;malloc=mmap": false,
	} {
		line := "convolutions --dim batch=8" + flags("--set", settings)
		if got := ramOf(t, line+mixed).NotCounted; (got != nil) != unbounded {
			t.Errorf("%q under mixed sizes leaves out %q", settings, got)
		}
		if got := ramOf(t, line).NotCounted; got != nil {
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
	empty := ramOf(t, "decoder --dim seq=1 --dim past=0 --dim total=1").Bytes
	talked := ramOf(t, "decoder --traffic "+writeLog(t, "past,seq,total", log)).Bytes
	if talked-empty < 2*tokens*tokenBytes {
		t.Errorf("the conversation adds %d bytes, less than two caches", talked-empty)
	}
	ram := ramOf(t, "decoder --dim seq=1 --dim past=1499 --dim total=past+seq"+mixed)
	if covered := ram.Bytes + allowance(ram, "any mix of sizes"); covered < talked {
		t.Errorf("any mix comes to %d, but the conversation to %d", covered, talked)
	}
}

func TestMaxLengthAllocatesTheWholeCache(t *testing.T) {
	ram := func(setting string) int64 {
		return ramOf(t, "decoder --dim seq=1 --dim past=99 --dim total=100 --set "+setting).Bytes
	}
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
	ofLog := func(log [][]int64) stats.RAM { return ramOf(t, "convolutions --traffic "+writeLog(t, "batch", log)) }
	log := randomLog(100_000, 16)
	whole, start := ofLog(log), ofLog(log[:1000])
	if whole.Bytes != start.Bytes || allowance(whole, "any mix of sizes") != 0 {
		t.Errorf("a log that repeats its sizes comes to %d, with %v; its start comes to %d", whole.Bytes, whole.Allowances, start.Bytes)
	}

	// With too many distinct sizes to follow, the limit is that of any mix.
	got := ofLog(randomLog(100_000, 200_000)).LimitBytes
	if want := ramOf(t, "convolutions --dim batch=200000"+mixed).LimitBytes; !recorded.Within(got, want, 0.03) {
		t.Errorf("the limit is %d, want about %d", got, want)
	}
}

// BenchmarkTraffic measures a report on BERT-base, from opening the files.
func BenchmarkTraffic(b *testing.B) {
	const sizes = "--dim batch=8 --dim seq=512"
	path := corpus.Path(b, "onnx/bert_base.onnx")
	for name, line := range map[string]string{
		"fixed":               sizes,
		"mixed":               sizes + mixed,
		"a thousand requests": "--traffic " + writeLog(b, "batch,seq", randomLog(1000, 8, 512)),
		"a million requests":  "--traffic " + writeLog(b, "batch,seq", randomLog(1_000_000, 8, 512)),
	} {
		c := parseCase(b, line)
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				c.report(b, path)
			}
		})
	}
}
