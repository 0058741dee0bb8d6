package executorch

import "github.com/memstat/memstat/internal/graph"

// identifier names the one version of the schema that is read. Its digits change when old readers would go wrong.
const identifier = "ET12"

// The slots of each table, as program.fbs numbers them. A union takes two: its kind, and then its table.
const (
	programMethods      = 1
	programInlineData   = 3
	programSegments     = 4
	programConstants    = 5
	programInitialState = 6
	programNamedData    = 7

	namedKey     = 0
	namedSegment = 1

	inlineBytes     = 0
	subsegmentIndex = 0

	segmentOffset = 0
	segmentSize   = 1

	methodName      = 0
	methodValues    = 2
	methodInputs    = 3
	methodOutputs   = 4
	methodChains    = 5
	methodOperators = 6
	methodDelegates = 7
	methodMemories  = 8
	methodDevices   = 9

	deviceMemory = 0
	deviceType   = 1

	unionKind  = 0
	unionTable = 1
	listItems  = 0
	intNumber  = 0

	tensorType       = 0
	tensorSizes      = 2
	tensorData       = 5
	tensorAllocation = 6
	tensorDynamism   = 8
	tensorExtra      = 9

	extraName     = 1
	extraLocation = 2

	allocationMemory = 0
	allocationLow    = 1
	allocationHigh   = 2

	operatorName     = 0
	operatorOverload = 1

	delegateName  = 0
	delegateData  = 1
	delegateSpecs = 2

	dataLocation = 0
	dataIndex    = 1

	chainInstructions = 2
	chainStackTraces  = 3

	callTarget  = 0
	callArgs    = 1
	callScratch = 2

	scratchAllocation = 0
	scratchSize       = 1

	moveFrom = 0
	moveTo   = 1

	jumpCondition   = 0
	jumpDestination = 1

	freeValue = 0
)

// Values of the schema's enums.
const (
	staticShape      = 0
	unboundedShape   = 2
	externalLocation = 1
	inlineLocation   = 0
	cpuDevice        = 0
)

// ValueKind is the schema's union KernelTypes.
type ValueKind int

// The kinds of value.
const (
	NullValue ValueKind = iota + 1
	IntValue
	BoolValue
	DoubleValue
	TensorValue
	StringValue
	IntList
	DoubleList
	BoolList
	TensorList
	OptionalTensorList
)

// InstructionKind is the schema's union InstructionArguments.
type InstructionKind int

// The kinds of instruction.
const (
	KernelCall InstructionKind = iota + 1
	DelegateCall
	MoveCall
	JumpFalseCall
	FreeCall
)

// dtypes holds the schema's ScalarType, and the complex types that the runtime also takes.
// A shape counts the types that are packed into bytes as whole bytes.
var dtypes = map[int64]graph.DType{
	0:  graph.Uint8,
	1:  graph.Int8,
	2:  graph.Int16,
	3:  graph.Int32,
	4:  graph.Int64,
	5:  graph.Float16,
	6:  graph.Float32,
	7:  graph.Float64,
	9:  graph.Complex64,
	10: graph.Complex128,
	11: graph.Bool,
	12: graph.Int8,  // QINT8
	13: graph.Uint8, // QUINT8
	14: graph.Int32, // QINT32
	15: graph.BFloat16,
	16: graph.Uint8,  // QUINT4X2
	17: graph.Uint8,  // QUINT2X4
	22: graph.Uint16, // BITS16
	23: graph.Float8E5M2,
	24: graph.Float8E4M3FN,
	25: graph.Float8E5M2FNUZ,
	26: graph.Float8E4M3FNUZ,
	27: graph.Uint16,
	28: graph.Uint32,
	29: graph.Uint64,
}
