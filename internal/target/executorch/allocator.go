package executorch

import (
	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/sat"
)

// structureSizes holds the sizes of the runtime's structures in one build of version 1.6.
type structureSizes struct {
	pointer   int64
	namedData int64
	delegate  int64 // BackendDelegate
}

// structures holds them by the bits in a pointer.
var structures = map[int64]structureSizes{
	64: {pointer: 8, namedData: 48, delegate: 56},
	32: {pointer: 4, namedData: 40, delegate: 40},
}

const (
	valueBytes     = 16 // of an EValue, which has room for a 64-bit number in any build
	intBytes       = 8
	dimensionBytes = 4 // of a size or a stride
	// backendBytes is what a 64-bit XNNPACK takes from this allocator for each delegate. Other backends may take more.
	backendBytes = 296
)

// These structures are so many pointers and lengths.
const (
	spanWords        = 2 // also an ArrayRef, and an optional tensor
	boxedListWords   = 3
	compileSpecWords = 3
	tensorMetaWords  = 3
	chainWords       = 4
	tensorWords      = 8 // TensorImpl
)

// bump counts what an allocator that never frees hands out.
type bump struct {
	structureSizes
	used int64
}

// take takes an array. Its elements are aligned to their size, or as a 64-bit number is if that is less.
func (b *bump) take(count int, width int64) {
	b.used = sat.RoundUp(b.used, min(width, intBytes)) + int64(count)*width
}

// words takes an array of structures that are made of pointers and lengths.
func (b *bump) words(count, each int) { b.take(count*each, b.pointer) }

// methodAllocatorBytes returns what loading a method takes from its method allocator, by replaying the requests
// of Method::init. It includes the scratch for looking up kernels, which goes to the temporary
// allocator instead if the application gives one of a fixed size.
func (s structureSizes) methodAllocatorBytes(m *pte.Method) int64 {
	b := bump{structureSizes: s}
	b.take(len(m.Values), valueBytes)
	b.take(len(m.Inputs), 1)
	for _, v := range m.Values {
		if v.Tensor != nil && v.Tensor.External && v.Tensor.Constant() {
			b.take(1, s.namedData)
		}
	}
	for _, v := range m.Values {
		b.value(v)
	}
	b.take(len(m.Delegates), s.delegate)
	for _, d := range m.Delegates {
		b.words(d.Specs, compileSpecWords)
		b.used += backendBytes
	}
	b.words(len(m.Chains), chainWords)
	b.words(len(m.Instructions), 1+spanWords) // its kernel and its arguments
	for _, in := range m.Instructions {
		if in.Kind == pte.KernelCall || in.Kind == pte.DelegateCall {
			b.words(len(in.Args), 1)
			b.words(len(in.Scratch), spanWords)
		}
		if in.Kind == pte.KernelCall {
			b.words(len(in.Args), tensorMetaWords)
			for _, i := range in.Args {
				if t := m.Values[i].Tensor; t != nil {
					b.take(len(t.Sizes), 1) // the order of its dimensions
				}
			}
		}
	}
	return b.used
}

func (b *bump) value(v pte.Value) {
	switch v.Kind {
	case pte.StringValue, pte.BoolList, pte.DoubleList:
		b.words(1, spanWords)
	case pte.IntList: // a list has a pointer to each item's value, and room for the items themselves
		b.words(v.Length, 1)
		b.take(v.Length, intBytes)
		b.words(1, boxedListWords)
	case pte.TensorList:
		b.words(v.Length, 2)
		b.words(1, boxedListWords)
	case pte.OptionalTensorList:
		b.words(v.Length, 1+spanWords)
		b.words(1, boxedListWords)
	case pte.TensorValue:
		rank := len(v.Tensor.Sizes)
		if v.Tensor.Dynamic { // it gets its own copy of its sizes and of their order
			b.take(rank, dimensionBytes)
			b.take(rank, 1)
		}
		b.take(rank, dimensionBytes) // strides
		b.words(1, tensorWords)
	}
}
