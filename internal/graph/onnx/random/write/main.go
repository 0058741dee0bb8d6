// Write saves random models as SEED.onnx, for tools/oracle/random_graphs.py to run on onnxruntime.
//
//	go run ./internal/graph/onnx/random/write -first 0 -count 1000 DIR
package main

import (
	"flag"
	"fmt"
	"log"
	"os"
	"path/filepath"

	"github.com/memstat/memstat/internal/graph/onnx/random"
)

func main() {
	first := flag.Uint64("first", 0, "the first seed")
	count := flag.Uint64("count", 100, "how many models")
	flag.Parse()
	if flag.NArg() != 1 {
		log.Fatal("name the folder to write to")
	}
	for seed := *first; seed < *first+*count; seed++ {
		path := filepath.Join(flag.Arg(0), fmt.Sprint(seed, ".onnx"))
		if err := os.WriteFile(path, random.Model(seed), 0o644); err != nil {
			log.Fatal(err)
		}
	}
}
