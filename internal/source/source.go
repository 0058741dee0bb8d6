// Package source opens input files, and recognises the ones that only pass for models.
package source

import (
	"bytes"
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
	handle *os.File // open while the file is mapped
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
	file, err := read(f)
	if err != nil || file.handle == nil {
		f.Close()
	}
	return file, err
}

func read(f *os.File) (*File, error) {
	info, err := f.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, errors.New("it is a folder; name the model file inside it")
	case info.Mode().IsRegular() && info.Size() > 0:
		mapped, err := mmap.Map(f, mmap.RDONLY, 0)
		return &File{Data: mapped, mapped: mapped, handle: f}, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxStream+1))
	if len(data) > maxStream {
		return nil, errors.New("more than 512 MiB came through a pipe; save it as a file first")
	}
	return &File{Data: data}, err
}

// Reader returns a reader of data, which is the file's contents or was made from them.
// If it is the whole file, reading leaves the mapped pages alone, so that a copy does not make them resident.
func (f *File) Reader(data []byte) io.ReaderAt {
	if f.mapped != nil && len(data) == len(f.mapped) && &data[0] == &f.mapped[0] {
		return f.handle
	}
	return bytes.NewReader(data)
}

// Close releases the contents. A second call does nothing.
func (f *File) Close() error {
	f.Data = nil
	if f.mapped == nil {
		return nil
	}
	return errors.Join(f.mapped.Unmap(), f.handle.Close())
}
