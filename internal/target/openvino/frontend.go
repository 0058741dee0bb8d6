package openvino

import (
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"github.com/memstat/memstat/internal/graph"
)

// unconvertedList is printed by tools/oracle/openvino_operators.py.
//
//go:embed unconverted.txt
var unconvertedList string

// An onnxOperator is a domain and a name, as a file spells them.
type onnxOperator struct{ domain, name string }

// unconverted holds the operators for which OpenVINO's ONNX front end has no rule.
var unconverted = sync.OnceValue(func() map[onnxOperator]bool {
	set := map[onnxOperator]bool{}
	for line := range strings.Lines(unconvertedList) {
		if fields := strings.Fields(line); fields[0] != "#" {
			set[onnxOperator{fields[0], fields[1]}] = true
		}
	}
	return set
})

// domains gives the domain for each prefix in the vocabulary. An operator that is
// another name for one in the default domain has no prefix, and so counts as that one.
var domains = map[string]string{
	"":          "ai.onnx",
	"ml.":       "ai.onnx.ml",
	"ms.":       "com.microsoft",
	"ms.nchwc.": "com.microsoft.nchwc",
}

// rejection says why OpenVINO would not read an ONNX graph, or is empty if no reason is known.
func rejection(g *graph.Graph) string {
	for n := range g.AllNodes() {
		prefix := n.Op[:strings.LastIndexByte(string(n.Op), '.')+1]
		if n.Op != "" && unconverted()[onnxOperator{domains[string(prefix)], n.Type}] {
			const format = "OpenVINO would not load this model: it has no rule to convert %v. Try --target onnxruntime."
			return fmt.Sprintf(format, n)
		}
	}
	return ""
}
