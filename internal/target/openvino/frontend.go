package openvino

import (
	"cmp"
	_ "embed"
	"fmt"
	"strings"
	"sync"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
	"github.com/memstat/memstat/internal/target"
)

// operatorList is printed by tools/oracle/openvino_operators.py.
//
//go:embed operators.txt
var operatorList string

// A difference is a line of the list: OpenVINO "lacks" a known operator, or "adds" another, in an ONNX domain or the IR.
type difference struct{ how, where, operator string }

var differences = sync.OnceValue(func() map[difference]bool {
	set := map[difference]bool{}
	for line := range strings.Lines(operatorList) {
		if fields := strings.Fields(line); fields[0] != "#" {
			set[difference{fields[0], fields[1], fields[2]}] = true
		}
	}
	return set
})

// rejection says why OpenVINO would not load a model whose graph is as inferred, or is empty if no reason is known.
func rejection(p *target.Program) string {
	const refusal = "OpenVINO would not load this model: "
	format := p.Model.Format
	if format != graph.ONNX && format != graph.IR {
		return ""
	}
	if n := unconverted(p.Graph, format); n != nil {
		remedy := "It needs an extension."
		if format == graph.ONNX && n.Op != "" {
			remedy = "Try the onnxruntime target."
		}
		return fmt.Sprintf("%sit has no rule to convert %v. %s", refusal, n, remedy)
	}
	if n := computedWeights(p.Graph); n != nil {
		return fmt.Sprintf("%s%v takes only weights that the file stores as they are read, and these are computed.", refusal, n)
	}
	if culprit := dynamicRank(p); culprit != "" {
		return refusal + "its CPU plugin takes no tensor whose rank can vary, and " + culprit + "."
	}
	return ""
}

// storedInputs gives, for each operator that has one, the input that the reader unpacks before it folds any constant.
var storedInputs = map[graph.Op]int{op.MSGatherBlockQuantized: 0, op.MSMatMulNBits: 1}

// computedWeights returns the first node for which that input is not stored, as when a tied table is reshaped.
func computedWeights(g *graph.Graph) *graph.Node {
	for n := range g.AllNodes() {
		i, unpacks := storedInputs[n.Op]
		if !unpacks {
			continue
		}
		v := n.Input(i)
		for v != nil && pass.Is(v.Producer, op.Identity) {
			v = v.Producer.Input(0)
		}
		if v != nil && !stored(v) {
			return n
		}
	}
	return nil
}

// unconverted returns the first node for which OpenVINO has no rule. It converts the branches that never run, too.
func unconverted(g *graph.Graph, format graph.Format) *graph.Node {
	for _, n := range g.Nodes {
		if !hasRule(n, format) {
			return n
		}
		for _, b := range n.Bodies {
			if inner := unconverted(&b.Graph, format); inner != nil {
				return inner
			}
		}
	}
	return nil
}

func hasRule(n *graph.Node, format graph.Format) bool {
	where := "ir"
	if format == graph.ONNX {
		where = cmp.Or(n.Domain, "ai.onnx")
	}
	switch {
	case n.Attrs["extension"] != nil: // a layer from outside OpenVINO's own sets, whatever its name
		return false
	case n.Attrs["pdpd"] != nil: // a known layer, whose broadcasting only memstat has no rule for
		return true
	case n.Op == "":
		return differences()[difference{"adds", where, n.Type}]
	}
	return !differences()[difference{"lacks", where, n.Type}]
}
