package npy

import (
	"bytes"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/memstat/memstat/internal/corpus"
	"github.com/memstat/memstat/internal/graph"
)

func file(descr, fortran, shape, data string) []byte {
	header := "{'descr': " + descr + ", 'fortran_order': " + fortran + ", 'shape': " + shape + "}\n"
	return []byte(magic + "\x01\x00" + string([]byte{byte(len(header)), 0}) + header + data)
}

var good = map[string]struct {
	file []byte
	want graph.Tensor
}{
	"scalar":       {file("'|b1'", "False", "()", "\x01"), graph.Tensor{Type: graph.Bool, Data: []byte{1}}},
	"empty":        {file("'<f4'", "True", "(0, 3)", ""), graph.Tensor{Type: graph.Float32, Shape: []int64{0, 3}}},
	"big-endian":   {file("'>i2'", "False", "(2L,)", "abcd"), graph.Tensor{Type: graph.Int16, Shape: []int64{2}, Data: []byte("badc")}},
	"column-major": {file("'|u1'", "True", "(2, 3)", "adbecf"), graph.Tensor{Type: graph.Uint8, Shape: []int64{2, 3}, Data: []byte("abcdef")}},
	"version 2": {
		[]byte(magic + "\x02\x00\x31\x00\x00\x00" + `{"shape":(1,),"fortran_order":False,"descr":"i1"}a`),
		graph.Tensor{Type: graph.Int8, Shape: []int64{1}, Data: []byte("a")},
	},
}

func TestDecode(t *testing.T) {
	for name, tt := range good {
		got, err := Decode(tt.file)
		if diff := cmp.Diff(tt.want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%s: %v (-want +got):\n%s", name, err, diff)
		}
	}
}

func TestDecodeRefuses(t *testing.T) {
	for want, data := range map[string][]byte{
		"not a .npy file":   nil,
		".npz":              []byte("PK\x03\x04"),
		"inside its header": file("'<f4'", "False", "()", "")[:20],
		"3 bytes of data":   file("'<f4'", "False", "()", "abc"),
		"0 bytes of data":   file("'<f4'", "False", "(4294967296, 4294967296)", ""),
		"too large":         file("'<f4'", "False", "(99999999999999999999,)", ""),
		`"O"`:               file("'|O'", "False", "()", ""),
		"plain array":       file("[('a', '<f4')]", "False", "()", "abcd"),
	} {
		if _, err := Decode(data); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestEncodeMatchesNumPy(t *testing.T) {
	for _, name := range corpus.Glob(t, "onnx/*.io/*/*.npy") {
		want := corpus.Read(t, name)
		x, err := Decode(want)
		var got bytes.Buffer
		if err != nil || Encode(&got, x) != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("%s does not come back byte for byte (%v)", name, err)
		}
	}
}

func FuzzDecode(f *testing.F) {
	for _, tt := range good {
		f.Add(tt.file)
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		want, err := Decode(data)
		if err != nil {
			return
		}
		var again bytes.Buffer
		if err := Encode(&again, want); err != nil {
			t.Fatal(err)
		}
		got, err := Decode(again.Bytes())
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); err != nil || diff != "" {
			t.Errorf("%v (-want +got):\n%s", err, diff)
		}
	})
}
