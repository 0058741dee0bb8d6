package tflm

import (
	"maps"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
	"github.com/memstat/memstat/internal/recorded"
	"github.com/memstat/memstat/internal/target"
)

// A probe is a sample with one change, which a kernel may take, refuse or get wrong.

// A change returns the tensor that stands in for one of a sample's.
type change func(t tt.Tensor) tt.Tensor

// changes are made to one tensor at a time: each of the first three inputs, and the first output.
var changes = map[string]change{
	"rescaled":   func(t tt.Tensor) tt.Tensor { return scaledBy(t, 4) },
	"coarse":     func(t tt.Tensor) tt.Tensor { return scaledBy(t, 1<<21) },
	"fine":       func(t tt.Tensor) tt.Tensor { return scaledBy(t, 1./(1<<21)) },
	"unscaled":   func(t tt.Tensor) tt.Tensor { t.Scales = nil; return t },
	"shifted":    func(t tt.Tensor) tt.Tensor { t.ZeroPoint += 9; return t },
	"computed":   func(t tt.Tensor) tt.Tensor { t.Data, t.Variable = nil, false; return t },
	"absent":     func(tt.Tensor) tt.Tensor { return absent },
	"unsqueezed": func(t tt.Tensor) tt.Tensor { return shaped(t, append([]int32{1}, t.Shape...)...) },
	"flat": func(t tt.Tensor) tt.Tensor {
		count := int32(1)
		for _, size := range t.Shape {
			count *= size
		}
		return shaped(t, count)
	},
	"longer": func(t tt.Tensor) tt.Tensor { return resized(t, 0, 2) },
	"deeper": func(t tt.Tensor) tt.Tensor { return resized(t, len(t.Shape)-1, 2) },
	"wider": func(t tt.Tensor) tt.Tensor {
		switch t.Type {
		case tt.Int8:
			t.Type = tt.Int16
		case tt.Int16:
			t.Type = tt.Int32
		case tt.Int32, tt.Float32:
			t.Type = tt.Int64
		default:
			return t
		}
		var data []byte // each number keeps its value, if it is a small positive one
		for number := range slices.Chunk(t.Data, map[int8]int{tt.Int16: 1, tt.Int32: 2, tt.Int64: 4}[t.Type]) {
			data = append(append(data, number...), make([]byte, len(number))...)
		}
		t.Data = data
		return t
	},
	"per_channel": func(t tt.Tensor) tt.Tensor {
		if len(t.Scales) == 1 && len(t.Shape) > 0 {
			t = perChannelScales(t, int32(len(t.Shape)-1))
			t.Scales[0] /= 4
		}
		return t
	},
}

func scaledBy(t tt.Tensor, factor float32) tt.Tensor {
	if len(t.Scales) == 1 {
		t.Scales = []float32{t.Scales[0] * factor}
	}
	return t
}

func resized(t tt.Tensor, axis int, factor int32) tt.Tensor {
	if len(t.Shape) > 0 {
		t.Shape = slices.Clone(t.Shape)
		t.Shape[axis] *= factor
		t.Data = slices.Repeat(t.Data, int(factor))
	}
	return t
}

// probesOf returns a sample's probes, by the tensor and the change. The one named "" has none.
func probesOf(name string, s sample) map[string][]byte {
	original := s.file(name)
	probes := map[string][]byte{"": original}
	inputs := len(s.tensors) - s.outputs
	for place, i := range map[string]int{"a": 0, "b": 1, "c": 2, "y": inputs} {
		if place != "y" && i >= inputs {
			continue
		}
		for label, change := range changes {
			probe := s
			probe.tensors = slices.Clone(s.tensors)
			probe.tensors[i] = change(s.tensors[i])
			t := probe.tensors[i]
			// The recorder could not make up a list of sizes, nor do without an output.
			isMoot := label == "computed" && t.Type == tt.Int32 || label == "absent" && place == "y" ||
				label == "shifted" && t.Scales == nil
			if !isMoot && !sameTensor(t, s.tensors[i]) {
				probes[place+"."+label] = probe.file(name)
			}
		}
	}
	return probes
}

func sameTensor(a, b tt.Tensor) bool {
	return a.Type == b.Type && a.ZeroPoint == b.ZeroPoint && a.Variable == b.Variable && len(a.Data) == len(b.Data) &&
		slices.Equal(a.Shape, b.Shape) && slices.Equal(a.Scales, b.Scales)
}

// probed returns the samples that are changed.
func probed() map[string]sample {
	all := optionSamples()
	for _, name := range []string{"f32", "i8", "i16", "i32"} {
		for operator, s := range operatorSamples(elements[name]) {
			all[operator+"."+name] = s
		}
	}
	return all
}

// optionSamples have the options, ranks and sizes on which kernels differ.
func optionSamples() map[string]sample {
	x, q := f32.of(1, 4, 4, 8), i8.of(1, 4, 4, 8)
	all := map[string]sample{}
	for name, activation := range map[string]int8{"relu": rectified, "relu6": 3, "tanh": hyperbolic} {
		all["ADD.f32_"+name] = op(x, x, x).with(11, activation)
		all["ADD.i32_"+name] = op(i32.of(64), i32.of(64), i32.of(64)).with(11, activation)
		all["MUL.i32_"+name] = op(i32.of(64), i32.of(64), i32.of(64)).with(21, activation)
		all["CONV_2D."+name] = op(x, f32.constant(8, 1, 1, 8), f32.bias(8), x).with(1, same, 1, 1, activation)
		all["L2_NORMALIZATION."+name] = op(x, x).with(12, activation)
		all["UNIDIRECTIONAL_SEQUENCE_LSTM."+name] = lstmSample(f32).with(71, activation)
	}
	for name, e := range map[string]element{"f32": f32, "i8": i8} {
		for rank, shape := range map[string][]int32{"5": {2, 2, 2, 2, 3}, "6": {2, 2, 2, 2, 2, 3}} {
			many := e.of(shape...)
			for _, operator := range strings.Fields("ADD SUB MUL DIV MAXIMUM SQUARED_DIFFERENCE FLOOR_DIV PRELU") {
				all[operator+"."+name+"_rank"+rank] = op(many, e.constant(2, 1, 3), many)
			}
			all["LESS."+name+"_rank"+rank] = op(many, e.of(2, 1, 3), boolean.of(shape...))
			all["SELECT_V2."+name+"_rank"+rank] = op(boolean.of(3), many, many, many)
			all["MEAN."+name+"_rank"+rank] = op(many, tt.Ints(0), e.of(shape[1:]...)).with(27, false)
		}
		five := e.of(1, 2, 2, 2, 2)
		all["TRANSPOSE."+name+"_rank5"] = op(five, tt.Ints(0, 2, 1, 4, 3), five)
		all["FULLY_CONNECTED."+name+"_rank5"] = op(five, e.constant(2, 2), e.bias(2), five).with(8, linear, int8(0), true)
		all["BATCH_MATMUL."+name+"_shared"] = op(e.of(2, 4, 8), e.of(1, 8, 6), e.of(2, 4, 6)).with(101, false, false)
		all["BATCH_MATMUL."+name+"_adjoint"] = op(e.of(2, 8, 4), e.of(1, 6, 8), e.of(2, 4, 6)).with(101, true, true)
		all["AVERAGE_POOL_2D."+name+"_batches"] = op(e.of(2, 4, 4, 8), e.of(2, 2, 2, 8)).with(5, valid, 2, 2, 2, 2)
		padded := shaped(tt.Ints(1, 1, 1, 1), 2, 2)
		all["SPACE_TO_BATCH_ND."+name+"_padded"] = op(requantized(e.of(1, 4, 4, 8), 1, -9), tt.Ints(2, 2), padded,
			requantized(e.of(4, 3, 3, 8), 1, -9))
	}
	slice := func(y tt.Tensor, masks ...any) sample {
		return op(f32.of(4, 6), tt.Ints(0, 1), tt.Ints(2, 3), tt.Ints(1, 1), y).with(32, masks...)
	}
	maps.Copy(all, map[string]sample{
		"STRIDED_SLICE.masked":   slice(f32.of(2, 5), 0, 2),
		"STRIDED_SLICE.ellipsis": slice(f32.of(4, 2), 0, 0, 1),
		"STRIDED_SLICE.new_axis": slice(f32.of(1, 2, 6), 0, 0, 0, 1),
		"STRIDED_SLICE.shrunk":   slice(f32.of(2), 0, 0, 0, 0, 1),
		"STRIDED_SLICE.offset":   slice(f32.of(2, 3), 0, 0, 0, 0, 0, true),
		"STRIDED_SLICE.short":    op(f32.of(4, 6), tt.Ints(1), tt.Ints(3), tt.Ints(1), f32.of(2, 6)).with(32),

		"DEPTHWISE_CONV_2D.multiplier": op(x, f32.constant(1, 1, 1, 8), f32.bias(8), x).with(2, same, 1, 1, 0),
		"RESIZE_BILINEAR.both":         op(x, tt.Ints(8, 8), f32.of(1, 8, 8, 8)).with(15, 0, 0, true, true),
		"REVERSE_V2.apart":             op(x, tt.Ints(1, -1), x),
		"REVERSE_V2.together":          op(x, tt.Ints(-2, 1), x),
		"SOFTMAX.no_beta":              op(q, requantized(q, 1./256, -128)).with(9, 0.),
		"SOFTMAX.widened": op(q, tt.Tensor{Type: tt.Int16, Shape: q.Shape, Scales: []float32{1. / 65536},
			ZeroPoint: -32768}).with(9, 1.),
		"EMBEDDING_LOOKUP.hybrid": op(tt.Ints(4, 0, 2), i8.constant(5, 8), f32.of(3, 8)),
	})
	return all
}

// What became of a probe, on random data. One that ran, but that LiteRT refused, has a '?' and proves nothing.
const (
	agreed   = '=' // it ran, and gave what LiteRT's reference kernels do
	differed = 'w' // it ran, and gave other results
	failed   = 'x' // it was refused, failed an assertion, or crashed
)

var (
	// sharedFlaws are probes that are no sound model, or that LiteRT gets as wrong as the interpreter does.
	sharedFlaws = regexp.MustCompile(`\.(unscaled|per_channel|wider|flat|unsqueezed)$|tanh@|^CONCATENATION.i16@|` +
		`^(DEPTHWISE_CONV_2D|TRANSPOSE_CONV|PAD)\..*shifted$|^SVDF.i8@b.computed`)
	// unforeseen are the probes that go wrong although no check says so. Each has a scale a million times too large or small.
	unforeseen = regexp.MustCompile(`^(RSQRT|BATCH_MATMUL|UNIDIRECTIONAL_SEQUENCE_LSTM).i16@.\.(coarse|fine)$`)
)

// testdata/probes.csv has a row for each sample that runs, and a column for each library, built with assertions.
// A cell has a letter for each of the sample's probes, in the order of their names.
func TestProbes(t *testing.T) {
	samples := probed()
	for _, row := range recorded.File(t, "testdata/probes.csv") {
		sample := row["sample"]
		probes := probesOf(sample, samples[sample])
		if len(probes) != len(row["reference"]) {
			t.Fatalf("%s has %d probes, and %d were recorded", sample, len(probes), len(row["reference"]))
		}
		for i, label := range slices.Sorted(maps.Keys(probes)) {
			m, err := tflite.Read(probes[label])
			if err != nil {
				t.Fatal(err)
			}
			name := sample + "@" + label
			fault, _ := prepare(m)
			p := &interpreter{Program: &target.Program{Model: m, Inferred: ops.Inferred{Graph: m.Graph, Fault: fault}}}
			for _, l := range libraries[:2] {
				p.build.library = l
				why := p.rejection()
				if why == "" {
					if _, aborting := p.build.scratchRequests(m.Graph); aborting != nil {
						why = "it fails an assertion"
					}
				}
				switch outcome := row[l.name][i]; {
				case outcome == agreed && why != "" && !sharedFlaws.MatchString(name):
					t.Errorf("%s runs with the %s kernels, but: %s", name, l.name, why)
				case (outcome == failed || outcome == differed) && why == "" && !unforeseen.MatchString(name):
					t.Errorf("%s is said to load, but with the %s kernels it gave %c", name, l.name, outcome)
				}
			}
		}
	}
}
