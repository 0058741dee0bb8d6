package kernel

import (
	"slices"
	"unsafe"

	"gonum.org/v1/gonum/blas"
	"gonum.org/v1/gonum/blas/gonum"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/ops"
)

func init() {
	for op, k := range multiplier(sgemm).kernels() {
		Library[op] = guarded(aligned(k))
	}
}

// LibraryTakes reports whether the library's kernels accept these types of a node's first two inputs and its output.
func LibraryTakes(a, b, out graph.DType) bool {
	return a == graph.Float32 && b == graph.Float32 && out == graph.Float32
}

// LibraryTile returns the side of the cubes that the library cuts an m×n product into, or 0 if it does not.
// This is gonum's rule, which it does not export.
func LibraryTile(m, n int64) int64 {
	const side, fewest = 64, 4
	if (m+side-1)/side*((n+side-1)/side) < fewest {
		return 0
	}
	return side
}

func sgemm(m, n, k int, a, b, out matrix) {
	if min(m, n, k) == 0 { // gonum rejects the strides of an empty matrix
		loops(m, n, k, a, b, out)
		return
	}
	order := func(x matrix, height, width int) (blas.Transpose, int) {
		if x.across == 1 && x.down >= width {
			return blas.NoTrans, x.down
		}
		return blas.Trans, max(x.across, height)
	}
	orderA, strideA := order(a, m, k)
	orderB, strideB := order(b, k, n)
	var library gonum.Implementation
	library.Sgemm(orderA, orderB, m, n, k, 1, a.floats(), strideA, b.floats(), strideB, 0, out.floats(), out.down)
}

// floats assumes a little-endian processor.
func (x matrix) floats() []float32 {
	return unsafe.Slice((*float32)(unsafe.Pointer(unsafe.SliceData(x.Data))), len(x.Data)/4)[x.start:]
}

// isAligned reports whether the library can use data where it lies, without a copy.
func isAligned(data []byte) bool { return uintptr(unsafe.Pointer(unsafe.SliceData(data)))%4 == 0 }

// aligned gives a kernel float32 operands that gonum's assembly can read: the
// others are copied to the front of the scratch space.
func aligned(k ops.Kernel) ops.Kernel {
	return func(c *ops.Context) {
		supports(c, LibraryTakes(c.Type(0), c.Type(1), c.Out[0].Type), "the library cannot compute with %v", c.Type(0))
		operands := slices.Concat(c.In, c.Out)
		reserved := 0
		for _, x := range operands {
			if !isAligned(x.Data) {
				reserved += padded(x.Data)
			}
		}
		if reserved == 0 {
			k(c)
			return
		}
		space := c.Scratch(reserved)
		for i, x := range operands {
			if !isAligned(x.Data) {
				n := copy(space, x.Data)
				operands[i].Data, space = space[:n], space[padded(x.Data):]
			}
		}
		in, out := operands[:len(c.In)], operands[len(c.In):]
		k(&ops.Context{Node: c.Node, In: in, Out: out, Scratch: Above(reserved, c.Scratch)})
		for i, x := range out {
			copy(c.Out[i].Data, x.Data)
		}
	}
}

func padded(data []byte) int { return (len(data) + 3) &^ 3 }

// Above returns the scratch space past the first bytes, which the caller keeps using.
// Should the space have to grow, the caller's slices keep the old memory alive.
func Above(bytes int, scratch func(int) []byte) func(int) []byte {
	return func(n int) []byte { return scratch(bytes + n)[bytes:] }
}
