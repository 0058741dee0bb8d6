package memstat_test

import (
	"fmt"
	"log"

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
