package litert

import (
	"slices"

	"github.com/memstat/memstat/internal/graph"
)

// A delegated operator is one that XNNPACK takes. Inputs are numbered as package tflite orders them.
type delegated struct {
	quantised bool  // it takes 8-bit tensors as well as floats
	constants []int // the inputs that must be constant, if they are present
	inPlace   bool  // its result may overwrite an input
	also      func(*graph.Node) bool
}

var (
	floatMap     = delegated{inPlace: true}
	quantisedMap = delegated{inPlace: true, quantised: true}
	weighted     = delegated{quantised: true, constants: []int{1, 2}}
	moving       = delegated{quantised: true, constants: []int{1, 2, 3}}
)

// delegates holds the operators that the delegate of LiteRT 2.4 takes, by the file's name for them.
var delegates = map[string]delegated{
	"ABS": floatMap, "CEIL": floatMap, "COS": floatMap, "EXP": floatMap, "FLOOR": floatMap, "GELU": floatMap,
	"HARD_SWISH": floatMap, "LOG": floatMap, "NEG": floatMap, "RELU": floatMap, "RELU6": floatMap,
	"RELU_N1_TO_1": floatMap, "ROUND": floatMap, "RSQRT": floatMap, "SIN": floatMap,
	"SQRT": floatMap, "SQUARE": floatMap,
	"DIV": floatMap, "MAXIMUM": floatMap, "MINIMUM": floatMap, "SQUARED_DIFFERENCE": floatMap, "SOFTMAX": floatMap,
	"ADD": quantisedMap, "SUB": quantisedMap, "MUL": quantisedMap,
	"ELU": quantisedMap, "LEAKY_RELU": quantisedMap, "LOGISTIC": quantisedMap, "TANH": quantisedMap,

	"PRELU":       {inPlace: true, constants: []int{1}},
	"QUANTIZE":    {inPlace: true, quantised: true, also: keepsSignedness},
	"DEQUANTIZE":  {quantised: true, also: func(n *graph.Node) bool { return isQuantised(n.Input(0)) }},
	"RESHAPE":     {inPlace: true, quantised: true, constants: []int{1}},
	"EXPAND_DIMS": {quantised: true, constants: []int{1}},

	"CONV_2D":           weighted,
	"DEPTHWISE_CONV_2D": {quantised: true, constants: []int{1, 2}, also: isNotHybrid},
	"TRANSPOSE_CONV":    {quantised: true, constants: []int{1, 2, 3}},
	"FULLY_CONNECTED":   {quantised: true, also: hasUsableWeights},
	"BATCH_MATMUL":      {quantised: true},
	"AVERAGE_POOL_2D":   {},
	"MAX_POOL_2D":       {quantised: true},
	"CONCATENATION":     {quantised: true},

	"MEAN": moving, "SUM": moving, "REDUCE_MAX": moving, "REDUCE_MIN": moving,
	"PAD": moving, "SLICE": moving, "SPLIT": moving, "TRANSPOSE": moving,
	"DEPTH_TO_SPACE": moving, "SPACE_TO_DEPTH": moving, "RESIZE_BILINEAR": moving,

	"STRIDED_SLICE": {quantised: true, constants: []int{1, 2, 3}, also: isPlainSlice},

	// MediaPipe's own operators, which LiteRT runs only through the delegate.
	"Convolution2DTransposeBias": {constants: []int{1, 2}},
	"MaxPoolingWithArgmax2D":     {},
	"MaxUnpooling2D":             {},

	"odml.scaled_dot_product_attention": {},
}

// maxDelegatedRank is the most dimensions that a tensor has in XNNPACK.
const maxDelegatedRank = 6

func isFloat(v *graph.Value) bool { return typeOf(v) == graph.Float32 || typeOf(v) == graph.Float16 }

func isQuantised(v *graph.Value) bool {
	return (typeOf(v) == graph.Int8 || typeOf(v) == graph.Uint8) && v.Scales > 0
}

func isNotHybrid(n *graph.Node) bool { return !isHybrid(n, 1) }

func keepsSignedness(n *graph.Node) bool {
	return isFloat(n.Input(0)) || typeOf(n.Input(0)) == typeOf(output(n))
}

// hasUsableWeights reports whether a dense layer's weights are floats, which may change, or else constant.
func hasUsableWeights(n *graph.Node) bool { return isFloat(n.Input(1)) || isStored(n.Input(1)) }

// isPlainSlice reports whether a strided slice keeps its rank and skips no element.
func isPlainSlice(n *graph.Node) bool {
	for _, mask := range []string{"ellipsis_mask", "new_axis_mask", "shrink_axis_mask"} {
		if graph.Attr(n, mask, int64(0)) != 0 {
			return false
		}
	}
	strides, known := storedInts(n.Input(3))
	return known && allOnes(strides)
}

// storedInts returns the contents of a short list of integers that the file stores.
func storedInts(v *graph.Value) ([]int64, bool) {
	const longest = 2 * graph.MaxRank * 8
	if !isStored(v) || v.Weight.Bytes > longest || !v.Type.Numeric() {
		return nil, false
	}
	x, err := v.Load()
	if err != nil {
		return nil, false
	}
	numbers := make([]int64, x.Len())
	for i := range numbers {
		numbers[i] = x.Int(i)
	}
	return numbers, true
}

// isUnpacked reports whether v is a stored weight that was densified or widened,
// which the delegate does once, while loading.
func isUnpacked(v *graph.Value) bool {
	if v == nil || v.Producer == nil {
		return false
	}
	source := v.Producer.Input(0)
	switch v.Producer.Type {
	case "DENSIFY":
		return isStored(source)
	case "DEQUANTIZE":
		constant := isStored(source) || source != nil && source.Producer != nil && source.Producer.Type == "DENSIFY"
		return constant && v.Type == graph.Float32 && (source.Type == graph.Float16 || source.Type == graph.Int8)
	}
	return false
}

// takes reports whether the delegate takes a node that does more than unpack a weight.
func takes(n *graph.Node) bool {
	switch n.Type {
	case "READ_VARIABLE":
		return isFloat(output(n)) || isQuantised(output(n))
	case "ASSIGN_VARIABLE":
		return isFloat(n.Input(1)) || isQuantised(n.Input(1))
	}
	d, listed := delegates[n.Type]
	if !listed {
		return false
	}
	for _, v := range []*graph.Value{n.Input(0), output(n)} {
		if !isFloat(v) && !(d.quantised && isQuantised(v)) || len(v.Shape) > maxDelegatedRank {
			return false
		}
	}
	for _, i := range d.constants {
		if v := n.Input(i); v != nil && !isStored(v) && !isUnpacked(v) {
			return false
		}
	}
	return d.also == nil || d.also(n)
}

// takenNodes returns the nodes of g that the delegate takes. One that
// unpacks a weight or makes a variable's handle stays behind if any of its readers does.
func takenNodes(g *graph.Graph) map[*graph.Node]bool {
	taken := map[*graph.Node]bool{}
	leftBehind := map[*graph.Value]bool{}
	for _, n := range slices.Backward(g.Nodes) {
		if isUnpacked(output(n)) || n.Type == "VAR_HANDLE" {
			taken[n] = !leftBehind[output(n)]
		} else {
			taken[n] = takes(n)
		}
		for _, v := range n.Inputs {
			leftBehind[v] = leftBehind[v] || !taken[n]
		}
	}
	return taken
}

// A task is one entry of the interpreter's execution plan: a builtin kernel, or a partition that the delegate runs.
type task struct {
	nodes     []*graph.Node
	partition bool
}

// partition orders a graph as the interpreter does. It runs every node that it can of the first node's kind, taken or
// not, then every node that it can of the other kind, and so on. Nodes with side effects keep their order.
func partition(g *graph.Graph, taken map[*graph.Node]bool) []task {
	var rounds [][]*graph.Node
	roundOf := map[*graph.Node]int{}
	lastEffect := 0
	for _, n := range g.Nodes {
		round := 0
		for _, v := range n.Inputs {
			if v != nil && v.Producer != nil {
				round = max(round, roundOf[v.Producer])
			}
		}
		if hasSideEffect(n) {
			round = max(round, lastEffect)
		}
		if likeFirst := taken[n] == taken[g.Nodes[0]]; likeFirst != (round%2 == 0) {
			round++
		}
		if hasSideEffect(n) {
			lastEffect = round
		}
		if round == len(rounds) {
			rounds = append(rounds, nil)
		}
		roundOf[n] = round
		rounds[round] = append(rounds[round], n)
	}
	var tasks []task
	for _, nodes := range rounds {
		if taken[nodes[0]] {
			tasks = append(tasks, task{nodes: nodes, partition: true})
			continue
		}
		for i := range nodes {
			tasks = append(tasks, task{nodes: nodes[i : i+1]})
		}
	}
	return tasks
}

func hasSideEffect(n *graph.Node) bool {
	isHandle := func(v *graph.Value) bool { return typeOf(v) == graph.Resource }
	return len(n.Bodies) > 0 || slices.ContainsFunc(n.Inputs, isHandle) || slices.ContainsFunc(n.Outputs, isHandle)
}
