package carray

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/text/encoding/unicode"
)

const (
	model = "\x1c\x00\x00\x00TFL3\xff\n"
	list  = "0x1c, 0x00, 0x00, 0x00, 0x54, 0x46, 0x4c, 0x33, 0xff, 0x0a"
)

func isModel(data []byte) bool { return len(data) >= 8 && string(data[4:8]) == "TFL3" }

func utf16(text string) string {
	encoded, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(text)
	return encoded
}

// sources each define the array m.
var sources = map[string]string{
	"xxd":     "unsigned char m[] = {\n  " + list + "\n};\nunsigned int m_len = 10;\n",
	"aligned": "#include \"m.h\"\nalignas(16) const unsigned char m[] = {" + list + ",};\nconst int m_size = 10;",
	"macros": "#if defined(A) /* it's\n { */\n#define ALIGN \\\r\n  x[] = {\n#endif\n" +
		"SECTION(x) const uint8_t m[10] ALIGN __attribute__((section(\".a[]\"), aligned(4))) = {" + list + "};",
	"comments": "// char old[] = {1};\nchar m[] = { /* } */" +
		strings.ReplaceAll(list, ", ", ", // 0x01,\r\n") + "};",
	"namespace":  "namespace a { extern \"C\" { const char* labels[] = {\"x\", \"y\"}; char m[] {" + list + "}; } }",
	"std::array": "constexpr std::array<uint8_t, 10> m = {{" + list + "}};",
	"decimal":    "const signed char m[2 * 5] = {28, 0, 00, 0u, 'T', (char)70, 0114, 0X33, -1, '\\n'};",
	"strings":    "const char m[11] = \"\\x1c\\0\\000\\x00\"\n \"TFL3\\377\\n\"; int m_len = 5 + 5;",
	"with others": "float mean[] = {0.5f, 1e3}; int big[2][2] = {{300, 1}, {2, 3}}; char m[] = {" + list + "};" +
		"char sample[] = {1, 2, 3};",
	"UTF-16": utf16("unsigned char m[] = {" + list + "};"),
}

var writable = []string{"xxd", "comments", "namespace", "with others", "UTF-16"}

func TestRead(t *testing.T) {
	for name, source := range sources {
		got, err := Read([]byte(source), isModel)
		want := []Array{{Name: "m", Data: []byte(model), IsWritable: slices.Contains(writable, name)}}
		if diff := cmp.Diff(want, got); diff != "" || !Sniff([]byte(source)) {
			t.Errorf("%s: sniffed %t, error %v (-want +got):\n%s", name, Sniff([]byte(source)), err, diff)
		}
	}
}

func TestReadFindsEveryModel(t *testing.T) {
	for source, want := range map[string][]Array{
		"  " + list + "\n": {{"model", []byte(model), false, 0}},
		"char a[] = {" + list + "}, b[] = {" + list + "};": {{"a", []byte(model), true, 0}, {"b", []byte(model), true, 0}},
	} {
		got, err := Read([]byte(source), isModel)
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("%s: error %v (-want +got):\n%s", source, err, diff)
		}
	}
}

func TestBadSource(t *testing.T) {
	var many strings.Builder
	for i := range maxModels + 1 {
		fmt.Fprintf(&many, "char m%d[] = {%s};", i, list)
	}
	for source, want := range map[string]string{
		"char m[] = {" + list + ",\n":                "line 2: the file ends inside array m",
		"char m[] = {" + list + ",\n\n0x100};":       `line 3: array m has "0x100" where a byte should be`,
		"char m[] = {" + list + ", 0xzz};":           `"0xzz" where a byte should be`,
		"char m[] = {" + list + " 0x00};":            "where a comma should be",
		"char m[] = {" + list + ",\n#if A\n1};":      `"#if A" where a byte should be`,
		"char m[12] = {" + list + "};":               "declared with 12 bytes but holds 10",
		"char m[] = {" + list + "}; int m_len = 22;": "holds 10 bytes, but m_len says 22",
		"char a[] = {1}; char image[] = {1, 2, 3};":  "array image holds 3 bytes, but they are not a TFLite model",
		"uint32_t m[] = {0x0000001c, 0x334c4654};":   `"0x334c4654" where a byte should be`,
		"extern const unsigned char m[];":            "only declares the array m",
		"char m[] = {\n#include \"m.inc\"\n};":       "takes its bytes from another file",
		`char m[] = "\x1c\0\0\0TFL3" "\x100";`:       "where a string of bytes should be",
		"int main() { return 0; }":                   "no array of bytes",
		many.String():                                "more than 1024 models",

		"#if 0\nchar m[] = {" + list + "};\n#else\nchar m[] = {" + list + "};\n#endif":                   "line 4: a second model is named m",
		"#include \"edge-impulse-sdk/c.h\"\nenum used_operators_e { OP_LAST }; int8_t data1[] = {1, 2};": "export the .tflite",
	} {
		if _, err := Read([]byte(source), isModel); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80q: error %v, want %q", source, err, want)
		}
	}
}

func TestSniffLeavesOtherFiles(t *testing.T) {
	for _, data := range []string{"id,lower,upper,size\nx[0],0,1,0x10\n", "\x08\x00char m[]", "<net name='m[]'>", ""} {
		if Sniff([]byte(data)) {
			t.Errorf("%q passes for C source", data)
		}
	}
}

func FuzzRead(f *testing.F) {
	for _, source := range sources {
		f.Add([]byte(source))
	}
	f.Fuzz(func(t *testing.T, source []byte) {
		Sniff(source)
		arrays, _ := Read(source, isModel)
		for _, a := range arrays {
			again, err := Read(written(t, a.Name+".h", a.Data), isModel)
			if err != nil || !bytes.Equal(again[0].Data, a.Data) {
				t.Errorf("array %s does not read back: %v", a.Name, err)
			}
		}
	})
}

func BenchmarkRead(b *testing.B) {
	source := written(b, "model.h", bytes.Repeat([]byte(model), 100_000))
	b.SetBytes(int64(len(source)))
	for b.Loop() {
		if _, err := Read(source, isModel); err != nil {
			b.Fatal(err)
		}
	}
}
