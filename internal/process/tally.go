package process

import "github.com/memstat/memstat/internal/sat"

// A tally adds up bytes by their kind, one model after another.
type tally[Kind comparable] struct {
	kinds []Kind // in the order in which they first came
	sums  map[Kind]sums
}

type sums struct {
	own     int64 // of all the models and their streams
	shared  int64 // the most that any model has charged to the process
	pending int64 // what the present model has charged to the process so far
}

func (t *tally[Kind]) add(kind Kind, bytes int64, per Scope, streams int64) {
	if t.sums == nil {
		t.sums = map[Kind]sums{}
	}
	s, seen := t.sums[kind]
	if !seen {
		t.kinds = append(t.kinds, kind)
	}
	switch per {
	case PerProcess:
		s.pending = sat.Sum(s.pending, bytes)
	case PerStream:
		s.own = sat.Sum(s.own, sat.Mul(bytes, streams))
	default:
		s.own = sat.Sum(s.own, bytes)
	}
	t.sums[kind] = s
}

// endModel follows the last of a model's bytes.
func (t *tally[Kind]) endModel() {
	for kind, s := range t.sums {
		t.sums[kind] = sums{own: s.own, shared: max(s.shared, s.pending)}
	}
}

func (t *tally[Kind]) sum(kind Kind) int64 { return sat.Sum(t.sums[kind].own, t.sums[kind].shared) }
