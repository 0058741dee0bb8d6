package carray

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func fileOf(name string, data []byte) File {
	return File{Name: name, Data: data, ArenaBytes: 4096, Settings: "pointer=32", Firmware: Firmware{
		Resolver: []string{"AddMul", "AddRelu"},
		Builds:   []Build{{Condition: "defined(OURS)"}, {Condition: "defined(THEIRS)", Refusal: "Plan it again."}},
	}}
}

func render(t testing.TB, write func(io.Writer, File) error, f File) []byte {
	var out bytes.Buffer
	if err := write(&out, f); err != nil {
		t.Fatal(err)
	}
	return out.Bytes()
}

func written(t testing.TB, name string, data []byte) []byte {
	return render(t, Write, fileOf(name, data))
}

func TestWrittenArraysReadBack(t *testing.T) {
	data := []byte(strings.Repeat(model, 5))
	for _, c := range []struct{ file, symbol, section, want string }{
		{file: "out/model.h", want: "model_tflite"},
		{file: "net.tflite.cc", want: "net_tflite"},
		{file: "9 lives*/.c", want: "model_tflite"},
		{file: "96x96-é.cpp", want: "model_96x96_tflite"},
		{file: "model.cc", symbol: "g_kws", section: ".ext_flash", want: "g_kws"},
		{file: "model.h", symbol: "g_kws", section: ".ext_flash", want: "g_kws"},
	} {
		f := fileOf(c.file, data)
		f.Symbol, f.Section = c.symbol, c.section
		source := render(t, Write, f)
		got, err := Read(source, isModel)
		if diff := cmp.Diff([]Array{{Name: c.want, Data: data, ArenaBytes: 4096}}, got); diff != "" {
			t.Errorf("%s: error %v (-want +got):\n%s", c.file, err, diff)
		}
		if !Sniff(source) || !IsWritten(bytes.NewReader(source)) || !IsWritten(bytes.NewReader(render(t, WriteHeader, f))) {
			t.Errorf("%s or its header is not recognized", c.file)
		}
	}
}

func TestNamesStayNames(t *testing.T) {
	for _, f := range []File{{Symbol: "9lives"}, {Symbol: "a[1]; int b"}, {Symbol: "a\n"}, {Section: `a")) int b`}} {
		if Write(io.Discard, f) == nil || WriteHeader(io.Discard, f) == nil {
			t.Errorf("the symbol %q and the section %q are written", f.Symbol, f.Section)
		}
	}
}

// The program has a.h, which is whole; b.cc with its header, which two files include;
// and c.cc, whose names it declares for itself.
var program = map[string]string{
	"other.c": `#include "b.h"
const unsigned char *other(void) { return b_tflite; }
`,
	"main.c": `#include "a.h"
#include "a.h"
#include "b.h"
static unsigned char arena[a_tflite_arena_size], second[b_tflite_arena_size];
extern const unsigned char c_tflite[];
extern const unsigned int c_tflite_len, c_tflite_arena_size;
const unsigned char *other(void);
#ifdef __cplusplus
enum Status { ok, full };
template <unsigned Most> struct Resolver {
	unsigned count = 0;
	Status AddAdd();
	Status AddMul() { return count++ < Most ? ok : full; }
	Status AddRelu() { return AddMul(); }
};
#endif
int main(void) {
#ifdef __cplusplus
	Resolver<b_tflite_op_count> enough;
	Resolver<0> none;
	if (b_tflite_register_ops(enough) != ok || enough.count != 2) return 1;
	if (a_tflite_register_ops(none) != full || none.count != 1) return 1;
#endif
	return sizeof arena != 4096 || sizeof second != 4096 || c_tflite_arena_size != 4096 ||
		a_tflite_len != 10 || b_tflite_len != 10 || c_tflite_len != 10 || other() != b_tflite ||
		a_tflite[8] != 255 || b_tflite[4] != 'T' || c_tflite[5] != 'F' || __alignof__(a_tflite) != 16;
}
`,
}

func TestWrittenArraysCompile(t *testing.T) {
	compiler, err := exec.LookPath("g++")
	if err != nil {
		t.Skip(err)
	}
	t.Chdir(t.TempDir())
	b := fileOf("b.cc", []byte(model))
	if runtime.GOOS == "linux" { // whose objects are ELF, as a microcontroller's are
		b.Section = ".ext_flash"
	}
	files := map[string][]byte{
		"a.h": written(t, "a.h", b.Data), "c.cc": written(t, "c.cc", b.Data),
		"b.cc": render(t, Write, b), "b.h": render(t, WriteHeader, b),
	}
	for name, source := range program {
		files[name] = []byte(source)
	}
	for name, source := range files {
		if err := os.WriteFile(name, source, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	// The model's language need not be the program's.
	for language, other := range map[string]string{"c": "c++", "c++": "c"} {
		build := exec.Command(compiler, "-Wall", "-Wextra", "-pedantic", "-Werror", "-o", "main",
			"-x", language, "main.c", "-x", language, "other.c", "-x", language, "c.cc", "-x", other, "b.cc")
		if out, err := build.CombinedOutput(); err != nil {
			t.Fatalf("as %s: %v\n%s", language, err, out)
		}
		if err := exec.Command("." + string(filepath.Separator) + "main").Run(); err != nil {
			t.Errorf("as %s, the program fails: %v", language, err)
		}
	}
	for flags, stops := range map[string]bool{
		"-DTHEIRS a.h": true, "-DTHEIRS b.h": true, "-DTHEIRS b.cc": true,
		"-DTHEIRS -DOURS b.h": false, "-DTHEIRS -DB_TFLITE_SKIP_KERNEL_CHECK b.h": false,
	} {
		out, err := exec.Command(compiler, strings.Fields("-E "+flags)...).CombinedOutput()
		if stopped := err != nil && bytes.Contains(out, []byte("Plan it again.")); stopped != stops {
			t.Errorf("with %s the build stops: %t, want %t (%v)", flags, stopped, stops, err)
		}
	}
}
