package load

import (
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/memstat/memstat/internal/bundle"
	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/carray"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/tflite"
)

// A contained model is one inside something else: an array in C source, a member of a bundle, or a file in a folder.
type contained struct {
	name  string
	load  func() ([]byte, error)
	notes []string
	arena int64 // that C source declares for it
}

func (m *Model) readArrays(source []byte) error {
	arrays, err := carray.Read(source, tflite.Sniff)
	if err != nil {
		return err
	}
	m.InSource = true
	m.FileBytes = 0 // the text is no part of the firmware
	var models []contained
	for _, a := range arrays {
		m.FileBytes += int64(len(a.Data))
		model := contained{name: a.Name, load: func() ([]byte, error) { return a.Data, nil }, arena: a.ArenaBytes}
		if a.IsWritable {
			const format = "Array %s is not const, so a board would copy its %s from flash into RAM. Declare it const."
			model.notes = []string{fmt.Sprintf(format, a.Name, bytesize.Format(len(a.Data)))}
		}
		models = append(models, model)
	}
	return m.readContained(models)
}

func (m *Model) readBundle(archive []byte) error {
	members, err := bundle.Read(archive, tflite.Sniff)
	if err != nil {
		return err
	}
	if len(members) == 0 {
		return errors.New("it is a zip archive with no TFLite model; unpack it, or if it is a checkpoint, " +
			"export the model to ONNX, OpenVINO IR, TFLite or ExecuTorch")
	}
	var models []contained
	seen := map[string]bool{}
	for _, member := range members {
		if seen[member.Name] { // readers of zip archives disagree on which one counts
			return fmt.Errorf("it holds two members named %q; pack it again with only the one that is meant", member.Name)
		}
		seen[member.Name] = true
		models = append(models, contained{name: member.Name, load: member.Data})
	}
	return m.readContained(models)
}

// readContained reads the model that the entry names. From then on it stands for the file.
func (m *Model) readContained(models []contained) error {
	chosen, signature, err := chooseContained(models, m.inner)
	if err != nil {
		return err
	}
	if m.Data, err = chosen.load(); err != nil {
		return err
	}
	if m.Graph, err = tflite.ReadEntry(m.Data, signature); err != nil {
		return fmt.Errorf("%q: %w", chosen.name, err)
	}
	m.Graph.Notes = append(m.Graph.Notes, chosen.notes...)
	m.DeclaredArena = chosen.arena
	return nil
}

// chooseContained finds the model for an entry, which is MODEL or MODEL:SIGNATURE.
// Where there is only one model, the entry may be empty, or only a signature.
func chooseContained(models []contained, entry string) (chosen contained, signature string, err error) {
	found := named(models, entry)
	if at := strings.LastIndex(entry, ":"); len(found) == 0 && at >= 0 {
		found = named(models, entry[:at])
		signature = entry[at+1:]
	}
	switch {
	case len(found) == 1:
		return found[0], signature, nil
	case len(models) == 1:
		return models[0], entry, nil
	case len(found) > 1:
		return chosen, "", fmt.Errorf("entry %q could be any of %s; give the whole name", entry, namesOf(found))
	case entry != "":
		return chosen, "", fmt.Errorf("there is no entry %q; it holds %s", entry, namesOf(models))
	}
	return chosen, "", fmt.Errorf("it holds %d models; choose one with --entry: %s", len(models), namesOf(models))
}

// named returns the first model with this name, or else those that have it without their folder or extension.
func named(models []contained, name string) []contained {
	var found []contained
	for _, model := range models {
		if model.name == name {
			return []contained{model}
		}
		base := path.Base(model.name)
		if name != "" && (base == name || base == name+path.Ext(base)) {
			found = append(found, model)
		}
	}
	return found
}

func namesOf(models []contained) string {
	var names []string
	for _, model := range models {
		names = append(names, model.name)
	}
	return graph.Quoted(names)
}
