// Package bundle finds the models in a zip archive, such as one of MediaPipe's .task files.
package bundle

import (
	"archive/zip"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"strings"
)

// The limits on a bundle, with all those inside it. Members that are not compressed are
// used where they lie, so they may have any size.
const (
	maxUnpacked = 512 << 20 // bytes of compressed members, once unpacked
	maxMembers  = 10_000
	maxNesting  = 4
)

// headBytes is enough of a member to tell what it is.
const headBytes = 512

// Sniff reports whether data starts as a zip archive. MediaPipe puts zeros first, to align the members.
func Sniff(data []byte) bool {
	head := data[:min(len(data), headBytes)]
	return bytes.HasPrefix(bytes.TrimLeft(head, "\x00"), []byte("PK\x03\x04"))
}

// Member is a model in a bundle.
type Member struct {
	Name    string // in a bundle within the bundle, both names with a slash between them
	file    *zip.File
	archive []byte
}

// Read returns the members whose first bytes pass isModel, or whose names say that they should.
func Read(data []byte, isModel func(head []byte) bool) ([]Member, error) {
	r := &reader{isModel: isModel}
	err := r.read(data, "", 1)
	return r.models, err
}

type reader struct {
	isModel  func([]byte) bool
	models   []Member
	members  int
	unpacked uint64
}

func (r *reader) read(data []byte, prefix string, depth int) error {
	if depth > maxNesting {
		return fmt.Errorf("bundles are nested more than %d deep; unpack the model first", maxNesting)
	}
	archive, err := zip.NewReader(bytes.NewReader(data), int64(len(data)))
	isRead := err == nil || errors.Is(err, zip.ErrInsecurePath) // no member is written anywhere
	if !isRead || !listsFirstMember(archive, data) {
		return errors.New("the zip archive is truncated or damaged; download it again")
	}
	if err := r.checkLimits(archive, len(data)); err != nil {
		return err
	}
	for _, file := range archive.File {
		if strings.HasPrefix(file.Name, "__MACOSX/") { // Finder's notes, which have the members' names
			continue
		}
		if err := r.visit(Member{Name: prefix + file.Name, file: file, archive: data}, depth); err != nil {
			return err
		}
	}
	return nil
}

// listsFirstMember reports whether the directory that was found is the archive's own. If an archive
// is cut short, the last directory in it may be that of a bundle inside.
func listsFirstMember(archive *zip.Reader, data []byte) bool {
	const headerBytes, nameLength, extraLength = 30, 26, 28 // of a local file header
	header := bytes.TrimLeft(data, "\x00")
	if len(header) < headerBytes {
		return false
	}
	start := len(data) - len(header) + headerBytes
	start += int(binary.LittleEndian.Uint16(header[nameLength:]))
	start += int(binary.LittleEndian.Uint16(header[extraLength:]))
	return slices.ContainsFunc(archive.File, func(file *zip.File) bool {
		offset, err := file.DataOffset()
		return err == nil && offset == int64(start)
	})
}

// checkLimits goes by the sizes that the archive states, to which package zip holds each member.
func (r *reader) checkLimits(archive *zip.Reader, size int) error {
	r.members += len(archive.File)
	if r.members > maxMembers {
		return fmt.Errorf("the zip archive has more than the limit of %d members; unpack the model first", maxMembers)
	}
	var packed uint64
	for _, file := range archive.File {
		packed += min(file.CompressedSize64, uint64(size)+1)
		if file.Method != zip.Store {
			r.unpacked += min(file.UncompressedSize64, maxUnpacked+1)
		}
	}
	if r.unpacked > maxUnpacked {
		return fmt.Errorf("the zip archive unpacks to more than the limit of %d MiB; unpack the model first",
			maxUnpacked>>20)
	}
	if packed > uint64(size) {
		return errors.New("the zip archive is damaged: its members claim more bytes than it has; download it again")
	}
	return nil
}

func (r *reader) visit(m Member, depth int) error {
	if strings.HasSuffix(strings.ToLower(m.Name), ".tflite") {
		r.models = append(r.models, m)
		return nil
	}
	head, err := m.unpack(headBytes)
	switch {
	case err != nil:
		return err
	case r.isModel(head):
		r.models = append(r.models, m)
	case Sniff(head):
		inner, err := m.Data()
		if err != nil {
			return err
		}
		return r.read(inner, m.Name+"/", depth+1)
	}
	return nil
}

// Data returns the member's contents. Unless it is compressed, they are a part of the bundle's.
func (m Member) Data() ([]byte, error) {
	if m.file.Method != zip.Store {
		return m.unpack(maxUnpacked + 1)
	}
	start, err := m.file.DataOffset()
	if err != nil {
		return nil, m.unreadable(err)
	}
	size := int64(m.file.CompressedSize64) // checkLimits has bounded it
	if start < 0 || start > int64(len(m.archive))-size {
		return nil, m.unreadable(io.ErrUnexpectedEOF)
	}
	data := m.archive[start : start+size]
	// The checksum of a larger member would read gigabytes of weights.
	if size <= maxUnpacked && crc32.ChecksumIEEE(data) != m.file.CRC32 {
		return nil, m.unreadable(zip.ErrChecksum)
	}
	return data, nil
}

// unpack returns up to limit bytes from the start of the member.
func (m Member) unpack(limit int64) ([]byte, error) {
	contents, err := m.file.Open()
	if err != nil {
		return nil, m.unreadable(err)
	}
	defer contents.Close()
	data, err := io.ReadAll(io.LimitReader(contents, limit))
	if err != nil {
		return nil, m.unreadable(err)
	}
	return data, nil
}

func (m Member) unreadable(err error) error {
	return fmt.Errorf("cannot read %q in the zip archive (%w); download it again, or unpack it first", m.Name, err)
}
