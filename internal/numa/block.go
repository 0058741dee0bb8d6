package numa

import (
	"log/slog"

	"github.com/memstat/memstat/memplan"
)

// Allocator is the [memplan.Allocator] of real memory on the given node.
// Binding only helps speed, so a failure is logged and the memory is used anyway.
func Allocator(node int) memplan.Block {
	if node == memplan.AnyNode {
		return memplan.Heap(node)
	}
	return &block{memplan.Heap(node), node}
}

type block struct {
	memplan.Block
	node int
}

func (b *block) Resize(n int64) (bool, error) {
	changed, err := b.Block.Resize(n)
	if changed {
		if err := bind(b.Bytes(), b.node); err != nil {
			slog.Debug("cannot bind memory to its NUMA node", "node", b.node, "error", err)
		}
	}
	return changed, err
}
