package graph

// The operators that own bodies.
const (
	If    Op = "If"    // input 0 picks body 0 if true, else body 1
	Loop  Op = "Loop"  // repeats body 0; the optional inputs 0 and 1 are the trip count and the first condition
	While Op = "While" // repeats body 1 while body 0, which has Feeds but no Yields, gives true
	Call  Op = "Call"  // runs body 0 at most once
)

// Body is a graph inside a node. Its nodes may also read values of the graphs around it.
type Body struct {
	Graph
	Feeds  []Feed  // one for each of the body's inputs
	Yields []Yield // one for each of the owner's outputs
	// Again is the body output that says whether a Loop goes on, or None.
	Again int
	// Skipped is set by inference on a branch that the sizes rule out. Its values have no shapes.
	Skipped bool
}

// None is the index of no input or output.
const None = -1

// Feed says what a body input holds.
type Feed struct {
	From    int      // the owner's input that gives the first value; with None the input is as declared, or a scalar
	Next    int      // the body output that gives later values, or None
	Counter bool     // it is the iteration number
	Slice   *Slicing // each iteration gets the next piece of From
}

// Yield says what an output of the owner holds.
type Yield struct {
	From  int      // a body output
	Stack *Slicing // the values of all iterations are joined; nil takes the last
}

// Slicing relates a whole tensor to the pieces that iterations see.
type Slicing struct {
	Axis    int   // of the whole; negative counts from the end
	Part    int64 // the length of a piece, or 0 if pieces lack the axis
	Reverse bool
	Span    *[2]int // the first and last element that a feed visits, if not all; negative counts from the end
}
