// Package source opens input files, and recognises the ones that only pass for models.
package source

import (
	"errors"
	"io"
	"io/fs"
	"os"

	"github.com/edsrzf/mmap-go"
)

// maxStream limits input that cannot be mapped, such as a pipe.
const maxStream = 512 << 20

// File is a file's contents, which must not be changed or used after Close.
type File struct {
	Data   []byte
	mapped mmap.MMap
}

// Open maps a file into memory. Its errors do not repeat the path.
func Open(path string) (*File, error) {
	file, err := open(path)
	if pe, ok := errors.AsType[*fs.PathError](err); ok {
		err = pe.Err
	}
	return file, err
}

func open(path string) (*File, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder; name the model file inside it")
	case info.Mode().IsRegular() && info.Size() > 0:
		mapped, err := mmap.Map(f, mmap.RDONLY, 0)
		return &File{Data: mapped, mapped: mapped}, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxStream+1))
	if len(data) > maxStream {
		return nil, errors.New("more than 512 MiB came through a pipe; save it as a file first")
	}
	return &File{Data: data}, err
}

// Close releases the contents. A second call does nothing.
func (f *File) Close() error {
	f.Data = nil
	if f.mapped == nil {
		return nil
	}
	return f.mapped.Unmap()
}
