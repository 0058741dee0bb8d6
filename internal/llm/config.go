package llm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// maxConfigBytes is the size of the largest configuration that is read. Those with long lists of labels reach 2 MiB.
const maxConfigBytes = 16 << 20

// config is what the files beside a model say of it. A size is 0 if they do not give it.
type config struct {
	limit       int64
	limitSource string
	headSize    int64
	files       []string // that were read
}

// configFiles lists the keys that each file may have, the most telling first. A dot leads into an object.
var configFiles = []struct {
	name             string
	limits, headSize []string
}{
	{
		name:     "genai_config.json",
		limits:   []string{"model.context_length"},
		headSize: []string{"model.decoder.head_size"},
	},
	{
		name: "config.json",
		limits: []string{
			"text_config.max_position_embeddings", "max_position_embeddings", "max_target_positions", "n_positions",
			"max_seq_len", "max_sequence_length", "seq_length", "n_ctx",
		},
		headSize: []string{"text_config.head_dim", "head_dim"},
	},
}

// readConfig reads the files in the model's folder. Hugging Face keeps
// exports in a folder named for their format, and the files one level up.
func readConfig(modelPath string) (config, error) {
	if modelPath == "" { // it was built in code
		return config{}, nil
	}
	folder, err := filepath.Abs(filepath.Dir(modelPath))
	if err != nil {
		return config{}, err
	}
	folders := []string{folder}
	if slices.Contains(exportFolders, filepath.Base(folder)) {
		folders = append(folders, filepath.Dir(folder))
	}
	var c config
	var firstErr error
	for _, folder := range folders {
		for _, file := range configFiles {
			object, err := readObject(filepath.Join(folder, file.name))
			if err != nil && !errors.Is(err, fs.ErrNotExist) {
				firstErr = cmp.Or(firstErr, fmt.Errorf("%s could not be read: %w", file.name, err))
			}
			if object != nil {
				c.files = append(c.files, filepath.Join(folder, file.name))
			}
			if key, limit := firstSize(object, file.limits); c.limit == 0 && limit > 0 {
				c.limit, c.limitSource = limit, key+" in "+file.name
			}
			_, headSize := firstSize(object, file.headSize)
			c.headSize = cmp.Or(c.headSize, headSize)
		}
	}
	return c, firstErr
}

func readObject(path string) (map[string]any, error) {
	info, err := os.Stat(path)
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxConfigBytes {
		return nil, fmt.Errorf("it is not a file of at most %d MiB", maxConfigBytes>>20)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var object map[string]any
	err = json.Unmarshal(data, &object)
	return object, err
}

// firstSize returns the first of the keys whose value is a size, and that size.
func firstSize(object map[string]any, keys []string) (string, int64) {
	const largest = 1 << 40 // tokenizers write 1e30 for no limit
	for _, key := range keys {
		var value any = object
		for word := range strings.SplitSeq(key, ".") {
			inner, _ := value.(map[string]any)
			value = inner[word]
		}
		if size, _ := value.(float64); size >= 1 && size <= largest {
			return key, int64(size)
		}
	}
	return "", 0
}

// exportFolders are where a hub's repositories keep their exports, below the folder that has the configuration.
var exportFolders = []string{"onnx", "openvino"}
