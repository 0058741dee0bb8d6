package memstat_test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/memstat/memstat"

// mayImport gives the direction of every import. It is transitive, and any package may import those in anywhere.
var mayImport = map[string][]string{
	"memplan/pack":            {},
	"memplan":                 {"memplan/pack"},
	"memplan/lifetimes":       {"memplan/pack"},
	"stats":                   {"memplan"},
	"dump":                    {"stats", "internal/page"},
	"internal/numa":           {"memplan"},
	"internal/graph":          {"internal/graph/dim"},
	"internal/npy":            {"internal/graph"},
	"internal/graph/onnx":     {"internal/graph"},
	"internal/graph/openvino": {"internal/graph"},
	"internal/graph/tflite":   {"internal/graph"},
	"internal/graph/ops":      {"internal/graph"},
	"internal/graph/kernel":   {"internal/graph/ops"},
	"internal/graph/pass":     {"internal/graph/kernel"},
	"internal/target":         {"internal/graph/tflite", "internal/graph/pass", "internal/reorder", "memplan", "memplan/lifetimes"},
	"internal/engine":         {"internal/target", "internal/numa"},
	"internal/report":         {"internal/target", "stats"},
	".": {"internal/source", "internal/graph/onnx", "internal/graph/openvino", "internal/graph/tflite",
		"internal/engine", "internal/npy", "internal/report", "dump"},
	"query":       {"stats"},
	"cmd/memstat": {".", "query"},
}

var anywhere = []string{"trace", "debugcaps", "internal/atomicfile", "internal/bytesize", "internal/flat", "internal/sheet"}

// standardOnly are the packages that a runtime can embed without taking on another module.
var standardOnly = []string{"memplan", "memplan/pack", "stats", "trace", "debugcaps"}

func reaches(from, to string) bool {
	return slices.ContainsFunc(mayImport[from], func(next string) bool { return next == to || reaches(next, to) })
}

func TestImportDirections(t *testing.T) {
	const format = `{{if not .Standard}}{{.ImportPath}}{{range .Deps}} {{.}}{{end}}{{end}}`
	out, err := exec.Command("go", "list", "-deps", "-f", format, "./cmd/memstat").Output()
	if err != nil {
		t.Fatal(err)
	}
	local := func(path string) (string, bool) {
		rest, ok := strings.CutPrefix(path, module)
		return strings.TrimPrefix("."+rest, "./"), ok
	}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		from, ours := local(paths[0])
		for _, path := range paths[1:] {
			to, within := local(path)
			host, _, _ := strings.Cut(path, "/")
			switch {
			case ours && within && !reaches(from, to) && !slices.Contains(anywhere, to):
				t.Errorf("%s may not import %s", from, to)
			case ours && !within && strings.Contains(host, ".") && slices.Contains(standardOnly, from):
				t.Errorf("%s may import only the standard library, not %s", from, path)
			}
		}
	}
}
