package tflite

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/memstat/memstat/internal/graph/ops"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

type (
	tensors = []tt.Tensor
	shapes  = map[string][]int64
)

var relu = tt.Graph(tensors{tt.Floats(1, 4), tt.Floats(1, 4)}, tt.Op(tt.Relu, 0, 1))

// choice runs one of two subgraphs on its input.
func choice(then, otherwise int32) tt.Subgraph {
	return tt.Graph(tensors{tt.Floats(1, 4), {Type: tt.Bool, Data: []byte{1}}, tt.Floats(1, 4)},
		tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: then, 1: otherwise}))
}

// detectionOptions is the FlexBuffers map {max_classes_per_detection: 2, max_detections: 10}.
var detectionOptions = append([]byte("max_classes_per_detection\x00max_detections\x00"), 2, 42, 17, 2, 1, 2, 2, 10, 4, 4, 4, 36, 1)

var examples = map[string]struct {
	file         []byte
	inputs, want shapes
}{
	"a subgraph used twice, and one never": {
		tt.File(choice(1, 1), relu, relu), shapes{"0:0": {3, 4}},
		shapes{"0:2": {3, 4}, "1:1": {3, 4}, "1:1#2": {3, 4}, "2:0": {1, 4}, "2:1": {1, 4}},
	},
	"a constant condition leaves both branches": {tt.File(choice(1, 2), relu, relu), nil, shapes{"1:1": {1, 4}, "2:1": {1, 4}}},
	"shape arithmetic": {
		tt.File(tt.Graph(tensors{tt.Floats(1, 1), {Type: tt.Int32, Shape: []int32{2}}, {Type: tt.Int32}, {Type: tt.Int32}, {Type: tt.Int32, Shape: []int32{2}}, tt.Floats(1, 1)},
			tt.Op(tt.Shape, 0, 1), tt.Operator{Code: tt.Unpack, Inputs: []int32{1}, Outputs: []int32{2, 3}}, tt.Op(tt.Pack, 3, 2, 4), tt.Op(tt.Reshape, 0, 4, 5))),
		shapes{"0:0": {3, 5}}, shapes{"0:5": {5, 3}},
	},
	"detections with no stored shapes": {
		tt.File(tt.Graph(tensors{tt.Floats(1, 50, 4), {}, {}, {}, {}},
			tt.Operator{Code: tt.Custom, Name: "TFLite_Detection_PostProcess", CustomOptions: detectionOptions, Inputs: []int32{0, 0, 0}, Outputs: []int32{1, 2, 3, 4}})),
		nil, shapes{"0:1": {1, 20, 4}, "0:3": {1, 20}, "0:4": {1}},
	},
	"an operator newer than the schema": {tt.File(tt.Graph(tensors{tt.Floats(2), tt.Floats(7)}, tt.Op(999, 0, 1))), nil, shapes{"0:1": {7}}},
}

func TestShapes(t *testing.T) {
	for name, example := range examples {
		t.Run(name, func(t *testing.T) { checkShapes(t, example.file, example.inputs, example.want) })
	}
}

func checkShapes(t *testing.T, file []byte, inputs, want shapes) {
	t.Helper()
	all, err := infer(mustRead(t, file), inputs)
	if err != nil {
		t.Fatal(err)
	}
	got := shapes{}
	for key := range want {
		got[key] = all[key].Shape
	}
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("shapes (-want +got):\n%s", diff)
	}
}

// TestRules gives each operator a resized input, so that its rule must run.
func TestRules(t *testing.T) {
	one := tt.Tensor{Type: tt.Int32, Data: []byte{1, 0, 0, 0}}
	state := tt.Tensor{Shape: []int32{2, 6}, Variable: true}
	for _, c := range []struct {
		op       string
		in, want []int64
		others   tensors // the inputs after the first, or before it if last is set
		last     bool
		options  tt.Table
	}{
		{"CONV_2D", []int64{2, 9, 9, 3}, []int64{2, 3, 4, 8}, tensors{tt.Floats(8, 3, 3, 3)}, false, tt.Table{0: int8(1), 1: int32(2), 2: int32(2), 5: int32(2)}},
		{"TRANSPOSE_CONV", []int64{1, 4, 4, 3}, []int64{1, 8, 7, 5}, tensors{tt.Ints(1, 8, 7, 5), tt.Floats(5, 3, 3, 3)}, true, tt.Table{1: int32(2), 2: int32(2)}},
		{"FULLY_CONNECTED", []int64{2, 3, 4}, []int64{6, 5}, tensors{tt.Floats(5, 4)}, false, nil},
		{"FULLY_CONNECTED", []int64{2, 3, 4}, []int64{2, 3, 5}, tensors{tt.Floats(5, 4)}, false, tt.Table{2: true}},
		{"UNIDIRECTIONAL_SEQUENCE_RNN", []int64{2, 9, 4}, []int64{2, 9, 6}, tensors{tt.Floats(6, 4), tt.Floats(6, 6), tt.Floats(6), state}, false, nil},
		{"SLICE", []int64{5, 6}, []int64{4, 2}, tensors{tt.Ints(1, 3), tt.Ints(-1, 2)}, false, nil},
		{"SPLIT", []int64{5, 6}, []int64{5, 6}, tensors{one}, true, nil},
		{"PAD", []int64{5, 6}, []int64{8, 13}, tensors{tt.Ints(1, 2, 3, 4)}, false, nil},
		{"SELECT", []int64{3}, []int64{3, 2}, tensors{tt.Floats(3, 2), tt.Floats(3, 2)}, false, nil},
		{"RESHAPE", []int64{5, 6}, []int64{10, 3}, nil, false, tt.Table{0: []int32{-1, 3}}},
		{"RESIZE_BILINEAR", []int64{2, 5, 6, 3}, []int64{2, 7, 9, 3}, tensors{tt.Ints(7, 9)}, false, nil},
		{"DEPTH_TO_SPACE", []int64{1, 5, 6, 8}, []int64{1, 10, 12, 2}, nil, false, tt.Table{0: int32(2)}},
		{"MATRIX_DIAG", []int64{5, 6}, []int64{5, 6, 6}, nil, false, nil},
		{"RFFT2D", []int64{3, 5, 6}, []int64{3, 4, 5}, tensors{tt.Ints(4, 8)}, false, nil},
		{"UNSORTED_SEGMENT_SUM", []int64{5, 6}, []int64{1, 6}, tensors{tt.Floats(5), one}, false, nil},
		{"WHERE", []int64{5, 6}, []int64{30, 2}, nil, false, nil},
	} {
		t.Run(c.op, func(t *testing.T) {
			op := tt.Operator{Code: int32(slices.Index(builtinNames, c.op)), Outputs: []int32{1}, Options: c.options}
			for i := range c.others {
				op.Inputs = append(op.Inputs, int32(2+i))
			}
			if op.Inputs = slices.Insert(op.Inputs, 0, 0); c.last {
				op.Inputs = append(op.Inputs[1:], 0)
			}
			x := tt.Floats(slices.Repeat([]int32{1}, len(c.in))...)
			file := tt.File(tt.Graph(append(tensors{x, x}, c.others...), op))
			checkShapes(t, file, shapes{"0:0": c.in}, shapes{"0:1": c.want})
		})
	}
}

func TestTableMatchesSchemaAndVocabulary(t *testing.T) {
	for name, e := range builtins {
		if name.Code() < 0 {
			t.Errorf("%s is no builtin operator", name)
		}
		if e.op != "" && ops.Lookup(e.op).Infer == nil {
			t.Errorf("%s becomes %s, which has no rule", name, e.op)
		}
	}
}

func TestErrors(t *testing.T) {
	three := tensors{tt.Floats(1), tt.Floats(1), tt.Floats(1)}
	doubling := []tt.Subgraph{}
	for i := range int32(40) {
		doubling = append(doubling, choice(i+1, i+1))
	}
	for _, c := range []struct {
		want string
		file []byte
	}{
		{"no subgraph", tt.File()},
		{"subgraph 1 calls itself", tt.File(choice(1, 1), choice(2, 1), relu)},
		{"refers to subgraph 5", tt.File(choice(5, 5))},
		{"operator 0:0 refers to tensor 9", tt.File(tt.Graph(three, tt.Op(tt.Relu, 9, 1)))},
		{"written or read before", tt.File(tt.Graph(three, tt.Op(tt.Relu, 1, 2), tt.Op(tt.Relu, 0, 1)))},
		{"is no tensor", tt.File(tt.Subgraph{Tensors: three, Inputs: []int32{-1}})},
		{"element type 99", tt.File(tt.Graph(tensors{{Type: 99}}))},
		{"truncated", tt.File(tt.Graph(tensors{{Outside: [2]int64{4096, 16}}}))},
		{"each of the model's 2 tensors", tt.Model{Subgraphs: []tt.Subgraph{relu}, Plan: []int32{0}}.Bytes()},
		{"repeats its own parts", tt.File(append(doubling, relu)...)},
	} {
		if _, err := Read(c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want an error with %q", err, c.want)
		}
	}
}

func TestResizedInputNeedsARule(t *testing.T) {
	m := mustRead(t, tt.File(tt.Graph(tensors{tt.Floats(2), tt.Floats(7)}, tt.Operator{Code: tt.Custom, Name: "Mine", Inputs: []int32{0}, Outputs: []int32{1}})))
	if _, err := infer(m, shapes{"0:0": {3}}); err == nil || !strings.Contains(err.Error(), "no shape rule for Mine") {
		t.Errorf("got %v", err)
	}
}

func TestWithPlan(t *testing.T) {
	weights := []byte("sixteen bytes...")
	g := tt.Graph(tensors{tt.Floats(4), {Shape: []int32{4}, Outside: [2]int64{2048, 16}}, tt.Floats(4), tt.Floats(4), tt.Floats(4)},
		tt.Op(tt.Relu, 0, 2), tt.Op(tt.Add, 0, 1, 3), tt.Op(tt.Add, 2, 3, 4))
	file := tt.Model{Subgraphs: []tt.Subgraph{g, relu}, Plan: make([]int32, 7)}.Bytes()
	file = slices.Concat(file, make([]byte, 2048-len(file)), weights, []byte("zip"))

	offsets := map[string]int64{"0:0": 32, "0:4": 0, "1:1": 16}
	out, err := Plan{Offsets: offsets, Orders: map[int][]int{0: {1, 0, 2}}}.AddTo(file)
	if err != nil {
		t.Fatal(err)
	}
	m := mustRead(t, out)
	if diff := cmp.Diff(offsets, m.Offsets); diff != "" {
		t.Errorf("offsets (-want +got):\n%s", diff)
	}
	first := m.Graph.Nodes[0]
	if first.Type != "ADD" {
		t.Fatalf("the first node is %v", first)
	}
	if data, _ := first.Inputs[1].Weight.Load(); !bytes.Equal(data, weights) {
		t.Errorf("the weights became %q", data)
	}
	if !bytes.HasSuffix(out, []byte("zip")) || (len(out)-len(file))%dataAlignment != 0 {
		t.Errorf("the old file is not aligned at the end of the new one")
	}
	if n := len(newFile(out).Root().Tables(modelMetadata)); n != 1 {
		t.Errorf("%d plans, want the new one alone", n)
	}
}

// Seeds returns the files that these tests make, and one for each builtin operator.
func Seeds() (files [][]byte) {
	for _, example := range examples {
		files = append(files, example.file)
	}
	for code := range builtinNames {
		x := tt.Tensor{Shape: []int32{1, 2, 2, 4}, Signature: []int32{-1, 2, 2, 4}}
		op := tt.Op(int32(code), 0, 1, 2, 3).With(tt.Table{0: int32(1), 1: int32(1), 2: int32(1)})
		files = append(files, tt.Model{Subgraphs: []tt.Subgraph{tt.Graph(tensors{x, tt.Ints(1, 2), tt.Ints(0), x}, op), relu}, Plan: make([]int32, 6)}.Bytes())
	}
	return files
}
