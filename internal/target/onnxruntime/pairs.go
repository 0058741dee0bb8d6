package onnxruntime

import (
	"slices"
	"sort"
)

// A pair is a key of two numbers.
type pair struct{ major, minor int64 }

func (p pair) less(q pair) bool { return p.major < q.major || p.major == q.major && p.minor < q.minor }

// sortedPairs is an ordered set. Its pages are short, so that a change moves few pairs. Only a lone page may be empty.
type sortedPairs struct{ pages [][]pair }

// maxPage is the most pairs that a page holds.
const maxPage = 512

func (s *sortedPairs) clone() (clone sortedPairs) {
	for _, page := range s.pages {
		clone.pages = append(clone.pages, slices.Clone(page))
	}
	return clone
}

// find returns the place of the first pair that is not less than p, or else the end of the last page.
func (s *sortedPairs) find(p pair) (page, at int) {
	if s.pages == nil {
		s.pages = [][]pair{nil}
	}
	page = sort.Search(len(s.pages)-1, func(i int) bool { return !s.pages[i][len(s.pages[i])-1].less(p) })
	pairs := s.pages[page]
	return page, sort.Search(len(pairs), func(i int) bool { return !pairs[i].less(p) })
}

// atOrAfter returns the first pair that is not less than p.
func (s *sortedPairs) atOrAfter(p pair) (pair, bool) {
	page, at := s.find(p)
	if at == len(s.pages[page]) {
		return pair{}, false
	}
	return s.pages[page][at], true
}

// before returns the last pair that is less than p.
func (s *sortedPairs) before(p pair) (pair, bool) {
	page, at := s.find(p)
	if at == 0 && page > 0 {
		page, at = page-1, len(s.pages[page-1])
	}
	if at == 0 {
		return pair{}, false
	}
	return s.pages[page][at-1], true
}

func (s *sortedPairs) insert(p pair) {
	page, at := s.find(p)
	pairs := slices.Insert(s.pages[page], at, p)
	s.pages[page] = pairs
	if len(pairs) > maxPage {
		s.pages[page] = pairs[:maxPage/2]
		s.pages = slices.Insert(s.pages, page+1, slices.Clone(pairs[maxPage/2:]))
	}
}

// delete takes out a pair that is in the set.
func (s *sortedPairs) delete(p pair) {
	page, at := s.find(p)
	s.pages[page] = slices.Delete(s.pages[page], at, at+1)
	if len(s.pages[page]) == 0 && len(s.pages) > 1 {
		s.pages = slices.Delete(s.pages, page, page+1)
	}
}
