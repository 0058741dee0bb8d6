package memplan_test

import (
	"fmt"
	"log"

	"github.com/memstat/memstat/memplan"
	"github.com/memstat/memstat/memplan/pack"
)

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// Three tensors in a chain need room for only two.
func Example() {
	c := memplan.NewControl("main", memplan.Options{Pack: pack.Best, Statistics: true})
	check(c.Insert([]memplan.Region{
		{Name: "conv", Start: 0, End: 2, Size: 4096},
		{Name: "pool", Start: 1, End: 3, Size: 1024},
		{Name: "dense", Start: 2, End: 4, Size: 2048},
	}))
	blocks, err := c.Solve()
	check(err)
	check(c.Allocate())
	fmt.Println("pool has", len(blocks[1].Bytes()), "bytes")

	snapshot, err := memplan.Inspect(c)
	check(err)
	arena := snapshot.Managers[0]
	fmt.Println(arena.TotalRegions, "regions in", arena.TotalSize, "bytes")
	// Output:
	// pool has 1024 bytes
	// 3 regions in 5120 bytes
}

type loggedBlock struct {
	memplan.Block
	node int
}

func (b loggedBlock) Resize(n int64) (bool, error) {
	changed, err := b.Block.Resize(n)
	if changed {
		fmt.Printf("node %d: %d bytes\n", b.node, n)
	}
	return changed, err
}

// An allocator of your own sees every block, scratchpads included.
func ExampleAllocator() {
	logged := func(node int) memplan.Block { return loggedBlock{memplan.Heap(node), node} }

	c := memplan.NewControl("main", memplan.Options{Allocator: logged})
	check(c.Insert([]memplan.Region{{End: 1, Size: 100}}))
	_, err := c.Solve()
	check(err)
	check(c.Allocate())

	_, err = memplan.NewScratchpads(2, logged)[1].Resize(512)
	check(err)
	// Output:
	// node -1: 128 bytes
	// node 1: 512 bytes
}

// The size of "found" is known only once step 0 has run. The arena grows for it,
// and "mask" keeps its contents.
func ExampleControl_Commit() {
	c := memplan.NewControl("main", memplan.Options{Repack: pack.Best})
	check(c.Insert([]memplan.Region{
		{Name: "mask", Start: 0, End: 2, Size: memplan.Unknown},
		{Name: "found", Start: 1, End: 3, Size: memplan.Unknown},
	}, 1))
	blocks, err := c.Solve()
	check(err)
	mask, found := blocks[0], blocks[1]

	_, err = mask.Resize(4)
	check(err)
	check(c.Commit(0))
	copy(mask.Bytes(), "1011")

	_, err = found.Resize(3000)
	check(err)
	check(c.Commit(1))
	fmt.Printf("%s\n", mask.Bytes()[:4])
	// Output: 1011
}

func ExampleWeightsCache() {
	cache := memplan.NewWeightsCache(memplan.AnyNode, memplan.Heap)
	for stream := range 4 {
		weights, err := cache.FindOrCreate("conv1/packed", 1024, func(data []byte) error {
			fmt.Println("stream", stream, "packs", len(data), "bytes")
			return nil
		})
		check(err)
		defer weights.Release()
	}
	snapshot, err := memplan.InspectCache(cache)
	check(err)
	fmt.Printf("%+v\n", snapshot)
	// Output:
	// stream 0 packs 1024 bytes
	// {TotalSize:1024 Objects:1}
}
