package main

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat"
	"github.com/memstat/memstat/internal/shell"
)

// sizeFlags are some --dim and --shape flags. A later one wins.
type sizeFlags struct {
	dims   []dimFlag
	shapes []shapeFlag
	byName map[string]int // the last of dims with each name; made when it is first needed
}

// A dimFlag is a dimension's size, which is a number or a formula.
type dimFlag struct{ name, formula string }

var (
	listOrRange = regexp.MustCompile(`^\d+ *(,|\.\.|:)`)
	identifier  = regexp.MustCompile(`[\pL_][\pL\pN_.]*`)
)

// then returns these flags followed by others. It shares no sizes with either.
func (f sizeFlags) then(more sizeFlags) sizeFlags {
	all := sizeFlags{dims: slices.Concat(f.dims, more.dims), shapes: slices.Concat(f.shapes, more.shapes)}
	for i := range all.shapes {
		all.shapes[i].sizes = slices.Clone(all.shapes[i].sizes)
	}
	return all
}

// formula returns the size that the flags give a dimension.
func (f *sizeFlags) formula(name string) (string, bool) {
	if f.byName == nil {
		f.byName = make(map[string]int, len(f.dims))
		for i, d := range f.dims {
			f.byName[d.name] = i
		}
	}
	i, given := f.byName[name]
	if !given {
		return "", false
	}
	return f.dims[i].formula, true
}

// String returns the flags as a shell takes them.
func (f sizeFlags) String() string {
	var words []string
	for _, d := range f.dims {
		words = append(words, "--dim "+shell.Quote(d.name+"="+d.formula))
	}
	for _, shape := range f.shapes {
		words = append(words, "--shape "+shell.Quote(shape.String()))
	}
	return strings.Join(words, " ")
}

// String returns the shape as [parseShape] reads it.
func (s shapeFlag) String() string {
	isFormula := func(size string) bool {
		_, isNumber := wholeNumber(size)
		return !isNumber && size != "?"
	}
	switch {
	case len(s.sizes) == 0:
		return s.tensor + "=scalar"
	case !slices.ContainsFunc(s.sizes, isFormula):
		return s.tensor + "=" + strings.Join(s.sizes, "x")
	case len(s.sizes) == 1:
		return s.tensor + "=" + s.sizes[0] + ","
	}
	return s.tensor + "=" + strings.Join(s.sizes, ",")
}

func wholeNumber(text string) (int64, bool) {
	n, err := strconv.ParseUint(text, 10, 63)
	return int64(n), err == nil
}

// resolveSizes works out the formulas of --dim and --shape.
func resolveSizes(formulas map[string]string, flags []shapeFlag) (map[string]int64, []memstat.Shape, error) {
	for name, formula := range formulas {
		if listOrRange.MatchString(formula) {
			return nil, nil, fmt.Errorf("--dim %s=%s has several values: give one, or use memstat sweep", name, formula)
		}
	}
	sizes, err := memstat.ResolveDims(formulas)
	if err != nil {
		return nil, nil, err
	}
	var shapes []memstat.Shape
	for _, flag := range flags {
		shape := memstat.Shape{Tensor: flag.tensor, Sizes: []int64{}}
		for i, formula := range flag.sizes {
			size, err := resolveSize(fmt.Sprintf("%s[%d]", flag.tensor, i), formula, sizes)
			if err != nil {
				return nil, nil, err
			}
			shape.Sizes = append(shape.Sizes, size)
		}
		shapes = append(shapes, shape)
	}
	return sizes, shapes, nil
}

// resolveSize works out one more formula, from the sizes of only those dimensions that it mentions.
func resolveSize(name, formula string, sizes map[string]int64) (int64, error) {
	formulas := map[string]string{name: formula}
	for _, word := range identifier.FindAllString(formula, -1) {
		if size, known := sizes[word]; known {
			formulas[word] = strconv.FormatInt(size, 10)
		}
	}
	resolved, err := memstat.ResolveDims(formulas)
	return resolved[name], err
}

// helpers returns the dimensions that are not the model's, but the user's own for use in formulas.
func (s *session) helpers() map[string]bool {
	formulas := slices.Collect(maps.Values(s.formulas))
	for _, shape := range s.flags.shapes {
		formulas = append(formulas, shape.sizes...)
	}
	helpers := map[string]bool{}
	for _, word := range identifier.FindAllString(strings.Join(formulas, " "), -1) {
		helpers[word] = true
	}
	if len(helpers) > 0 {
		for _, name := range s.model.Dims() {
			delete(helpers, name)
		}
	}
	return helpers
}

// given returns the flags that give the session's present sizes, with the dimensions in order of name.
func (s *session) given() sizeFlags {
	flags := sizeFlags{shapes: s.flags.shapes}
	for _, name := range slices.Sorted(maps.Keys(s.formulas)) {
		flags.dims = append(flags.dims, dimFlag{name, s.formulas[name]})
	}
	return flags
}

// setFlags gives the session these sizes in place of those that it has.
func (s *session) setFlags(flags sizeFlags) {
	s.flags.shapes = flags.shapes
	s.formulas = make(map[string]string, len(flags.dims))
	for _, d := range flags.dims {
		s.formulas[d.name] = d.formula
	}
}
