package litert

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// A kernel is what one of LiteRT's builtin kernels does with memory. The zero value
// writes its results to the arena and needs nothing else. Inputs are numbered as package tflite orders them.
type kernel struct {
	view       bool  // the result shares the bytes of input 0
	overwrites []int // the inputs that the result may overwrite, in order of choice

	persists func(*graph.Node) bool // the result goes to the persistent arena
	folds    bool                   // on constants, the result is computed while preparing and kept on the heap
	sizedBy  []int                  // unless these inputs are known while preparing, the result is kept on the heap
	dynamic  bool                   // the result is always kept on the heap, as its size depends on data

	temporaries func(*temporaries)
}

func always(*graph.Node) bool { return true }

func onStoredInput(n *graph.Node) bool { return isStored(n.Input(0)) }

var (
	arithmetic = kernel{overwrites: []int{0, 1}}
	sizedBy1   = kernel{sizedBy: []int{1}}
	sizedBy12  = kernel{sizedBy: []int{1, 2}}
	reducing   = kernel{sizedBy: []int{1}, temporaries: reduce}
	averaging  = kernel{sizedBy: []int{1}, temporaries: accumulate}
	unmodelled = kernel{temporaries: (*temporaries).unmodelled}
)

// kernels holds the operators that differ from the zero kernel, by the file's name for them.
var kernels = map[string]kernel{
	"RESHAPE":     {view: true, folds: true},
	"SQUEEZE":     {view: true},
	"BITCAST":     {view: true},
	"EXPAND_DIMS": {view: true, sizedBy: []int{1}},

	"ADD":                  arithmetic,
	"SUB":                  arithmetic,
	"DIV":                  arithmetic,
	"MUL":                  {overwrites: []int{0, 1}, folds: true},
	"SOFTMAX":              {overwrites: []int{0}},
	"DYNAMIC_UPDATE_SLICE": {overwrites: []int{0}},

	"DEQUANTIZE": {persists: onStoredInput},
	"DENSIFY":    {persists: always},
	"VAR_HANDLE": {persists: always},

	"CONCATENATION":  {folds: true},
	"GATHER":         {folds: true},
	"BROADCAST_ARGS": {folds: true},
	"TILE":           {folds: true, sizedBy: []int{1}},
	"RANGE":          {folds: true, sizedBy: []int{0, 1, 2}},
	"STRIDED_SLICE":  {folds: true, sizedBy: []int{1, 2, 3}},

	"ARG_MAX":                 sizedBy1,
	"ARG_MIN":                 sizedBy1,
	"BROADCAST_TO":            sizedBy1,
	"FILL":                    sizedBy1,
	"MIRROR_PAD":              sizedBy1,
	"MULTINOMIAL":             sizedBy1,
	"ONE_HOT":                 sizedBy1,
	"PAD":                     sizedBy1,
	"PADV2":                   sizedBy1,
	"TOPK_V2":                 sizedBy1,
	"TRANSPOSE":               sizedBy1,
	"BATCH_TO_SPACE_ND":       sizedBy12,
	"SPACE_TO_BATCH_ND":       sizedBy12,
	"SLICE":                   sizedBy12,
	"SPLIT":                   sizedBy12,
	"SPLIT_V":                 sizedBy12,
	"DILATE":                  sizedBy1,
	"RANDOM_UNIFORM":          {sizedBy: []int{0}},
	"RANDOM_STANDARD_NORMAL":  {sizedBy: []int{0}},
	"SCATTER_ND":              {sizedBy: []int{0}},
	"SPARSE_TO_DENSE":         {sizedBy: []int{0}},
	"SEGMENT_SUM":             {sizedBy: []int{0, 1}},
	"UNSORTED_SEGMENT_SUM":    sizedBy12,
	"UNSORTED_SEGMENT_PROD":   sizedBy12,
	"UNSORTED_SEGMENT_MAX":    sizedBy12,
	"UNSORTED_SEGMENT_MIN":    sizedBy12,
	"NON_MAX_SUPPRESSION_V4":  {sizedBy: []int{2}},
	"NON_MAX_SUPPRESSION_V5":  {sizedBy: []int{2}},
	"RESIZE_BILINEAR":         {sizedBy: []int{3}},
	"RESIZE_NEAREST_NEIGHBOR": {sizedBy: []int{3}},
	"WHERE":                   {sizedBy: []int{0}},
	"UNIQUE":                  {dynamic: true},

	"CONV_2D":                      {temporaries: convolve},
	"CONV_3D":                      {temporaries: unfoldPatches},
	"DEPTHWISE_CONV_2D":            {temporaries: convolveDepthwise},
	"TRANSPOSE_CONV":               {temporaries: convolveTransposed, sizedBy: []int{3}},
	"FULLY_CONNECTED":              {temporaries: fullyConnect},
	"BATCH_MATMUL":                 {temporaries: multiplyMatrices},
	"ADD_N":                        {temporaries: addMany},
	"SVDF":                         {temporaries: svdf},
	"UNIDIRECTIONAL_SEQUENCE_LSTM": {temporaries: sequenceLSTM},
	"TFLite_Detection_PostProcess": {temporaries: decodeBoxes},
	"RNN":                          {temporaries: unmodelledIfHybrid},
	"UNIDIRECTIONAL_SEQUENCE_RNN":  {temporaries: unmodelledIfHybrid},
	"BIDIRECTIONAL_SEQUENCE_RNN":   {temporaries: unmodelledIfHybrid},

	"MEAN":        averaging,
	"SUM":         averaging,
	"REDUCE_PROD": {sizedBy: []int{1}, temporaries: accumulate, folds: true},
	"REDUCE_MAX":  reducing,
	"REDUCE_MIN":  reducing,
	"REDUCE_ANY":  reducing,
	"REDUCE_ALL":  reducing,

	"LSTM":                        unmodelled,
	"BIDIRECTIONAL_SEQUENCE_LSTM": unmodelled,
	"CONV_3D_TRANSPOSE":           unmodelled,
	"RFFT2D":                      unmodelled,
	"STABLEHLO_REDUCE_WINDOW":     unmodelled,
	"NumericVerify":               unmodelled,
}

// temporaries gathers the tensors that one kernel asks for besides its results.
type temporaries struct {
	node    *graph.Node
	threads int64
	places  []place // by value ID

	requests []request
	guessed  bool // the kernel asks for more than requests has
}

// A request is one temporary tensor.
type request struct {
	what  string
	place place
	size  dim.Expr
}

// wordBytes is the size of an int32 or a float32, which most temporaries hold.
const wordBytes = 4

func (t *temporaries) add(what string, where place, size dim.Expr) {
	t.requests = append(t.requests, request{what, where, size})
}

func (t *temporaries) addWords(what string, where place, count dim.Expr) {
	t.add(what, where, count.Times(wordBytes))
}

func (t *temporaries) unmodelled() { t.guessed = true }

// isHybrid reports whether the kernel quantises its float input on the fly, to suit its quantised weights.
func isHybrid(n *graph.Node, weights int) bool {
	w := typeOf(n.Input(weights))
	return typeOf(n.Input(0)) == graph.Float32 && w != graph.Undefined && w.Bits() <= 8
}

func unmodelledIfHybrid(t *temporaries) { t.guessed = isHybrid(t.node, 1) }

// rows returns how many vectors a tensor has along its last axis.
func rows(v *graph.Value) dim.Expr {
	shape := shapeOf(v)
	return shape[:max(len(shape)-1, 0)].Elements()
}

func convolve(t *temporaries) {
	n := t.node
	x, filter, y := n.Input(0), n.Input(1), output(n)
	// With several threads, Eigen convolves floats from a transposed copy of a filter that does not change.
	undilated := allOnes(graph.Attr[[]int64](n, "dilations", nil))
	steadyFilter := filter != nil && t.places[filter.ID] != inArena && t.places[filter.ID] != onHeap
	if t.threads > 1 && typeOf(x) == graph.Float32 && !isHybrid(n, 1) && undilated && steadyFilter {
		t.add("transposed filter", persistent, bytesOf(filter))
		return
	}
	unfoldPatches(t)
	if !isHybrid(n, 1) {
		return
	}
	t.add("quantised input", inArena, elements(x))
	t.addWords("scales", inArena, rows(x))
	t.addWords("accumulators", inArena, elements(y))
	if filter.Scales > 1 {
		t.addWords("offsets", inArena, rows(x))
		t.addWords("row sums", persistent, axis(filter, 0))
	}
}

// unfoldPatches asks for the im2col matrix, which has a row of all that the filter covers for each output pixel.
func unfoldPatches(t *temporaries) {
	n := t.node
	x, filter, y := n.Input(0), n.Input(1), output(n)
	if isPointwise(n) && allOnes(graph.Attr[[]int64](n, "dilations", nil)) {
		return
	}
	patches := rows(y).Mul(window(n)).Mul(axis(filter, -1))
	if n.Type == "CONV_3D" {
		patches = rows(y).Mul(rows(filter))
	}
	if isHybrid(n, 1) {
		t.add("im2col", inArena, patches)
	} else {
		t.add("im2col", inArena, packedBytes(typeOf(x), patches))
	}
}

func convolveDepthwise(t *temporaries) {
	if x := t.node.Input(0); isHybrid(t.node, 1) {
		t.add("quantised input", inArena, elements(x))
		t.addWords("scales", inArena, axis(x, 0))
		t.addWords("offsets", inArena, axis(x, 0))
	}
}

func convolveTransposed(t *temporaries) {
	n := t.node
	x, filter := n.Input(0), n.Input(1)
	t.addWords("col2im", onHeap, axis(x, 1).Mul(axis(x, 2)).Mul(rows(filter)))
	t.add("transposed filter", onHeap, bytesOf(filter))
	if typeOf(x) != graph.Float32 {
		t.addWords("accumulators", onHeap, elements(output(n)))
	}
	if isHybrid(n, 1) {
		t.add("quantised input", inArena, elements(x))
		t.addWords("scales", inArena, rows(x))
		t.addWords("offsets", inArena, rows(x))
	}
}

func fullyConnect(t *temporaries) {
	n := t.node
	if !isHybrid(n, 1) {
		return
	}
	x, weights, y := n.Input(0), n.Input(1), output(n)
	t.add("quantised input", inArena, elements(x))
	t.addWords("scales", inArena, rows(y))
	t.addWords("accumulators", inArena, elements(y))
	t.addWords("offsets", inArena, rows(y))
	t.addWords("row sums", persistent, axis(weights, 0))
	// Narrower weights are padded to the tiles of their kernel, and sparse ones get a ledger.
	t.guessed = weights.Type.Bits() < 8 || isSparse(weights)
}

func multiplyMatrices(t *temporaries) {
	n := t.node
	a, b, y := n.Input(0), n.Input(1), output(n)
	t.add("transposed left operand", inArena, bytesOf(a))
	if isStored(b) {
		t.add("transposed right operand", persistent, bytesOf(b))
	} else {
		t.add("transposed right operand", inArena, bytesOf(b))
	}
	if !isHybrid(n, 1) {
		return
	}
	height, width := axis(y, -2), axis(y, -1)
	t.add("quantised input", inArena, elements(a))
	t.addWords("scales", inArena, matrices(a).Mul(height))
	t.addWords("accumulators", inArena, height.Mul(width))
	t.addWords("offsets", inArena, matrices(a).Mul(height))
	t.addWords("row sums", persistent, matrices(b).Mul(width))
}

// matrices returns how many matrices a tensor has along its last two axes.
func matrices(v *graph.Value) dim.Expr {
	shape := shapeOf(v)
	return shape[:max(len(shape)-2, 0)].Elements()
}

func addMany(t *temporaries) {
	threads := min(max(int64(len(t.node.Inputs))/2, 1), t.threads)
	t.add("partial sums", inArena, bytesOf(t.node.Input(0)).Times(threads))
}

func reduce(t *temporaries) {
	x, axes := t.node.Input(0), t.node.Input(1)
	rank := dim.Of(int64(len(shapeOf(x))))
	t.addWords("index", inArena, rank)
	t.addWords("axes", inArena, elements(axes))
	if x != nil && t.places[x.ID].knownEarly() {
		t.addWords("sizes", inArena, rank)
	}
}

// accumulate is reduce for the operators that keep a sum or product for each result.
func accumulate(t *temporaries) {
	reduce(t)
	count := elements(output(t.node))
	if x := typeOf(t.node.Input(0)); x == graph.Int32 || x == graph.Int64 {
		t.add("accumulators", inArena, graph.Int64.Bytes(count))
	} else {
		t.addWords("accumulators", inArena, count)
	}
}

func svdf(t *temporaries) {
	n := t.node
	x, filters, timeWeights := n.Input(0), axis(n.Input(1), 0), n.Input(2)
	t.addWords("activations", inArena, axis(x, 0).Mul(filters))
	if typeOf(x) == graph.Int8 {
		t.addWords("accumulators", inArena, elements(output(n)))
	}
	if isHybrid(n, 1) {
		t.add("quantised input", inArena, elements(x))
		t.addWords("scales", inArena, axis(x, 0))
		t.addWords("float weights", persistent, elements(timeWeights))
		t.addWords("offsets", inArena, axis(x, 0))
		t.addWords("row sums", persistent, filters)
	}
}

// The inputs of an LSTM that size its temporaries.
const (
	lstmInputGateWeights  = 1 // absent if the input and forget gates are coupled
	lstmOutputGateWeights = 4
	lstmProjection        = 16
	lstmOutputState       = 18
	lstmCellState         = 19
)

func sequenceLSTM(t *temporaries) {
	n := t.node
	x := n.Input(0)
	batch, cells := axis(x, 0), axis(n.Input(lstmOutputGateWeights), 0)
	if graph.Attr(n, "time_major", int64(0)) != 0 {
		batch = axis(x, 1)
	}
	if typeOf(x) == graph.Int8 {
		for _, width := range []int64{2, 2, 2, 2, 1, 4} {
			t.add("gate", inArena, batch.Mul(cells).Times(width))
		}
		return
	}
	gates := int64(4)
	if n.Input(lstmInputGateWeights) == nil {
		gates = 3
	}
	const padding = 16
	t.addWords("gates", inArena, batch.Mul(cells.Times(gates+1).Plus(padding)))
	if !isHybrid(n, lstmOutputGateWeights) {
		return
	}
	t.add("quantised input", inArena, elements(x))
	t.add("quantised output state", inArena, elements(n.Input(lstmOutputState)))
	t.add("quantised cell state", inArena, elements(n.Input(lstmCellState)))
	for _, what := range []string{"input scales", "state scales", "product scales", "input offsets", "state offsets"} {
		t.addWords(what, inArena, batch)
	}
	t.addWords("cell weights", inArena, cells)
	t.addWords("accumulators", inArena, batch.Mul(cells))
	sums := dim.Of(2 * gates)
	if n.Input(lstmProjection) != nil {
		sums = sums.Add(axis(output(n), -1).CeilDiv(dim.Max(cells, dim.One)))
	}
	t.addWords("row sums", persistent, sums.Mul(cells))
}

func decodeBoxes(t *temporaries) {
	const corners = 4
	boxes, scores := t.node.Input(0), t.node.Input(1)
	t.addWords("decoded boxes", inArena, axis(boxes, 1).Times(corners))
	t.addWords("scores", inArena, axis(scores, 1).Mul(axis(scores, 2)))
	t.unmodelled() // no recorded test vouches for these
}
