package ops_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	. "github.com/memstat/memstat/internal/graph/onnx/onnxtest"
	"github.com/memstat/memstat/internal/graph/ops"
)

// lengthOfX makes n, the first size of x.
var lengthOfX = join(Int("zero", 0), Int("one", 1), Node("Shape", "x", "shape"), Node("Gather", "shape zero", "n"))

func join(parts ...Part) Part { return slices.Concat(parts...) }

// body is that of a Loop with the counter i, which carries "was" and hands on "now".
func body(parts ...Part) Subgraph {
	inputs := join(Input("i", graph.Int64), Input("go", graph.Bool), Message(11, Message(1, "was")))
	return Graph(inputs, join(parts...), Output("go now"))
}

func branches(then, otherwise Part) Part {
	result := Output("r")
	return Node("If", "flag", "y", "then_branch", Graph(then, result), "else_branch", Graph(otherwise, result))
}

// one is a list of one true.
var one = graph.Tensor{Type: graph.Bool, Shape: []int64{1}, Data: []byte{1}}

// counting stacks x in a Loop with no trip count, while the nodes make "more" true. They take "was" to "now".
func counting(first string, parts ...Part) Part {
	inputs := join(Input("i", graph.Int64), Input("go", graph.Bool), Input("was", graph.Int64))
	steps := Graph(inputs, join(parts...), Node("Neg", "x", "row"), Output("more now row"))
	start := join(lengthOfX, Int("two", 2), Node("Less", "zero one", "true"))
	return join(start, Node("Loop", "_ true "+first, "last y", "body", steps))
}

// nestedLoops appends x to "was" in so many loops of two iterations, one within another.
func nestedLoops(depth int, result string) Part {
	if depth == 0 {
		return Node("Concat", "was x", result, "axis", 0)
	}
	return Node("Loop", "two _ was", result, "body", body(nestedLoops(depth-1, "now")))
}

// sizedBy makes the size of y the one number that a node makes of "a", which has ones in the given shape.
func sizedBy(node Part, shape ...int64) []Part {
	return []Part{
		Ints("sizes", shape...),
		Node("ConstantOfShape", "sizes", "zeros"),
		Node("Cos", "zeros", "a"),
		node,
		Node("ReduceMin", "b", "least", "keepdims", 0),
		Node("Cast", "least", "count", "to", graph.Int64),
		lengthOfX,
		Node("Range", "zero count one", "y"),
	}
}

// patterns are what exporters write, each around an input x of shape [len,4] and giving y.
var patterns = map[string]struct {
	parts []Part
	at6   string // y when len is 6, or part of the error
	at9   string // y when the same inference is bound to 9, if it must accept that
}{
	"count by NonZero of ones": {[]Part{
		Node("Shape", "x", "s", "end", 1),
		Node("ConstantOfShape", "s", "ones", "value", one),
		Node("NonZero", "ones", "y"),
	}, "i64[1,6]", "i64[1,9]"},
	"size scaled as a real number": {[]Part{
		Floats("k", 0.7, 2),
		Node("Shape", "x", "s"),
		Node("Cast", "s", "real", "to", graph.Float32),
		Node("Mul", "k real", "scaled"),
		Node("Floor", "scaled", "floor"),
		Node("Cast", "floor", "sizes", "to", graph.Int64),
		Node("Resize", "x _ _ sizes", "y"),
	}, "f[4,8]", "f[6,8]"},
	"size divided into": {[]Part{
		Floats("k", 12, 12),
		Node("Shape", "x", "s"),
		Node("Cast", "s", "real", "to", graph.Float32),
		Node("Div", "k real", "q"),
		Node("Cast", "q", "sizes", "to", graph.Int64), Node("ConstantOfShape", "sizes", "y"),
	}, "f[2,3]", ""},
	"real range up to a count that data decides": {[]Part{
		Float("from", 0), Float("by", 2), Node("NonZero", "x", "found"), Node("Size", "found", "n"),
		Node("Cast", "n", "to", "to", graph.Float32), Node("Range", "from to by", "y"),
	}, "f[≤24]", "f[≤36]"},
	"constants cast like data": {[]Part{
		lengthOfX,
		Node("CastLike", "zero x", "from"),
		Node("CastLike", "n x", "to"),
		Node("CastLike", "one x", "by"),
		Node("Range", "from to by", "y"),
	}, "f[6]", "f[9]"},
	"range up to clipped data": {[]Part{
		lengthOfX, Input("k", graph.Int64), Node("Clip", "k _ n", "to"), Node("Range", "zero to one", "y"),
	}, "i64[≤6]", "i64[≤9]"},
	"range up to data": {[]Part{
		lengthOfX, Input("k", graph.Int64), Node("Range", "zero k one", "y"),
	}, `the shape of "y" is unknown: it depends on data and has no upper bound`, ""},
	"unbind": {[]Part{
		lengthOfX, Node("SplitToSequence", "x", "rows", "keepdims", 0), Node("SequenceAt", "rows one", "y"),
	}, "f[4]", "f[4]"},
	"uneven split": {[]Part{
		Int("four", 4),
		Int("last", -1),
		Node("SplitToSequence", "x four", "parts"),
		Node("Identity", "parts", "same"),
		Node("SequenceAt", "same last", "y"),
	}, "f[2,4]", ""},
	"split, erase and join": {[]Part{
		lengthOfX,
		Ints("widths", 1, 3),
		Node("SplitToSequence", "x widths", "a", "axis", 1),
		Node("SequenceInsert", "a x", "b"),
		Node("SequenceErase", "b zero", "c"), Node("ConcatFromSequence", "c", "y", "axis", -1),
	}, "f[6,7]", "f[9,7]"},
	"length of a sequence": {[]Part{
		lengthOfX,
		Node("SequenceConstruct", "x x x", "list"),
		Node("SequenceLength", "list", "count"),
		Node("Range", "zero count one", "y"),
	}, "i64[3]", "i64[3]"},
	"append in a loop, then stack": {[]Part{
		lengthOfX, Node("SequenceEmpty", "", "none"),
		Node("Loop", "n _ none", "list", "body", body(
			Node("Gather", "x i", "row"),
			Node("SequenceInsert", "was row", "now"))),
		Node("ConcatFromSequence", "list", "y", "axis", 1, "new_axis", 1),
	}, "f[4,6]", "f[4,9]"},
	"append what data decides": {[]Part{
		lengthOfX, Node("SequenceEmpty", "", "none", "dtype", graph.Int64),
		Node("Loop", "n _ none", "list", "body", body(
			Node("Gather", "x i", "row"),
			Node("NonZero", "row", "at"),
			Node("SequenceInsert", "was at", "now"))),
		Node("ConcatFromSequence", "list", "y", "axis", 1),
	}, "i64[1,≤24]", "i64[1,≤36]"},
	"cache that grows in a loop": {[]Part{
		lengthOfX, Node("Loop", "n _ x", "y", "body", body(Node("Concat", "was x", "now", "axis", 0))),
	}, "f[42,4]", "f[90,4]"},
	"cache that doubles in a loop": {[]Part{
		lengthOfX, Node("Loop", "n _ x", "y", "body", body(Node("Concat", "was was", "now", "axis", 0))),
	}, `the shape of "was" is unknown`, ""},
	"slice by the counter": {[]Part{
		lengthOfX, Ints("first", 0), Zeros("sum", graph.Float32, 1, 4),
		Node("Loop", "n _ sum", "y", "body", body(
			Node("Unsqueeze", "i first", "from"),
			Node("Add", "from one", "to"),
			Node("Slice", "x from to", "row"),
			Node("Add", "was row", "now"))),
	}, "f[1,4]", "f[1,4]"},
	"scan along the last axis": {[]Part{
		Node("Scan", "x", "y", "num_scan_inputs", 1, "scan_input_axes", []int64{-1},
			"body", Graph(Message(11, Message(1, "column")), Node("Neg", "column", "r"), Output("r"))),
	}, "f[4,6]", "f[4,9]"},
	"branch on data": {[]Part{
		Input("flag", graph.Bool), branches(Node("Neg", "x", "r"), Node("Concat", "x x", "r", "axis", 1)),
	}, "f[6,≤8]", "f[9,≤8]"},
	"branch whose shapes clash": {[]Part{
		Input("flag", graph.Bool), branches(Node("MatMul", "x x", "r"), Node("Neg", "x", "r")),
	}, "f[6,4]", "f[9,4]"},
	"branch that needs a missing file": {[]Part{
		Input("flag", graph.Bool),
		External("s", "gone.bin", 0, graph.Int64, 2),
		branches(Node("Tile", "x s", "r"), Node("Neg", "x", "r")),
	}, `"gone.bin" is missing`, ""},
	"branch on a size": {[]Part{
		lengthOfX, Node("Equal", "n one", "flag"), branches(Node("Squeeze", "x", "r"), Node("Identity", "x", "r")),
	}, "f[6,4]", "f[9,4]"},
	"count up to a size": {[]Part{
		counting("zero", Node("Add", "was one", "now"), Node("Less", "now n", "more")),
	}, "f[6,6,4]", "f[9,9,4]"},
	"count down from a size": {[]Part{
		counting("n", Node("Sub", "was two", "now"), Node("Less", "now one", "end"), Node("Not", "end", "more")),
	}, "f[3,6,4]", "f[5,9,4]"},
	"count, or stop on data": {[]Part{
		Input("flag", graph.Bool),
		counting("zero", Node("Neg", "was", "now"), Node("Less", "i n", "left"), Node("And", "left flag", "more")),
	}, "f[≤7,6,4]", "f[≤10,9,4]"},
	"count by doubling": {[]Part{
		counting("one", Node("Add", "was was", "now"), Node("Less", "now n", "more")),
	}, `the shape of "y" is unknown`, ""},
	"count away from the end": {[]Part{
		counting("zero", Node("Sub", "was one", "now"), Node("Less", "now n", "more")),
	}, `the shape of "y" is unknown`, ""},
	"stop on a size that grows": {[]Part{
		lengthOfX,
		Int("most", 50),
		Node("Less", "zero one", "true"),
		Node("Loop", "n true x", "y", "body", Graph(
			Input("i", graph.Int64), Input("go", graph.Bool), ShapelessInput("was", graph.Float32),
			Node("Concat", "was x", "now", "axis", 0),
			Node("Size", "now", "count"),
			Node("Less", "count most", "more"),
			Output("more now"))),
	}, "f[≤42,4]", ""},
	"a condition that only onnxruntime obeys": {[]Part{
		Int("count", 1000),
		Int("three", 3),
		Node("Loop", "count", "y", "body", Graph(
			Input("i", graph.Int64), Input("go", graph.Bool),
			Node("Less", "i three", "more"),
			Output("more x"))),
	}, "f[≤1000,6,4]", "f[≤1000,9,4]"},
	"eleven loops within loops": {[]Part{
		Int("two", 2), Node("Identity", "x", "was"), nestedLoops(11, "y"),
	}, "f[12294,4]", ""},
	"forty loops within loops": {[]Part{
		Int("two", 2), Node("Identity", "x", "was"), nestedLoops(40, "y"),
	}, "nested too deeply", ""},
	"a small product as a size": {sizedBy(Node("Einsum", "a a", "b", "equation", "i,j->"), 5), "i64[25]", "i64[25]"},
	"a vast product as a size": {
		sizedBy(Node("Einsum", "a a a a", "b", "equation", "i,j,k,l->"), 1000), "operations, which is the limit", "",
	},
	"a vast window as a size": {
		sizedBy(Node("MaxPool", "a", "b", "kernel_shape", []int64{100, 100}), 1, 1, 200, 200), "operations, which", "",
	},
	"a size of 0 from data copies the input's": {[]Part{
		Ints("rest", -1),
		Input("keep", graph.Bool, 4),
		Node("Compress", "x keep", "kept", "axis", 1),
		Node("Shape", "kept", "columns", "start", 1),
		Node("Concat", "columns rest", "sizes", "axis", 0),
		Node("Reshape", "kept sizes", "y"),
	}, "f[≤6,≤24]", "f[≤9,≤36]"},
	"map over a sequence": {[]Part{
		Node("SplitToSequence", "x", "rows"),
		Node("SequenceMap", "rows x rows", "sums", "body", Graph(
			Input("a", graph.Float32), Input("all", graph.Float32), Input("b", graph.Float32),
			Node("Concat", "a all b", "r", "axis", 0),
			Output("r"))),
		Node("ConcatFromSequence", "sums", "y", "axis", 1),
	}, "f[8,24]", "f[11,36]"},
	"sequence as an input": {[]Part{
		Message(11, Message(1, "list"), Message(2, Message[Part](4))), Node("SequenceLength", "list", "y"),
	}, `input "list" has shape unknown`, ""},
	"strings": {[]Part{Node("Cast", "x", "y", "to", graph.String)}, "s[6,4]", "s[9,4]"},
}

func TestExportedPatterns(t *testing.T) {
	for name, tt := range patterns {
		t.Run(name, func(t *testing.T) {
			model := Model(17, Input("x", graph.Float32, "len", 4), join(tt.parts...), Output("y"))
			at := func(n int64) ops.Options { return ops.Options{Dims: map[string]int64{"len": n}} }
			if got := outcome(t, model, at(6)); !strings.Contains(got, tt.at6) {
				t.Fatalf("y is %s, want %s", got, tt.at6)
			}
			if tt.at9 == "" {
				return
			}
			if got := outcome(t, model, at(9)); got != tt.at9 {
				t.Errorf("at 9, y is %s, want %s", got, tt.at9)
			}
			inferred := mustInfer(t, Read(t, model), at(6))
			fresh := mustInfer(t, Read(t, model), at(9))
			b, ok := inferred.Env.Bind(at(9).Dims)
			if !ok {
				t.Fatal("it cannot be bound to 9")
			}
			got := b.Sizes(inferred.Graph.Outputs[0].Shape)
			want := fresh.Env.Binding().Sizes(fresh.Graph.Outputs[0].Shape)
			if !slices.Equal(got, want) {
				t.Errorf("bound to 9, y is %v, want %v", got, want)
			}
		})
	}
}
