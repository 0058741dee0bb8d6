package onnx

import (
	_ "embed"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
)

//go:embed attributes.txt
var attributesFile string

// schemas returns the attributes of each operator of the default domain, and the newest operator set that they cover.
var schemas = sync.OnceValues(func() (attributes map[string][]string, newest int64) {
	head, rest, _ := strings.Cut(attributesFile, "\n")
	newest, _ = strconv.ParseInt(strings.Fields(head)[0], 10, 64)
	attributes = map[string][]string{}
	for line := range strings.Lines(rest) {
		words := strings.Fields(line)
		attributes[words[0]] = words[1:]
	}
	return attributes, newest
})

// strayAttribute says what is wrong with an attribute that no version of an operator of the default domain has,
// as ONNX's checker would. For any other it returns "".
func strayAttribute(operator, name string, opset int64) string {
	attributes, newest := schemas()
	own, known := attributes[operator]
	if !known || opset > newest || slices.Contains(own, name) || strings.HasPrefix(name, "__") {
		return ""
	}
	if len(own) == 0 {
		return fmt.Sprintf("%s has no attribute %q, nor any other", operator, name)
	}
	return fmt.Sprintf("%s has no attribute %q, only %s", operator, name, strings.Join(own, ", "))
}
