package ops_test

import (
	_ "embed"
	"fmt"
	"strconv"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

var shortTypes = map[string]graph.DType{
	"f": graph.Float32, "h": graph.Float16, "b": graph.Bool, "s": graph.String,
	"u8": graph.Uint8, "u32": graph.Uint32,
	"i4": graph.Int4, "i8": graph.Int8, "i16": graph.Int16, "i32": graph.Int32, "i64": graph.Int64,
}

// operand declares an input such as f[2,3], or a constant such as i64[2]=4,5.
func operand(name, spec string) Part {
	spec, values, constant := strings.Cut(spec, "=")
	short, sizes, _ := strings.Cut(strings.TrimSuffix(spec, "]"), "[")
	var shape []int64
	var dims []any
	for size := range strings.FieldsFuncSeq(sizes, func(r rune) bool { return r == ',' }) {
		n, _ := strconv.Atoi(size)
		shape = append(shape, int64(n))
		dims = append(dims, n)
	}
	if !constant {
		return Input(name, shortTypes[short], dims...)
	}
	x := graph.NewTensor(shortTypes[short], shape...)
	for i, value := range strings.Split(values, ",") {
		f, _ := strconv.ParseFloat(value, 64)
		x.SetFloat(i, f)
	}
	return Weight(name, x)
}

// describe prints values as operand reads them.
func describe(values []*graph.Value) string {
	var parts []string
	for _, v := range values {
		name := v.Type.String()
		for short, t := range shortTypes {
			if t == v.Type {
				name = short
			}
		}
		parts = append(parts, name+v.Shape.String())
	}
	return strings.Join(parts, " ")
}

//go:embed testdata/operators.txt
var operatorsFile string

// attributeOf reads a value as operators.txt spells it. A list has the type of its first item.
func attributeOf(text string) any {
	list, opened := strings.CutPrefix(text, "[")
	list, closed := strings.CutSuffix(list, "]")
	if !opened || !closed {
		if n, err := strconv.Atoi(text); err == nil {
			return n
		}
		if f, err := strconv.ParseFloat(text, 64); err == nil {
			return f
		}
		return text
	}
	items := strings.Split(list, ",")
	var ints []int64
	var reals []float64
	for _, item := range items {
		f, _ := strconv.ParseFloat(item, 64)
		ints = append(ints, int64(f))
		reals = append(reals, f)
	}
	switch attributeOf(items[0]).(type) {
	case int:
		return ints
	case float64:
		return reals
	}
	return items
}

var domains = strings.NewReplacer("ms.", "com.microsoft.", "ml.", "ai.onnx.ml.")

// single returns the model of one line of operators.txt, and its outputs as describe prints them.
func single(line string) (model []byte, want string) {
	fields := strings.Split(line, "|")
	head := strings.Fields(fields[0])
	inputs := strings.Fields(fields[1])
	outputs := strings.Fields(fields[2])
	want = strings.ReplaceAll(strings.Join(outputs, " "), "_ ", "")
	var parts []Part
	for i, spec := range inputs {
		if spec != "_" {
			inputs[i] = fmt.Sprint("x", i)
			parts = append(parts, operand(inputs[i], spec))
		}
	}
	for i, spec := range outputs {
		if spec != "_" {
			outputs[i] = fmt.Sprint("y", i)
			parts = append(parts, Output(outputs[i]))
		}
	}
	var attrs []any
	for _, setting := range head[2:] {
		name, value, _ := strings.Cut(setting, "=")
		attrs = append(attrs, name, attributeOf(value))
	}
	opset, _ := strconv.ParseInt(head[0], 10, 64)
	node := Node(domains.Replace(head[1]), strings.Join(inputs, " "), strings.Join(outputs, " "), attrs...)
	return Model(opset, append(parts, node)...), want
}

// outcome returns a model's outputs, or its error.
func outcome(t *testing.T, model []byte, o ops.Options) string {
	t.Helper()
	o.Kernels = kernel.Builtin
	inferred, err := ops.Infer(Read(t, model), o)
	if err != nil {
		return err.Error()
	}
	return describe(inferred.Graph.Outputs)
}

func TestOperators(t *testing.T) {
	for line := range strings.Lines(operatorsFile) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		model, want := single(line)
		if got := outcome(t, model, ops.Options{}); got != want {
			t.Errorf("%sgives %s", line, got)
		}
	}
}
