package memstat_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"slices"

	"github.com/memstat/memstat"
)

// A model is compiled once, and then bound to other sizes.
func Example() {
	model, err := memstat.Open("testdata/example.onnx")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	compiled, err := model.Compile(memstat.Options{Target: "plain", Dims: map[string]int64{"batch": 1}})
	if err != nil {
		log.Fatal(err)
	}
	defer compiled.Close() // writes the dump that OV_CPU_MEMORY_STATISTICS_PATH asks for

	for _, batch := range []int64{1, 8} {
		if err := compiled.Bind(map[string]int64{"batch": batch}); err != nil {
			log.Fatal(err)
		}
		report, err := compiled.Report()
		if err != nil {
			log.Fatal(err)
		}
		fmt.Printf("batch %d: %d bytes, with %d live at %s\n", batch, report.TotalBytes, report.Peak.Bytes, report.Peak.Node)
	}
	// Output:
	// batch 1: 1672360 bytes, with 1572864 live at block1/expand/relu
	// batch 8: 12682408 bytes, with 12582912 live at block1/expand/relu
}

// A model may come from anywhere, such as a download or an embedded file.
func ExampleOpenBytes() {
	data, err := os.ReadFile("testdata/example.onnx")
	if err != nil {
		log.Fatal(err)
	}
	model, err := memstat.OpenBytes("upload.onnx", data)
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	fmt.Println(model.Format(), model.Dims())
	// Output: onnx [batch]
}

func ExampleTargets() {
	for _, t := range memstat.Targets() {
		if slices.Contains(t.Default, "tflite") {
			fmt.Println(t.Name, "takes", t.Settings[0].Name, t.Settings[0].Values)
		}
	}
	// Output: tflm takes kernels [reference cmsis-nn cmsis-nn-mve esp-nn]
}

// A server can give up on a model that takes too long, or whose client has gone.
func ExampleModel_CompileContext() {
	model, err := memstat.Open("testdata/example.onnx")
	if err != nil {
		log.Fatal(err)
	}
	defer model.Close()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_, err = model.CompileContext(ctx, memstat.Options{Dims: map[string]int64{"batch": 1}, Reorder: true})
	fmt.Println(err)
	// Output: context canceled
}
