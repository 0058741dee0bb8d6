package walk

import (
	"math"

	"github.com/memstat/memstat/internal/graph"
)

// A sampler appends the positions of the input that a position of the output reads, on one axis of an image.
type sampler func(positions []int64, out int64) []int64

// pixelAfterPixel goes over batches, rows and columns. One pixel reads at most so many others.
func pixelAfterPixel(r *run, reads int64, rows, columns sampler) {
	in, out := dims(r.watched), dims(r.output)
	if !r.expect(product(out[:3]), reads+1) {
		return
	}
	var ys, xs []int64
	var at int64
	for batch := range out[0] {
		for outY := range out[1] {
			ys = rows(ys[:0], outY)
			for outX := range out[2] {
				xs = columns(xs[:0], outX)
				r.write(at, out[3])
				at += out[3]
				for _, y := range ys {
					for _, x := range xs {
						r.read(r.watched, ((batch*in[1]+y)*in[2]+x)*in[3], in[3])
					}
				}
			}
		}
	}
}

func (r *run) onImages() bool { return len(r.watched.Declared) == 4 && len(r.output.Declared) == 4 }

func convolve(r *run) bool {
	filter := r.Input(1)
	return filter != nil && len(filter.Declared) == 4 && slide(r, dims(filter)[1:3])
}

func pool(r *run) bool { return slide(r, graph.Attr[[]int64](r.Node, "kernel_shape", nil)) }

// slide moves a filter over an image, with the padding of ComputePaddingHeightWidth in kernels/padding.h.
func slide(r *run, filter []int64) bool {
	strides := graph.Attr[[]int64](r.Node, "strides", nil)
	dilations := graph.Attr(r.Node, "dilations", []int64{1, 1})
	if !r.onImages() || len(filter) != 2 || len(strides) != 2 || len(dilations) != 2 {
		return false
	}
	var samplers [2]sampler
	for i := range samplers {
		size, stride, dilation := dims(r.watched)[1+i], strides[i], dilations[i]
		if filter[i] < 1 || stride < 1 || dilation < 1 {
			return false
		}
		effective := (filter[i]-1)*dilation + 1
		outSize := (size + stride - 1) / stride
		if graph.Attr(r.Node, "auto_pad", "") == "VALID" {
			outSize = (size + stride - effective) / stride
		}
		if outSize != dims(r.output)[1+i] {
			return false
		}
		padding := max((outSize-1)*stride+effective-size, 0) / 2
		samplers[i] = func(positions []int64, out int64) []int64 {
			for tap := range filter[i] {
				if at := out*stride - padding + dilation*tap; at >= 0 && at < size {
					positions = append(positions, at)
				}
			}
			return positions
		}
	}
	pixelAfterPixel(r, filter[0]*filter[1], samplers[0], samplers[1])
	return true
}

// A resizing is one axis of a resize.
type resizing struct {
	in, out                 int64
	alignCorners, halfPixel bool
}

// resize walks a kernel whose pixels each read at most four others.
func resize(r *run, sample func(resizing) sampler) bool {
	const sizeInput = 3 // the reader leaves two gaps before it
	size, ok := r.int32s(sizeInput, 2)
	if !ok || !r.onImages() {
		return false
	}
	var samplers [2]sampler
	for i := range samplers {
		axis := resizing{
			in:           dims(r.watched)[1+i],
			out:          dims(r.output)[1+i],
			alignCorners: graph.Attr(r.Node, "align_corners", int64(0)) != 0,
			halfPixel:    graph.Attr(r.Node, "half_pixel_centers", int64(0)) != 0,
		}
		if axis.out != int64(size[i]) {
			return false
		}
		samplers[i] = sample(axis)
	}
	pixelAfterPixel(r, 4, samplers[0], samplers[1])
	return true
}

// ratio returns the scale as a fraction.
func (a resizing) ratio() (in, out int64) {
	if a.alignCorners && a.out > 1 {
		return a.in - 1, a.out - 1
	}
	return a.in, a.out
}

// scaled returns where the centre or the corner of an output pixel lies in the input, in the kernels' float32.
func (a resizing) scaled(position int64) float32 {
	in, out := a.ratio()
	at := float32(position)
	if a.halfPixel {
		at += 0.5
	}
	return float32(at * (float32(in) / float32(out)))
}

// resizeNearest follows GetNearestNeighbor.
func resizeNearest(r *run) bool {
	return resize(r, func(a resizing) sampler {
		round := math.Floor
		if a.alignCorners {
			round = math.Round
		}
		return func(positions []int64, out int64) []int64 {
			return append(positions, min(int64(round(float64(a.scaled(out)))), a.in-1))
		}
	})
}

// resizeBilinear follows ComputeInterpolationValues, or for integers ComputeInterpolationValuesInteger.
func resizeBilinear(r *run) bool {
	return resize(r, func(a resizing) sampler {
		if r.watched.Type.IsFloat() {
			return a.floatNeighbours
		}
		return a.integerNeighbours
	})
}

func (a resizing) floatNeighbours(positions []int64, out int64) []int64 {
	at := a.scaled(out)
	if a.halfPixel {
		at -= 0.5
	}
	return append(positions, max(int64(math.Floor(float64(at))), 0), min(int64(math.Ceil(float64(at))), a.in-1))
}

func (a resizing) integerNeighbours(positions []int64, out int64) []int64 {
	const unit = 1 << 10
	numerator, denominator := a.ratio()
	scale := (unit*numerator + denominator/2) / denominator
	at := out * scale
	if a.halfPixel {
		at += scale/2 - unit/2
	}
	return append(positions, max(at/unit, 0), min((at+unit-1)/unit, a.in-1))
}
