package pack

import (
	"context"
	"slices"
)

// An orderSearch decides, for every two regions that are alive together, which lies below the other.
// Each answer is a precedence, offset(below) + distance <= offset(above). The distance is the lower region's
// size, or a pair's lead. The precedences push each region's least offset up and its greatest down; where the two
// cross, the precedences that pushed them are a conflict, from which a [clauseLearner] learns.
//
// The two limits of region i are the nodes 2i and 2i+1. The second holds the greatest offset negated,
// so that both only rise, and one piece of code moves them.
type orderSearch struct {
	clauseLearner
	regions     []Region
	precedences []precedence // by literal
	arcs        [][]orderArc // by the node that they leave

	limits  []int64 // by node
	latest  []int32 // by node: the raise that set its limit, or noRaise
	raises  []limitRaise
	causes  [][2]int32 // by variable: the two raises that left no room for its other value
	applied []bool     // by literal: its precedence is in force
	marks   []int      // by place in the trail: how many raises there were before that literal was applied
	queue   []int32
}

type precedence struct {
	below, above int32
	distance     int64
}

// An orderArc keeps the limit of a node at least a distance above that of another, while its literal holds.
type orderArc struct {
	to       int32
	literal  literal
	distance int64
}

// A limitRaise records that an arc raised a limit, so that it can be explained and undone.
type limitRaise struct {
	node     int32
	literal  literal
	source   int32 // the raise that set the limit at the arc's other end
	previous int32 // the raise that this one replaces
	was      int64
}

const noRaise = -1

// mostPrecedences limits the memory of an orderSearch to about 100 MB.
const mostPrecedences = 1_000_000

// newOrderSearch returns a search that first tries the order of a known plan, or nil if the problem is too large.
func newOrderSearch(regions []Region, pairs Overlaps, offsets []int64) *orderSearch {
	leads := map[[2]int]int64{}
	inPlace := map[[2]int]bool{}
	for _, pair := range pairs {
		key := [2]int{pair.Output, pair.Input}
		if pair.InPlace {
			inPlace[key] = true
		} else if lead, ok := leads[key]; !ok || pair.Lead < lead {
			leads[key] = pair.Lead
		}
	}
	under := func(below, above int) precedence {
		distance := regions[below].Size
		if lead, ok := leads[[2]int{below, above}]; ok {
			distance = min(distance, lead)
		}
		return precedence{int32(below), int32(above), distance}
	}

	var precedences []precedence
	var live []int
	for _, i := range regionsByLifetime(regions) {
		if regions[i].Size == 0 {
			continue
		}
		live = slices.DeleteFunc(live, func(j int) bool { return regions[j].End <= regions[i].Start })
		for _, j := range live {
			if inPlace[[2]int{i, j}] || inPlace[[2]int{j, i}] {
				// Each is either wholly under the other or no lower than it. If neither is under, they are level.
				precedences = append(precedences, under(i, j), precedence{int32(j), int32(i), 0})
				precedences = append(precedences, under(j, i), precedence{int32(i), int32(j), 0})
			} else {
				precedences = append(precedences, under(i, j), under(j, i))
			}
		}
		if len(precedences) > mostPrecedences {
			return nil
		}
		live = append(live, i)
	}
	return orderSearchOver(regions, precedences, offsets)
}

// orderSearchOver returns a search in which one of every two precedences, in a row, must hold.
func orderSearchOver(regions []Region, precedences []precedence, offsets []int64) *orderSearch {
	s := &orderSearch{regions: regions, precedences: precedences}
	variables := len(s.precedences) / 2
	s.arcs = make([][]orderArc, 2*len(regions))
	s.limits = make([]int64, 2*len(regions))
	s.latest = make([]int32, 2*len(regions))
	s.causes = make([][2]int32, variables)
	s.applied = make([]bool, 2*variables)
	preferred := make([]literal, variables)
	for l, p := range s.precedences {
		s.arcs[2*p.below] = append(s.arcs[2*p.below], orderArc{2 * p.above, literal(l), p.distance})
		s.arcs[2*p.above+1] = append(s.arcs[2*p.above+1], orderArc{2*p.below + 1, literal(l), p.distance})
		if offsets[p.below]+p.distance <= offsets[p.above] {
			preferred[l/2] = literal(l)
		}
	}
	s.clauseLearner = newClauseLearner(preferred, s.explain)
	return s
}

// restartConflicts is how many conflicts come between two restarts.
const restartConflicts = 100

// run looks for a plan within a capacity. It returns one, or reports that there is none,
// or gives up with neither after so many conflicts, or when the time or the work runs out.
func (s *orderSearch) run(ctx context.Context, capacity int64, mostConflicts int) (offsets []int64, refuted bool) {
	if !s.start(capacity) {
		return nil, true
	}
	for turn, conflicts := 0, 0; conflicts < mostConflicts && s.work > 0; turn++ {
		if turn%64 == 0 && ctx.Err() != nil {
			break
		}
		conflict := s.propagate()
		switch {
		case conflict == nil:
			if !s.decide() {
				return s.lowestOffsets(), false
			}
		case s.level() == 0:
			return nil, true
		default:
			clause, level := s.analyse(conflict)
			s.undo(level)
			s.learn(clause)
			conflicts++
			if conflicts%restartConflicts == 0 {
				s.undo(0)
			}
		}
	}
	return nil, false
}

// start forgets what followed from the last capacity. It reports whether each region alone fits the new one.
func (s *orderSearch) start(capacity int64) bool {
	s.reset()
	clear(s.applied)
	s.raises, s.marks = s.raises[:0], s.marks[:0]
	for i, r := range s.regions {
		least, greatest := int64(0), capacity-r.Size
		if r.Fixed {
			least, greatest = r.Offset, min(greatest, r.Offset)
		}
		if greatest < least {
			return false
		}
		s.limits[2*i], s.latest[2*i] = least, noRaise
		s.limits[2*i+1], s.latest[2*i+1] = s.aligned(int32(2*i+1), -greatest), noRaise
	}
	for node, arcs := range s.arcs {
		for _, arc := range arcs {
			s.ruleOut(int32(node), arc)
		}
	}
	s.work -= int64(2 * len(s.precedences))
	return true
}

func (s *orderSearch) lowestOffsets() []int64 {
	offsets := make([]int64, len(s.regions))
	for i := range offsets {
		offsets[i] = s.limits[2*i]
	}
	return offsets
}

// aligned rounds a limit, which may be negative, up to the alignment of its region.
func (s *orderSearch) aligned(node int32, limit int64) int64 {
	align := s.regions[node/2].Align
	if align <= 1 {
		return limit
	}
	rest := limit % align
	if rest > 0 {
		return limit - rest + align
	}
	return limit - rest
}

// propagate applies the literals that have been set, and those that follow from them.
// It returns literals that cannot all hold, or nil.
func (s *orderSearch) propagate() []literal {
	for len(s.marks) < len(s.trail) {
		l := s.trail[len(s.marks)]
		s.marks = append(s.marks, len(s.raises))
		s.applied[l] = true
		p := s.precedences[l]
		if conflict := s.push(2*p.below, orderArc{2 * p.above, l, p.distance}); conflict != nil {
			return conflict
		}
		if conflict := s.push(2*p.above+1, orderArc{2*p.below + 1, l, p.distance}); conflict != nil {
			return conflict
		}
		if conflict := s.propagateClauses(l); conflict != nil {
			return conflict
		}
	}
	return nil
}

// push raises limits along a new arc that leaves origin, and on along the arcs in force.
func (s *orderSearch) push(origin int32, first orderArc) []literal {
	s.queue = s.queue[:0]
	before := int32(len(s.raises))
	if conflict := s.raise(origin, first); conflict != nil {
		return conflict
	}
	for next := 0; next < len(s.queue); next++ {
		node := s.queue[next]
		if node == origin {
			// The new arc has closed a cycle. Only one of level regions, raised by their alignments, can hold.
			cycle := s.path(nil, s.latest[node], before)
			if slices.ContainsFunc(cycle, func(l literal) bool { return s.precedences[l].distance > 0 }) {
				return cycle
			}
		}
		s.work -= int64(len(s.arcs[node]))
		for _, arc := range s.arcs[node] {
			if !s.applied[arc.literal] {
				s.ruleOut(node, arc)
			} else if conflict := s.raise(node, arc); conflict != nil {
				return conflict
			}
		}
	}
	return nil
}

// blocked reports whether an arc would raise a limit past the region's other limit.
func (s *orderSearch) blocked(from int32, arc orderArc) bool {
	return s.limits[from]+arc.distance > -s.limits[arc.to^1]
}

// ruleOut sets the opposite of an open literal whose arc is blocked.
func (s *orderSearch) ruleOut(from int32, arc orderArc) {
	if s.open(arc.literal) && s.blocked(from, arc) {
		s.causes[arc.literal.variable()] = [2]int32{s.latest[from], s.latest[arc.to^1]}
		s.set(arc.literal.not(), nil)
	}
}

// raise makes one arc hold, or returns the conflict that keeps it from holding.
func (s *orderSearch) raise(from int32, arc orderArc) []literal {
	if s.blocked(from, arc) {
		conflict := s.path([]literal{arc.literal}, s.latest[from], 0)
		return s.path(conflict, s.latest[arc.to^1], 0)
	}
	if limit := s.limits[from] + arc.distance; limit > s.limits[arc.to] {
		s.raises = append(s.raises, limitRaise{arc.to, arc.literal, s.latest[from], s.latest[arc.to], s.limits[arc.to]})
		s.limits[arc.to] = s.aligned(arc.to, limit)
		s.latest[arc.to] = int32(len(s.raises) - 1)
		s.queue = append(s.queue, arc.to)
	}
	return nil
}

// path appends the literals that led to a raise, going back no further than the raise oldest.
func (s *orderSearch) path(literals []literal, raise, oldest int32) []literal {
	for ; raise >= oldest; raise = s.raises[raise].source {
		literals = append(literals, s.raises[raise].literal)
		s.work--
	}
	return literals
}

// explain appends the literals for which ruleOut set l.
func (s *orderSearch) explain(literals []literal, l literal) []literal {
	for _, raise := range s.causes[l.variable()] {
		literals = s.path(literals, raise, 0)
	}
	return literals
}

// undo takes back every decision after the first level ones, and all that followed from them.
func (s *orderSearch) undo(level int) {
	if level >= s.level() {
		return
	}
	kept := s.decisions[level]
	for _, l := range s.trail[kept:] {
		s.applied[l] = false
	}
	if kept < len(s.marks) {
		for _, raise := range slices.Backward(s.raises[s.marks[kept]:]) {
			s.limits[raise.node], s.latest[raise.node] = raise.was, raise.previous
		}
		s.raises = s.raises[:s.marks[kept]]
		s.marks = s.marks[:kept]
	}
	s.unset(kept)
	s.decisions = s.decisions[:level]
}
