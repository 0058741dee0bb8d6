// Instance prints one of the benchmarks' packing problems as a lifetime list, for other solvers to try.
//
//	go run ./internal/generate/instance -seed 3
//	go run ./internal/generate/instance -training 1000000
//	go run ./internal/generate/instance -crowded churn -n 5000
package main

import (
	"bufio"
	"flag"
	"fmt"
	"log"
	"os"

	"github.com/memstat/memstat/internal/generate"
)

func main() {
	seed := flag.Int("seed", 0, "which problem")
	training := flag.Int("training", 0, "make a training-like trace of `N` buffers, not a cut rectangle")
	crowded := flag.String("crowded", "", "make a crowded list of this `KIND`: cut, churn or serve")
	n := flag.Int("n", 2000, "about how many buffers a crowded list has")
	flag.Parse()
	regions := generate.Cut(*seed)
	if *training > 0 {
		regions = generate.Training(*training, *seed)
	}
	if *crowded != "" {
		maker, ok := generate.Crowded[*crowded]
		if !ok {
			log.Fatalf("there is no kind %q: choose cut, churn or serve", *crowded)
		}
		regions = maker(*n, *seed)
	}
	out := bufio.NewWriter(os.Stdout)
	fmt.Fprintln(out, "id,lower,upper,size")
	for i, r := range regions {
		fmt.Fprintf(out, "%d,%d,%d,%d\n", i, r.Start, r.End, r.Size)
	}
	if err := out.Flush(); err != nil {
		log.Fatal(err)
	}
}
