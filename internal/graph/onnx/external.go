package onnx

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/memstat/memstat/internal/realpath"
)

var errEscapes = errors.New("it escapes from the model's folder")

// loadExternal reads part of the data file at a location that the model states.
func loadExternal(modelPath, location, offset string, size int64) ([]byte, error) {
	start, err := strconv.ParseInt(cmp.Or(offset, "0"), 10, 64)
	if err != nil || start < 0 {
		return nil, fmt.Errorf("its offset in %q is %q; export the model again", location, offset)
	}
	data, err := readPart(modelPath, location, start, size)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("its data file %q is missing; put it beside the model", location)
	} else if err != nil {
		return nil, fmt.Errorf("cannot read its data file %q: %w; put a whole copy beside the model", location, err)
	}
	return data, nil
}

// resolve follows the links from a location to the real file. As in onnxruntime, that must lie in the model's folder
// or, if the model is itself a link, in the folder of its real file. Hugging Face's cache links both into one folder.
func resolve(modelPath, location string) (folder, name string, err error) {
	if !filepath.IsLocal(location) {
		return "", "", errEscapes
	}
	file, err := realpath.Of(filepath.Join(filepath.Dir(modelPath), location))
	if err != nil {
		return "", "", err
	}
	folder, err = realpath.Of(filepath.Dir(modelPath))
	if err != nil {
		return "", "", err
	}
	folders := []string{folder}
	if model, err := realpath.Of(modelPath); err == nil && modelPath != "" {
		folders = append(folders, filepath.Dir(model))
	}
	for _, folder := range folders {
		if name, err := filepath.Rel(folder, file); err == nil && filepath.IsLocal(name) {
			return folder, name, nil
		}
	}
	return "", "", errEscapes
}

func readPart(modelPath, location string, start, size int64) ([]byte, error) {
	f, err := OpenData(modelPath, location)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil {
		return nil, err
	} else if info.Size()-start < size {
		return nil, errors.New("it is truncated")
	}
	data := make([]byte, size)
	_, err = f.ReadAt(data, start)
	return data, err
}

// OpenData opens the data file at a location that a model states, if a runtime would.
func OpenData(modelPath, location string) (*os.File, error) {
	folder, name, err := resolve(modelPath, filepath.FromSlash(location))
	if err != nil {
		return nil, err
	}
	root, err := os.OpenRoot(folder) // which holds even if a link has changed since
	if err != nil {
		return nil, err
	}
	defer root.Close()
	if info, err := root.Stat(name); err != nil {
		return nil, err
	} else if !info.Mode().IsRegular() {
		return nil, errors.New("it is not a regular file")
	}
	return root.Open(name)
}
