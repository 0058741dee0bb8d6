package tflite

import "github.com/memstat/memstat/internal/graph"

const (
	identifier = "TFL3"
	planName   = "OfflineMemoryAllocation" // of the metadata that holds offsets
	unplanned  = -1                        // the offset of a tensor that is left to the runtime
)

// planHeader is the words before the offsets: a version, a subgraph that the runtime ignores, and their number.
const planHeader = 3

// The slots of each table, as schema.fbs numbers them.
const (
	modelVersion = iota
	modelOperatorCodes
	modelSubgraphs
	modelDescription
	modelBuffers
	modelMetadataBuffer
	modelMetadata
	modelSignatures
	modelExternalGroups
	modelExternalBuffers
	modelSlots
)

const (
	subgraphTensors = iota
	subgraphInputs
	subgraphOutputs
	subgraphOperators
	subgraphName
	subgraphDebugIndex
	subgraphSlots
)

const (
	tensorShape = iota
	tensorType
	tensorBuffer
	tensorName
	tensorQuantization
	tensorIsVariable
	tensorSparsity
	tensorSignature
	tensorHasRank
	_
	tensorExternalBuffer
)

const (
	operatorCode = iota
	operatorInputs
	operatorOutputs
	_
	operatorOptions
	operatorCustomOptions
	_
	_
	operatorIntermediates
	operatorLargeOffset
	operatorLargeSize
	_
	operatorOptions2
)

const (
	codeNarrow, codeCustom, codeWide     = 0, 1, 3
	bufferData, bufferOffset, bufferSize = 0, 1, 2
	externalID, externalLength           = 0, 3
	metadataName, metadataBuffer         = 0, 1
	signatureInputs, signatureOutputs    = 0, 1
	signatureKey, signatureSubgraph      = 2, 4
	quantScale, quantZeroPoint           = 2, 3
	quantAxis                            = 6
)

var dtypes = []graph.DType{
	graph.Float32, graph.Float16, graph.Int32, graph.Uint8, graph.Int64, graph.String, graph.Bool, graph.Int16,
	graph.Complex64, graph.Int8, graph.Float64, graph.Complex128, graph.Uint64, graph.Resource, graph.Sequence,
	graph.Uint32, graph.Uint16, graph.Int4, graph.BFloat16, graph.Int2, graph.Uint4,
	graph.Float8E4M3FN, graph.Float8E5M2,
}
