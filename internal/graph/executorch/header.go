package executorch

import "github.com/memstat/memstat/internal/flat"

// The extended header lies just after the identifier, in files that keep data outside the flatbuffer.
const (
	headerMagic = "eh00"

	headerMagicAt  = 8
	headerLengthAt = 12
	programSizeAt  = 16
	segmentBaseAt  = 24
	headerEnd      = 32
)

// layout says how a file divides into the program, which is the flatbuffer, and the segments of data after it.
type layout struct {
	size        int64
	extended    bool // the file has the extended header
	programSize int64
	segmentBase int64 // 0 if there are no segments
	// segmentAlign is the largest power of two that divides the position of every segment.
	// The file does not record what the export asked for, but that divides this.
	segmentAlign int64
}

// readLayout reads the extended header, if there is one.
func readLayout(data []byte, size int64) (layout, error) {
	l := layout{size: size, programSize: size}
	f := flat.NewFile(formatName, data)
	if string(f.At(headerMagicAt, int64(len(headerMagic)))) != headerMagic {
		return l, f.Err
	}
	l.extended = true
	l.programSize = f.Unsigned(programSizeAt, 8)
	l.segmentBase = f.Unsigned(segmentBaseAt, 8)
	f.At(0, l.programSize)

	tooShort := f.Unsigned(headerLengthAt, 4) < headerEnd-headerMagicAt || l.programSize < headerEnd
	misplaced := l.segmentBase != 0 && (l.segmentBase < l.programSize || l.segmentBase > size)
	if tooShort || misplaced {
		f.Failf("the ExecuTorch file is truncated, or its extended header is damaged; copy or export it again")
	}
	return l, f.Err
}

// A segment is some bytes of the file, after the program.
type segment struct{ start, size int64 }

// readSegments checks that the segments lie within the file, without touching them, and finds their alignment.
func (l *layout) readSegments(root flat.Table) []segment {
	tables := root.Tables(programSegments)
	segments := make([]segment, len(tables))
	positions := l.segmentBase
	for i, t := range tables {
		offset := t.Long(segmentOffset)
		size := t.Long(segmentSize)
		if size == 0 {
			continue
		}
		if l.segmentBase == 0 || offset < 0 || size < 0 || offset > l.size || size > l.size-offset-l.segmentBase {
			root.Failf("the ExecuTorch file is truncated or damaged: data segment %d "+
				"does not lie within its %d bytes; copy or export it again", i, l.size)
			return nil
		}
		segments[i] = segment{l.segmentBase + offset, size}
		positions |= offset
	}
	l.segmentAlign = lowestBit(positions)
	return segments
}

// readStores finds what the file's data is for. Delegates have what is inline, and all segments but the tensors' own.
func (r *reader) readStores(root flat.Table) {
	sizeOf := func(index int64) int64 {
		if index >= int64(len(r.segments)) {
			return 0
		}
		return r.segments[index].size
	}
	r.namedData = map[string]int64{}
	for _, t := range root.Tables(programNamedData) {
		r.namedData[t.Text(namedKey)] = sizeOf(unsigned(t, namedSegment))
	}
	r.inline = root.Tables(programInlineData)
	for _, data := range r.inline {
		r.file.DelegateBytes += data.Count(inlineBytes, 1)
	}

	ofTensors := map[int64]bool{}
	for _, t := range root.Tables(programInitialState) {
		ofTensors[unsigned(t, subsegmentIndex)] = true
	}
	if t := root.Table(programConstants); t.Pos != 0 {
		ofTensors[unsigned(t, subsegmentIndex)] = true
		r.file.ConstantBytes = sizeOf(unsigned(t, subsegmentIndex))
	}
	for i, s := range r.segments {
		if !ofTensors[int64(i)] {
			r.file.DelegateBytes += s.size
		}
	}
}

// lowestBit returns the largest power of two that divides n, or 0 for 0.
func lowestBit(n int64) int64 { return n & -n }
