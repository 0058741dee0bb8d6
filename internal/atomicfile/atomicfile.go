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

// Write replaces the file at path with what write produces. If anything fails, an earlier file is
// untouched and no new one is left. A link is followed, even to a file that does not exist yet.
// A device, a pipe or an open descriptor such as /dev/stdout cannot be replaced, so it is appended to.
func Write(path string, write func(io.Writer) error) error {
	d, err := resolve(path)
	switch {
	case err != nil:
	case d.stream:
		err = d.appendTo(write)
	default:
		err = d.replace(write)
	}
	return explain(path, err)
}

// Check returns now the error that would keep Write from starting. It changes no file.
func Check(path string) error {
	d, err := resolve(path)
	if err != nil || d.stream {
		return explain(path, err)
	}
	temp, err := d.createTemp()
	if err != nil {
		return explain(path, err)
	}
	return explain(path, cmp.Or(temp.Close(), os.Remove(temp.Name())))
}

// Replaced returns the absolute path of the file that Write would replace or create, or "" if it would append.
func Replaced(path string) string {
	d, err := resolve(path)
	if err != nil || d.stream {
		return ""
	}
	return d.path
}

// explain names the user's path in an error of the file system: the temporary name would mean nothing.
func explain(path string, err error) error {
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		return fmt.Errorf("cannot write %s: %w", path, pe.Err)
	}
	return err
}

func (d destination) createTemp() (*os.File, error) {
	folder := filepath.Dir(d.path)
	temp, err := os.OpenFile(filepath.Join(folder, ".memstat-"+rand.Text()), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, refusal("no file can be made in the folder %s: %w", folder, errors.Unwrap(err))
	}
	return temp, nil
}

func (d destination) replace(write func(io.Writer) error) error {
	temp, err := d.createTemp()
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	if err := fill(temp, write); err != nil {
		return err
	}
	if d.old != nil {
		if err := os.Chmod(temp.Name(), d.old.Mode().Perm()); err != nil {
			return err
		}
	}
	return os.Rename(temp.Name(), d.path)
}

func (d destination) appendTo(write func(io.Writer) error) error {
	f, err := d.openStream()
	if err != nil {
		return err
	}
	return fill(f, write)
}

func fill(f *os.File, write func(io.Writer) error) error {
	w := bufio.NewWriterSize(f, 64<<10)
	return cmp.Or(write(w), w.Flush(), f.Close())
}
