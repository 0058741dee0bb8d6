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
func Write(path string, write func(io.Writer) error) error { return WriteAll(File{path, write}) }

// A File is a path, and what to write there.
type File struct {
	Path  string
	Write func(io.Writer) error
}

// WriteAll is [Write] for files that belong together. None is replaced until all have been written in full.
func WriteAll(files ...File) error {
	type move struct{ temp, real, path string }
	var moves []move
	defer func() {
		for _, m := range moves {
			os.Remove(m.temp) // it is gone if all went well
		}
	}()
	for _, f := range files {
		d, err := resolve(f.Path)
		switch {
		case err != nil:
		case d.stream:
			err = d.appendTo(f.Write)
		default:
			var temp *os.File
			if temp, err = d.createTemp(); err == nil {
				moves = append(moves, move{temp.Name(), d.path, f.Path})
				err = d.prepare(temp, f.Write)
			}
		}
		if err != nil {
			return explain(f.Path, err)
		}
	}
	for _, m := range moves {
		if err := os.Rename(m.temp, m.real); err != nil {
			return explain(m.path, err)
		}
	}
	return nil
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

// prepare fills a temporary file, and gives it the permissions of the one that it will replace.
func (d destination) prepare(temp *os.File, write func(io.Writer) error) error {
	if err := fill(temp, write); err != nil || d.old == nil {
		return err
	}
	return os.Chmod(temp.Name(), d.old.Mode().Perm())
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
