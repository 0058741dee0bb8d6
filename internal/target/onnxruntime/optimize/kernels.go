package optimize

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/op"
	"github.com/memstat/memstat/internal/graph/pass"
)

// The newest versions of ONNX that the modelled release of onnxruntime loads.
const (
	newestIRVersion = 14
	newestOpset     = 28
)

// kernelList is printed by tools/oracle/record_onnxruntime.py. Its first lines say what the columns are.
//
//go:embed kernels.txt
var kernelList string

// A kernel is one line of the list.
type kernel struct {
	domain      string
	first, last int64 // versions of the domain's operator set
	input       int   // the one whose type picks the kernel, or -1
	types       []graph.DType
}

// kernels holds the CPU provider's kernels by the name that a file gives their operator.
var kernels = sync.OnceValue(func() map[string][]kernel {
	table := map[string][]kernel{}
	for line := range strings.Lines(kernelList) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		fields := strings.Fields(line)
		number := func(i int) int64 {
			n, _ := strconv.ParseInt(fields[i], 10, 64) // a test checks the list
			return n
		}
		k := kernel{domain: fields[0], first: number(2), last: number(3), input: int(number(4))}
		for i := 5; i < len(fields); i++ {
			k.types = append(k.types, graph.DTypeOf(number(i)))
		}
		table[fields[1]] = append(table[fields[1]], k)
	}
	return table
})

// functions are the operators that onnxruntime can replace by their definitions where no kernel suits.
var functions = []graph.Op{
	op.AffineGrid, op.Attention, op.Bernoulli, op.CastLike, op.CausalConvWithState, op.Celu, op.CenterCropPad, op.Clip,
	op.Elu, op.Gelu, op.GreaterOrEqual, op.GroupNormalization, op.HardSigmoid, op.HardSwish,
	op.LeakyRelu, op.LessOrEqual, op.LinearAttention, op.Mish, op.NegativeLogLikelihoodLoss, op.PRelu, op.Range,
	op.ReduceL1, op.ReduceL2, op.ReduceLogSum, op.ReduceLogSumExp, op.ReduceSumSquare, op.Shrink,
	op.SoftmaxCrossEntropyLoss, op.SwiGLU, op.Swish, op.MSFastGelu, op.MSQuickGelu,
}

// serves reports whether the kernel is for n's domain and, in the default one, for the model's operator set.
func (k kernel) serves(n *graph.Node, opset int64) bool {
	if n.Domain != "" {
		return k.domain == n.Domain
	}
	return k.domain == "ai.onnx" && k.first <= opset && opset <= k.last
}

// takes reports whether the kernel suits n, if its float16 inputs have the type given.
func (k kernel) takes(n *graph.Node, half graph.DType) bool {
	v := n.Input(k.input)
	if v == nil || len(k.types) == 0 || v.Type == graph.Sequence {
		return true
	}
	if isHalf(v) {
		return slices.Contains(k.types, half)
	}
	return slices.Contains(k.types, v.Type)
}

func (o *Optimizer) hasKernel(n *graph.Node, half graph.DType) bool {
	suits := func(k kernel) bool { return k.serves(n, o.Opset) && k.takes(n, half) }
	return slices.ContainsFunc(kernels()[n.Type], suits)
}

func (o *Optimizer) lacksHalfKernel(n *graph.Node) bool {
	return !o.hasKernel(n, graph.Float16) && o.hasKernel(n, graph.Float32)
}

// Refusal says why the CPU provider would not load the model, or is empty if it would.
// It is for the graph as loaded, before any pass.
func (o *Optimizer) Refusal(m *graph.Model) string {
	switch {
	case m.StrayAttribute != "":
		return m.StrayAttribute
	case m.IRVersion > newestIRVersion:
		return fmt.Sprintf("the file has IR version %d, and it reads up to %d", m.IRVersion, newestIRVersion)
	case m.Opset > newestOpset:
		return fmt.Sprintf("the file uses operator set %d, and it has up to %d", m.Opset, newestOpset)
	}
	for n := range o.Graph.AllNodes() {
		if why := o.refuseNode(n); why != "" {
			return fmt.Sprintf("the CPU provider has no kernel for %v%s", n, why)
		}
	}
	return ""
}

// refuseNode returns the rest of the sentence that says that n has no kernel, or "" if it has one.
func (o *Optimizer) refuseNode(n *graph.Node) string {
	if pass.Is(n, op.GRU, op.LSTM, op.RNN) && graph.Attr(n, "layout", int64(0)) != 0 {
		return " with the batch first; export the model with layout=0"
	}
	if out := pass.Result(n); out != nil && out.Type == graph.Float4E2M1 {
		return fmt.Sprintf(" that makes %v; export the model with another type", out.Type)
	}
	if o.hasKernel(n, graph.Float16) || o.hasKernel(n, graph.Float32) || slices.Contains(functions, n.Op) {
		return ""
	}
	named := kernels()[n.Type]
	switch at := slices.IndexFunc(named, func(k kernel) bool { return k.serves(n, o.Opset) }); {
	case at >= 0:
		return fmt.Sprintf(" on %v; export the model with another type", n.Input(named[at].input).Type)
	case len(named) > 0 && n.Domain == "":
		return fmt.Sprintf(" in operator set %d; convert the model to another", o.Opset)
	}
	return "; it needs another provider or a custom library"
}
