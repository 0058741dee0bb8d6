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

// readSegments checks that the segments lie within the file, without touching them, and finds their alignment.
func (l *layout) readSegments(root flat.Table) {
	positions := l.segmentBase
	for i, segment := range root.Tables(programSegments) {
		offset := segment.Long(segmentOffset)
		size := segment.Long(segmentSize)
		if size == 0 {
			continue
		}
		if l.segmentBase == 0 || offset < 0 || size < 0 || offset > l.size || size > l.size-offset-l.segmentBase {
			root.Failf("the ExecuTorch file is truncated or damaged: data segment %d "+
				"does not lie within its %d bytes; copy or export it again", i, l.size)
		}
		positions |= offset
	}
	l.segmentAlign = lowestBit(positions)
}

// delegateBytes adds up the data of delegates: what is inline, and all segments but those of the program's own tensors.
func delegateBytes(root flat.Table) int64 {
	var total int64
	for _, data := range root.Tables(programInlineData) {
		total += data.Count(inlineBytes, 1)
	}
	ofTensors := map[int64]bool{}
	for _, t := range append(root.Tables(programInitialState), root.Table(programConstants)) {
		if t.Pos != 0 {
			ofTensors[t.Int(subsegmentIndex)] = true
		}
	}
	for i, segment := range root.Tables(programSegments) {
		if !ofTensors[int64(i)] {
			total += segment.Long(segmentSize)
		}
	}
	return total
}

// lowestBit returns the largest power of two that divides n, or 0 for 0.
func lowestBit(n int64) int64 { return n & -n }

// RoundUp returns the least multiple of align that is at least n.
func RoundUp(n, align int64) int64 { return (n + align - 1) / align * align }
