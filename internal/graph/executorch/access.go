package executorch

import (
	"slices"
	"strings"
)

// The operators that do more, or less, than read their arguments and write the last.
const (
	copyOperator      = "aten::copy_"                    // overwrites its first argument
	viewOperator      = "executorch_prim::et_view"       // points its last argument at its first
	copyIndexOperator = "executorch_prim::et_copy_index" // writes one row of its first argument
)

// scratchArguments counts, by operator, the arguments just before the result that are the kernel's working memory.
// The file does not mark them, and without this they would pass for views or for state.
var scratchArguments = map[string]int{
	"cortex_m::quantized_avg_pool2d":            1,
	"cortex_m::quantized_avg_pool2d_nhwc":       1,
	"cortex_m::quantized_batch_matmul":          1,
	"cortex_m::quantized_conv2d":                1,
	"cortex_m::quantized_conv2d_nhwc":           1,
	"cortex_m::quantized_depthwise_conv2d":      1,
	"cortex_m::quantized_depthwise_conv2d_nhwc": 1,
	"cortex_m::quantized_transpose_conv2d":      2,
	"cortex_m::quantized_transpose_conv2d_nhwc": 2,
}

// Access is what one instruction does with the method's values. A list is given as its items.
type Access struct {
	Reads  []int
	Writes []int
	// Aliases says that the one value in Writes is made to point at the first in Reads.
	Aliases bool

	// unsure are arguments that nothing has mentioned before, and that may be inputs or outputs. Only XNNPACK's data
	// says where a delegate's inputs end, and nothing says whether a copy fills a new tensor or one that has contents.
	unsure []int
}

// accesses returns what each instruction reads and writes.
func (m *Method) accesses() []Access {
	accesses := make([]Access, len(m.Instructions))
	known := make([]bool, len(m.Values)) // to have contents by now
	for i, v := range m.Values {
		known[i] = v.Tensor != nil && (v.Tensor.Constant() || v.Tensor.markedAsState())
	}
	for _, i := range m.Arguments() {
		known[i] = true
	}
	for step := range m.Instructions {
		a := m.access(&m.Instructions[step], known)
		for _, i := range slices.Concat(a.Reads, a.Writes, a.unsure) {
			known[i] = true
		}
		accesses[step] = a
	}
	return accesses
}

// markedAsState reports whether the file itself shows a planned tensor to be state.
func (t *Tensor) markedAsState() bool {
	return t.Memory != 0 && t.Index >= 0 && (t.Data > 0 || t.External || t.Name != "")
}

func (m *Method) access(in *Instruction, known []bool) Access {
	args := in.Args
	last := len(args) - 1
	switch {
	case len(args) == 0:
		return Access{}
	case in.Kind == JumpFalseCall || in.Kind == FreeCall:
		return Access{Reads: m.expand(args...)}
	case in.Kind == DelegateCall && in.Delegate.XNNPACK != nil && in.Delegate.XNNPACK.Unknown == "":
		var a Access
		for place, arg := range args {
			if _, isOutput := slices.BinarySearch(in.Delegate.XNNPACK.outputs, place); isOutput {
				a.Writes = append(a.Writes, m.expand(arg)...)
			} else {
				a.Reads = append(a.Reads, m.expand(arg)...)
			}
		}
		return a
	case in.Kind == DelegateCall:
		// The inputs come first, so they reach at least as far as the last argument that has contents.
		inputs := last
		for inputs > 0 && !known[args[inputs-1]] {
			inputs--
		}
		return Access{
			Reads:  m.expand(args[:inputs]...),
			unsure: m.expand(args[inputs:last]...),
			Writes: m.expand(args[last]),
		}
	case in.Kind == MoveCall || in.Name == viewOperator && last > 0:
		reads := slices.Concat(args[:1], m.expand(args[1:last]...))
		return Access{Reads: reads, Writes: args[last:], Aliases: true}
	case in.Name == copyOperator && last > 0 && !known[args[0]]:
		return Access{Reads: m.expand(args[1:last]...), unsure: m.expand(args[0]), Writes: m.expand(args[last])}
	case in.Name == copyIndexOperator:
		return Access{Reads: m.expand(args[1:]...), Writes: args[:1]}
	}

	// The last argument repeats the results, which an out variant takes just before it.
	results := m.expand(args[last])
	inputs := args[:last]
	if outs := m.trailing(inputs, results); !in.mutates() && outs > 0 {
		inputs = inputs[:len(inputs)-outs]
		scratch := max(len(inputs)-scratchArguments[in.Name], 0)
		results = append(results, m.expand(inputs[scratch:]...)...)
		inputs = inputs[:scratch]
	}
	return Access{Reads: m.expand(inputs...), Writes: results}
}

// trailing returns how many of the last arguments stand for exactly the results, or 0.
func (m *Method) trailing(args, results []int) int {
	if len(args) > 0 && slices.Equal(m.expand(args[len(args)-1]), results) {
		return 1
	}
	if len(args) >= len(results) && slices.Equal(args[len(args)-len(results):], results) {
		return len(results)
	}
	return 0
}

// mutates reports whether an operator changes its first argument, which PyTorch marks with a final underscore.
func (in *Instruction) mutates() bool {
	return in.Kind == KernelCall && strings.HasSuffix(in.Name, "_") && !strings.HasSuffix(in.Name, "__")
}

// pureNamespaces hold operators that only compute their results, unless their names say otherwise.
var pureNamespaces = []string{"aten", "cortex_m", "dim_order_ops", "executorch_prim", "quantized_decomposed"}

// Pure reports whether an instruction is a kernel that is known to change nothing but its results.
func (in *Instruction) Pure() bool {
	namespace, _, _ := strings.Cut(in.Name, "::")
	return in.Kind == KernelCall && !in.mutates() && slices.Contains(pureNamespaces, namespace)
}

// expand returns the values with each list replaced by its items.
func (m *Method) expand(values ...int) []int {
	var items []int
	for _, i := range values {
		switch v := &m.Values[i]; v.Kind {
		case IntList, TensorList, OptionalTensorList:
			items = append(items, v.Items...)
		default:
			items = append(items, i)
		}
	}
	return items
}

// Arguments returns the method's inputs, with each list replaced by its items.
func (m *Method) Arguments() []int { return m.expand(m.Inputs...) }

// Results returns the method's outputs, with each list replaced by its items.
func (m *Method) Results() []int { return m.expand(m.Outputs...) }
