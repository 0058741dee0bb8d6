package atomicfile

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"

	"github.com/memstat/memstat/internal/realpath"
)

// A destination is what a path leads to.
type destination struct {
	path   string      // absolute, and free of links
	old    fs.FileInfo // nil if there is no file yet
	stream bool        // it cannot be replaced
}

// maxLinks is as many as Linux follows.
const maxLinks = 40

// descriptors matches the folders that list a process's open files.
var descriptors = regexp.MustCompile(`^(/dev|/proc/\d+(/task/\d+)?)/fd$`)

func refusal(format string, args ...any) error {
	return &fs.PathError{Err: fmt.Errorf(format, args...)}
}

// resolve follows links one at a time, since the last may dangle, and since a
// descriptor looks like a link to its file but must not be treated as that file.
func resolve(path string) (destination, error) {
	for range maxLinks {
		given, name := filepath.Split(path)
		folder, err := realpath.Of(cmp.Or(given, "."))
		if err != nil {
			return destination{}, refusal("there is no folder %s", filepath.Clean(given))
		}
		path = filepath.Join(folder, name)
		if descriptors.MatchString(folder) {
			return destination{path: path, stream: true}, nil
		}
		link, err := os.Readlink(path)
		if err != nil {
			return inspect(path)
		}
		if !filepath.IsAbs(link) {
			link = folder + string(filepath.Separator) + link // cleaning it would take ".." before a link
		}
		path = link
	}
	return destination{}, refusal("its links go round in a circle")
}

// inspect describes a path that is no link, and refuses what must not be replaced.
func inspect(path string) (destination, error) {
	d := destination{path: path}
	old, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return d, nil
	case err != nil:
		return d, err
	case old.IsDir():
		return d, refusal("it is a folder")
	case !old.Mode().IsRegular():
		d.stream = true
		return d, nil
	case old.Mode().Perm()&0o222 == 0:
		return d, refusal("it is read-only; make it writable, or choose another name")
	}
	// A rename needs only the folder's permission, so ask for the file's too.
	f, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return d, err
	}
	d.old = old
	return d, f.Close()
}
