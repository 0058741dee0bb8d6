package pack_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/memstat/memstat/memplan/pack"
)

func ExampleSolve() {
	regions := []pack.Region{
		{Start: 6, End: 8, Size: 300},
		{Start: 2, End: 6, Size: 200},
		{Start: 5, End: 9, Size: 200},
		{Start: 2, End: 4, Size: 200},
	}
	greedy, err := pack.LargestFirst(regions)
	if err != nil {
		log.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	best, err := pack.Solve(ctx, regions, pack.Options{})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(greedy.Size, greedy.Status)
	fmt.Println(best.Size, best.Status)
	// Output:
	// 600 unproved
	// 500 optimal
}
