// Package realpath finds where a path really leads.
package realpath

import (
	"os"
	"path/filepath"
)

// Of returns an absolute path with no links in it, not even in the working directory. The file must exist.
// [filepath.Abs] would not do: it cleans the path first, and so takes a ".." before the link that it follows.
func Of(path string) (string, error) {
	path, err := filepath.EvalSymlinks(path)
	if err != nil || filepath.IsAbs(path) {
		return path, err
	}
	here, err := os.Getwd()
	if err != nil {
		return "", err
	}
	here, err = filepath.EvalSymlinks(here)
	return filepath.Join(here, path), err
}
