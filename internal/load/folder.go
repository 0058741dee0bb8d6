package load

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/memstat/memstat/internal/graph/openvino"
	"github.com/memstat/memstat/internal/source"
)

// modelExtensions are those of the files that count as models in a folder.
var modelExtensions = []string{".onnx", ".xml", ".tflite", ".task", ".pte"}

// findInFolder returns the path of the model that an entry names in a folder, and the entry within that file.
func findInFolder(folder, entry string) (path, inner string, err error) {
	names, err := source.Find(folder, modelExtensions)
	if err != nil {
		return "", "", err
	}
	var models []contained
	for _, name := range names {
		if !isOtherXML(filepath.Join(folder, name)) {
			models = append(models, contained{name: name})
		}
	}
	if len(models) == 0 {
		return "", "", noModelIn(folder)
	}
	chosen, inner, err := chooseContained(models, entry)
	if stages := pipeline(models); err != nil && entry == "" && stages != nil {
		for i, name := range stages {
			stages[i] = filepath.Join(folder, filepath.FromSlash(name))
		}
		err = &PipelineError{Files: stages, err: err}
	}
	return filepath.Join(folder, filepath.FromSlash(chosen.name)), inner, err
}

// isOtherXML reports whether a file is XML of some other kind than a model, as a pom.xml is.
func isOtherXML(path string) bool {
	if !strings.EqualFold(filepath.Ext(path), ".xml") {
		return false
	}
	file, err := source.Open(path)
	if err != nil {
		return false // opening the model will say why
	}
	defer file.Close()
	var other bool
	_ = file.Use(func() error { // a file that changes counts as a model, and is refused then
		other = source.Impostor(file.Data) == nil && !openvino.Sniff(file.Data)
		return nil
	})
	return other
}

// noModelIn says what a folder holds instead of a model, if it holds weights of a kind that memstat does not read.
func noModelIn(folder string) error {
	const none = "the folder holds no ONNX, OpenVINO IR, TFLite or ExecuTorch model"
	others, _ := source.Find(folder, []string{".gguf", ".safetensors", ".pt", ".pth", ".bin", ".h5", ".ort"})
	for _, name := range others {
		file, err := source.Open(filepath.Join(folder, name))
		if err != nil {
			continue
		}
		why := file.Use(func() error { return source.Impostor(file.Data) })
		file.Close()
		if why != nil {
			return fmt.Errorf("%s, only %s: %w", none, name, why)
		}
	}
	return errors.New(none + "; download or export one into it")
}
