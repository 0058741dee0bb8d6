package trace

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

// A session collects the tasks that end between Start and Stop.
type session struct {
	out   io.Writer
	start time.Time

	mu    sync.Mutex
	spans []span
}

type span struct {
	domain     Domain
	name       Handle
	start, end time.Duration
}

var current atomic.Pointer[session]

// Start turns tracing on for the whole process. [Stop] writes the trace to w.
func Start(w io.Writer) error {
	if !current.CompareAndSwap(nil, &session{out: w, start: time.Now()}) {
		return errors.New("tracing is already on")
	}
	return nil
}

// Enabled reports whether tracing is on.
func Enabled() bool { return current.Load() != nil }

// Stop turns tracing off and writes the tasks that have ended.
// If tracing is not on, it does nothing.
func Stop() error {
	s := current.Swap(nil)
	if s == nil {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return write(s.out, s.spans)
}

func (s *session) record(t Task) {
	end := time.Since(s.start)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.spans = append(s.spans, span{t.domain, t.name, t.start, end})
}

// An event is one entry of the Trace Event format. Times are in microseconds.
type event struct {
	Name     string            `json:"name"`
	Category string            `json:"cat,omitempty"`
	Phase    string            `json:"ph"`
	Start    float64           `json:"ts"`
	Duration float64           `json:"dur"`
	Process  int               `json:"pid"`
	Thread   int               `json:"tid"`
	Args     map[string]string `json:"args,omitempty"`
}

func write(w io.Writer, spans []span) error {
	// Outer tasks come first. They ended last, which settles ties on a coarse clock.
	slices.Reverse(spans)
	slices.SortStableFunc(spans, func(a, b span) int {
		return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(b.end, a.end))
	})

	out := bufio.NewWriter(w) // keeps the first write error for Flush
	out.WriteString(`{"displayTimeUnit":"ns","traceEvents":[`)
	separator := "\n"
	emit := func(e event) {
		line, _ := json.Marshal(e) // strings and finite numbers always encode
		out.WriteString(separator)
		out.Write(line)
		separator = ",\n"
	}
	lanes, threads := map[Lane][]*thread{}, 0
	for _, s := range spans {
		lane := s.domain.lane
		i := slices.IndexFunc(lanes[lane], func(t *thread) bool { return t.push(s) })
		if i < 0 {
			i, threads = len(lanes[lane]), threads+1
			lanes[lane] = append(lanes[lane], &thread{threads, []time.Duration{s.end}})
			name := *cmp.Or(lane.name, new("main"))
			emit(event{Name: "thread_name", Phase: "M", Process: 1, Thread: threads, Args: map[string]string{"name": name}})
		}
		emit(event{
			Name: s.name.String(), Category: s.domain.name.String(), Phase: "X",
			Start: float64(s.start) / 1e3, Duration: float64(s.end-s.start) / 1e3,
			Process: 1, Thread: lanes[lane][i].id,
		})
	}
	out.WriteString("\n]}\n")
	return out.Flush()
}

// A thread holds tasks that nest, as viewers demand. A lane needs more than one
// only if several goroutines used it at once.
type thread struct {
	id   int
	open []time.Duration // the ends of the enclosing tasks, innermost last
}

// push adds a task if it nests. Tasks must come in order of their start.
func (t *thread) push(s span) bool {
	for len(t.open) > 0 && t.open[len(t.open)-1] <= s.start {
		t.open = t.open[:len(t.open)-1]
	}
	if len(t.open) > 0 && t.open[len(t.open)-1] < s.end {
		return false
	}
	t.open = append(t.open, s.end)
	return true
}
