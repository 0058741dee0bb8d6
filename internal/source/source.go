// Package source opens input files, keeps their contents safe to read, and recognises those that only pass for models.
package source

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"

	"github.com/edsrzf/mmap-go"
)

// maxStream limits input that cannot be mapped, such as a pipe.
const maxStream = 512 << 20

// The errors of using a file too late.
var (
	ErrClosed  = errors.New("the model is closed")
	ErrChanged = errors.New("the file changed while it was open; try again once it is written")
)

// File is a file's contents. It is safe for concurrent use.
type File struct {
	// Data must not be changed, and may be read only within [File.Use].
	Data []byte

	watched []watched // the files that go with it

	mu     sync.Mutex
	users  int
	closed bool

	// These are nil unless Data is mapped.
	mapped mmap.MMap
	file   *os.File
	opened fs.FileInfo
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
	info, err := f.Stat()
	if err == nil && info.Mode().IsRegular() && info.Size() > 0 {
		var mapped mmap.MMap
		if mapped, err = mmap.Map(f, mmap.RDONLY, 0); err == nil {
			return &File{Data: mapped, mapped: mapped, file: f, opened: info}, nil
		}
	}
	defer f.Close()
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(io.LimitReader(f, maxStream+1))
	if len(data) > maxStream {
		return nil, errors.New("more than 512 MiB came through a pipe; save it as a file first")
	}
	return &File{Data: data}, err
}

// Use runs work, which may read Data on the caller's goroutine. A Close meanwhile takes effect afterwards.
// If the file has changed by the end, that is the error, whatever work made of it.
func (f *File) Use(work func() error) error {
	if err := f.enter(); err != nil {
		return err
	}
	defer f.leave()
	if err := f.Changed(); err != nil {
		return err
	}
	err := Guard(work)
	return cmp.Or(f.Changed(), err)
}

func (f *File) enter() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return ErrClosed
	}
	f.users++
	return nil
}

func (f *File) leave() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.users--
	if f.closed && f.users == 0 {
		_ = f.release() // Close has returned, so nobody is left to tell
	}
}

// Changed returns [ErrChanged] if the file has been written to since it was opened.
// Another file that takes its name does no harm, since the mapping is of the old one.
func (f *File) Changed() error {
	if f.file == nil {
		return nil
	}
	if now, err := f.file.Stat(); err == nil && !same(f.opened, now) {
		return ErrChanged
	}
	return nil
}

// watched is a file as it was when it was first seen.
type watched struct {
	path string
	seen fs.FileInfo
}

// Watch notes the state of other files that go with this one, and returns the size of those that are present.
// Call it before the file is shared.
func (f *File) Watch(paths []string) (size int64) {
	for _, path := range paths {
		if info, err := os.Stat(path); err == nil {
			f.watched = append(f.watched, watched{path, info})
			size += info.Size()
		}
	}
	return size
}

// AnyChanged is [File.Changed] for the files that are watched too.
func (f *File) AnyChanged() error {
	for _, w := range f.watched {
		if now, err := os.Stat(w.path); err == nil && !same(w.seen, now) {
			return fmt.Errorf("%s: %w", filepath.Base(w.path), ErrChanged)
		}
	}
	return f.Changed()
}

// same reports whether a file seems not to have been written to between two looks at it.
func same(before, now fs.FileInfo) bool {
	return before.Size() == now.Size() && before.ModTime().Equal(now.ModTime())
}

// Guard runs work, and returns [ErrChanged] where reading a mapped file that was cut short would kill the process.
func Guard(work func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		switch r := recover().(type) {
		case nil:
		case interface{ Addr() uintptr }:
			err = ErrChanged
		default:
			panic(r)
		}
	}()
	return work()
}

// Close releases the contents, once nothing is using them. A second call does nothing.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	wasClosed := f.closed
	f.closed = true
	if wasClosed || f.users > 0 {
		return nil
	}
	return f.release()
}

func (f *File) release() error {
	if f.file == nil {
		return nil
	}
	return errors.Join(f.mapped.Unmap(), f.file.Close())
}

// Reader returns a reader of data, which is the file's contents or was made from them.
// If it is the whole file, reading leaves the mapped pages alone, so that a copy does not make them resident.
func (f *File) Reader(data []byte) io.ReaderAt {
	if f.file != nil && len(data) == len(f.Data) && &data[0] == &f.Data[0] {
		return f.file
	}
	return bytes.NewReader(data)
}
