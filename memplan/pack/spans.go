package pack

import "slices"

// A span is the bytes [lo, hi).
type span struct{ lo, hi int64 }

// spans is a set of bytes. Its spans are in order and do not touch.
// They are kept in short chunks, so that adding one moves few others.
type spans []chunk

// A chunk is some spans in a row, and never none.
type chunk struct {
	spans []span
	end   int64 // of the last span
}

// mostInChunk is the length at which a chunk is cut in two.
const mostInChunk = 128

// above returns the index of the first chunk that ends above x.
func (s spans) above(x int64) int {
	lo, hi := 0, len(s)
	for lo < hi {
		if mid := (lo + hi) >> 1; s[mid].end > x {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

// firstAbove returns the index of the first span that ends above x.
func firstAbove(list []span, x int64) int {
	lo, hi := 0, len(list)
	for lo < hi {
		if mid := (lo + hi) >> 1; list[mid].hi > x {
			hi = mid
		} else {
			lo = mid + 1
		}
	}
	return lo
}

func (s *spans) add(x span) {
	set := *s
	if len(set) == 0 {
		*s = spans{{[]span{x}, x.hi}}
		return
	}
	k := len(set) - 1
	if last := &set[k]; last.end < x.lo && len(last.spans) < mostInChunk-1 { // the usual case, made quick
		last.spans = append(last.spans, x)
		last.end = x.hi
		return
	}
	k = set[:k].above(x.lo - 1)
	// Later chunks that x touches are joined to this one.
	for k+1 < len(set) && set[k].end < x.hi && set[k+1].spans[0].lo <= x.hi {
		set[k] = chunk{append(set[k].spans, set[k+1].spans...), set[k+1].end}
		set = slices.Delete(set, k+1, k+2)
		*s = set
	}

	list := set[k].spans
	from := firstAbove(list, x.lo-1)
	to := from
	for ; to < len(list) && list[to].lo <= x.hi; to++ {
		x = span{min(x.lo, list[to].lo), max(x.hi, list[to].hi)}
	}
	set[k].end = max(set[k].end, x.hi)
	if to == from+1 {
		list[from] = x
		return
	}
	list = slices.Replace(list, from, to, x)
	set[k].spans = list
	if len(list) >= mostInChunk {
		half := len(list) / 2
		upper := chunk{slices.Clone(list[half:]), set[k].end}
		set[k] = chunk{list[:half], list[half-1].hi}
		*s = slices.Insert(set, k+1, upper)
	}
}

// A cursor walks up through a set, in search of room for a window of an item.
type cursor struct {
	rest   []span // of the chunk that it is in
	later  spans
	window span // from the item's offset
}

// advance returns the first offset, from at up in multiples of align, at which the window is free.
// Later calls must not start lower.
func (c *cursor) advance(at, align int64) int64 {
	for {
		bottom := at + c.window.lo
		if len(c.rest) == 0 || c.rest[len(c.rest)-1].hi <= bottom {
			k := c.later.above(bottom)
			if k == len(c.later) {
				c.rest, c.later = nil, nil
				return at
			}
			c.rest, c.later = c.later[k].spans, c.later[k+1:]
		}
		rest := c.rest
		if rest[0].hi <= bottom {
			rest = rest[firstAbove(rest, bottom):]
		}
		for ; len(rest) > 0 && rest[0].lo < at+c.window.hi; rest = rest[1:] {
			at = max(at, roundUp(rest[0].hi-c.window.lo, align))
		}
		c.rest = rest
		if len(rest) > 0 {
			return at
		}
	}
}
