package openvino

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// layer is one <layer> on its way to becoming a node. Its methods keep the first error and carry on.
type layer struct {
	*graph.Node
	reader    *reader
	net       *network
	xml, data *element
	id        string
	slot      int // of a Parameter among the network's inputs, or a Result among its outputs
	err       error
}

func (l *layer) failf(format string, args ...any) {
	if l.err == nil {
		l.err = fmt.Errorf("%s layer %q: %s; %s", l.Type, l.Name, fmt.Sprintf(format, args...), remedy)
	}
}

// has reports whether the layer has at least so many ports, and fails if not.
func (l *layer) has(inputs, outputs int) bool {
	if len(l.Inputs) < inputs || len(l.Outputs) < outputs {
		l.failf("it has %d inputs and %d outputs, but needs %d and %d", len(l.Inputs), len(l.Outputs), inputs, outputs)
	}
	return l.err == nil
}

// opset returns the number of the operation set that defines the layer.
func (l *layer) opset() int {
	n, _ := strconv.Atoi(strings.TrimPrefix(l.xml.attr("version"), "opset"))
	return n
}

// marked reports whether the layer's runtime information holds an attribute.
func (l *layer) marked(name string) bool {
	for a := range l.xml.child("rt_info").all("attribute") {
		if a.attr("name") == name {
			return true
		}
	}
	return false
}

// set gives the node an attribute, unless it is an empty list. Truth values become 0 or 1.
func (l *layer) set(name string, value any) {
	switch v := value.(type) {
	case bool:
		value = int64(0)
		if v {
			value = int64(1)
		}
	case int:
		value = int64(v)
	case graph.DType:
		value = int64(v)
	case []int64:
		if v == nil {
			return
		}
	}
	if l.Attrs == nil {
		l.Attrs = graph.Attrs{}
	}
	l.Attrs[name] = value
}

// pick rearranges the inputs. A position that the layer lacks leaves a gap.
func (l *layer) pick(positions ...int) {
	inputs := make([]*graph.Value, len(positions))
	for i, p := range positions {
		inputs[i] = l.Input(p)
	}
	l.Inputs = inputs
}

// text returns an attribute that is one of a set of words, in lower case.
func (l *layer) text(name string) string {
	return strings.ToLower(strings.TrimSpace(l.data.attr(name)))
}

func (l *layer) flag(name string, def bool) bool {
	switch text := l.text(name); text {
	case "":
		return def
	case "true", "1":
		return true
	case "false", "0":
	default:
		l.failf("its %s is %q, not true or false", name, text)
	}
	return false
}

// number returns an integer that gives the file its structure, such as an offset or a port's id.
func (l *layer) number(e *element, name string, def int64) int64 {
	if text := e.attr(name); text != "" {
		return l.parseInt(name, text)
	}
	return def
}

func (l *layer) parseInt(name, text string) int64 {
	n, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	if err != nil {
		l.failf("its %s is %q, not a whole number of 64 bits", name, text)
	}
	return n
}

// OpenVINO reads the number at the start of an operator's attribute, and ignores what follows it.
// So "1.0" and "1.9" are both the integer 1, and "0.5f" is a half.
var (
	leadingInt   = regexp.MustCompile(`^-?\d+`)
	leadingFloat = regexp.MustCompile(`^(?i)-?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|nan)`)
)

// items returns the items of an attribute that is a list, which may end in a comma.
func (l *layer) items(name string) []string {
	list := strings.TrimSuffix(strings.TrimSpace(l.data.attr(name)), ",")
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

func (l *layer) ints(name string) (list []int64) {
	for _, text := range l.items(name) {
		list = append(list, l.parseInt(name, cmp.Or(leadingInt.FindString(strings.TrimSpace(text)), text)))
	}
	return list
}

func (l *layer) floats(name string) (list []float64) {
	for _, text := range l.items(name) {
		f, err := strconv.ParseFloat(leadingFloat.FindString(strings.TrimSpace(text)), 64)
		if err != nil {
			l.failf("its %s is %q, not a number", name, text)
		}
		list = append(list, f)
	}
	return list
}

func (l *layer) int(name string, def int64) int64 { return append(l.ints(name), def)[0] }

func (l *layer) float(name string, def float64) float64 { return append(l.floats(name), def)[0] }

// split returns the dimensions of a shape, which may stand in brackets.
func split(list string) []string {
	list = strings.Trim(list, "[] \t\r\n")
	if list == "" {
		return nil
	}
	return strings.Split(list, ",")
}

// axes returns a declared shape, or nil if even its rank is free.
func (l *layer) axes(dims []string) []graph.Axis {
	if len(dims) > graph.MaxRank {
		l.failf("it has a shape of %d dimensions, and the limit is %d", len(dims), graph.MaxRank)
		return nil
	}
	axes := make([]graph.Axis, len(dims))
	for i, text := range dims {
		text = strings.TrimSpace(text)
		if text == "..." {
			return nil
		}
		axes[i] = l.axis(text)
	}
	return axes
}

// axis reads a dimension: a size, -1 or ? for any size, or a range such as 1..512 with either end left open.
func (l *layer) axis(text string) graph.Axis {
	size := func(text string) int64 {
		if text == "" || text == "?" {
			return -1
		}
		return max(l.parseInt("dimension", text), -1)
	}
	low, high, isRange := strings.Cut(text, "..")
	if !isRange {
		return graph.Axis{Size: size(text)}
	}
	return graph.Axis{Size: -1, Min: max(size(low), 0), Max: max(size(high), 0)}
}

// describe gives output 0 the shape and type that two attributes state, where they do.
func (l *layer) describe(shape, elements string) *graph.Value {
	v := l.Outputs[0]
	if text, ok := l.data.lookup(shape); ok {
		v.Declared = l.axes(split(text))
	}
	if t := elementType(l.text(elements)); t != graph.Undefined {
		v.Type = t
	}
	return v
}

// tensorName picks from a port's names, which escape their commas, the first that is more than a number.
func tensorName(names string) string {
	list := strings.Split(strings.ReplaceAll(names, `\,`, "\x00"), ",")
	if i := slices.IndexFunc(list, func(name string) bool { return strings.Trim(name, "0123456789") != "" }); i >= 0 {
		return strings.ReplaceAll(list[i], "\x00", ",")
	}
	return ""
}

// elementType understands the spelling of both element_type and a port's precision.
func elementType(name string) graph.DType { return elementTypes[strings.ToLower(name)] }

var elementTypes = map[string]graph.DType{
	"f64": graph.Float64, "fp64": graph.Float64, "f32": graph.Float32, "fp32": graph.Float32,
	"f16": graph.Float16, "fp16": graph.Float16, "bf16": graph.BFloat16,
	"f8e4m3": graph.Float8E4M3FN, "f8e5m2": graph.Float8E5M2, "f8e8m0": graph.Float8E8M0,
	"f4e2m1": graph.Float4E2M1, "nf4": graph.NF4,
	"i64": graph.Int64, "i32": graph.Int32, "i16": graph.Int16, "i8": graph.Int8, "i4": graph.Int4,
	"u64": graph.Uint64, "u32": graph.Uint32, "u16": graph.Uint16, "u8": graph.Uint8,
	"u6": graph.Uint6, "u4": graph.Uint4, "u3": graph.Uint3, "u2": graph.Uint2, "u1": graph.Uint1, "bin": graph.Uint1,
	"boolean": graph.Bool, "bool": graph.Bool, "string": graph.String,
}
