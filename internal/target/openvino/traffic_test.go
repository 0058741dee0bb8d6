package openvino

import (
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

var servicesFolder = flag.String("services", "", "write the models and requests of testdata/services.csv to this folder")

// A served is a model that was compiled for the largest sizes of some requests.
type served struct {
	*target.Program
	streams     int
	logged, any target.Traffic // the requests themselves, and any mix up to their sizes
}

func (s service) serve(t testing.TB, m *graph.Model) served {
	t.Helper()
	var occurring, upTo []target.Varying
	largest := map[string]int64{}
	for i, name := range s.dims {
		var values []int64
		for _, request := range s.requests {
			values = append(values, request[i])
		}
		slices.Sort(values)
		largest[name] = slices.Max(values)
		occurring = append(occurring, target.Varying{Name: name, Largest: largest[name], Values: slices.Compact(values)})
		upTo = append(upTo, target.Varying{Name: name, Largest: largest[name]})
	}
	p := forOpenVINO(t, m, target.Options{Given: s.settings, Sizes: ops.Options{Dims: largest}})
	return served{p, s.streams, p.NamedTraffic(occurring, s.requests), p.NamedTraffic(upTo, nil)}
}

func (s service) served(t testing.TB) served { return s.serve(t, Read(t, Model(23, s.model()...))) }

func (s served) ram(t testing.TB, traffic target.Traffic) stats.RAM {
	t.Helper()
	ram, err := report.RAM(t.Context(), s.Program, s.streams, traffic)
	if err != nil {
		t.Fatal(err)
	}
	return ram
}

func partOf(ram stats.RAM, name string) (bytes int64) {
	for _, part := range ram.Parts {
		if part.Name == name {
			return part.Bytes
		}
	}
	return 0
}

func allowanceOf(ram stats.RAM, name string) int64 {
	for _, a := range ram.Allowances {
		if a.Name == name {
			return a.Bytes
		}
	}
	return 0
}

// write saves a service's model and requests for the recorder.
func (s service) write(t *testing.T, path string) {
	lines := []string{strings.Join(s.dims, ",")}
	for _, request := range s.requests {
		lines = append(lines, strings.ReplaceAll(strings.Trim(fmt.Sprint(request), "[]"), " ", ","))
	}
	for extension, data := range map[string][]byte{".onnx": Model(23, s.model()...), ".csv": []byte(strings.Join(lines, "\n"))} {
		if err := os.WriteFile(path+extension, data, 0o644); err != nil {
			t.Fatal(err)
		}
	}
}

// To record a row again, with its flags:
//
//	go test -run TestServices -services DIR
//	record_traffic.py DIR/NAME.onnx --target openvino --traffic DIR/NAME.csv
//
// For bf16_peak_bytes, add --line 'config["INFERENCE_PRECISION_HINT"] = "bf16"'.
func TestServicesMatchTheRuntime(t *testing.T) {
	if *servicesFolder != "" {
		for name, s := range services {
			s.write(t, filepath.Join(*servicesFolder, name))
		}
	}
	table := recorded.File(t, "testdata/services.csv")
	if len(table) != len(services) {
		t.Errorf("%d rows are recorded for %d services", len(table), len(services))
	}
	for _, real := range table {
		t.Run(real["service"], func(t *testing.T) {
			service := services[real["service"]]
			s := service.served(t)
			ram, peak := s.ram(t, s.logged), real.Int(t, "peak_bytes")
			t.Logf("RAM %d for %d, rest %d for %s, limit %d, %v", ram.Bytes, peak, ram.RestBytes, real["rest_bytes"], ram.LimitBytes, ram.Parts)

			// The part must be well beyond the tolerance, or a fault in it would not show.
			tolerance := 0.2 + service.slack
			if part := partOf(ram, service.part); service.part != "" && part < peak/4 {
				t.Errorf("%q is only %d bytes of %d", service.part, part, peak)
			}
			if !recorded.Within(ram.Bytes, peak, tolerance) {
				t.Errorf("the RAM is %d, for a real peak of %d", ram.Bytes, peak)
			}
			if rest := real.Int(t, "rest_bytes"); !recorded.Within(ram.RestBytes, rest, tolerance) {
				t.Errorf("%d bytes rest between requests, for a real %d", ram.RestBytes, rest)
			}
			worst := max(peak, real.Int(t, "bf16_peak_bytes"))
			if mixed := s.ram(t, s.any); min(ram.LimitBytes, mixed.LimitBytes) < worst {
				t.Errorf("the limit is %d for the log and %d for any mix, but the peak was %d", ram.LimitBytes, mixed.LimitBytes, worst)
			}
		})
	}
}

func TestCorpusTraffic(t *testing.T) {
	models := map[string]*graph.Model{}
	var errors, limits []float64
	for _, real := range recorded.Rows(t, corpus.Read(t, "traffic/openvino.csv")) {
		name := real["model"]
		if models[name] == nil {
			models[name] = readCorpus(t, name+".onnx")
		}
		list := corpus.Read(t, "traffic/openvino/"+filepath.Base(name)+"."+real["seed"]+".csv")
		lines := strings.Fields(string(list))
		service := service{dims: strings.Split(lines[0], ","), settings: map[string]string{"caches": real["caches"]}}
		for _, line := range lines[1:][:real.Int(t, "shapes")] {
			service.requests = append(service.requests, recorded.Numbers(t, line, ","))
		}
		s := service.serve(t, models[name])
		ram, mixed, peak := s.ram(t, s.logged), s.ram(t, s.any), real.Int(t, "rss_peak")
		if min(ram.LimitBytes, mixed.LimitBytes) < peak {
			t.Errorf("%v: the limit is %d for the log and %d for any mix", real, ram.LimitBytes, mixed.LimitBytes)
		}
		errors = append(errors, math.Abs(recorded.Error(ram.Bytes, peak)))
		limits = append(limits, float64(ram.LimitBytes)/float64(peak))
	}
	medianError, medianLimit := recorded.Median(errors), recorded.Median(limits)
	t.Logf("%d rows: the median error is %.3f, and the limit %.2f times the peak", len(errors), medianError, medianLimit)
	if medianError > 0.1 || medianLimit > 1.6 {
		t.Error("want at most 0.1 and 1.6")
	}
}

func readCorpus(t testing.TB, name string) *graph.Model {
	t.Helper()
	m, err := onnx.Read(corpus.Read(t, name), corpus.Path(t, name))
	if err != nil {
		t.Fatal(err)
	}
	return m
}

// The bound for a mix is made from its corners, and a log is replayed, so each checks the other.
func TestNoLogPassesTheLimitOfItsMix(t *testing.T) {
	r := rand.New(rand.NewPCG(2, 3))
	for _, name := range []string{"kernels", "products", "layouts", "holes", "mapped", "caches_off"} {
		service := services[name]
		m := Read(t, Model(18, service.model()...))
		for round := range 10 {
			most := 1 + r.Int64N(500)
			service.requests = nil
			for range 1 + r.IntN(300) {
				request := make([]int64, len(service.dims))
				for i := range request {
					request[i] = 1 + r.Int64N(most)
				}
				service.requests = append(service.requests, request)
			}
			if round%2 == 0 {
				slices.SortFunc(service.requests, slices.Compare)
			}
			s := service.serve(t, m)
			fixed, logged, mixed := s.ram(t, target.Traffic{}), s.ram(t, s.logged), s.ram(t, s.any)
			if logged.Bytes > mixed.LimitBytes || fixed.Bytes != mixed.Bytes || fixed.Bytes > logged.Bytes {
				t.Errorf("%s, round %d: the RAM is %d, or %d for the log; the mix has %d and the limit %d",
					name, round, fixed.Bytes, logged.Bytes, mixed.Bytes, mixed.LimitBytes)
			}
		}
	}
}

func TestAReplayComesToItsLog(t *testing.T) {
	for _, name := range []string{"kernels", "layouts", "holes"} {
		s := services[name].served(t)
		serve := func(r target.Request) target.Usage {
			usage, err := s.Lowered.Serve(t.Context(), r)
			if err != nil {
				t.Fatal(err)
			}
			return usage
		}
		var replayed target.Usage
		for _, request := range s.logged.Log {
			replayed = serve(target.Request{Binding: s.logged.Bind(request), Streams: 1, Before: replayed.Kept})
		}
		logged := serve(target.Request{Binding: s.Env.Binding(), Streams: 1, Traffic: s.logged})
		part := services[name].part
		got, want := partOf(process.RAMOf(replayed.Bill, 1), part), partOf(process.RAMOf(logged.Bill, 1), part)
		if !recorded.Within(got, want, 0.001) {
			t.Errorf("%s: the replay has %d bytes, and the log %d", part, got, want)
		}
	}
}

func TestKernelsOfAMix(t *testing.T) {
	strided := func() []Part {
		return []Part{
			Input("x", graph.Float32, 1, 1, 8, "n"), Node("Slice", "x 0 end 3 8", "s"), absent("w", graph.Float32, 1, 1, 1, 1),
			Ints("0", 0), Ints("end", math.MaxInt64), Ints("3", 3), Ints("8", 8), Node("Conv", "s w", "y"), Output("y"),
		}
	}
	for name, tt := range map[string]struct {
		model   func() []Part
		largest []int64
		want    int64
	}{
		"equal layers share":       {layers(5, 64, "Relu"), []int64{2, 50}, 99 * denseBytes},
		"plain products make none": {layers(5, 64, "Identity"), []int64{2, 50}, 0},
		"the cache fills":          {layers(5, 64, "Relu"), []int64{1 << 20, 1 << 20}, (cacheCapacity - 1) * denseBytes},
		"a stride merges shapes":   {strided, []int64{600}, 74 * (convolutionBytes + smallBytes)},
	} {
		s := service{model: tt.model, dims: []string{"b", "n"}[2-len(tt.largest):], requests: [][]int64{tt.largest}}.served(t)
		if got := allowanceOf(s.ram(t, s.any), partKernels); got != withMargin(tt.want) {
			t.Errorf("%s: the allowance is %d, want %d", name, got, withMargin(tt.want))
		}
	}
}

func TestSizesThatDataDecidesMakeKernelsUnderFixedTraffic(t *testing.T) {
	kept := func() []Part {
		return []Part{
			Input("x", graph.Float32, "n", 64), Input("keep", graph.Bool, "n"), absent("w", graph.Float32, 64, 64),
			Node("Compress", "x keep", "k", "axis", 0), Node("MatMul", "k w", "p"), Node("Relu", "p", "y"), Output("y"),
		}
	}
	s := service{model: kept, dims: []string{"n"}, requests: slices.Repeat(twice(100), 5)}.served(t)
	if got, want := allowanceOf(s.ram(t, target.Traffic{}), partKernels), withMargin(100*denseBytes); got != want {
		t.Errorf("with no log the allowance is %d, want %d", got, want)
	}
	if got, want := allowanceOf(s.ram(t, s.logged), partKernels), withMargin(9*denseBytes/2); got != want {
		t.Errorf("for ten requests the allowance is %d, want %d", got, want)
	}
}

func TestAdviceOnTraffic(t *testing.T) {
	for name, tt := range map[string]struct {
		service string
		largest []int64
		want    []string
	}{
		"a range":      {"products", []int64{2, 256}, []string{"--dim b=2 --dim n=32..256:32"}},
		"a list":       {"products", []int64{1, 77}, []string{"--dim b=1 --dim n=16,32,48,64,77"}},
		"few sizes":    {"products", []int64{2, 4}, nil},
		"large blocks": {"kernels", []int64{2048}, []string{"--dim n=256..2048:256 --set warmup=largest"}},
		"a decoder":    {"holes", []int64{300}, nil},
	} {
		service := services[tt.service]
		service.requests = [][]int64{tt.largest}
		s := service.served(t)
		request := target.Request{Binding: s.Env.Binding(), Streams: 1, Traffic: s.any}
		var got []string
		for _, advice := range s.Lowered.(target.Adviser).Advise(t.Context(), request, s.ram(t, s.any), 0) {
			got = append(got, strings.Join(advice.Flags, " "))
		}
		if diff := cmp.Diff(tt.want, got); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestTwoModelsShareTheLibraryAlone(t *testing.T) {
	s := services["kernels"].served(t)
	usage, err := s.Lowered.Serve(t.Context(), target.Request{Binding: s.Env.Binding(), Streams: 1, Traffic: s.logged})
	if err != nil {
		t.Fatal(err)
	}
	var both process.Ledger
	both.Post(0, usage.Bill, 1)
	both.Post(1, usage.Bill, 1)
	if got, want := both.RAM().Bytes, 2*process.RAMOf(usage.Bill, 1).Bytes-libraryBytes-onnxReaderBytes; got != want {
		t.Errorf("two take %d bytes, want %d", got, want)
	}
}

func BenchmarkBERTTraffic(b *testing.B) {
	m := readCorpus(b, "onnx/bert_base.onnx")
	r := rand.New(rand.NewPCG(1, 1))
	service := service{dims: []string{"batch", "seq"}, requests: twice(32, 512)}
	b.Run("compile and mix", func(b *testing.B) {
		for b.Loop() {
			s := service.serve(b, m)
			request := target.Request{Binding: s.Env.Binding(), Streams: 1, Traffic: s.any}
			s.Lowered.(target.Adviser).Advise(b.Context(), request, s.ram(b, s.any), 0)
		}
	})
	for range 1_000_000 {
		service.requests = append(service.requests, []int64{1 + r.Int64N(32), 1 + r.Int64N(512)})
	}
	s := service.serve(b, m)
	b.Run("a million requests", func(b *testing.B) {
		for b.Loop() {
			s.ram(b, s.logged)
		}
	})
}
