package tflm

import (
	"os/exec"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/graph/tflite"
)

func TestFirmwareNamesEachOperatorOnce(t *testing.T) {
	models := wholeModels()
	for name, want := range map[string]carray.Firmware{
		"branch":   {Resolver: []string{"AddIf", "AddRelu"}},
		"resource": {Resolver: []string{"AddAssignVariable", "AddReadVariable", "AddVarHandle"}, Variables: 1},
	} {
		settings, got := compileTFLite(t, models[name], false).Firmware()
		if diff := cmp.Diff(want, got); diff != "" || settings != "any kernel library and pointer=64" {
			t.Errorf("%s is for %q (-want +got):\n%s", name, settings, diff)
		}
	}
}

func TestResolverMethods(t *testing.T) {
	for op, want := range map[tflite.Op]string{
		tflite.FullyConnected: "AddFullyConnected", tflite.GatherND: "AddGatherNd", tflite.SelectV2: "AddSelectV2",
		tflite.Conv2D: "AddConv2D", tflite.CircularBuffer: "AddCircularBuffer", "SignalPCAN": "AddPCAN",
	} {
		if got := resolverMethod(op); got != want {
			t.Errorf("%s is registered by %s, want %s", op, got, want)
		}
	}
}

func TestSourceStopsUnderAnotherLibrary(t *testing.T) {
	compiler, err := exec.LookPath("gcc")
	if err != nil {
		t.Skip(err)
	}
	const zephyr = "-DCONFIG_TENSORFLOW_LITE_MICRO"
	// Each build, and the one library whose source it takes.
	for macros, takes := range map[string]string{
		"-DCMSIS_NN":                       "cmsis-nn",
		"-DCMSIS_NN -D__ARM_FEATURE_MVE=3": "cmsis-nn-mve",
		"-DESP_NN":                         "esp-nn",
		"-DXTENSA":                         "",
		"-DESP_PLATFORM -DARDUINO":         "esp-nn",
		"-DARDUINO":                        "cmsis-nn",

		zephyr + " -DESP_PLATFORM":                  "reference",
		zephyr + " " + zephyr + "_CMSIS_NN_KERNELS": "cmsis-nn",
	} {
		for _, l := range libraries {
			var header strings.Builder
			if err := carray.WriteHeader(&header, carray.File{Firmware: carray.Firmware{Builds: buildsFor(l)}}); err != nil {
				t.Fatal(err)
			}
			preprocess := exec.Command(compiler, strings.Fields("-E "+macros+" -")...)
			preprocess.Stdin = strings.NewReader(header.String())
			if err := preprocess.Run(); (err == nil) != (l.name == takes) {
				t.Errorf("with %s, source for %s gives the error %v", macros, l.name, err)
			}
		}
	}
}
