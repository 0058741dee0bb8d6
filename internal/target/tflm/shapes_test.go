package tflm

import (
	"strings"
	"testing"

	"github.com/memstat/memstat/internal/graph/tflite"
	tt "github.com/memstat/memstat/internal/graph/tflite/tflitetest"
)

// freeBatch returns a tensor whose first size is free, and so is stored as 1.
func freeBatch(shape ...int32) tt.Tensor {
	return tt.Tensor{Shape: append([]int32{1}, shape...), Signature: append([]int32{-1}, shape...)}
}

// Keras writes this for a dilated convolution with a free batch. SPACE_TO_BATCH_ND makes 4 batches, and 1 is stored.
func TestLostBatchesDoNotLoad(t *testing.T) {
	tensors := []tt.Tensor{
		freeBatch(8, 8, 4), tt.Ints(2, 2), shaped(tt.Ints(0, 0, 0, 0), 2, 2),
		freeBatch(4, 4, 4), freeBatch(4, 4, 4), freeBatch(8, 8, 4),
	}
	file := tt.File(tt.Graph(tensors, tt.Op(tflite.SpaceToBatchND.Code(), 0, 1, 2, 3),
		tt.Op(tt.Relu, 3, 4), tt.Op(tflite.BatchToSpaceND.Code(), 4, 1, 2, 5)))
	why := compileFor(t, file, "reference", "64").Rejected
	for _, want := range []string{"makes the shape [4,4,4,4]", "stored shape [1,4,4,4]", "a batch of 1"} {
		if !strings.Contains(why, want) {
			t.Errorf("the rejection lacks %q: %s", want, why)
		}
	}
}

// reshapedSamples have an output whose stored shape the kernel replaces.
func reshapedSamples() map[string]sample {
	x := f32.of(4, 4, 4, 8)
	return map[string]sample{
		"GATHER":           op(f32.of(6, 64), tt.Ints(0, 2, 4, 1, 3), freeBatch(64)).with(23, 0),
		"GATHER.scalar":    op(f32.of(6, 64), tt.Ints(0, 2, 4), f32.of()).with(23, 0),
		"GATHER_ND":        op(f32.of(6, 64), shaped(tt.Ints(0, 2, 4), 3, 1), freeBatch(64)),
		"DEPTH_TO_SPACE":   op(x, freeBatch(8, 8, 2)).with(94, 2),
		"SPACE_TO_DEPTH":   op(x, freeBatch(2, 2, 32)).with(19, 2),
		"L2_POOL_2D":       op(x, freeBatch(2, 2, 8)).with(5, valid, 2, 2, 2, 2),
		"EMBEDDING_LOOKUP": op(tt.Ints(4, 0), f32.constant(5, 8), f32.of(30, 8)),
		"RESHAPE":          op(x, tt.Ints(-1, 8), f32.of(-1, 8)),
	}
}

// The heads are those of the real interpreter.
func TestKernelsRewriteShapes(t *testing.T) {
	heads := map[string]int64{
		"DEPTH_TO_SPACE": 4096, "EMBEDDING_LOOKUP": 64, "GATHER": 2816, "GATHER.scalar": 2304, "GATHER_ND": 2304,
		"L2_POOL_2D": 2560, "RESHAPE": 4096, "SPACE_TO_DEPTH": 4096,
	}
	for name, s := range reshapedSamples() {
		p := compileFor(t, s.file(name), "reference", "64")
		if plan, err := p.runtimePlan(); err != nil || p.Rejected != "" || plan.Size != heads[name] {
			t.Errorf("%s has a head of %d, want %d (%v) %s", name, plan.Size, heads[name], err, p.Rejected)
		}
	}
}

func TestReadersSeeRewrittenShapes(t *testing.T) {
	gather := tt.Op(tflite.Gather.Code(), 0, 1, 2)
	tensors := []tt.Tensor{f32.of(6, 64), tt.Ints(0, 2, 4, 1, 3), freeBatch(64), tt.Ints(0)}
	branch := tt.Op(tt.If, 1, 0, 2).With(tt.Table{0: int32(1), 1: int32(1)})
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"a mean of all rows": {tt.File(tt.Graph(append(tensors, f32.of(64)), gather, tt.Op(tt.Mean, 2, 3, 4))), ""},
		"a reader that keeps one": {tt.File(tt.Graph(append(tensors, freeBatch(64)), gather, tt.Op(tt.Relu, 2, 4))),
			"makes the shape [5,64], but the interpreter uses the stored shape [1,64]"},
		"a caller that keeps one": {
			tt.File(tt.Graph([]tt.Tensor{tensors[0], boolean.constant(), freeBatch(64)}, branch), tt.Graph(tensors[:3], gather)),
			"their stored sizes differ"},
	} {
		if got := compileFor(t, c.file, "reference", "64").Rejected; !strings.Contains(got, c.want) || c.want == "" && got != "" {
			t.Errorf("%s is rejected with %q, want %q", name, got, c.want)
		}
	}
}

// The real interpreter refused CEIL here, and the source of EXP and ROUND has the same check.
func TestSomeReadersCompareStoredBytes(t *testing.T) {
	tensors := []tt.Tensor{tt.Floats(4, 8), tt.Ints(3, 2, 1), tt.Floats(1, 8), tt.Floats(3, 8)}
	for reader, loads := range map[tflite.Op]bool{tflite.Ceil: false, tflite.Exp: false, tflite.Round: false, tflite.Floor: true} {
		file := tt.File(tt.Graph(tensors, tt.Op(tflite.Gather.Code(), 0, 1, 2), tt.Op(reader.Code(), 2, 3)))
		if p := compileTFLite(t, file, false); (p.Rejected == "") != loads {
			t.Errorf("%s: the rejection is %q", reader, p.Rejected)
		}
	}
}
