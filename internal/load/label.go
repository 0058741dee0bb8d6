package load

import (
	"cmp"
	"path/filepath"
	"slices"
	"strings"
)

// stem returns the file's name without its folder and extension.
func (m *Model) stem() string { return strings.TrimSuffix(filepath.Base(m.Path), filepath.Ext(m.Path)) }

// Label returns what tells the model from the others of its process: its stem, unless another file has that too.
func (m *Model) Label() string { return cmp.Or(m.label, m.stem()) }

// CutPrefix returns a name without the label or the stem, and the colon, that say it is for this model.
func (m *Model) CutPrefix(name string) (rest string, isOwn bool) {
	if rest, isOwn = strings.CutPrefix(name, m.Label()+":"); isOwn {
		return rest, true
	}
	return strings.CutPrefix(name, m.stem()+":")
}

// Labelled returns the models of one process. Where several files have one stem, each is labelled by the last
// part of its path that differs, so e5/onnx/model.onnx and marco/onnx/model.onnx are e5 and marco.
func Labelled(models []*Model) []*Model {
	paths := make([][]string, len(models)) // the parts of each, from the last
	for i, m := range models {
		path, _ := filepath.Abs(m.Path) // with no working directory it is empty, and so is the label
		paths[i] = strings.Split(filepath.ToSlash(path), "/")
		slices.Reverse(paths[i])
	}
	labelled := slices.Clone(models)
	for i, own := range paths {
		// The label reaches from the first part at which any namesake differs, to the one at which the last does.
		var differing []int
		for j, other := range paths {
			at := 0
			for at < min(len(own), len(other)) && own[at] == other[at] {
				at++
			}
			if at < len(own) && models[j].stem() == models[i].stem() {
				differing = append(differing, at)
			}
		}
		if differing != nil {
			parts := slices.Clone(own[slices.Min(differing) : slices.Max(differing)+1])
			slices.Reverse(parts)
			labelled[i] = new(*models[i])
			labelled[i].label = strings.Join(parts, "/")
		}
	}
	return labelled
}
