package graph

import "strings"

// The attributes that mean the same on any operator. Readers and passes set them.
const (
	// AttrAddend is the index of the input that a fused node adds its result to, where that input lies.
	AttrAddend = "sum"
	// AttrOverwrites is the index of an input that the runtime's kernel writes its result over,
	// although the operator is not elementwise.
	AttrOverwrites = "overwrites"
	// AttrPosition is a node's place in a file of numbered subgraphs: its subgraph, and its index there.
	AttrPosition = "position"
	// AttrTouches names all the state that a node reads or writes beside its operands. Such a node has no other effect.
	AttrTouches = "touches"
	// AttrTransient marks a node whose outputs may last only until the next such node runs.
	AttrTransient = "transient"
)

// Transient reports whether n has [AttrTransient].
func (n *Node) Transient() bool { return Attr(n, AttrTransient, int64(0)) != 0 }

// Addend returns the input that n adds its result to in place, or nil.
func (n *Node) Addend() *Value { return n.Input(int(Attr(n, AttrAddend, int64(None)))) }

// Position returns n's subgraph and its index there, if its file numbers them.
// A subgraph is read once for each node that calls it, and its copies share their positions.
func (n *Node) Position() (subgraph, index int, ok bool) {
	if at := Attr[[]int64](n, AttrPosition, nil); len(at) == 2 {
		return int(at[0]), int(at[1]), true
	}
	return 0, 0, false
}

// Original returns the key of the file's tensor that a value stands for.
// In the later copies of a subgraph, keys have a suffix, as in 1:5#2.
func Original(key string) string {
	original, _, _ := strings.Cut(key, "#")
	return original
}
