package executorch

import (
	"slices"
	"strings"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/sat"
)

// An inPlaceKernel reads each element of an input before it writes that element of its first result, and never after.
type inPlaceKernel struct {
	anyInput   bool // that holds for every input, and not just the first
	broadcasts bool // its result is as large as the largest of its inputs
}

var (
	unary  = &inPlaceKernel{}
	binary = &inPlaceKernel{anyInput: true, broadcasts: true}
)

// inPlaceKernels were tried in ExecuTorch's portable and optimized libraries, which promise no such thing.
var inPlaceKernels = map[string]*inPlaceKernel{
	"aten::_native_batch_norm_legit_no_training": unary,

	"aten::_softmax": unary,
	"aten::clamp":    {broadcasts: true}, // its limits may be tensors
	"aten::gelu":     unary,
	"aten::hardtanh": unary,
	"aten::neg":      unary,
	"aten::relu":     unary,
	"aten::rsqrt":    unary,
	"aten::sigmoid":  unary,
	"aten::tanh":     unary,

	"aten::add":   binary,
	"aten::div":   binary,
	"aten::mul":   binary,
	"aten::sub":   binary,
	"aten::where": binary,
}

// mostArguments is far more than any of those kernels takes.
const mostArguments = 16

// hasVendorKernels reports whether a file shows that its build replaces those kernels with others.
func (p *program) hasVendorKernels() bool {
	return calls(p.Model, func(name string) bool { return strings.HasPrefix(name, "cadence::") })
}

// A pair is a result that may take the bytes of an input.
type pair struct {
	input, output *pte.Region
	step          int
}

// inPlacePairs returns the pairs whose input is not needed after the step that makes the result.
func (s *schedule) inPlacePairs() []pair {
	var pairs []pair
	for step, stored := range s.order {
		output, inputs := s.overwritable(stored)
		if output == nil || s.lives[output].Start != step {
			continue
		}
		for _, input := range inputs {
			if s.lives[input].End == step+1 {
				pairs = append(pairs, pair{input, output, step})
			}
		}
	}
	return pairs
}

// overwritable returns the region of an instruction's result, and those of the inputs that its kernel may overwrite.
func (m *method) overwritable(instruction int) (output *pte.Region, inputs []*pte.Region) {
	in := &m.Instructions[instruction]
	access := m.Accesses[instruction]
	rule := inPlaceKernels[in.Name]
	if in.Kind != pte.KernelCall || rule == nil || m.InLoop[instruction] ||
		len(access.Reads) == 0 || len(access.Reads) > mostArguments || len(access.Writes) == 0 {
		return nil, nil
	}
	result := m.Values[access.Writes[0]].Tensor
	output = m.RegionOf[access.Writes[0]]
	if output == nil || m.lasts(output) || output.Input || !fills(result, output) || m.pinned[result.Memory-1] != "" {
		return nil, nil
	}
	candidates := access.Reads
	if !rule.anyInput {
		candidates = candidates[:1]
	}
	for _, i := range candidates {
		input := m.RegionOf[i]
		if input == nil || input == output || slices.Contains(inputs, input) {
			continue
		}
		// A life that ends at the last step may go on beyond it: for an output, or for what an output points at.
		if m.lasts(input) || input.Output || input.Aliased {
			continue
		}
		// Every argument in the region must match the result element for element, and be one that may be overwritten.
		mismatch := func(j int) bool {
			t := m.Values[j].Tensor
			return m.RegionOf[j] == input &&
				(!slices.Contains(candidates, j) || !fills(t, input) || !m.matches(instruction, t, result))
		}
		if !slices.ContainsFunc(access.Reads, mismatch) {
			inputs = append(inputs, input)
		}
	}
	return output, inputs
}

// matches reports whether an instruction's input has as many elements as its result in every call, of the same type.
func (m *method) matches(instruction int, input, result *pte.Tensor) bool {
	if input.Memory != result.Memory || input.Type != result.Type || input.Bytes != result.Bytes {
		return false
	}
	// Equal bounds do not prove equal sizes: [1,3] + [4,3] reads the first operand four times, though both have the
	// bound [8,3]. The file does not say which axes vary, so any other operand with several elements may broadcast.
	broadcasts := inPlaceKernels[m.Instructions[instruction].Name].broadcasts
	mayBeLarger := func(i int) bool {
		t := m.Values[i].Tensor
		return t != nil && t != input && (t.Dynamic || t.Bytes > t.Type.Bits()/8)
	}
	return !input.Dynamic || !broadcasts || !slices.ContainsFunc(m.Accesses[instruction].Reads, mayBeLarger)
}

// fills reports whether a tensor is all of its region, but for rounding.
func fills(t *pte.Tensor, r *pte.Region) bool {
	return t.Bytes > 0 && t.Offset == r.Offset && r.Size <= sat.RoundUp(t.Bytes, pte.DefaultAlign)
}
