package memstat_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/target/all"
)

const module = "github.com/memstat/memstat"

// These stand in mayImport for the reader of any format, and for the folder of any runtime.
const (
	aReader  = "a reader"
	aRuntime = "a runtime"
)

// xnnpack lies among the runtimes' folders, but is a library that several of them use.
const xnnpack = "internal/target/xnnpack"

var readers = []string{"onnx", "openvino", "tflite", "executorch"}

// mayImport gives the direction of every import. It is transitive, and any package may import those in anywhere.
var mayImport = map[string][]string{
	"memplan":           {"memplan/pack"},
	"memplan/lifetimes": {"memplan/pack"},
	"stats":             {"memplan"},
	"dump":              {"stats", "internal/page"},
	"query":             {"stats", "internal/nearest"},

	"internal/numa":         {"memplan"},
	"internal/graph":        {"internal/graph/dim"},
	"internal/npy":          {"internal/graph"},
	"internal/graph/op":     {"internal/graph"},
	aReader:                 {"internal/graph/op", "graph"},
	"internal/llm":          {"internal/graph/op", "internal/config"},
	"internal/graph/ops":    {"internal/graph/op"},
	"internal/graph/kernel": {"internal/graph/ops"},
	"internal/graph/pass":   {"internal/graph/kernel"},
	xnnpack:                 {"internal/target"},
	aRuntime:                {xnnpack, aReader, "internal/carray"},
	"internal/target":       {"internal/graph/pass", "internal/reorder", "memplan/lifetimes", "internal/process", "internal/llm"},
	"internal/process":      {"stats"},
	"internal/target/all":   {aRuntime},
	"internal/engine":       {"internal/target", "internal/numa", "internal/source"},
	"internal/load":         {aReader, "internal/graph/ops", "internal/source", "internal/bundle", "internal/carray", "internal/llm", "memplan/lifetimes"},
	"internal/sizes":        {"internal/load", "query"},
	"internal/report":       {"internal/target", "internal/sizes"},
	"internal/tune":         {"internal/report"},

	"internal/shrink":        {"internal/target"},
	"internal/shrink/onnx":   {"internal/shrink", aReader},
	"internal/shrink/tflite": {"internal/shrink", aReader},

	".": {
		"internal/target/all", "internal/engine", "internal/npy", "internal/tune",
		"internal/shrink/onnx", "internal/shrink/tflite", "dump",
	},
	"cmd/memstat": {"."},
}

var anywhere = []string{
	"trace", "debugcaps", "internal/atomicfile", "internal/bytesize", "internal/flat", "internal/sheet",
	"internal/shell", "internal/sat", "internal/realpath",
}

// standardOnly are the packages that a runtime can embed without taking on another module.
var standardOnly = []string{"graph", "memplan", "memplan/pack", "stats", "trace", "debugcaps"}

func reaches(from, to string) bool {
	return slices.ContainsFunc(mayImport[from], func(next string) bool { return next == to || reaches(next, to) })
}

// roleOf returns a package's key in mayImport, and the folder within which it may import anything.
func roleOf(path string) (role, folder string) {
	parts := strings.Split(path, "/")
	if len(parts) < 3 {
		return path, path
	}
	folder = strings.Join(parts[:3], "/")
	switch {
	case parts[1] == "target" && parts[2] != "all" && folder != xnnpack:
		return aRuntime, folder
	case parts[1] == "graph" && slices.Contains(readers, parts[2]):
		return aReader, folder
	}
	return path, path
}

func mayImportDirectly(from, to string) bool {
	fromRole, fromFolder := roleOf(from)
	toRole, toFolder := roleOf(to)
	switch {
	case fromFolder == toFolder || slices.Contains(anywhere, to):
		return true
	case toRole == aRuntime:
		return from == "internal/target/all"
	}
	return reaches(fromRole, toRole)
}

// listPackages returns, for each of the command's own packages, the paths in one field of go list.
func listPackages(t *testing.T, field string) map[string][]string {
	t.Helper()
	format := `{{.ImportPath}}{{range .` + field + `}} {{.}}{{end}}`
	out, err := exec.Command("go", "list", "-deps", "-f", format, "./cmd/memstat").Output()
	if err != nil {
		t.Fatal(err)
	}
	packages := map[string][]string{}
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		if from, ours := local(paths[0]); ours {
			packages[from] = paths[1:]
		}
	}
	return packages
}

func local(path string) (string, bool) {
	rest, ok := strings.CutPrefix(path, module)
	return strings.TrimPrefix("."+rest, "./"), ok
}

func TestImportDirections(t *testing.T) {
	for from, imports := range listPackages(t, "Imports") {
		for _, path := range imports {
			if to, ours := local(path); ours && !mayImportDirectly(from, to) {
				t.Errorf("%s may not import %s", from, to)
			}
		}
	}
}

func TestEmbeddedPackagesNeedNoOtherModule(t *testing.T) {
	dependencies := listPackages(t, "Deps")
	for _, from := range standardOnly {
		for _, path := range dependencies[from] {
			host, _, _ := strings.Cut(path, "/")
			if _, ours := local(path); !ours && strings.Contains(host, ".") {
				t.Errorf("%s may import only the standard library, not %s", from, path)
			}
		}
	}
}

func TestNoPackageAsksWhichRuntimeItIs(t *testing.T) {
	names := strings.Join(all.Names(nil), "|")
	asks := regexp.MustCompile(`(==|!=|case|Lookup\() ?"(` + names + `)"`)
	for folder := range listPackages(t, "Imports") {
		files, _ := filepath.Glob(filepath.Join(folder, "*.go"))
		for _, file := range files {
			source, err := os.ReadFile(file)
			if err != nil {
				t.Fatal(err)
			}
			if found := asks.Find(source); found != nil && !strings.HasSuffix(file, "_test.go") {
				t.Errorf("%s has %s; make that a field of target.Runtime", file, found)
			}
		}
	}
}
