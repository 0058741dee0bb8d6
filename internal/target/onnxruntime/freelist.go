package onnxruntime

import (
	"cmp"
	"maps"
	"slices"
)

// A span is the bytes [start, start+size).
type span struct{ start, size int64 }

func (s span) end() int64 { return s.start + s.size }

// bySize is the order in which a best fit looks at spans: the smallest first, and then the lowest.
func bySize(a, b span) int {
	if a.size != b.size {
		return cmp.Compare(a.size, b.size)
	}
	return cmp.Compare(a.start, b.start)
}

// A freeList holds free spans for a best-fit allocator, and joins those that touch.
// The memory pattern and the arena both place their requests by one.
type freeList struct {
	// pages hold the spans in the order of bySize. They are short, so that a change moves few spans. None is empty.
	pages      [][]span
	startingAt map[int64]span
	endingAt   map[int64]span
}

// maxPage is the most spans that a page holds.
const maxPage = 512

func newFreeList() *freeList {
	return &freeList{startingAt: map[int64]span{}, endingAt: map[int64]span{}}
}

func (l *freeList) clone() *freeList {
	clone := &freeList{startingAt: maps.Clone(l.startingAt), endingAt: maps.Clone(l.endingAt)}
	for _, page := range l.pages {
		clone.pages = append(clone.pages, slices.Clone(page))
	}
	return clone
}

// find returns the place of the first span that is not before s. Past the last span, page is len(pages).
func (l *freeList) find(s span) (page, at int) {
	page, _ = slices.BinarySearchFunc(l.pages, s, func(p []span, s span) int { return bySize(p[len(p)-1], s) })
	if page < len(l.pages) {
		at, _ = slices.BinarySearchFunc(l.pages[page], s, bySize)
	}
	return page, at
}

// take removes and returns the smallest span that holds size bytes.
func (l *freeList) take(size int64) (span, bool) {
	page, at := l.find(span{size: size})
	if page == len(l.pages) {
		return span{}, false
	}
	found := l.pages[page][at]
	l.remove(found)
	return found, true
}

// grow returns size bytes at the end of memory that now ends at top. They start in the free span there, if any.
func (l *freeList) grow(top, size int64) span {
	if last, ok := l.endingAt[top]; ok {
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
	if below, ok := l.endingAt[s.start]; ok {
		l.remove(below)
		s = span{below.start, below.size + s.size}
	}
	if above, ok := l.startingAt[s.end()]; ok {
		l.remove(above)
		s.size += above.size
	}
	l.startingAt[s.start] = s
	l.endingAt[s.end()] = s

	if len(l.pages) == 0 {
		l.pages = append(l.pages, []span{s})
		return
	}
	page, at := l.find(s)
	if page == len(l.pages) {
		page--
		at = len(l.pages[page])
	}
	spans := slices.Insert(l.pages[page], at, s)
	l.pages[page] = spans
	if len(spans) > maxPage {
		l.pages[page] = spans[:maxPage/2]
		l.pages = slices.Insert(l.pages, page+1, slices.Clone(spans[maxPage/2:]))
	}
}

// remove takes out a span that is in the list.
func (l *freeList) remove(s span) {
	delete(l.startingAt, s.start)
	delete(l.endingAt, s.end())
	page, at := l.find(s)
	l.pages[page] = slices.Delete(l.pages[page], at, at+1)
	if len(l.pages[page]) == 0 {
		l.pages = slices.Delete(l.pages, page, page+1)
	}
}
