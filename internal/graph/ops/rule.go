// Package ops holds the one table of operator rules, and infers a graph's types and shapes with it.
//
// A rule is a pure function of a [Context]. The contents of a value are computed only
// when some rule asks for them, and stay symbolic as far as shape arithmetic allows.
package ops

import (
	"maps"
	"slices"

	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/dim"
)

// Rule is what memstat knows of one operator.
type Rule struct {
	// Infer gives each output its type and shape.
	Infer func(*Context)
	// Fold computes an integer output from integer inputs or from shapes, keeping it symbolic.
	// It returns nil if it cannot.
	Fold func(*Context) []dim.Expr
	// Moves lists the inputs whose elements the operator only rearranges, so that its
	// kernel can move symbolic ones too. With everyInput it is all of them.
	Moves   []int
	Storage Storage
	// Varies marks an operator whose outputs differ between calls: it is random, or touches state.
	Varies bool
}

var everyInput = []int{-1}

// Storage says what an operator allows its first output to share. Whether
// that is safe at a given node is for a target to decide.
type Storage uint8

// The kinds of storage.
const (
	Fresh        Storage = iota
	View                 // the output is the bytes of input 0
	MayOverwrite         // elementwise: the output may replace an input of the same shape and width
)

// rules is the table. Each file of rules adds its family.
var rules = map[graph.Op]Rule{}

// define adds one rule for each of the named operators.
func define(rule Rule, names ...graph.Op) {
	for _, name := range names {
		if _, twice := rules[name]; twice {
			panic("ops: two rules for " + name)
		}
		rules[name] = rule
	}
}

// Lookup returns an operator's rule. It is the zero Rule if there is none.
func Lookup(op graph.Op) Rule { return rules[op] }

// Names returns the vocabulary, sorted.
func Names() []graph.Op { return slices.Sorted(maps.Keys(rules)) }

// Kernel computes c.Out from c.In. It reports what it cannot do through [Context.Failf].
type Kernel func(c *Context)

// Kernels is a set of kernels by operator.
type Kernels map[graph.Op]Kernel
