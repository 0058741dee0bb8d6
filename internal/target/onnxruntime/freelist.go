package onnxruntime

// A span is the bytes [start, start+size).
type span struct{ start, size int64 }

func (s span) end() int64 { return s.start + s.size }

// A freeList holds free spans for a best-fit allocator, and joins those that touch.
// The memory pattern, the arena and the heap all place their requests by one.
type freeList struct {
	bySize  sortedPairs // of a size and a start: the order in which a best fit looks at spans
	byStart sortedPairs // of a start and a size
}

func (l *freeList) clone() freeList { return freeList{l.bySize.clone(), l.byStart.clone()} }

// startingAt returns the free span that starts at an offset, if there is one.
func (l *freeList) startingAt(offset int64) (span, bool) {
	p, ok := l.byStart.atOrAfter(pair{offset, 0})
	return span{p.major, p.minor}, ok && p.major == offset
}

// endingAt returns the free span that ends at an offset, if there is one.
func (l *freeList) endingAt(offset int64) (span, bool) {
	p, ok := l.byStart.before(pair{offset, 0})
	return span{p.major, p.minor}, ok && p.major+p.minor == offset
}

// take removes and returns the smallest span that holds size bytes, and of those the lowest.
func (l *freeList) take(size int64) (span, bool) {
	p, ok := l.bySize.atOrAfter(pair{size, 0})
	found := span{p.minor, p.major}
	if ok {
		l.remove(found)
	}
	return found, ok
}

// grow returns size bytes at the end of memory that now ends at top. They start in the free span there, if any.
func (l *freeList) grow(top, size int64) span {
	if last, ok := l.endingAt(top); ok {
		l.remove(last)
		top = last.start
	}
	return span{top, size}
}

// add makes a span free, as one with the free spans on either side.
func (l *freeList) add(s span) {
	if s.size == 0 {
		return
	}
	if below, ok := l.endingAt(s.start); ok {
		l.remove(below)
		s = span{below.start, below.size + s.size}
	}
	if above, ok := l.startingAt(s.end()); ok {
		l.remove(above)
		s.size += above.size
	}
	l.bySize.insert(pair{s.size, s.start})
	l.byStart.insert(pair{s.start, s.size})
}

// remove takes out a span that is in the list.
func (l *freeList) remove(s span) {
	l.bySize.delete(pair{s.size, s.start})
	l.byStart.delete(pair{s.start, s.size})
}
