package main

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/memstat/memstat"
)

// usageError is a mistake in a command's flags or arguments.
type usageError struct {
	cmd *cobra.Command
	error
}

// hint says what to type next, for the errors that a flag can settle.
func hint(err error) string {
	if e, ok := errors.AsType[usageError](err); ok {
		return fmt.Sprintf("see %s --help", e.cmd.CommandPath())
	}
	if e, ok := errors.AsType[*memstat.UnknownShapeError](err); ok {
		return fmt.Sprintf("try --shape %s, with the tensor's real sizes", shellQuote(e.Tensor+"="+cmp.Or(strings.ReplaceAll(e.Shape, "?", "1"), "1x1")))
	}
	if _, ok := errors.AsType[*memstat.MissingError](err); ok {
		return "try --dry, which checks the memory plan of any model without computing"
	}
	e, ok := errors.AsType[*memstat.UnboundError](err)
	if !ok {
		return ""
	}
	var flags []string
	for _, dim := range e.Dims {
		flags = append(flags, "--dim "+shellQuote(dim+"="+usualSize(dim)))
	}
	for _, shape := range wildcards(e.Shapes) {
		tensor, sizes, _ := cutSetting(shape, "")
		if usualSize(tensor) == "0" { // an empty past suits inputs of one token; the first size is the batch
			sizes = strings.ReplaceAll(sizes, "x?", "x0")
		} else if colourImage.MatchString(sizes) {
			sizes = strings.ReplaceAll(sizes, "x?", "x224")
		}
		flags = append(flags, "--shape "+shellQuote(tensor+"="+strings.ReplaceAll(sizes, "?", "1")))
	}
	return "set the sizes that you will use, as in: " + strings.Join(flags, " ")
}

var colourImage = regexp.MustCompile(`^[^x]+x(3x\?x\?|\?x\?x3)$`)

// usualSizes suit one another: with no past, the total length is the sequence's.
var usualSizes = []struct{ word, size string }{
	{"batch", "1"}, {"total", "128"}, {"past", "0"}, {"seq", "128"}, {"len", "128"}, {"token", "128"},
	{"height", "224"}, {"width", "224"}, {"channel", "3"}, {"sample", "16000"}, {"frame", "128"},
}

func usualSize(dim string) string {
	for _, u := range usualSizes {
		if strings.Contains(strings.ToLower(dim), u.word) {
			return u.size
		}
	}
	return "1"
}

// wildcards joins runs of NAME=SHAPE that differ only from a number on, such as a KV cache's layers.
func wildcards(shapes []string) (joined []string) {
	patterns, count := make([]string, len(shapes)), map[string]int{}
	sizesOf := map[string]string{} // by prefix; "" if they differ, as the pattern would then match too much
	for i, shape := range shapes {
		tensor, sizes, _ := cutSetting(shape, "")
		if at := strings.IndexAny(tensor, "0123456789"); at > 0 {
			patterns[i] = tensor[:at]
			if count[patterns[i]]++; count[patterns[i]] == 1 {
				sizesOf[patterns[i]] = sizes
			} else if sizesOf[patterns[i]] != sizes {
				sizesOf[patterns[i]] = ""
			}
		}
	}
	for i, shape := range shapes {
		if prefix := patterns[i]; count[prefix] > 2 && sizesOf[prefix] != "" {
			shape = prefix + "*=" + sizesOf[prefix]
		}
		if patterns[i] == "" || !slices.Contains(joined[max(0, len(joined)-100):], shape) {
			joined = append(joined, shape)
		}
	}
	return joined
}

var shellSafe = regexp.MustCompile(`^[\w=./:,+-]+$`)

func shellQuote(s string) string {
	if shellSafe.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
