package tflite

import (
	"bytes"
	"math"
)

// The records of a zip archive, from section 4.3 of PKWARE's APPNOTE: their signatures, their fixed sizes,
// and the positions of the fields that are needed here.
const (
	zipEnd, zipEndSize              = "PK\x05\x06", 22
	zipEndDirectory                 = 16
	zipLocator, zipLocatorSize      = "PK\x06\x07", 20
	zipLocatorEnd                   = 8
	zip64End, zip64EndSize          = "PK\x06\x06", 56
	zip64EndDirectory               = 48
	zipEntry, zipEntrySize          = "PK\x01\x02", 46
	zipEntryPacked, zipEntryWhole   = 20, 24
	zipEntryLengths, zipEntryHeader = 28, 42

	zip64Extra = 1              // the id of the extra field that holds 64-bit numbers
	inZip64    = math.MaxUint32 // a 32-bit field whose value is elsewhere
)

// moveArchive mends the zip archive at the end of a file that now starts shift bytes later. The metadata
// tools append one for label files, with positions that count from the start of the model.
// An archive whose positions count from its own start does not find its directory here, and needs no change.
func moveArchive(file []byte, shift uint64) {
	record := func(at uint64, signature string, size uint64) []byte {
		if at > uint64(len(file)) || uint64(len(file))-at < size || !bytes.HasPrefix(file[at:], []byte(signature)) {
			return nil
		}
		return file[at:]
	}
	tail := max(len(file)-zipEndSize-math.MaxUint16, 0) // a comment may follow the last record
	found := bytes.LastIndex(file[tail:], []byte(zipEnd))
	endAt := uint64(tail + found)
	end := record(endAt, zipEnd, zipEndSize)
	if found < 0 || end == nil {
		return
	}
	short := [][]byte{end[zipEndDirectory:]}
	var long [][]byte
	directory := uint64(le.Uint32(end[zipEndDirectory:]))
	if locator := record(endAt-zipLocatorSize, zipLocator, zipLocatorSize); locator != nil {
		end64 := record(le.Uint64(locator[zipLocatorEnd:]), zip64End, zip64EndSize)
		if end64 == nil {
			return
		}
		long = append(long, locator[zipLocatorEnd:], end64[zip64EndDirectory:])
		directory = le.Uint64(end64[zip64EndDirectory:])
	}
	if record(directory, zipEntry, zipEntrySize) == nil {
		return
	}
	for at := directory; record(at, zipEntry, zipEntrySize) != nil; {
		entry := file[at:]
		length := func(i int) int { return int(le.Uint16(entry[zipEntryLengths+2*i:])) }
		name, extra, comment := length(0), length(1), length(2)
		if len(entry) < zipEntrySize+name+extra {
			return
		}
		short = append(short, entry[zipEntryHeader:])
		if field := longHeaderPosition(entry, entry[zipEntrySize+name:][:extra]); field != nil {
			long = append(long, field)
		}
		at += uint64(zipEntrySize + name + extra + comment)
	}
	for _, field := range short {
		if position := le.Uint32(field); position != inZip64 {
			le.PutUint32(field, position+uint32(shift))
		}
	}
	for _, field := range long {
		le.PutUint64(field, le.Uint64(field)+shift)
	}
}

// longHeaderPosition returns the 64-bit position of an entry's local header, if its extra fields hold one.
// It follows whichever of the two sizes they hold.
func longHeaderPosition(entry, extra []byte) []byte {
	if le.Uint32(entry[zipEntryHeader:]) != inZip64 {
		return nil
	}
	skip := 0
	for _, size := range []int{zipEntryWhole, zipEntryPacked} {
		if le.Uint32(entry[size:]) == inZip64 {
			skip += 8
		}
	}
	for len(extra) >= 4 {
		id, size := le.Uint16(extra), min(int(le.Uint16(extra[2:])), len(extra)-4)
		if id == zip64Extra && size >= skip+8 {
			return extra[4+skip:]
		}
		extra = extra[4+size:]
	}
	return nil
}
