// Package sizes holds what users say of a model's sizes: numbers, formulas, sets and logs of requests.
// It resolves them, and finds sizes to suggest where they are missing or the model refuses them.
package sizes

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/shell"
)

// A Size is a whole number, a formula of dimensions such as past+seq, or a set of values such as 32..256:32.
type Size string

// unknown stands in a hint for a size that the user must supply.
const unknown Size = "?"

var (
	listOrRange = regexp.MustCompile(`^\d+ *(,|\.\.|:)`)
	identifier  = regexp.MustCompile(`[\pL_][\pL\pN_.]*`)
)

// Of returns a number as a size.
func Of(n int64) Size { return Size(strconv.FormatInt(n, 10)) }

// Number returns the size if it is a plain number.
func (s Size) Number() (int64, bool) {
	n, err := strconv.ParseUint(string(s), 10, 63)
	return int64(n), err == nil
}

// IsSet reports whether it lists several values.
func (s Size) IsSet() bool { return listOrRange.MatchString(string(s)) }

// words returns the names that it mentions.
func (s Size) words() []string {
	if s.IsSet() {
		return nil // the x of 1..8:x2 is none
	}
	return identifier.FindAllString(string(s), -1)
}

// isName reports whether it is one dimension's name.
func (s Size) isName() bool { return s != "" && identifier.FindString(string(s)) == string(s) }

func (s Size) plus(other Size) Size  { return s.operand() + "+" + other.operand() }
func (s Size) minus(other Size) Size { return s.operand() + "-" + other.operand() }

// operand returns it in a form that can be part of a formula.
func (s Size) operand() Size {
	if _, isNumber := s.Number(); isNumber || s.isName() {
		return s
	}
	return "(" + s + ")"
}

// A Shape gives sizes to the tensors whose names match a pattern.
type Shape struct {
	Tensor string
	Sizes  []Size
}

// ShapeOf returns the shape that gives a tensor these numbers.
func ShapeOf(tensor string, numbers []int64) Shape {
	shape := Shape{Tensor: tensor}
	for _, n := range numbers {
		shape.Sizes = append(shape.Sizes, Of(n))
	}
	return shape
}

// Cut splits NAME=VALUE at the last equals sign, as names may have one.
func Cut(text, example string) (name, value string, err error) {
	i := strings.LastIndexByte(text, '=')
	if i <= 0 {
		return "", "", errors.New("write a name and a value, such as " + example)
	}
	return text[:i], strings.TrimSpace(text[i+1:]), nil
}

// ParseDim reads NAME=SIZE.
func ParseDim(text string) (string, Size, error) {
	name, size, err := Cut(text, "seq=128")
	if strings.Contains(name, "=") && strings.Contains(name, ",") {
		err = errors.New("give each dimension a --dim of its own")
	}
	return strings.TrimSpace(name), Size(size), err
}

// ParseShape reads TENSOR=1x3x8x8. With commas between the sizes, they may be formulas.
func ParseShape(text string) (Shape, error) {
	tensor, value, err := Cut(text, "input=1x3x224x224")
	shape := Shape{Tensor: tensor}
	if value = strings.Trim(value, "[] "); err != nil || value == "scalar" {
		return shape, err
	}
	parts := strings.Split(strings.ToLower(value), "x")
	formulas := strings.Contains(value, ",")
	if formulas {
		parts = strings.Split(strings.TrimSuffix(value, ","), ",")
	}
	for _, part := range parts {
		size := Size(strings.TrimSpace(part))
		if _, isNumber := size.Number(); size == unknown {
			return shape, errors.New("put a size in place of each ?")
		} else if !isNumber && (!formulas || size == "") {
			return shape, errors.New("write sizes as 1x3x224x224, or with commas to use dimensions: batch,3,224,224")
		}
		shape.Sizes = append(shape.Sizes, size)
	}
	return shape, nil
}

// String returns the shape as [ParseShape] reads it.
func (s Shape) String() string {
	var parts []string
	separator := "x"
	for _, size := range s.Sizes {
		parts = append(parts, string(size))
		if _, isNumber := size.Number(); !isNumber && size != unknown {
			separator = ","
		}
	}
	switch {
	case len(parts) == 0:
		return s.Tensor + "=scalar"
	case len(parts) == 1 && separator == ",":
		return s.Tensor + "=" + parts[0] + ","
	}
	return s.Tensor + "=" + strings.Join(parts, separator)
}

// A Spec is all that has been said of a model's sizes. The zero value says nothing.
type Spec struct {
	names  []string // of the dimensions, in the order in which they were first given
	dims   map[string]Size
	Shapes []Shape // a later one wins
}

// Set gives a dimension its size. Copies of s share the change, unless they were made by [Spec.With].
func (s *Spec) Set(name string, size Size) {
	if s.dims == nil {
		s.dims = map[string]Size{}
	}
	if !s.Has(name) {
		s.names = append(s.names, name)
	}
	s.dims[name] = size
}

// Has reports whether a dimension has a size.
func (s Spec) Has(name string) bool {
	_, given := s.dims[name]
	return given
}

// Dim returns a dimension's size, or "" if it has none.
func (s Spec) Dim(name string) Size { return s.dims[name] }

// Names returns the dimensions that have sizes. The result must not be changed.
func (s Spec) Names() []string { return s.names }

// With returns a copy of s with more sizes, which win.
func (s Spec) With(more Spec) Spec {
	all := Spec{names: slices.Clone(s.names), dims: maps.Clone(s.dims), Shapes: slices.Concat(s.Shapes, more.Shapes)}
	for _, name := range more.names {
		all.Set(name, more.dims[name])
	}
	return all
}

// At returns a copy of s in which some dimensions have these values.
func (s Spec) At(values map[string]int64) Spec {
	var more Spec
	for _, name := range slices.Sorted(maps.Keys(values)) {
		more.Set(name, Of(values[name]))
	}
	return s.With(more)
}

// Without returns a copy of s without the dimensions that pass a test.
func (s Spec) Without(drop func(name string) bool) Spec {
	rest := Spec{Shapes: s.Shapes}
	for _, name := range s.names {
		if !drop(name) {
			rest.Set(name, s.dims[name])
		}
	}
	return rest
}

// Mentioned returns the names that the formulas use.
func (s Spec) Mentioned() map[string]bool {
	mentioned := map[string]bool{}
	note := func(size Size) {
		for _, word := range size.words() {
			mentioned[word] = true
		}
	}
	for _, size := range s.dims {
		note(size)
	}
	for _, shape := range s.Shapes {
		for _, size := range shape.Sizes {
			note(size)
		}
	}
	return mentioned
}

// Flags returns the sizes as the command takes them, with each flag and its value as two words.
func (s Spec) Flags() (words []string) {
	for _, name := range s.names {
		words = append(words, "--dim", fmt.Sprint(name, "=", s.dims[name]))
	}
	for _, shape := range s.Shapes {
		words = append(words, "--shape", shape.String())
	}
	return words
}

// String returns the flags as a shell takes them.
func (s Spec) String() string { return shell.Join(s.Flags()) }
