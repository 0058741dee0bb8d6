package source

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// The limits on searching a folder. A hub's cache keeps a model four levels down.
const (
	maxFolderDepth   = 5
	maxFolderEntries = 100_000
)

// Find returns the files with one of these extensions in a folder and below, as paths from it with slashes.
// It passes over hidden files and folders.
func Find(folder string, extensions []string) (found []string, err error) {
	seen := 0
	err = fs.WalkDir(os.DirFS(folder), ".", func(name string, entry fs.DirEntry, err error) error {
		seen++
		switch {
		case err != nil || name == ".":
			return err
		case seen > maxFolderEntries:
			return fmt.Errorf("the folder holds over %d files; name the model's own", maxFolderEntries)
		}
		hidden := strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || strings.Count(name, "/")+1 >= maxFolderDepth) {
			return fs.SkipDir
		}
		if hidden || !slices.Contains(extensions, strings.ToLower(filepath.Ext(name))) {
			return nil
		}
		// Opening a pipe would wait for ever. A link that leads nowhere counts, so that its error is seen.
		if info, err := os.Stat(filepath.Join(folder, name)); err != nil || info.Mode().IsRegular() {
			found = append(found, name)
		}
		return nil
	})
	return found, err
}
