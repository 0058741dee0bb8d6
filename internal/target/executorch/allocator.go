package executorch

import pte "github.com/memstat/memstat/internal/graph/executorch"

// The sizes of the runtime's structures in a 64-bit build of version 1.6.
const (
	pointerBytes     = 8
	spanBytes        = 16 // also an ArrayRef
	valueBytes       = 16 // EValue
	tensorBytes      = 64 // TensorImpl
	dimensionBytes   = 4  // of a size or a stride
	boxedListBytes   = 24 // BoxedEvalueList
	optionalBytes    = 16 // std::optional<Tensor>
	namedDataBytes   = 48
	delegateBytes    = 56 // BackendDelegate
	compileSpecBytes = 24
	chainBytes       = 32
	tensorMetaBytes  = 24
	// backendBytes is what XNNPACK takes from this allocator for each delegate. Other backends may take more.
	backendBytes = 296
)

// bump counts what an allocator that never frees hands out.
type bump struct{ used int64 }

// list takes an array whose elements are aligned to their size, or to a pointer's if that is less.
func (b *bump) list(count int, width int64) {
	b.used = pte.RoundUp(b.used, min(width, pointerBytes)) + int64(count)*width
}

// methodAllocatorBytes returns what loading a method takes from its method allocator, by replaying the requests
// of Method::init. It includes the scratch for looking up kernels, which goes to the temporary
// allocator instead if the application gives one of a fixed size.
func methodAllocatorBytes(m *pte.Method) int64 {
	var b bump
	b.list(len(m.Values), valueBytes)
	b.list(len(m.Inputs), 1)
	for _, v := range m.Values {
		if v.Tensor != nil && v.Tensor.External && v.Tensor.Constant() {
			b.list(1, namedDataBytes)
		}
	}
	for _, v := range m.Values {
		b.value(v)
	}
	b.list(len(m.Delegates), delegateBytes)
	for _, d := range m.Delegates {
		b.list(d.Specs, compileSpecBytes)
		b.used += backendBytes
	}
	b.list(len(m.Chains), chainBytes)
	b.list(len(m.Instructions), pointerBytes+spanBytes)
	for _, in := range m.Instructions {
		if in.Kind == pte.KernelCall || in.Kind == pte.DelegateCall {
			b.list(len(in.Args), pointerBytes)
			b.list(len(in.Scratch), spanBytes)
		}
		if in.Kind == pte.KernelCall {
			b.list(len(in.Args), tensorMetaBytes)
			for _, i := range in.Args {
				if t := m.Values[i].Tensor; t != nil {
					b.list(len(t.Sizes), 1) // the order of its dimensions
				}
			}
		}
	}
	return b.used
}

func (b *bump) value(v pte.Value) {
	switch v.Kind {
	case pte.StringValue, pte.BoolList, pte.DoubleList:
		b.list(1, spanBytes)
	case pte.IntList, pte.TensorList:
		b.list(2*v.Length, pointerBytes) // each item, and a pointer to its value
		b.list(1, boxedListBytes)
	case pte.OptionalTensorList:
		b.list(v.Length, pointerBytes+optionalBytes)
		b.list(1, boxedListBytes)
	case pte.TensorValue:
		rank := len(v.Tensor.Sizes)
		if v.Tensor.Dynamic { // it gets its own copy of its sizes and of their order
			b.list(rank, dimensionBytes)
			b.list(rank, 1)
		}
		b.list(rank, dimensionBytes) // strides
		b.list(1, tensorBytes)
	}
}
