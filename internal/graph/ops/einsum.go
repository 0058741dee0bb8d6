package ops

import (
	"maps"
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph/dim"
)

func init() { define(Rule{Infer: einsum}, "Einsum") }

// ellipsis stands for "..." in an equation, as one more label. It sorts before the letters.
const ellipsis = '.'

func einsum(c *Context) {
	equation := strings.NewReplacer(" ", "", "...", string(ellipsis)).Replace(c.Text("equation", ""))
	left, right, explicit := strings.Cut(equation, "->")
	terms := strings.Split(left, ",")
	c.Need(len(terms) == len(c.Node.Inputs), "its equation has %d terms for %d inputs", len(terms), len(c.Node.Inputs))
	axes := map[rune]dim.Shape{ellipsis: nil} // of each label
	for i, term := range terms {
		s, labels := c.Shape(i), []rune(term)
		spare, dots := len(s)-len(labels), strings.Count(term, string(ellipsis))
		c.Need(dots == 0 && spare == 0 || dots == 1 && spare >= -1, "the term %q does not suit the shape %v", term, s)
		for _, label := range labels {
			width := 1
			if label == ellipsis {
				width += spare
			}
			axes[label], s = c.Broadcast(axes[label], s[:width]), s[width:]
		}
	}
	if !explicit {
		for _, label := range slices.Sorted(maps.Keys(axes)) {
			if label == ellipsis || strings.Count(left, string(label)) == 1 {
				right += string(label)
			}
		}
	}
	var out dim.Shape
	for _, label := range right {
		s, ok := axes[label]
		c.Need(ok, "no input has the label %q", label)
		out = append(out, s...)
	}
	c.Like(out...)
}
