package litert

import (
	_ "embed"
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/gocarina/gocsv"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// schemaVersion is the one version of the file format that LiteRT reads.
const schemaVersion = 3

// registeredCustoms are the custom operators that come with the builtin ones.
var registeredCustoms = []tflite.Op{
	tflite.DetectionPostProcess, "AudioSpectrogram", "Mfcc", "NumericVerify", "aeq.hadamard_rotation",
}

// A registration is what the real interpreter says of one builtin kernel, as tools/oracle/litert_kernels.py records it.
type registration struct {
	Operator tflite.Op `csv:"operator"`
	Oldest   int64     `csv:"oldest"`
	Newest   int64     `csv:"newest"`
	Refused  string    `csv:"refused"` // types of the first input, joined by spaces
}

//go:embed kernels.csv
var registrationsCSV string

var registrations = sync.OnceValue(func() map[tflite.Op]registration {
	var rows []registration
	if err := gocsv.UnmarshalString(registrationsCSV, &rows); err != nil {
		panic(err) // the table is part of the program
	}
	byOperator := map[tflite.Op]registration{}
	for _, r := range rows {
		byOperator[r.Operator] = r
	}
	return byOperator
})

// rejection says why the interpreter would not load or run the model, or returns "".
func (l *lowering) rejection() string {
	if version := l.Model.IRVersion; version != schemaVersion {
		const text = "LiteRT reads version %d of the schema, and the file has %d. Convert the model again."
		return fmt.Sprintf(text, schemaVersion, version)
	}
	for _, v := range l.Values {
		if fault := tensorFault(v); fault != "" {
			return fmt.Sprintf("LiteRT rejects tensor %q%s: %s. Convert the model again.", v.Name, l.placeOf(v), fault)
		}
	}
	for n := range l.Graph.AllNodes() {
		if fault := l.kernelFault(tflite.View(n)); fault != "" {
			return fault
		}
	}
	return ""
}

// kernelFault says why nothing would run a node, or returns "".
func (l *lowering) kernelFault(n tflite.Node) string {
	delegated := l.delegate && takes(n)
	if n.IsCustom() {
		switch {
		case delegated || n.Is(registeredCustoms...):
			return ""
		case takes(n):
			return fmt.Sprintf("LiteRT runs %v only through the XNNPACK delegate, or a kernel of your own.", n)
		case strings.HasPrefix(n.Type, "Flex"):
			return fmt.Sprintf("LiteRT runs %v only with the Flex delegate, whose memory is not counted.", n)
		}
		return fmt.Sprintf("LiteRT has no kernel for the custom %v, unless you register one.", n)
	}

	// The version is looked up while the file is read, but only the kernel that runs minds types and scales.
	r, registered := registrations()[n.Operator()]
	switch dtype := n.In(0).Type; {
	case !registered:
		return fmt.Sprintf("LiteRT has no kernel for %v. Convert the model to TFLite's builtin operators.", n)
	case !between(r.Oldest, n.Version(), r.Newest):
		const text = "LiteRT has versions %d to %d of %v, and the file needs %d. Convert the model for this release."
		return fmt.Sprintf(text, r.Oldest, r.Newest, n, n.Version())
	case !delegated && slices.Contains(strings.Fields(r.Refused), dtype.String()):
		return fmt.Sprintf("LiteRT's kernel for %v does not take %v. Convert the model with another type there.", n, dtype)
	}
	if fault := scaleFault(n, delegated); fault != "" {
		return fmt.Sprintf("LiteRT's kernel refuses %v: %s. Quantize the model again.", n, fault)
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

// tensorFault says what is wrong with a tensor's contents or scales, or returns "".
func tensorFault(v *graph.Value) string {
	rank := len(v.Declared)
	hasFixedSize := v.Weight != nil && !v.Sparse && v.Type.Bits() > 0 && v.Type != graph.String
	switch {
	case hasFixedSize && dim.Less(dim.Of(v.Weight.Bytes), v.Bytes()):
		return fmt.Sprintf("the file stores %d of its %v bytes", v.Weight.Bytes, v.Bytes())
	case v.Scales > 0 && v.ZeroPoints != v.Scales:
		return fmt.Sprintf("it has %d scales, but %d zero points", v.Scales, v.ZeroPoints)
	case v.Scales == 0 || rank == 0:
		return ""
	case v.ScaleAxis < 0 || v.ScaleAxis >= rank:
		return fmt.Sprintf("it is quantized along axis %d, but its rank is %d", v.ScaleAxis, rank)
	case v.Scales > 1 && int64(v.Scales) != v.Declared[v.ScaleAxis].Size:
		return fmt.Sprintf("it has %d scales for an axis of %d", v.Scales, v.Declared[v.ScaleAxis].Size)
	}
	return ""
}
