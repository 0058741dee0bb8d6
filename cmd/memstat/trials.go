package main

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/memstat/memstat/internal/nearest"
)

// trials compile a session's model at other sizes, to find some that it takes.
type trials struct {
	ctx     context.Context
	session *session
}

// solvedSizes stand in for a dimension that fit is to solve for. A model that takes
// only multiples most often takes the second.
var solvedSizes = []string{"1", "512"}

// try compiles the model with these flags in place of the user's. It leaves the session as it is.
func (t trials) try(flags sizeFlags) (err error) {
	if err := t.ctx.Err(); err != nil {
		return err
	}
	s := &session{model: t.session.model, flags: &modelFlags{}, options: t.session.options}
	s.setFlags(flags)
	if t.session.solving == "" {
		return t.compile(s)
	}
	for _, size := range solvedSizes {
		s.formulas[t.session.solving] = size
		if err = t.compile(s); err == nil || lacksSizes(err) {
			break
		}
	}
	return err
}

func (t trials) compile(s *session) error {
	options, err := s.sizedOptions()
	if err != nil {
		return err
	}
	options.Reorder = false // which takes long, and changes no shape
	_, err = s.model.CompileContext(t.ctx, options)
	return err
}

// numbersIn points at each size that is a plain number.
func numbersIn(flags *sizeFlags) (sizes []*string) {
	for i := range flags.dims {
		sizes = append(sizes, &flags.dims[i].formula)
	}
	for _, shape := range flags.shapes {
		for i := range shape.sizes {
			sizes = append(sizes, &shape.sizes[i])
		}
	}
	return slices.DeleteFunc(sizes, func(size *string) bool {
		_, isNumber := wholeNumber(*size)
		return !isNumber
	})
}

// settle tries guessed flags after the given ones. If the model refuses them, it
// moves them to the nearest that it takes.
func (t trials) settle(given sizeFlags, guessed *sizeFlags) error {
	try := func() error { return t.try(given.then(*guessed)) }
	refusal := try()
	if refusal == nil || lacksSizes(refusal) {
		return refusal
	}
	// A tensor of unknown shape further on means that the model has taken these sizes.
	gotFurther := func() error {
		if err := try(); !lacksSizes(err) {
			return err
		}
		return nil
	}
	for _, g := range groupsOf(numbersIn(guessed), refusal, gotFurther) {
		if g.move(nearest.Above) || g.move(nearest.Below) {
			return try()
		}
	}
	return refusal
}

// nearest returns the hint for sizes that the model refuses, or "" if no other sizes are found to work.
func (t trials) nearest() string {
	given := t.session.given()
	flags := given.then(sizeFlags{})
	try := func() error { return t.try(flags) }
	refusal := try()
	if refusal == nil {
		return ""
	}
	for _, g := range groupsOf(numbersIn(&flags), refusal, try) {
		var smaller, larger, round string
		if g.move(nearest.Below) {
			smaller = changes(given, flags).String()
			if g.moveToRound(-1) {
				round = changes(given, flags).String()
			}
			g.restore()
		}
		alone := false
		if g.move(nearest.Above) {
			larger = changes(given, flags).String()
			if g.moveToRound(+1) {
				round = changes(given, flags).String()
			}
			alone = smaller == "" && g.isLargest()
			g.restore()
		}
		if round != "" {
			round = "; a round one: " + round
		}
		const bakedIn = "the size is baked into the model, so %s one needs a new export; %s: %s"
		switch searchedAll := t.ctx.Err() == nil; {
		case smaller != "" && larger != "" && smaller != larger:
			return fmt.Sprintf("the nearest sizes that work: %s, or %s", smaller, larger) + round
		case smaller != "" && larger == "" && searchedAll:
			return fmt.Sprintf(bakedIn, "a larger", "the largest that works", smaller) + round
		case alone && searchedAll:
			return fmt.Sprintf(bakedIn, "another", "the one that works", larger) + round
		case smaller != "" || larger != "":
			return "the nearest size that works: " + cmp.Or(smaller, larger) + round
		}
	}
	return ""
}

// changes returns the flags of a copy that differ from the original's.
func changes(original, changed sizeFlags) (different sizeFlags) {
	for i, d := range changed.dims {
		if d != original.dims[i] {
			different.dims = append(different.dims, d)
		}
	}
	for i, shape := range changed.shapes {
		if !slices.Equal(shape.sizes, original.shapes[i].sizes) {
			different.shapes = append(different.shapes, shape)
		}
	}
	return different
}

// A group is sizes in some flags that are moved together, as the height and width of an image may have to be.
type group struct {
	sizes     []*string
	originals []int64
	try       func() error // tries the flags as they now are
}

const (
	// maxGroups is how many groups are moved before the search gives up.
	maxGroups = 12
	// largestCount is the largest size that is more likely a batch or a number of channels than a length.
	largestCount = 4
)

// groupsOf returns the groups to move, the likeliest first: sizes that are equal, those that
// the refusal quotes before the others, then each alone from the last, then all the lengths, then all.
func groupsOf(sizes []*string, refusal error, try func() error) (groups []group) {
	byValue := map[int64][]*string{}
	var lengths []*string
	for _, size := range sizes {
		n, _ := wholeNumber(*size)
		byValue[n] = append(byValue[n], size)
		if n > largestCount {
			lengths = append(lengths, size)
		}
	}
	var quoted, equal, alone [][]*string
	for _, n := range slices.Backward(slices.Sorted(maps.Keys(byValue))) {
		set := byValue[n]
		if strings.Contains(refusal.Error(), *set[0]) {
			quoted = append(quoted, set)
		} else {
			equal = append(equal, set)
		}
		for i := len(set) - 1; i >= 0 && len(set) > 1; i-- {
			alone = append(alone, set[i:i+1])
		}
	}
	// Of several sizes of 1, the first is most often the batch, which is seldom what is wrong.
	sets := slices.Concat(quoted, equal, alone)
	if ones := byValue[1]; len(ones) > 1 {
		at := slices.IndexFunc(sets, func(set []*string) bool { return set[0] == ones[0] })
		sets = slices.Insert(sets, at, ones[1:])
	}
	sets = append(sets[:min(len(sets), maxGroups)], lengths, sizes)
	for i, set := range sets {
		again := slices.ContainsFunc(sets[:i], func(earlier []*string) bool { return slices.Equal(earlier, set) })
		if len(set) > 0 && !again {
			groups = append(groups, newGroup(set, try))
		}
	}
	return groups
}

func newGroup(sizes []*string, try func() error) group {
	g := group{sizes: sizes, try: try}
	for _, size := range sizes {
		n, _ := wholeNumber(*size)
		g.originals = append(g.originals, n)
	}
	return g
}

// tryAll gives every size one value, and tries that.
func (g group) tryAll(n int64) error {
	for _, size := range g.sizes {
		*size = strconv.FormatInt(n, 10)
	}
	return g.try()
}

func (g group) restore() {
	for i, size := range g.sizes {
		*size = strconv.FormatInt(g.originals[i], 10)
	}
}

// A direction is [nearest.Above] or [nearest.Below].
type direction func(size int64, refusal error, try nearest.Trial) (int64, bool)

// move leaves the sizes at the nearest that work in one direction. If it finds
// none, it restores them and reports false.
func (g group) move(search direction) bool {
	common := slices.Max(g.originals)
	if refusal := g.tryAll(common); refusal != nil {
		// A refusal that reads the same at quite other sizes is about something else.
		found := slices.ContainsFunc([]int64{common/2 + 1, min(common, 1<<20)*2 + 64, 1 << 16}, func(size int64) bool {
			other := g.tryAll(size)
			return other == nil || other.Error() != refusal.Error()
		})
		if found {
			common, found = search(common, refusal, g.tryAll)
		}
		if !found || g.tryAll(common) != nil {
			g.restore()
			return false
		}
	}
	if slices.Min(g.originals) == slices.Max(g.originals) {
		return true
	}
	// Sizes that differed each go back as near to their own value as the model allows.
	for i := range g.sizes {
		one := group{sizes: g.sizes[i : i+1], originals: g.originals[i : i+1], try: g.try}
		if !one.move(search) {
			*g.sizes[i] = strconv.FormatInt(common, 10)
		}
	}
	return true
}

// moveToRound goes on in one direction to a multiple that ends the sizes that work, as 256 ends 253 to 256.
// The model was made for that one. If there is none, it leaves the sizes as they are and reports false.
func (g group) moveToRound(sign int64) bool {
	present := newGroup(g.sizes, g.try)
	n := slices.Max(present.originals)
	if n != slices.Min(present.originals) || n%8 == 0 {
		return false
	}
	for _, step := range []int64{8, 16, 32, 64} {
		multiple := n / step * step
		if sign > 0 && multiple < n {
			multiple += step
		}
		if multiple > 0 && g.tryAll(multiple+sign) != nil && g.tryAll(multiple) == nil {
			return true
		}
	}
	present.restore()
	return false
}

// isLargest reports whether the model takes no size above the present one of the group's first.
func (g group) isLargest() bool {
	n, _ := wholeNumber(*g.sizes[0])
	refusal := g.tryAll(n + 1)
	if refusal == nil {
		return false
	}
	_, found := nearest.Above(n+1, refusal, g.tryAll)
	return !found
}
