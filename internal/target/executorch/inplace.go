package executorch

import (
	"fmt"
	"slices"

	pte "github.com/memstat/memstat/internal/graph/executorch"
)

// overwrites says which inputs a kernel's first result may take the place of.
type overwrites int

const (
	firstInput overwrites = iota + 1
	anyInput
)

// inPlaceKernels read each element of an input before they write that element of the result, and never after.
// ExecuTorch does not promise this; it was tried on its portable and optimized kernels.
var inPlaceKernels = map[string]overwrites{
	"aten::_native_batch_norm_legit_no_training": firstInput,

	"aten::_softmax": firstInput,
	"aten::clamp":    firstInput,
	"aten::gelu":     firstInput,
	"aten::hardtanh": firstInput,
	"aten::neg":      firstInput,
	"aten::relu":     firstInput,
	"aten::rsqrt":    firstInput,
	"aten::sigmoid":  firstInput,
	"aten::tanh":     firstInput,

	"aten::add":   anyInput,
	"aten::div":   anyInput,
	"aten::mul":   anyInput,
	"aten::sub":   anyInput,
	"aten::where": anyInput,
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
		if output == nil || s.lives[output].start != step {
			continue
		}
		for _, input := range inputs {
			if s.lives[input].end == step+1 {
				pairs = append(pairs, pair{input, output, step})
			}
		}
	}
	return pairs
}

// overwritable returns the region of an instruction's result, and those of the inputs that its kernel may overwrite.
func (m *method) overwritable(instruction int) (output *pte.Region, inputs []*pte.Region) {
	const mostArguments = 16 // far more than any of the kernels takes
	in := &m.Instructions[instruction]
	access := m.Accesses[instruction]
	rule := inPlaceKernels[in.Name]
	if in.Kind != pte.KernelCall || rule == 0 || m.InLoop[instruction] ||
		len(access.Reads) == 0 || len(access.Reads) > mostArguments || len(access.Writes) == 0 {
		return nil, nil
	}
	result := m.Values[access.Writes[0]].Tensor
	output = m.RegionOf[access.Writes[0]]
	if output == nil || output.State || output.Input || !fills(result, output) || m.pinned[result.Memory-1] != "" {
		return nil, nil
	}
	candidates := access.Reads
	if rule == firstInput {
		candidates = candidates[:1]
	}
	for _, i := range candidates {
		input := m.RegionOf[i]
		if input == nil || input == output || slices.Contains(inputs, input) {
			continue
		}
		if input.State || input.Output || input.Aliased {
			continue
		}
		// Every argument in the region must match the result element for element, and be one that may be overwritten.
		mismatch := func(j int) bool {
			t := m.Values[j].Tensor
			return m.RegionOf[j] == input && (!slices.Contains(candidates, j) || !fills(t, input) ||
				t.Memory != result.Memory || t.Type != result.Type || t.Bytes != result.Bytes)
		}
		if !slices.ContainsFunc(access.Reads, mismatch) {
			inputs = append(inputs, input)
		}
	}
	return output, inputs
}

// fills reports whether a tensor is all of its region, but for rounding.
func fills(t *pte.Tensor, r *pte.Region) bool {
	return t.Bytes > 0 && t.Offset == r.Offset && r.Size <= pte.RoundUp(t.Bytes, pte.DefaultAlign)
}

// storedInPlace counts the kernels whose results the file puts in the bytes of an input,
// and describes the first of them that is not known to allow it.
func (m *method) storedInPlace() (count int, unsafe string) {
	type place struct {
		memory int
		offset int64
	}
	for step, access := range m.Accesses {
		in := &m.Instructions[step]
		if !in.Computes() {
			continue
		}
		results := map[place]*pte.Tensor{}
		for _, i := range access.Writes {
			if t := m.Values[i].Tensor; t != nil && t.Memory != 0 && t.Bytes > 0 {
				results[place{t.Memory, t.Offset}] = t
			}
		}
		overwrote := false
		for position, i := range access.Reads {
			input := m.Values[i].Tensor
			if input == nil || input.Bytes == 0 {
				continue
			}
			result := results[place{input.Memory, input.Offset}]
			if result == nil || result == input {
				continue
			}
			overwrote = true
			rule := inPlaceKernels[in.Name]
			allowed := rule == anyInput || rule == firstInput && position == 0
			if unsafe == "" && (!allowed || result.Type != input.Type) {
				unsafe = fmt.Sprintf("in method %q, step %d writes tensor %s over its input %s, "+
					"which %s is not known to allow", m.Name, step, result.Label(), input.Label(), in.Name)
			}
		}
		if overwrote {
			count++
		}
	}
	return count, unsafe
}
