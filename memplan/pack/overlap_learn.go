package pack

import (
	"container/heap"
	"slices"
)

// A literal is one of the two values of a variable: variable v has the literals 2v and 2v+1.
type literal int32

func (l literal) not() literal  { return l ^ 1 }
func (l literal) variable() int { return int(l / 2) }

// A clauseLearner is the Boolean half of a conflict-driven search, as in a SAT solver: two watched literals,
// learning at the first unique implication point, decisions by activity, and saved phases.
// A clause is kept as the literals that cannot all hold.
type clauseLearner struct {
	work int64 // what is left to spend

	holds     []bool      // by literal
	trail     []literal   // those that hold, in the order in which they were set
	decisions []int       // the places in the trail of those that were chosen
	levels    []int       // by variable: the count of decisions when it was set
	reasons   [][]literal // by variable: the clause that set it, or nil if theory can say why
	theory    func(literals []literal, l literal) []literal

	watches   [][][]literal // by literal: the clauses that have it in one of their first two places
	preferred []literal     // by variable: its last value
	agenda    variableHeap
	bump      float64
	seen      []bool // by variable, during analyse
}

// activityDecay is how much of a variable's activity is left after a conflict. It is MiniSat's value.
const activityDecay = 0.95

// mostActivity is where activities are scaled down, well before they overflow.
const mostActivity = 1e100

func newClauseLearner(preferred []literal, theory func([]literal, literal) []literal) clauseLearner {
	n := len(preferred)
	c := clauseLearner{
		holds:     make([]bool, 2*n),
		levels:    make([]int, n),
		reasons:   make([][]literal, n),
		theory:    theory,
		watches:   make([][][]literal, 2*n),
		preferred: preferred,
		agenda:    variableHeap{activity: make([]float64, n), places: make([]int, n), variables: make([]int, n)},
		bump:      1,
		seen:      make([]bool, n),
	}
	for v := range n {
		c.agenda.variables[v], c.agenda.places[v] = v, v
	}
	return c
}

// reset forgets the values and the clauses. The activities and phases stay, to guide the next search.
func (c *clauseLearner) reset() {
	c.unset(0)
	c.decisions = c.decisions[:0]
	clear(c.watches)
}

func (c *clauseLearner) level() int { return len(c.decisions) }

func (c *clauseLearner) open(l literal) bool { return !c.holds[l] && !c.holds[l.not()] }

func (c *clauseLearner) set(l literal, reason []literal) {
	c.holds[l] = true
	c.levels[l.variable()] = c.level()
	c.reasons[l.variable()] = reason
	c.trail = append(c.trail, l)
}

// unset cuts the trail to its first kept literals.
func (c *clauseLearner) unset(kept int) {
	for _, l := range c.trail[kept:] {
		c.holds[l] = false
		c.preferred[l.variable()] = l
		if c.agenda.places[l.variable()] < 0 {
			heap.Push(&c.agenda, l.variable())
		}
	}
	c.trail = c.trail[:kept]
}

// heapWork is the cost of taking a variable from the agenda and putting it back, against that of visiting an arc.
const heapWork = 16

// decide gives the most active open variable its last value. It reports false if none is open.
func (c *clauseLearner) decide() bool {
	for c.agenda.Len() > 0 {
		c.work -= heapWork
		if l := c.preferred[heap.Pop(&c.agenda).(int)]; c.open(l) {
			c.decisions = append(c.decisions, len(c.trail))
			c.set(l, nil)
			return true
		}
	}
	return false
}

// propagateClauses visits the clauses that watch l, which now holds. It returns one whose literals all hold, or nil.
func (c *clauseLearner) propagateClauses(l literal) []literal {
	watching := c.watches[l]
	kept := watching[:0]
	c.work -= int64(len(watching))
	for i, clause := range watching {
		if clause[0] == l {
			clause[0], clause[1] = clause[1], clause[0]
		}
		other := clause[0]
		if c.holds[other.not()] {
			kept = append(kept, clause)
			continue
		}
		if k := slices.IndexFunc(clause[2:], func(m literal) bool { return !c.holds[m] }); k >= 0 {
			clause[1], clause[2+k] = clause[2+k], clause[1]
			c.watches[clause[1]] = append(c.watches[clause[1]], clause)
			continue
		}
		if c.holds[other] {
			c.watches[l] = append(kept, watching[i:]...)
			return clause
		}
		kept = append(kept, clause)
		c.set(other.not(), clause)
	}
	c.watches[l] = kept
	return nil
}

// analyse replaces literals of a conflict by their reasons until only one is of the current level.
// It returns that clause, with that literal first and the next latest second, and the level of the second.
func (c *clauseLearner) analyse(conflict []literal) (clause []literal, level int) {
	clause = make([]literal, 1)
	pending := 0 // literals of the current level that are still to be replaced
	var explained []literal
	for at := len(c.trail) - 1; ; at-- {
		c.work -= int64(len(conflict))
		for _, l := range conflict {
			v := l.variable()
			if c.seen[v] || c.levels[v] == 0 || !c.holds[l] {
				continue
			}
			c.seen[v] = true
			c.activate(v)
			if c.levels[v] == c.level() {
				pending++
			} else {
				clause = append(clause, l)
			}
		}
		for !c.seen[c.trail[at].variable()] {
			at--
		}
		l := c.trail[at]
		c.seen[l.variable()] = false
		pending--
		if pending == 0 {
			clause[0] = l
			break
		}
		conflict = c.reasons[l.variable()]
		if conflict == nil {
			explained = c.theory(explained[:0], l)
			conflict = explained
		}
	}
	for i := 1; i < len(clause); i++ {
		v := clause[i].variable()
		c.seen[v] = false
		if c.levels[v] > level {
			level = c.levels[v]
			clause[1], clause[i] = clause[i], clause[1]
		}
	}
	c.bump /= activityDecay
	return clause, level
}

// learn keeps a clause from analyse, once the search is back at its level, and sets the literal that it forces.
func (c *clauseLearner) learn(clause []literal) {
	if len(clause) > 1 {
		c.watches[clause[0]] = append(c.watches[clause[0]], clause)
		c.watches[clause[1]] = append(c.watches[clause[1]], clause)
	}
	c.set(clause[0].not(), clause)
}

func (c *clauseLearner) activate(v int) {
	c.agenda.activity[v] += c.bump
	if place := c.agenda.places[v]; place >= 0 {
		heap.Fix(&c.agenda, place)
	}
	if c.bump > mostActivity {
		c.bump /= mostActivity
		for i := range c.agenda.activity {
			c.agenda.activity[i] /= mostActivity
		}
	}
}

// A variableHeap has the most active variable on top, and of equals the first.
type variableHeap struct {
	variables []int
	places    []int // by variable; -1 if it is not in the heap
	activity  []float64
}

func (h *variableHeap) Len() int { return len(h.variables) }

func (h *variableHeap) Less(i, j int) bool {
	a, b := h.variables[i], h.variables[j]
	return h.activity[a] > h.activity[b] || h.activity[a] == h.activity[b] && a < b
}

func (h *variableHeap) Swap(i, j int) {
	h.variables[i], h.variables[j] = h.variables[j], h.variables[i]
	h.places[h.variables[i]], h.places[h.variables[j]] = i, j
}

func (h *variableHeap) Push(v any) {
	h.places[v.(int)] = len(h.variables)
	h.variables = append(h.variables, v.(int))
}

func (h *variableHeap) Pop() any {
	v := h.variables[len(h.variables)-1]
	h.variables = h.variables[:len(h.variables)-1]
	h.places[v] = -1
	return v
}
