package dump_test

import (
	"log"
	"os"

	"github.com/memstat/memstat/debugcaps"
	"github.com/memstat/memstat/dump"
	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/stats"
)

// A runtime with no graph of ours dumps its statistics as OpenVINO's variables say.
func ExampleStatistics() {
	os.Setenv("OV_CPU_MEMORY_STATISTICS_PATH", "cout") // normally set by the user
	defer os.Unsetenv("OV_CPU_MEMORY_STATISTICS_PATH")
	config, err := debugcaps.FromEnv()
	if err != nil {
		log.Fatal(err)
	}

	control := memplan.NewControl("main", memplan.Options{Statistics: true})
	err = control.Insert([]memplan.Region{
		{Name: "conv", Start: 0, End: 2, Size: 100},
		{Name: "pool", Start: 1, End: 3, Size: 33},
		{Name: "dense", Start: 2, End: 4, Size: 64},
	})
	if err != nil {
		log.Fatal(err)
	}
	if _, err := control.Solve(); err != nil {
		log.Fatal(err)
	}

	report, err := stats.Inspect("Model0", stats.Memory{Streams: []stats.StreamMemory{{
		Graph:       "demo",
		Controls:    []*memplan.Control{control},
		Scratchpads: memplan.NewScratchpads(1, nil),
	}}})
	if err != nil {
		log.Fatal(err)
	}
	if err := dump.Statistics(config, os.Stdout, report); err != nil {
		log.Fatal(err)
	}
	// Output:
	// Memory stats for model name: Model0
	// Memory stats for graph name: demo
	//
	// Memory control ID: main
	// Memory profile record: MemoryManagerStatic
	// Total regions: 3
	// Total unique blocks: 1
	// Total size: 192 bytes
	// Optimal total size: 133 bytes
	// Max region size: 100 bytes
	//
	// Memory profile record: MemoryManagerNonOverlappingSets
	// Total regions: 0
	// Total unique blocks: 0
	// Total size: 0 bytes
	// Optimal total size: 0 bytes
	// Max region size: 0 bytes
	//
	// Memory profile record: MemoryManagerIO
	// Total regions: 0
	// Total unique blocks: 0
	// Total size: 0 bytes
	// Optimal total size: 0 bytes
	// Max region size: 0 bytes
	//
	// Scratchpad 0 size: 0 bytes
	//
	// Weights cache statistics
}
