// Package config reads the JSON files that Hugging Face and onnxruntime-genai keep beside a model.
package config

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The files that are read.
const (
	GenAI        = "genai_config.json"
	Model        = "config.json"
	Preprocessor = "preprocessor_config.json"
)

// maxBytes is the size of the largest file that is read. Those with long lists of labels reach 2 MiB.
const maxBytes = 16 << 20

// exportFolders are where a hub's repositories keep their exports, below the folder that has the configuration.
var exportFolders = []string{"onnx", "openvino"}

// Paths returns the files that a model has, the nearest first.
func Paths(modelPath string) (paths []string) {
	folder, err := filepath.Abs(filepath.Dir(modelPath))
	if modelPath == "" || err != nil { // it was built in code
		return nil
	}
	folders := []string{folder}
	if slices.Contains(exportFolders, filepath.Base(folder)) {
		folders = append(folders, filepath.Dir(folder))
	}
	for _, folder := range folders {
		for _, name := range []string{GenAI, Model, Preprocessor} {
			path := filepath.Join(folder, name)
			if _, err := os.Stat(path); err == nil {
				paths = append(paths, path)
			}
		}
	}
	return paths
}

// Files holds the contents of a model's files, by name.
type Files map[string]map[string]any

// Read returns those of a model's files that it can read, and the first error of any other.
func Read(modelPath string) (Files, error) {
	files := Files{}
	var firstErr error
	for _, path := range Paths(modelPath) {
		name := filepath.Base(path)
		object, err := readObject(path)
		if err != nil {
			firstErr = cmp.Or(firstErr, fmt.Errorf("%s could not be read: %w", name, err))
		} else if files[name] == nil {
			files[name] = object
		}
	}
	return files, firstErr
}

func readObject(path string) (map[string]any, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxBytes {
		return nil, fmt.Errorf("it is not a file of at most %d MiB", maxBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var object map[string]any
	err = json.Unmarshal(data, &object)
	return object, err
}

// A Key names a value in one of the files. A dot leads into an object.
type Key struct{ File, Path string }

func (k Key) String() string { return k.Path + " in " + k.File }

// Keys returns these keys of one file.
func Keys(file string, paths ...string) (keys []Key) {
	for _, path := range paths {
		keys = append(keys, Key{file, path})
	}
	return keys
}

// Value returns what a key holds, or nil.
func (f Files) Value(key Key) any {
	var value any = f[key.File]
	for word := range strings.SplitSeq(key.Path, ".") {
		inner, _ := value.(map[string]any)
		value = inner[word]
	}
	return value
}

// Size returns the first value among the keys that is a size, and its key. It is 0 if none is.
func (f Files) Size(keys []Key) (int64, Key) {
	const largest = 1 << 40 // tokenizers write 1e30 for no limit
	for _, key := range keys {
		if size, _ := f.Value(key).(float64); size >= 1 && size <= largest {
			return int64(size), key
		}
	}
	return 0, Key{}
}
