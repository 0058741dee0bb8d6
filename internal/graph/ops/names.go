package ops

import (
	"slices"
	"strings"

	"github.com/memstat/memstat/internal/graph"
)

// nameIndex finds values by name or by key.
type nameIndex struct {
	values []*graph.Value
	byName map[string][]*graph.Value
}

func indexNames(values []*graph.Value) nameIndex {
	index := nameIndex{values: values, byName: make(map[string][]*graph.Value, len(values))}
	for _, v := range values {
		index.byName[v.Name] = append(index.byName[v.Name], v)
		if v.Key != v.Name {
			index.byName[v.Key] = append(index.byName[v.Key], v)
		}
	}
	return index
}

// match returns a new list of the values that a pattern names, in which * stands for any text. It is nil if none.
func (index nameIndex) match(pattern string) (found []*graph.Value) {
	parts := strings.Split(pattern, "*")
	if len(parts) == 1 {
		return slices.Clone(index.byName[pattern])
	}
	for _, v := range index.values {
		if consistsOf(v.Name, parts) || consistsOf(v.Key, parts) {
			found = append(found, v)
		}
	}
	return found
}

// IsPattern reports whether a [ShapeOverride] with this name may apply to tensors of several names.
func IsPattern(name string) bool { return strings.Contains(name, "*") }

// Matches reports whether a [ShapeOverride] with this pattern applies to a tensor of this name.
func Matches(pattern, name string) bool {
	return pattern == name || IsPattern(pattern) && consistsOf(name, strings.Split(pattern, "*"))
}

// consistsOf reports whether name is two or more parts in order, with any text between them.
func consistsOf(name string, parts []string) bool {
	last := len(parts) - 1
	name, ok := strings.CutPrefix(name, parts[0])
	for i := 1; ok && i < last; i++ {
		_, name, ok = strings.Cut(name, parts[i])
	}
	return ok && strings.HasSuffix(name, parts[last])
}
