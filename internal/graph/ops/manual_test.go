package ops_test

import (
	"cmp"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/graph/openvino"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/graph/tflite"
)

//go:generate go test -run TestManualListsTheOperators -update

var update = flag.Bool("update", false, "rewrite the lists in docs/operators.md")

// operatorList prints the names that a reader translates into an operator with a rule.
func operatorList(title string, table map[string]graph.Op) string {
	const width = 120
	maps.DeleteFunc(table, func(_ string, op graph.Op) bool { return ops.Lookup(op).Infer == nil })
	lines := []string{""}
	for _, name := range slices.Sorted(maps.Keys(table)) {
		if len(lines[len(lines)-1])+len(name) > width {
			lines = append(lines, "")
		}
		lines[len(lines)-1] += " `" + name + "`"
	}
	text := strings.ReplaceAll(strings.Join(lines, "\n")[1:], "\n ", "\n")
	return fmt.Sprintf("\n### %s (%d)\n\n%s\n", title, len(table), text)
}

func TestManualListsTheOperators(t *testing.T) {
	const path, mark = "../../../docs/operators.md", "go generate ./internal/graph/ops -->\n"
	stored, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	want, _, _ := strings.Cut(string(stored), mark)
	want += mark
	for _, domain := range onnx.Domains() {
		want += operatorList("ONNX, "+cmp.Or(domain, "default domain"), onnx.Operators(domain))
	}
	want += operatorList("TFLite", tflite.Operators()) + operatorList("OpenVINO IR", openvino.LayerTypes())
	if *update {
		err = os.WriteFile(path, []byte(want), 0o644)
	} else if string(stored) != want {
		t.Error("docs/operators.md is out of date; run go generate ./internal/graph/ops")
	}
	if err != nil {
		t.Fatal(err)
	}
}
