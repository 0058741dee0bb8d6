package ops

import (
	"errors"

	"github.com/memstat/memstat/internal/graph/dim"
)

// ruleError is a rule's failure, with the values that it was about.
type ruleError struct {
	error
	about []any
}

func (e *ruleError) Unwrap() error { return e.error }

// Sizes returns the sizes that clash: those of the node's inputs, and those that its rule expected.
// A search for sizes that the model takes starts from them.
func (e *nodeError) Sizes() (sizes []int64) {
	var about []any
	for _, v := range e.node.Inputs {
		if v != nil {
			about = append(about, v.Shape)
		}
	}
	if rule, ok := errors.AsType[*ruleError](e.err); ok {
		about = append(about, rule.about...)
	}
	for _, value := range about {
		switch value := value.(type) {
		case int64:
			sizes = append(sizes, value)
		case []int64:
			sizes = append(sizes, value...)
		case dim.Expr:
			sizes = append(sizes, value.Peek().Hi)
		case dim.Shape:
			for _, size := range value {
				sizes = append(sizes, size.Peek().Hi)
			}
		}
	}
	return sizes
}
