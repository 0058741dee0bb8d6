// Package atomicfile writes a file whole or not at all.
package atomicfile

import (
	"bufio"
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
)

// Write replaces the file at path with what write produces. If anything fails, an
// earlier file is untouched and no new one is left. A link is followed, and a
// device or pipe, which cannot be replaced, is written directly.
func Write(path string, write func(io.Writer) error) error {
	err := replace(path, write)
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, pe.Err) // the temporary name means nothing to the user
	}
	return err
}

func replace(path string, write func(io.Writer) error) error {
	old, err := os.Stat(path)
	exists := err == nil
	if exists && !old.Mode().IsRegular() {
		return fill(path, 0, write)
	}
	if real, err := filepath.EvalSymlinks(path); err == nil {
		path = real
	}
	temp := filepath.Join(filepath.Dir(path), ".memstat-"+rand.Text())
	defer os.Remove(temp)
	if err := fill(temp, os.O_CREATE|os.O_EXCL, write); err != nil {
		return err
	}
	if exists {
		if err := os.Chmod(temp, old.Mode().Perm()); err != nil {
			return err
		}
	}
	return os.Rename(temp, path)
}

func fill(path string, flag int, write func(io.Writer) error) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flag, 0o666)
	if err != nil {
		return err
	}
	w := bufio.NewWriterSize(f, 64<<10)
	return cmp.Or(write(w), w.Flush(), f.Close())
}
