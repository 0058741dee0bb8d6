// Package npy reads and writes single arrays in NumPy's .npy format, versions 1 to 3.
package npy

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

const magic = "\x93NUMPY"

// codes are NumPy's names for the element types, without the byte order.
var codes = map[graph.DType]string{
	graph.Bool: "b1", graph.Float16: "f2", graph.Float32: "f4", graph.Float64: "f8",
	graph.Int8: "i1", graph.Int16: "i2", graph.Int32: "i4", graph.Int64: "i8",
	graph.Uint8: "u1", graph.Uint16: "u2", graph.Uint32: "u4", graph.Uint64: "u8",
}

// The three entries of the header, which is a Python dictionary.
var (
	descrEntry = regexp.MustCompile(`['"]descr['"]\s*:\s*['"]([<>|=]?)([^'"]*)['"]`)
	orderEntry = regexp.MustCompile(`['"]fortran_order['"]\s*:\s*(True|False)`)
	shapeEntry = regexp.MustCompile(`['"]shape['"]\s*:\s*\(([\d\s,L]*)\)`)
)

// Decode returns the array in a file's bytes, which it may share.
func Decode(file []byte) (graph.Tensor, error) {
	header, data, err := cut(file)
	if err != nil {
		return graph.Tensor{}, err
	}
	descr := descrEntry.FindStringSubmatch(header)
	order := orderEntry.FindStringSubmatch(header)
	shape := shapeEntry.FindStringSubmatch(header)
	if descr == nil || order == nil || shape == nil {
		return graph.Tensor{}, errors.New("the header does not describe a plain array; save one with numpy.save")
	}
	x := graph.Tensor{Data: data}
	for t, code := range codes {
		if code == descr[2] {
			x.Type = t
		}
	}
	if x.Type == graph.Undefined {
		return x, fmt.Errorf("the element type %q is not a real number or a boolean; convert the array with astype", descr[2])
	}
	for word := range strings.FieldsFuncSeq(shape[1], func(r rune) bool { return r < '0' || r > '9' }) {
		size, err := strconv.ParseInt(word, 10, 64)
		if err != nil || len(x.Shape) == graph.MaxRank {
			return x, errors.New("the shape in the header is too large")
		}
		x.Shape = append(x.Shape, size)
	}
	if x.Bytes() != int64(len(data)) {
		return x, fmt.Errorf("it has %d bytes of data, but %v%v takes %d; save the array again", len(data), x.Type, x.Shape, x.Bytes())
	}
	if bigEndian, columnMajor := descr[1] == ">", order[1] == "True"; bigEndian || columnMajor {
		x.Data = rearranged(x, bigEndian, columnMajor)
	}
	return x, nil
}

// cut splits a file into the text of its header and its data.
func cut(file []byte) (header string, data []byte, err error) {
	rest, ok := bytes.CutPrefix(file, []byte(magic))
	switch {
	case bytes.HasPrefix(file, []byte("PK")):
		return "", nil, errors.New("it is an archive, such as .npz; save one array with numpy.save")
	case !ok || len(rest) < 6:
		return "", nil, errors.New("it is not a .npy file; save an array with numpy.save")
	case rest[0] < 1 || rest[0] > 3:
		return "", nil, fmt.Errorf("version %d of the .npy format is unknown", rest[0])
	}
	size, text := int64(binary.LittleEndian.Uint16(rest[2:])), rest[4:]
	if rest[0] > 1 {
		size, text = int64(binary.LittleEndian.Uint32(rest[2:])), rest[6:]
	}
	if size > int64(len(text)) {
		return "", nil, errors.New("the file ends inside its header; save the array again")
	}
	return string(text[:size]), text[size:], nil
}

// rearranged returns x's data as little-endian, with the last axis fastest.
func rearranged(x graph.Tensor, bigEndian, columnMajor bool) []byte {
	width, data := int(x.Type.Bits()/8), make([]byte, len(x.Data))
	for from := range len(data) / width {
		to := from
		if columnMajor {
			to = 0
			rest := from
			for _, size := range x.Shape {
				to, rest = to*int(size)+rest%int(size), rest/int(size)
			}
		}
		element := data[to*width : (to+1)*width]
		if copy(element, x.Data[from*width:]); bigEndian {
			slices.Reverse(element)
		}
	}
	return data
}

// Encode writes x as numpy.save does.
func Encode(w io.Writer, x graph.Tensor) error {
	code, ok := codes[x.Type]
	if !ok {
		return fmt.Errorf("the .npy format has no %v", x.Type)
	}
	order, sizes := "<", strings.Trim(strings.ReplaceAll(fmt.Sprint(x.Shape), " ", ", "), "[]")
	if x.Type.Bits() == 8 {
		order = "|"
	}
	if len(x.Shape) == 1 {
		sizes += ","
	}
	text := fmt.Sprintf("{'descr': '%s%s', 'fortran_order': False, 'shape': (%s), }", order, code, sizes)
	text += strings.Repeat(" ", 63-(len(magic)+4+len(text))%64) + "\n" // the data starts at a multiple of 64
	header := binary.LittleEndian.AppendUint16([]byte(magic+"\x01\x00"), uint16(len(text)))
	if _, err := w.Write(append(header, text...)); err != nil {
		return err
	}
	_, err := w.Write(x.Data)
	return err
}
