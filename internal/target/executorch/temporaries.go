package executorch

import (
	"slices"
	"strings"

	pte "github.com/memstat/memstat/internal/graph/executorch"
	"github.com/memstat/memstat/internal/sat"
)

// A borrower returns what a kernel takes while it runs, from the temporary allocator or the heap.
// All of it is given back before the next instruction.
type borrower func(call) int64

// borrowers holds the kernels that take any, and those outside [frugalNamespaces] that are known not to.
var borrowers = map[string]borrower{
	"aten::topk":     topK,
	"aten::_fft_c2r": fourier,
	"aten::_fft_r2c": fourier,

	"aten::bmm":    product,
	"aten::linear": product,
	"aten::mm":     product,

	"llama::custom_quantized_sdpa":     attention,
	"llama::custom_sdpa":               attention,
	"llama::sdpa_with_kv_cache":        attention,
	"llama::fast_hadamard_transform":   nil,
	"llama::update_cache":              nil,
	"llama::update_cache_with_indices": nil,
	"preprocess::tile_crop":            nil,
}

// frugalNamespaces hold the libraries whose other kernels work in their arguments alone.
var frugalNamespaces = []string{"aten", "cortex_m", "dim_order_ops", "executorch_prim", "quantized_decomposed"}

// temporaries returns the most that one of a method's kernels borrows, and the names of those for which that is not known.
func temporaries(m *pte.Method, hasBLAS bool) (most int64, unknown []string) {
	for i := range m.Instructions {
		in := &m.Instructions[i]
		borrow, listed := borrowers[in.Name]
		namespace, _, _ := strings.Cut(in.Name, "::")
		switch {
		case in.Kind != pte.KernelCall:
		case borrow != nil:
			most = max(most, borrow(call{m, in.Args, hasBLAS}))
		case !listed && !slices.Contains(frugalNamespaces, namespace):
			unknown = append(unknown, in.Name)
		}
	}
	return most, unknown
}

// A call is the arguments of a kernel. In a damaged file they may be of any kind and number.
type call struct {
	*pte.Method
	args    []int
	hasBLAS bool // the optimized kernels are linked in, as on a phone or a computer
}

func (c call) value(i int) pte.Value {
	if i < 0 || i >= len(c.args) {
		return pte.Value{}
	}
	return c.Values[c.args[i]]
}

// size returns one size of an argument, or 1 if it lacks that axis. A negative axis counts from the end.
func (c call) size(i int, axis int64) int64 {
	t := c.value(i).Tensor
	if t == nil || axis >= int64(len(t.Sizes)) || axis < -int64(len(t.Sizes)) {
		return 1
	}
	return t.Sizes[(int(axis)+len(t.Sizes))%len(t.Sizes)]
}

// topK sorts one row at a time, as pairs of a value and a 64-bit index.
func topK(c call) int64 {
	const axisArgument, pairBytes = 2, 16
	return c.size(0, c.value(axisArgument).Int) * pairBytes
}

// fourier keeps tables and copies for a few rows at a time, of which Bluestein's algorithm needs the most.
func fourier(c call) int64 {
	const bytesPerPoint = 1024 // 400 were measured in float32, for a length that is prime
	longest := int64(1)
	for _, i := range []int{0, len(c.args) - 1} {
		if t := c.value(i).Tensor; t != nil && len(t.Sizes) > 0 {
			longest = max(longest, slices.Max(t.Sizes))
		}
	}
	return longest * bytesPerPoint
}

// product is for the optimized kernels, in which Eigen copies blocks of both operands to fit the processor's caches.
func product(c call) int64 {
	const (
		shallow, blockDepth = 512, 768 // up to the first the depth is not cut, and a block has at most the second
		blockRows           = 512
		cacheBytes          = 3 << 19
	)
	x := c.value(0).Tensor
	if !c.hasBLAS || x == nil {
		return 0
	}
	rows, depth, columns := c.size(0, -2), c.size(0, -1), c.size(len(c.args)-1, -1)
	blocks := min(depth, blockDepth) * (columns + min(rows, blockRows)) * x.Type.Bits() / 8
	if depth <= shallow { // it then cuts the columns instead
		return min(blocks, cacheBytes)
	}
	return blocks
}

// attentionThreads is the cores of a large phone. Each has blocks of its own.
const attentionThreads = 8

// attention multiplies a block of queries by a block of keys at a time. Its operands are [batch, tokens, heads, size].
func attention(c call) int64 {
	const keys, floatBytes = 512, 4
	tokens, size := max(c.size(0, 1), 1), c.size(0, -1)
	queries := min(tokens, 32)
	if tokens >= 768 {
		queries = 256
	} else if tokens >= 192 {
		queries = 64
	}
	scores := queries * (keys + 2) // with each row's maximum and sum
	return sat.Mul(scores+(queries+keys)*size, floatBytes*attentionThreads)
}
