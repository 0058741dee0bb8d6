package tflm

import (
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// Short names for the table.
const (
	tF32, tBool      = graph.Float32, graph.Bool
	tI4, tI8, tU8    = graph.Int4, graph.Int8, graph.Uint8
	tI16, tI32, tI64 = graph.Int16, graph.Int32, graph.Int64
	tU32, tU64       = graph.Uint32, graph.Uint64
)

// all joins checks that go together.
func all(checks ...check) check { return func(o operands) string { return firstFault(o, checks) } }

// The checks that families of kernels share.
var (
	floatUnary  = all(keeps(tF32), sameShape)
	floatBinary = all(combines(tF32), broadcasts)
	logical     = all(combines(tBool), broadcasts)
	pooling     = all(activated, rank(4, 4), exactShape)
	convolving  = all(keeps(tF32, tI8, tI16), weighted, symmetric16, accumulates16, activated)
	blocks      = all(keeps(tF32, tI8), takesAt(1, tI32), takesAt(2, tI32))
	castable    = []graph.DType{tF32, tI8, tI16, tI32, tU32, tBool}
)

func comparison(types ...graph.DType) check {
	return all(takes(types...), oneInputType, gives(tBool), comparesScaled, broadcastsExactly)
}

func reduction(types ...graph.DType) check {
	return all(keeps(types...), takesAt(1, tI32), holdsResult)
}

// maps1D is for a kernel that makes one list of another.
func maps1D(from, to graph.DType) check { return all(takes(from), gives(to), rank(1, 1)) }

// referenceChecks holds the limits of each reference kernel, from its file in tensorflow/lite/micro/kernels.
// Inputs are numbered as [tflite.Node] has them.
var referenceChecks = map[tflite.Op][]check{
	tflite.Conv2D:          {convolving, filterScales(0), biasOf16(tI32, tI64), convolvesImages, convolvedShape},
	tflite.DepthwiseConv2D: {convolving, filterScales(3), biasOf16(tI64), listsNoGap, multipliesDepth, convolvedShape},
	tflite.TransposeConv:   {convolving, unpacked, filterScales(0), biasOf16(tI16, tI64), spreadsImages},
	tflite.FullyConnected:  {convolving, filterScales(0), biasOf16(tI32, tI64), denseScales, denseShapes},
	tflite.BatchMatMul:     {combines(tF32, tI8, tI16), rescales, symmetric16, accumulates16, rank(2, 5), exactShape},
	tflite.AveragePool2D:   {keeps(tF32, tI8, tI16), keepsScale, pooling},
	tflite.MaxPool2D:       {keeps(tF32, tI8, tI16), keepsScale, pooling},
	tflite.L2Pool2D:        {keeps(tF32), pooling},
	tflite.SVDF:            {keeps(tF32, tI8), svdfOperands, svdfShapes, exactShape},

	tflite.UnidirectionalSequenceLSTM: {keeps(tF32, tI8, tI16), plainLSTM, lstmShapes, exactShape},

	tflite.Add:               {combines(tF32, tI8, tI16, tI32), sums, plain32, activatedUnless32, broadcasts},
	tflite.Sub:               {combines(tF32, tI8, tI16, tI32), sums, symmetric16, plain32, activated, broadcasts},
	tflite.Mul:               {combines(tF32, tI8, tI16, tI32), rescales, symmetric16, activated, broadcastsInOrder},
	tflite.Div:               {combines(tF32, tI8, tI32), rescales, quotientScales, plain32, activated, broadcasts},
	tflite.SquaredDifference: {combines(tF32, tI8, tI16, tI32), rescales, symmetric16, broadcasts},
	tflite.Maximum:           {combines(tF32, tI8, tI16, tI32, tI64), broadcasts},
	tflite.Minimum:           {combines(tF32, tI8, tI16, tI32, tI64), broadcasts},
	tflite.FloorDiv:          {floatBinary},
	tflite.FloorMod:          {floatBinary},
	tflite.PRelu:             {keeps(tF32, tI8, tI16), notHybrid, rescales, ifType(tF32, rank(0, 4)), slopesFit, broadcasts},
	tflite.AddN:              {combines(tF32, tI8), sums, inputsAlike, sameCount},
	tflite.LogicalAnd:        {logical},
	tflite.LogicalOr:         {logical},
	tflite.LogicalNot:        {keeps(tBool), sameCount},
	tflite.SelectV2:          {takes(tBool), selects(tF32, tI8, tI16), selectsShape},

	tflite.Equal:        {comparison(tF32, tI8, tI32, tI64, tBool)},
	tflite.NotEqual:     {comparison(tF32, tI8, tI32, tI64, tBool)},
	tflite.Greater:      {comparison(tF32, tI8, tI32, tI64)}, // it takes int16, but sets no scales for it
	tflite.GreaterEqual: {comparison(tF32, tI8, tI32, tI64)},
	tflite.Less:         {comparison(tF32, tI8, tI32, tI64)},
	tflite.LessEqual:    {comparison(tF32, tI8, tI32, tI64)},

	tflite.Ceil:   {floatUnary},
	tflite.Exp:    {floatUnary},
	tflite.Round:  {floatUnary},
	tflite.Cos:    {keeps(tF32), sameCount},
	tflite.Floor:  {floatUnary},
	tflite.Log:    {keeps(tF32), sameCount},
	tflite.Neg:    {floatUnary},
	tflite.Sin:    {keeps(tF32), sameCount},
	tflite.Sqrt:   {keeps(tF32), sameCount},
	tflite.Square: {keeps(tF32), sameCount},
	tflite.Abs:    {keeps(tF32, tI8, tI16), rescalesIfScaled, symmetric16, sameCount},
	tflite.Rsqrt:  {keeps(tF32, tI8, tI16), rescales, symmetric16, sameCount},

	tflite.Relu:            {keeps(tF32, tI8, tI16), rescales, symmetric16, sameShape},
	tflite.Relu6:           {keeps(tF32, tI8, tI16), rescales, keepsScale, sameShape},
	tflite.LeakyRelu:       {keeps(tF32, tI8, tI16), rescales, sameShape},
	tflite.Elu:             {keeps(tF32, tI8), rescales, sameShape},
	tflite.HardSwish:       {keeps(tF32, tI8), rescales, hardSwishScales, sameShape},
	tflite.Logistic:        {keeps(tF32, tI8, tI16), saturates, writesAs(tI8, 1./256, -128), sameCount, ifType(tF32, sameShape)},
	tflite.Tanh:            {keeps(tF32, tI8, tI16), saturates, writesAs(tI8, 1./128, 0), sameShape},
	tflite.Softmax:         {takes(tF32, tI8, tI16), softmaxScales, rank(1, 6), sameShape},
	tflite.LogSoftmax:      {keeps(tF32, tI8), rescales, logSoftmaxScales, sameShape},
	tflite.L2Normalization: {keeps(tF32, tI8), writesAs(tI8, 1./128, 0), notActivated, rank(1, 4), sameShape},
	tflite.CumSum:          {keeps(tF32, tI8), takesAt(1, tI32), sums, exactShape},

	tflite.Quantize:   {convertible, rescales, givesOneScale, sameCount, ifType(tF32, sameShape)},
	tflite.Dequantize: {takes(tI8, tU8, tI16), gives(tF32), rescales, sameShape},
	tflite.Cast:       {takes(castable...), gives(castable...), sameShape},

	tflite.Mean:      {reduction(tF32, tI8, tI16), rescales},
	tflite.Sum:       {reduction(tF32, tI8, tI16), rescales},
	tflite.ReduceMax: {reduction(tF32, tI8), keepsScale},
	tflite.ReduceMin: {reduction(tF32, tI8), keepsScale},
	tflite.ReduceAll: {reduction(tBool)},
	tflite.ArgMax:    {takes(tF32, tI8), takesAt(1, tI32), gives(tI32), exactShape},
	tflite.ArgMin:    {takes(tF32, tI8), takesAt(1, tI32), gives(tI32), exactShape},

	tflite.Reshape:       {keepsType, sameCount},
	tflite.Squeeze:       {keepsType, sameCount, squeezedShape},
	tflite.ExpandDims:    {keeps(tF32, tI8, tI16), stored32(1), exactShape},
	tflite.Transpose:     {keeps(tF32, tI8, tI16), stored32(1), rankAt(1, 1), rank(0, 5), exactShape},
	tflite.Shape:         {gives(tI32), holdsResult},
	tflite.ZerosLike:     {keeps(tF32, tI8, tI32, tI64), sameShape},
	tflite.Fill:          {keeps(tF32, tI8, tI32), storedAt(1), rankAt(0, 0), rankAt(1, 1), exactShape},
	tflite.BroadcastTo:   {keepsType, storedAt(1), rankAt(1, 1), rank(0, 5), exactShape},
	tflite.BroadcastArgs: {combines(tI32, tI64), rank(1, 1), exactShape},
	tflite.ReverseV2:     {keeps(tF32, tI8, tU8, tI16, tI32, tI64, tBool), reversesNeighbours},

	tflite.Concatenation: {combines(tF32, tI8, tI16, tI32, tI64, tBool), notActivated, symmetric16,
		plainConcatenation, rank(1, 6), exactShape},
	tflite.Pack:         {combines(tF32, tI8, tI16, tI32, tI64), exactShape},
	tflite.Unpack:       {keeps(tF32, tI8, tI16, tI32), holdsResult},
	tflite.Split:        {keeps(tF32, tI8, tI16, tI32), storedAt(2), exactShape},
	tflite.SplitV:       {keeps(tF32, tI8, tI16, tI32), storedAt(2), exactShape},
	tflite.Slice:        {keeps(tF32, tI8, tI16, tI32, tBool), sliceLists, rank(0, 5), holdsResult},
	tflite.StridedSlice: {keeps(tF32, tI8, tI16, tI32, tBool), stored32(1, 2, 3), rank(0, 4), plainSlice, exactShape},
	tflite.Pad:          {keeps(tF32, tI8, tI16, tI32), stored32(1), symmetric16, rank(0, 5), exactShape},
	tflite.PadV2:        {keeps(tF32, tI8, tI16, tI32), stored32(1), padValue, rank(0, 5), exactShape},
	tflite.MirrorPad:    {keeps(tF32, tI8), rankAt(1, 2), exactShape},

	tflite.Gather:             {keeps(tF32, tI8), takesAt(1, tI32), exactShape, gathersWithin},
	tflite.GatherND:           {keeps(tF32, tI8), takesAt(1, tI32), exactShape},
	tflite.EmbeddingLookup:    {takes(tF32, tI8), takesAt(1, tI32), embeddingScales, exactShape},
	tflite.DynamicUpdateSlice: {keeps(tF32, tI8, tI16, tI32), updatesWithin, sameCount},

	tflite.ResizeBilinear:        {keeps(tF32, tI8), stored32(3), rankAt(3, 1), rank(4, 4), oneSampling, exactShape},
	tflite.ResizeNearestNeighbor: {keeps(tF32, tI8, tI16), stored32(3), rankAt(3, 1), rank(4, 4), exactShape},
	tflite.DepthToSpace:          {keeps(tF32, tI8), rank(4, 4), exactShape},
	tflite.SpaceToDepth:          {keeps(tF32, tI8), rank(4, 4), exactShape},
	tflite.BatchToSpaceND:        {blocks, rank(3, 4), exactShape},
	tflite.SpaceToBatchND:        {blocks, ifType(tI8, unpadded), rank(3, 4), exactShape},

	tflite.If:    {takes(tBool), copiesOperands},
	tflite.While: {copiesOperands},

	tflite.CircularBuffer:       {keeps(tI8), rank(4, 4), appendsRow},
	tflite.DetectionPostProcess: {combines(tF32), rankAt(0, 3), rankAt(1, 3), rankAt(2, 2), holdsDetections},

	// These are in signal/micro/kernels.
	"SignalRfft":                 {keeps(tF32, tI16, tI32), addsAxes(0)},
	"SignalIrfft":                {keeps(tF32, tI16, tI32), addsAxes(0)},
	"SignalOverlapAdd":           {keeps(tF32, tI16), addsAxes(-1)},
	"SignalDelay":                {keeps(tI16), sameCount},
	"SignalWindow":               {combines(tI16), rankAt(1, 1), addsAxes(0), sameCount},
	"SignalFramer":               {takes(tI16), gives(tI16), addsAxes(1)},
	"SignalStacker":              {maps1D(tI16, tI16)},
	"SignalFftAutoScale":         {maps1D(tI16, tI16)},
	"SignalEnergy":               {maps1D(tI16, tU32)},
	"SignalFilterBank":           {maps1D(tU32, tU64)},
	"SignalFilterBankSquareRoot": {maps1D(tU64, tU32), takesAt(1, tI32), rankAt(1, 0)},
	"SignalFilterBankLog":        {maps1D(tU32, tI16)},
	"SignalPCAN":                 {maps1D(tU32, tU32), takesAt(1, tU32), takesAt(2, tI16)},

	"SignalFilterBankSpectralSubtraction": {maps1D(tU32, tU32)},
}
