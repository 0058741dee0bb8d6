package lead

import "github.com/memstat/memstat/internal/graph"

// The axes of an image.
const (
	batchAxis = iota
	heightAxis
	widthAxis
	channelAxis
	imageRank
)

// A sample says that position out of the output, on one axis, reads nothing before position in of the input.
type sample struct{ out, in int64 }

// raster is the permit of a kernel that makes its output pixel by pixel, in the order of memory. Each pixel must end
// before the lowest byte that it reads; later pixels then find their input whole, since they obey the same rule.
// The distance between the two is a sum with a term for each axis, so each axis has its own worst position.
// rows and columns must include those.
func raster(x, y tensor, rows, columns []sample) Permit {
	last := y.shape[batchAxis] - 1
	lead := y.bytesFrom(channelAxis)
	for axis, samples := range [][]sample{batchAxis: {{0, 0}, {last, last}}, heightAxis: rows, widthAxis: columns} {
		gain := func(s sample) int64 { return s.out*y.bytesFrom(axis+1) - s.in*x.bytesFrom(axis+1) }
		worst := gain(samples[0])
		for _, s := range samples[1:] {
			worst = max(worst, gain(s))
		}
		lead += worst
	}
	return Permit{Lead: lead}
}

func areImages(x, y tensor) bool {
	return len(x.shape) == imageRank && len(y.shape) == imageRank && x.shape[batchAxis] == y.shape[batchAxis]
}

func convolution(n node, position int, x, y tensor) (Permit, bool) {
	filter := n.Input(1)
	if filter == nil || len(filter.Declared) != imageRank {
		return Permit{}, false
	}
	return window(n, position, x, y, []int64{filter.Declared[heightAxis].Size, filter.Declared[widthAxis].Size})
}

func pool(n node, position int, x, y tensor) (Permit, bool) {
	return window(n, position, x, y, graph.Attr[[]int64](n.Node, "kernel_shape", nil))
}

// widestWindow limits the span of a window on one axis, and with it the work of finding a lead.
const widestWindow = 4096

// window is the rule of a kernel that slides a window of so many taps, by height and width, over an image.
func window(n node, position int, x, y tensor, taps []int64) (Permit, bool) {
	strides := graph.Attr[[]int64](n.Node, "strides", nil)
	dilations := graph.Attr(n.Node, "dilations", []int64{1, 1})
	if position != 0 || !areImages(x, y) || len(taps) != 2 || len(strides) != 2 || len(dilations) != 2 {
		return Permit{}, false
	}
	var samples [2][]sample
	for i := range samples {
		in, out := x.shape[heightAxis+i], y.shape[heightAxis+i]
		stride, dilation := strides[i], dilations[i]
		span := (taps[i]-1)*dilation + 1
		if min(taps[i], stride, dilation) < 1 || span > widestWindow {
			return Permit{}, false
		}
		starts := in // the positions at which a window may start
		if graph.Attr(n.Node, "auto_pad", "") == "VALID" {
			starts = in - span + 1
		}
		if out != (starts+stride-1)/stride {
			return Permit{}, false
		}
		// A window that starts in the padding first reads at the first of its taps that has left it. Past
		// the padding the distance changes evenly, so only the first and the last window there can be the worst.
		padding := max((out-1)*stride+span-in, 0) / 2
		at := func(o int64) sample {
			first := o*stride - padding
			if first < 0 {
				first = min((first%dilation+dilation)%dilation, in-1)
			}
			return sample{o, first}
		}
		for o := int64(0); o < out && (o-1)*stride < padding; o++ {
			samples[i] = append(samples[i], at(o))
		}
		samples[i] = append(samples[i], at(out-1))
	}
	return raster(x, y, samples[0], samples[1]), true
}

// resize holds for every way of sampling, by taking a line that lies under them all. The scale is at least
// the lesser of the two that align_corners chooses between, cut to the ten binary places of the integer kernel.
// Half-pixel centres and rounding down take off less than two more positions.
func resize(n node, position int, x, y tensor) (Permit, bool) {
	const one, slack = 1 << 10, 2
	size := constantInts(n.Input(resizeSizeInput))
	if position != 0 || !areImages(x, y) || x.bytesFrom(channelAxis) != y.bytesFrom(channelAxis) || len(size) != 2 {
		return Permit{}, false
	}
	var samples [2][]sample
	for i := range samples {
		in, out := x.shape[heightAxis+i], y.shape[heightAxis+i]
		if size[i] != out || max(in, out) > widestResize {
			return Permit{}, false
		}
		scale := one * in / out
		if out > 1 {
			scale = min(scale, one*(in-1)/(out-1))
		}
		samples[i] = []sample{{0, -slack}, {out - 1, (out-1)*scale/one - slack}}
	}
	return raster(x, y, samples[0], samples[1]), true
}

const (
	resizeSizeInput = 3       // where the reader puts it
	widestResize    = 1 << 16 // below this, the kernels' float32 positions are off by far less than a pixel
)
