package ops

import (
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph/dim"
)

func init() { define(Rule{Infer: einsum}, "Einsum") }

// Ellipsis stands for "..." in an equation, as one more label. It sorts before the letters.
const Ellipsis = '.'

// EinsumLabels returns the labels of each input and of the output, and the axes that each label stands for.
func EinsumLabels(c *Context) (inputs [][]rune, output []rune, axes map[rune]dim.Shape) {
	equation := strings.NewReplacer(" ", "", "...", string(Ellipsis)).Replace(c.Text("equation", ""))
	left, right, explicit := strings.Cut(equation, "->")
	terms := strings.Split(left, ",")
	c.Need(len(terms) == len(c.Node.Inputs), "its equation has %d terms for %d inputs", len(terms), len(c.Node.Inputs))
	axes = map[rune]dim.Shape{Ellipsis: nil}
	for i, term := range terms {
		s := c.Shape(i)
		labels := []rune(term)
		inputs = append(inputs, labels)
		spare := len(s) - len(labels)
		dots := strings.Count(term, string(Ellipsis))
		c.Need(dots == 0 && spare == 0 || dots == 1 && spare >= -1, "the term %q does not suit the shape %v", term, s)
		for _, label := range labels {
			width := 1
			if label == Ellipsis {
				width += spare
			}
			axes[label] = c.Broadcast(axes[label], s[:width])
			s = s[width:]
		}
	}
	if !explicit {
		for _, label := range slices.Sorted(maps.Keys(axes)) {
			if label == Ellipsis || strings.Count(left, string(label)) == 1 {
				right += string(label)
			}
		}
	}
	for _, label := range right {
		_, ok := axes[label]
		once := strings.Count(right, string(label)) == 1
		c.Need(ok && once, "the output's label %q is repeated, or no input has it", label)
	}
	return inputs, []rune(right), axes
}

func einsum(c *Context) {
	_, labels, axes := EinsumLabels(c)
	var out dim.Shape
	for _, label := range labels {
		out = append(out, axes[label]...)
	}
	c.Like(out...)
}
