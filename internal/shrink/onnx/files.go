package onnx

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/memstat/memstat/internal/graph/onnx"
	"github.com/memstat/memstat/internal/shrink"
)

// Runtimes read external weights only from within a model's own folder, and follow no link out of it. A copy keeps
// the locations that its original states. So in the same folder it shares the original's data files,
// and in another it needs them there too.

// files is where a copy's weights lie.
type files struct {
	output   string
	location string   // of a new data file, for weights that were embedded
	shared   []string // the locations that the copy finds as they are
	missing  []string // those that the original lacks too
	copied   []shrink.File
}

func findFiles(source *onnx.Source, path, output string) (files, error) {
	f := files{output: output, location: filepath.Base(output) + ".data"}
	for slices.ContainsFunc(source.Locations(), func(l string) bool { return filepath.Clean(l) == f.location }) || f.isOthers(f.location) {
		f.location += "2"
	}
	for _, location := range source.Locations() {
		from, err := onnx.OpenData(path, location)
		if errors.Is(err, fs.ErrNotExist) {
			f.missing = append(f.missing, location)
			continue
		} else if err != nil {
			return f, fmt.Errorf("cannot read the data file %q: %w", location, err)
		}
		found, err := isBeside(output, location, from)
		from.Close()
		switch {
		case err != nil:
			return f, err
		case found:
			f.shared = append(f.shared, location)
		default:
			f.copied = append(f.copied, shrink.File{Path: f.pathOf(location), Write: func(w io.Writer) error {
				from, err := onnx.OpenData(path, location)
				if err != nil {
					return err
				}
				defer from.Close()
				_, err = io.Copy(w, from)
				return err
			}})
		}
	}
	return f, nil
}

func (f files) pathOf(location string) string {
	return filepath.Join(filepath.Dir(f.output), filepath.FromSlash(location))
}

// isOthers reports whether something is at a location that a new data file must not replace. It may replace only
// the data file of the earlier copy that it overwrites. Anything else may be, or link to, another model's weights.
func (f files) isOthers(location string) bool {
	there, err := os.Lstat(f.pathOf(location))
	if err != nil {
		return false
	}
	_, err = os.Lstat(f.output)
	return err != nil || !there.Mode().IsRegular()
}

// isBeside reports whether the copy will find a data file, or its equal, at a location. It is an error if something
// else is there, since that may be another model's weights.
func isBeside(output, location string, data *os.File) (bool, error) {
	path := files{output: output}.pathOf(location)
	if _, err := os.Lstat(path); errors.Is(err, fs.ErrNotExist) {
		return false, nil
	}
	const remedy = "write the copy to another folder"
	there, err := onnx.OpenData(output, location)
	if err != nil {
		return false, fmt.Errorf("the copy could not read its weights from %s: %w; %s", path, err, remedy)
	}
	defer there.Close()
	same, err := sameContents(data, there)
	if err == nil && !same {
		err = fmt.Errorf("the copy needs its weights in %s, where another file is; %s", path, remedy)
	}
	return same, err
}

func sameContents(a, b *os.File) (bool, error) {
	infoA, errA := a.Stat()
	infoB, errB := b.Stat()
	if err := errors.Join(errA, errB); err != nil || infoA.Size() != infoB.Size() {
		return false, err
	}
	if os.SameFile(infoA, infoB) {
		return true, nil
	}
	sumA, sumB := sha256.New(), sha256.New()
	_, errA = io.Copy(sumA, a)
	_, errB = io.Copy(sumB, b)
	return bytes.Equal(sumA.Sum(nil), sumB.Sum(nil)), errors.Join(errA, errB)
}

// attach gives a candidate the files to write, and says which it needs.
func (f files) attach(c *candidate, original io.ReaderAt) {
	file := c.file
	c.Write = func(w io.Writer) error { return file.Write(w, original) }
	c.Beside = slices.Clone(f.copied)
	for _, copied := range f.copied {
		const note = "The weights were copied to %s, since a runtime reads none from outside the model's folder."
		c.Notes = append(c.Notes, fmt.Sprintf(note, copied.Path))
	}
	for _, location := range f.shared {
		c.Notes = append(c.Notes, fmt.Sprintf("The copy reads its weights from %s, so keep that beside it.", location))
	}
	for _, location := range f.missing {
		c.Notes = append(c.Notes, fmt.Sprintf("The weights in %s are missing; put that file beside the copy to run it.", location))
	}
	if file.DataBytes > 0 {
		path := f.pathOf(f.location)
		c.Beside = append(c.Beside, shrink.File{Path: path, Write: func(w io.Writer) error { return file.WriteData(w, original) }})
		c.Changes = append(c.Changes, fmt.Sprintf("Weights that were embedded are in %s, which must stay beside the copy.", path))
	}
}
