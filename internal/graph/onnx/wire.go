package onnx

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/memstat/memstat/internal/graph"
)

// The field numbers of onnx.proto, by message.
const (
	modelIRVersion = 1
	modelGraph     = 7
	modelOpset     = 8
	modelFunction  = 25

	opsetDomain  = 1
	opsetVersion = 2

	graphNode                               = 1
	graphName                               = 2
	graphInitializer                        = 5
	graphSparseInitializer                  = 15
	graphInput, graphOutput, graphValueInfo = 11, 12, 13

	nodeInput     = 1
	nodeOutput    = 2
	nodeName      = 3
	nodeOpType    = 4
	nodeAttribute = 5
	nodeDomain    = 7
	nodeOverload  = 8

	attrName, attrFloat, attrInt, attrString, attrTensor, attrGraph = 1, 2, 3, 4, 5, 6
	attrFloats                                                      = 7
	attrInts                                                        = 8
	attrStrings                                                     = 9
	attrGraphs                                                      = 11
	attrType                                                        = 20
	attrRef                                                         = 21
	attrSparse                                                      = 22

	functionName                                                         = 1
	functionInput                                                        = 4
	functionOutput                                                       = 5
	functionNode                                                         = 7
	functionOpset                                                        = 9
	functionDomain, functionDefault, functionValueInfo, functionOverload = 10, 11, 12, 13

	tensorDims, tensorType, tensorFloats, tensorInt32s, tensorStrings, tensorInt64s = 1, 2, 4, 5, 6, 7
	tensorName                                                                      = 8
	tensorRaw                                                                       = 9
	tensorDoubles                                                                   = 10
	tensorUint64s                                                                   = 11
	tensorExternal                                                                  = 13
	tensorWhere                                                                     = 14

	sparseValues  = 1
	sparseIndices = 2
	sparseDims    = 3

	entryKey   = 1
	entryValue = 2

	infoName, infoType                   = 1, 2
	typeTensor, typeSparse, typeOptional = 1, 8, 9
	typeSequence, typeMap, mapValue      = 4, 5, 2
	typeElement                          = 1
	typeShape                            = 2
	typeDenotation                       = 6
	shapeDim, dimValue, dimParam         = 1, 1, 2
)

var errTruncated = errors.New("the ONNX file is truncated; download or export it again")

// field is one field of a message. Its data is part of the file, not a copy.
type field struct {
	num    protowire.Number
	wire   protowire.Type
	scalar uint64
	data   []byte
}

// decoder walks messages. It keeps the first error, after which every message is empty.
type decoder struct {
	err     error
	visited int // fields
}

func (d *decoder) failf(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

// damaged records one of protowire's error codes.
func (d *decoder) damaged(code int) {
	if err := protowire.ParseError(code); err == io.ErrUnexpectedEOF {
		d.failf("%w", errTruncated)
	} else {
		d.failf("the ONNX file is damaged (%w); download or export it again", err)
	}
}

// fields visits the fields of a message. It steps over their data without reading it.
func (d *decoder) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 && d.err == nil {
			f, n := firstField(message)
			if n < 0 {
				d.damaged(n)
				return
			}
			d.visited++
			message = message[n:]
			if !yield(f) {
				return
			}
		}
	}
}

// encodedFields is fields for a writer, which also gets each field as it is encoded.
func (d *decoder) encodedFields(message []byte) iter.Seq2[field, []byte] {
	return func(yield func(field, []byte) bool) {
		for len(message) > 0 && d.err == nil {
			f, n := firstField(message)
			if n < 0 {
				d.damaged(n)
				return
			}
			if !yield(f, message[:n]) {
				return
			}
			message = message[n:]
		}
	}
}

// firstField returns a field and its length, or a negative error code.
func firstField(b []byte) (f field, n int) {
	var tag int
	f.num, f.wire, tag = protowire.ConsumeTag(b)
	if tag < 0 {
		return f, tag
	}
	switch b = b[tag:]; f.wire {
	case protowire.BytesType:
		f.data, n = protowire.ConsumeBytes(b)
	case protowire.VarintType:
		f.scalar, n = protowire.ConsumeVarint(b)
	default:
		n = protowire.ConsumeFieldValue(f.num, f.wire, b)
		if n > 0 {
			f.data = b[:n] // so one real number looks like a packed list of them
		}
	}
	if n < 0 {
		return f, n
	}
	return f, tag + n
}

// get returns a field that does not repeat. It is the zero field if the message lacks it.
func (d *decoder) get(message []byte, num protowire.Number) (found field) {
	for f := range d.fields(message) {
		if f.num == num {
			found = f
		}
	}
	return found
}

// text returns a string field that does not repeat.
func (d *decoder) text(message []byte, num protowire.Number) string {
	return string(d.get(message, num).data)
}

// merged returns a message field that does not repeat, or nil if it is absent.
// If it is written several times, protobuf merges the parts, which is to join their bytes.
func (d *decoder) merged(message []byte, num protowire.Number) []byte {
	switch parts := d.all(message, num); len(parts) {
	case 0:
		return nil
	case 1:
		return parts[0]
	default:
		joined := bytes.Join(parts, nil)
		d.visited += len(joined) // so that nested copies meet the limit on work
		return joined
	}
}

// all returns the messages of a repeated field.
func (d *decoder) all(message []byte, num protowire.Number) (list [][]byte) {
	for f := range d.fields(message) {
		if f.num != num {
			continue
		}
		list = append(list, f.data)
		if len(list) > 4*graph.MaxNodes {
			d.failf("a graph lists more than %d nodes or tensors, which is the limit", 4*graph.MaxNodes)
		}
	}
	return list
}

// appendInts adds the integers of a repeated field, packed or not.
func (d *decoder) appendInts(ints []int64, f field) []int64 {
	if f.wire == protowire.VarintType {
		return append(ints, int64(f.scalar))
	}
	for b := f.data; len(b) > 0; {
		v, n := protowire.ConsumeVarint(b)
		if n < 0 {
			d.damaged(n)
			break
		}
		ints = append(ints, int64(v))
		b = b[n:]
	}
	return ints
}

// appendFloats adds the 32-bit numbers of a field.
func appendFloats(floats []float64, f field) []float64 {
	for b := f.data; len(b) >= 4; b = b[4:] {
		floats = append(floats, float64(math.Float32frombits(binary.LittleEndian.Uint32(b))))
	}
	return floats
}
