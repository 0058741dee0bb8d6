package litert

import (
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A kernel is what one of LiteRT's builtin kernels does with memory. The zero value
// writes its results to the arena and needs nothing else. Inputs are numbered as package tflite orders them.
type kernel struct {
	view       bool  // the result shares the bytes of input 0
	overwrites []int // the inputs that the result may overwrite, in order of choice

	persists func(tflite.Node) bool // the result goes to the persistent arena
	folds    bool                   // on constants, the result is computed while preparing and kept on the heap
	sizedBy  []int                  // unless these inputs are known while preparing, the result is kept on the heap
	dynamic  bool                   // the result is always kept on the heap, as its size depends on data

	temporaries func(*temporaries)
}

func always(tflite.Node) bool { return true }

func onStoredInput(n tflite.Node) bool { return n.In(0).Stored() }

var (
	arithmetic = kernel{overwrites: []int{0, 1}}
	sizedBy1   = kernel{sizedBy: []int{1}}
	sizedBy12  = kernel{sizedBy: []int{1, 2}}
	reducing   = kernel{sizedBy: []int{1}, temporaries: reduce}
	averaging  = kernel{sizedBy: []int{1}, temporaries: accumulate}
	bounded    = kernel{temporaries: (*temporaries).guess}
	unbounded  = kernel{temporaries: (*temporaries).giveUp}
)

// kernels holds the operators that differ from the zero kernel.
var kernels = map[tflite.Op]kernel{
	tflite.Reshape:    {view: true, folds: true},
	tflite.Squeeze:    {view: true},
	tflite.Bitcast:    {view: true},
	tflite.ExpandDims: {view: true, sizedBy: []int{1}},

	tflite.Add:                arithmetic,
	tflite.Sub:                arithmetic,
	tflite.Div:                arithmetic,
	tflite.Mul:                {overwrites: []int{0, 1}, folds: true},
	tflite.Softmax:            {overwrites: []int{0}, temporaries: divideRows},
	tflite.DynamicUpdateSlice: {overwrites: []int{0}},

	tflite.Dequantize: {persists: onStoredInput, temporaries: dequantize},
	tflite.Densify:    {persists: always},
	tflite.VarHandle:  {persists: always},

	tflite.Concatenation: {folds: true},
	tflite.Gather:        {folds: true},
	tflite.BroadcastArgs: {folds: true},
	tflite.Tile:          {folds: true, sizedBy: []int{1}},
	tflite.Range:         {folds: true, sizedBy: []int{0, 1, 2}},
	tflite.StridedSlice:  {folds: true, sizedBy: []int{1, 2, 3}},

	tflite.ArgMax:                sizedBy1,
	tflite.ArgMin:                sizedBy1,
	tflite.BroadcastTo:           sizedBy1,
	tflite.Fill:                  sizedBy1,
	tflite.MirrorPad:             sizedBy1,
	tflite.OneHot:                sizedBy1,
	tflite.Pad:                   sizedBy1,
	tflite.PadV2:                 sizedBy1,
	tflite.BatchToSpaceND:        sizedBy12,
	tflite.SpaceToBatchND:        sizedBy12,
	tflite.Split:                 sizedBy12,
	tflite.SplitV:                sizedBy12,
	tflite.Dilate:                sizedBy1,
	tflite.RandomUniform:         {sizedBy: []int{0}},
	tflite.RandomStandardNormal:  {sizedBy: []int{0}},
	tflite.ScatterND:             {sizedBy: []int{0}},
	tflite.SparseToDense:         {sizedBy: []int{0}, temporaries: perElement(1, mapEntryBytes)},
	tflite.SegmentSum:            {sizedBy: []int{0, 1}},
	tflite.UnsortedSegmentSum:    sizedBy12,
	tflite.UnsortedSegmentProd:   sizedBy12,
	tflite.UnsortedSegmentMax:    sizedBy12,
	tflite.UnsortedSegmentMin:    sizedBy12,
	tflite.NonMaxSuppressionV4:   {sizedBy: []int{2}, temporaries: perElement(1, queueEntryBytes)},
	tflite.NonMaxSuppressionV5:   {sizedBy: []int{2}, temporaries: perElement(1, queueEntryBytes)},
	tflite.ResizeBilinear:        {sizedBy: []int{3}},
	tflite.ResizeNearestNeighbor: {sizedBy: []int{3}},
	tflite.Where:                 {sizedBy: []int{0}},
	tflite.Unique:                {dynamic: true, temporaries: perElement(0, mapEntryBytes)},

	tflite.Multinomial:   {sizedBy: []int{0, 1}, temporaries: sample},
	tflite.TopKV2:        {sizedBy: []int{1}, temporaries: selectBest},
	tflite.Transpose:     {sizedBy: []int{1}, temporaries: unpackOperands},
	tflite.Quantize:      {temporaries: unpackOperands},
	tflite.Cast:          {temporaries: cast},
	tflite.AveragePool2D: {temporaries: divideRows},
	tflite.L2Pool2D:      {temporaries: divideRows},

	tflite.Conv2D:                     {temporaries: convolve},
	tflite.Conv3D:                     {temporaries: convolve3D},
	tflite.Conv3DTranspose:            {temporaries: convolveTransposed3D, sizedBy: []int{3}},
	tflite.RFFT2D:                     {temporaries: transform, sizedBy: []int{1}},
	tflite.DepthwiseConv2D:            {temporaries: convolveDepthwise},
	tflite.TransposeConv:              {temporaries: convolveTransposed, sizedBy: []int{3}},
	tflite.FullyConnected:             {temporaries: fullyConnect},
	tflite.BatchMatMul:                {temporaries: multiplyMatrices},
	tflite.AddN:                       {temporaries: addMany},
	tflite.SVDF:                       {temporaries: svdf},
	tflite.UnidirectionalSequenceLSTM: {temporaries: sequenceLSTM},
	tflite.DetectionPostProcess:       {temporaries: decodeBoxes},
	tflite.RNN:                        {temporaries: simpleRNN},
	tflite.UnidirectionalSequenceRNN:  {temporaries: simpleRNN},

	tflite.Mean:       averaging,
	tflite.Sum:        averaging,
	tflite.ReduceProd: {sizedBy: []int{1}, temporaries: accumulate, folds: true},
	tflite.ReduceMax:  reducing,
	tflite.ReduceMin:  reducing,
	tflite.ReduceAny:  reducing,
	tflite.ReduceAll:  reducing,

	tflite.AssignVariable:  {temporaries: assign},
	tflite.HashtableImport: {temporaries: importTable},

	tflite.LSTM:                      bounded,
	tflite.BidirectionalSequenceLSTM: bounded,
	tflite.BidirectionalSequenceRNN:  bounded,
	"AudioSpectrogram":               bounded,
	"Mfcc":                           bounded,
	"NumericVerify":                  bounded,
	"aeq.hadamard_rotation":          bounded,

	tflite.EmbeddingLookupSparse: unbounded, // data gives the size of its result
	tflite.SkipGram:              unbounded, // likewise
	"STABLEHLO_REDUCE_WINDOW":    unbounded, // it copies its input with any padding and dilation
	"STABLEHLO_CASE":             unbounded, // its branches are not read
}

// kernelOf returns an operator's kernel. Nothing is known of one that the user registers, or that is newer than this table.
func kernelOf(n tflite.Node) kernel {
	k, listed := kernels[n.Operator()]
	if !listed && (n.IsCustom() || n.Operator().Code() < 0) {
		return unbounded
	}
	return k
}
