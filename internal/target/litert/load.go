package litert

import (
	"fmt"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// registeredCustoms are the custom operators that come with the builtin ones.
var registeredCustoms = []string{
	"TFLite_Detection_PostProcess", "AudioSpectrogram", "Mfcc", "NumericVerify", "aeq.hadamard_rotation",
}

// stableHLOKernels are the operators of StableHLO that have a kernel, without their prefix.
var stableHLOKernels = []string{
	"ADD", "AND", "CASE", "COMPOSITE", "GATHER", "MAXIMUM", "MINIMUM", "MULTIPLY", "PAD", "REDUCE_WINDOW",
	"RNG_BIT_GENERATOR", "SCATTER", "SHIFT_LEFT",
}

func isCustom(n *graph.Node) bool { return n.Attrs[tflite.CustomAttr] != nil }

// rejection says why the interpreter would not load the model, or returns "".
func (l *lowering) rejection() string {
	for _, v := range l.Values {
		if fault := quantisationFault(v); fault != "" {
			return fmt.Sprintf("LiteRT rejects tensor %q%s: %s. Convert the model again.", v.Name, l.placeOf(v), fault)
		}
	}
	for n := range l.Graph.AllNodes() {
		stableHLO, isStableHLO := strings.CutPrefix(n.Type, "STABLEHLO_")
		switch custom := isCustom(n); {
		case isStableHLO && !custom && !slices.Contains(stableHLOKernels, stableHLO):
			return fmt.Sprintf("LiteRT has no kernel for %v. Convert the model to TFLite's builtin operators.", n)
		case !custom || slices.Contains(registeredCustoms, n.Type) || l.delegate && takes(n):
		case takes(n):
			return fmt.Sprintf("LiteRT runs %v only through the XNNPACK delegate, or a kernel of your own.", n)
		case strings.HasPrefix(n.Type, "Flex"):
			return fmt.Sprintf("LiteRT runs %v only with the Flex delegate, whose memory is not counted.", n)
		default:
			return fmt.Sprintf("LiteRT has no kernel for the custom %v, unless you register one.", n)
		}
	}
	return ""
}

// placeOf names the first node that reads v.
func (l *lowering) placeOf(v *graph.Value) string {
	if len(l.uses[v.ID]) == 0 {
		return ""
	}
	return fmt.Sprintf(" of %v", l.uses[v.ID][0])
}

// quantisationFault says what is wrong with a tensor's scales, or returns "".
func quantisationFault(v *graph.Value) string {
	rank := len(v.Declared)
	switch {
	case v.Scales == 0 || rank == 0:
		return ""
	case v.ScaleAxis < 0 || v.ScaleAxis >= rank:
		return fmt.Sprintf("it is quantised along axis %d, but its rank is %d", v.ScaleAxis, rank)
	case v.Scales > 1 && int64(v.Scales) != v.Declared[v.ScaleAxis].Size:
		return fmt.Sprintf("it has %d scales for an axis of %d", v.Scales, v.Declared[v.ScaleAxis].Size)
	}
	return ""
}
