package executorch

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	pte "github.com/memstat/memstat/internal/graph/executorch"
)

// The exporter plans one call of one method. Yet its offsets may also let an application do more, and nothing says
// whether one does. So a copy keeps every such promise that its original made, meant or not.
//
// The Python runtime gives all methods the same buffers, as does a Module with share_memory_arenas. Here the state of
// step lies beyond all that aux uses, so the two can be called in turn:
//
//	aux   |------ 19,216 ------|
//	step  |-------- 24,576 --------|state|
//	copy  |--- 16,384 ---|     |state|         not at 16,384, where aux would overwrite it

// A promise is one thing that an application can rely on, about a tensor of a method.
type promise struct {
	kind   promiseKind
	method string
	tensor int
	other  string // the method that leaves it alone
}

type promiseKind int

const (
	// survivesCall is for an input. set_input copies it into the plan, and execute does not ask for it again.
	survivesCall promiseKind = iota
	// survivesInputs is for an output that could be passed to the next call as it lies, while the inputs are set one by one.
	survivesInputs
	// survivesMethod is for state, or an input that survives a call, while another method runs in the same buffers.
	survivesMethod
)

// broken says what is wrong with a copy that does not keep the promise.
func (p promise) broken() string {
	culprit := [...]string{"a call", "setting the inputs", fmt.Sprintf("method %q", p.other)}[p.kind]
	return fmt.Sprintf("in method %q, %s would overwrite tensor %d, as it does not in the original",
		p.method, culprit, p.tensor)
}

// A duty is what a new plan must do for a region, to keep the promises about it.
type duty struct {
	lasts    bool  // it lives through the whole method, as state does
	shadowed bool  // it lasts, but in the stored plan other regions take its bytes in some calls
	anchored bool  // it stays at its offset
	floor    int64 // it stays at or above this offset
	fedBack  bool  // it stays clear of the inputs
}

func (m *method) promise(kind promiseKind, t *pte.Tensor, other string) {
	m.promises = append(m.promises, promise{kind, m.Name, t.Index, other})
}

// maxKeptAlign is a page. Offsets that are all multiples of more are so by chance.
const maxKeptAlign = 4096

// shownAlign returns the largest alignment that a memory may have been exported with. The file does not record it,
// but every offset is a multiple of it, and so is the size, with or without the padding.
func shownAlign(a *pte.Arena, padding int64) int64 {
	if a.Align < pte.DefaultAlign {
		return a.Align
	}
	for align := int64(maxKeptAlign); ; align /= 2 {
		misplaced := func(r *pte.Region) bool { return r.Offset%align != 0 }
		sized := a.Size%align == 0 || (a.Size-padding)%align == 0
		if align == a.Align || sized && !slices.ContainsFunc(a.Regions, misplaced) {
			return align
		}
	}
}

// certainResults returns, for each memory, the bytes that every call fills with new results.
// An update of an input itself makes no new result.
func (m *method) certainResults() []byteSet {
	filled := make([]byteSet, len(m.Arenas))
	for step, access := range m.Accesses {
		if m.Skippable[step] || access.Aliases {
			continue
		}
		for _, t := range m.planned(access.Writes) {
			if !m.RegionOf[t.Index].Input || m.Instructions[step].Computes() {
				filled[t.Memory-1] = append(filled[t.Memory-1], certainBytes(t))
			}
		}
	}
	for i := range filled {
		filled[i] = filled[i].merged()
	}
	return filled
}

// keepInputs finds the inputs that at least some calls leave as they were.
func (m *method) keepInputs() {
	for _, t := range m.planned(m.Arguments()) {
		if !m.filled[t.Memory-1].overlaps(certainBytes(t)) {
			r := m.RegionOf[t.Index]
			m.duties[r].lasts = true
			m.duties[r].shadowed = !m.alone[r]
			m.promise(survivesCall, t, "")
		}
	}
}

// certainBytes returns those that a tensor has in every call.
func certainBytes(t *pte.Tensor) byteRange {
	if t.Dynamic {
		return byteRange{t.Offset, t.Offset + min(t.Bytes, 1)}
	}
	return byteRange{t.Offset, t.Offset + t.Bytes}
}

// keepFeedback finds the outputs that are like an input, as the hidden state of a recurrent network is.
// Even one that lies on some input can be fed back, to that input or an earlier one. So a new plan keeps all of them clear.
func (m *method) keepFeedback() {
	type likeness struct {
		dtype graph.DType
		bytes int64
	}
	likeInput := map[likeness]bool{}
	for _, t := range m.planned(m.Arguments()) {
		likeInput[likeness{t.Type, t.Bytes}] = true
	}
	inputs := make([]inputBytes, len(m.Arenas))
	for i := range m.Arenas {
		inputs[i] = m.inputsAt(i, m.storedOffsets(i))
	}
	for _, t := range m.planned(m.Results()) {
		r := m.RegionOf[t.Index]
		if !likeInput[likeness{t.Type, t.Bytes}] {
			continue
		}
		m.duties[r].fedBack = !r.Input
		if !inputs[t.Memory-1].spoil(bytesOf(r)) {
			m.promise(survivesInputs, t, "")
		}
	}
}

// inputBytes is where a plan has the inputs of one memory.
type inputBytes struct {
	byteSet
	sole bool // the method has just one
}

func (m *method) inputsAt(arena int, offsets []int64) inputBytes {
	var inputs byteSet
	for i, r := range m.Arenas[arena].Regions {
		if r.Input {
			inputs = append(inputs, byteRange{offsets[i], offsets[i] + r.Size})
		}
	}
	return inputBytes{inputs.merged(), len(m.Inputs) == 1}
}

// spoil reports whether setting the inputs overwrites an output. It does no harm to copy one onto itself.
func (in inputBytes) spoil(output byteRange) bool {
	return in.overlaps(output) && !(in.sole && in.byteSet[0] == output)
}

// planned returns the tensors among some values that have bytes in a memory.
func (m *method) planned(values []int) (tensors []*pte.Tensor) {
	for _, i := range values {
		if m.RegionOf[i] != nil && m.Values[i].Tensor.Bytes > 0 {
			tensors = append(tensors, m.Values[i].Tensor)
		}
	}
	return tensors
}

// keepOutOfWay finds what lasts in one memory of some methods, and that b leaves alone when it runs in the same buffer.
func keepOutOfWay(methods []*method, b *method, arena int) {
	// Find the bytes that b is sure to change, with what could be state that it shares: if it only writes that,
	// it gives no sign. Its new plan may use any byte up to its top.
	changed := slices.Clone(b.filled[arena])
	holds := map[byteRange]*pte.Region{}
	top := b.Arenas[arena].Size - b.padding
	for _, r := range b.Arenas[arena].Regions {
		if r.Input {
			changed = append(changed, certainBytes(r.Tensors[0]))
		} else if r.State || b.alone[r] {
			holds[bytesOf(r)] = r
		}
		top = max(top, r.Offset+r.Size)
	}
	changed = changed.merged()

	for _, a := range methods {
		if a == b {
			continue
		}
		for _, r := range a.lasting[arena] {
			switch twin := holds[bytesOf(r)]; {
			case r.Offset >= top: // beyond b
				a.duties[r].floor = max(a.duties[r].floor, top)
			case r.State && twin != nil: // one state for both
				a.duties[r].anchored = true
				b.duties[twin].anchored = true
			case changed.overlaps(certainBytes(r.Tensors[0])): // in b's way, so nothing was promised
				if r.State && a.exposed == "" {
					a.exposed = fmt.Sprintf("method %q overwrites the state in tensor %s of method %q "+
						"where methods share buffers, as in the Python runtime", b.Name, r.Tensors[0].Label(), a.Name)
				}
				continue
			default: // in a hole of b's plan, or where only its larger sizes or some branches reach
				a.duties[r].anchored = true
				b.pinned[arena] = cmp.Or(b.pinned[arena], fmt.Sprintf("method %q may keep a tensor among its own", a.Name))
			}
			a.promise(survivesMethod, r.Tensors[0], b.Name)
		}
	}
}
