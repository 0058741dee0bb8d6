package tflm

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// Firmware returns what C source must say of the model, for a program to run it, and the settings that it holds for.
func (p *interpreter) Firmware() (settings string, _ carray.Firmware) {
	methods, variables := map[string]bool{}, map[string]bool{}
	for n := range operators(p.Model, p.Graph) {
		methods[resolverMethod(tflite.Op(n.Type))] = true
		if name := tflite.Variable(n); name != "" {
			variables[name] = true
		}
	}
	f := carray.Firmware{Resolver: slices.Sorted(maps.Keys(methods)), Variables: len(variables)}
	kernels := "any kernel library"
	if p.isLibraryKnown() {
		kernels = kernelsSetting + "=" + p.build.library.name
		f.Builds = buildsFor(p.build.library)
	}
	return fmt.Sprintf("%s and %s=%d", kernels, pointerSetting, p.build.pointer), f
}

// irregularMethods are the resolver's methods that are not named after their operator in the usual way.
var irregularMethods = map[tflite.Op]string{
	tflite.AveragePool2D:        "AddAveragePool2D",
	tflite.BatchMatMul:          "AddBatchMatMul",
	tflite.Conv2D:               "AddConv2D",
	tflite.CumSum:               "AddCumSum",
	tflite.Decode:               "AddDecode",
	tflite.DepthwiseConv2D:      "AddDepthwiseConv2D",
	tflite.DetectionPostProcess: "AddDetectionPostprocess",
	tflite.EthosU:               "AddEthosU",
	tflite.L2Pool2D:             "AddL2Pool2D",
	tflite.MaxPool2D:            "AddMaxPool2D",
	tflite.PadV2:                "AddPadV2",

	tflite.UnidirectionalSequenceLSTM: "AddUnidirectionalSequenceLSTM",
}

// resolverMethod returns the method of MicroMutableOpResolver that registers an operator:
// AddFullyConnected for FULLY_CONNECTED, and AddRfft for SignalRfft.
func resolverMethod(op tflite.Op) string {
	if method, ok := irregularMethods[op]; ok {
		return method
	}
	if name, ok := strings.CutPrefix(string(op), "Signal"); ok {
		return "Add" + name
	}
	method := "Add"
	for word := range strings.FieldsFuncSeq(string(op), func(r rune) bool { return r == '_' }) {
		method += word[:1] + strings.ToLower(word[1:])
	}
	return method
}

const (
	hasCMSIS  = "defined(CMSIS_NN) || defined(CONFIG_TENSORFLOW_LITE_MICRO_CMSIS_NN_KERNELS)"
	hasHelium = "defined(__ARM_FEATURE_MVE)"
)

// signs tell a build's kernel library by its macros. The first that matches counts, and none need.
// TFLite Micro's makefile defines the name of its folder of kernels. Zephyr and ESP-IDF keep that macro
// from the application, and Arduino's libraries have none, so those go by the platform's own.
var signs = []struct{ condition, library string }{
	{"(" + hasCMSIS + ") && " + hasHelium, cmsisMVE.name},
	{hasCMSIS, cmsisDSP.name},
	{"defined(ESP_NN)", espLibrary.name},
	{"defined(XTENSA) || defined(ARC_MLI) || defined(CEVA)", ""},
	{"defined(CONFIG_TENSORFLOW_LITE_MICRO)", referenceLibrary.name},
	{"defined(ESP_PLATFORM)", espLibrary.name},
	{"defined(ARDUINO) && " + hasHelium, cmsisMVE.name},
	{"defined(ARDUINO)", cmsisDSP.name},
}

// buildsFor returns the builds that the preprocessor can tell, and refuses those with another library.
func buildsFor(l *library) []carray.Build {
	var builds []carray.Build
	for _, sign := range signs {
		b := carray.Build{Condition: sign.condition}
		switch sign.library {
		case l.name:
		case "":
			b.Refusal = fmt.Sprintf("This model is for the %s kernels, but the build has a vendor's. "+
				"Plan the original again without --set %s.", l.name, kernelsSetting)
		default:
			b.Refusal = fmt.Sprintf("This model is for the %s kernels, but the build has %s. "+
				"Plan it again with --set %s=%[2]s.", l.name, sign.library, kernelsSetting)
		}
		builds = append(builds, b)
	}
	return builds
}
