package onnxruntime

import (
	"context"
	"encoding/binary"
	"slices"
	"sync"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/internal/target"
)

const (
	// maxLogEvents bounds the calls to the allocator that a log's replay follows. They take about half a second.
	maxLogEvents = 4 << 20
	// maxFrontier bounds the requests of a log that are judged one by one as its largest.
	maxFrontier = 64
)

// A logMemo keeps the replays of the last log, since tuning asks for each again under the settings of the weights.
// The sessions that share a run's plan share it.
type logMemo struct {
	mu      sync.Mutex
	log     [][]int64
	binding dim.Binding
	replays map[logKey]func() (*history, error)
}

// A logKey is the options that change how an arena serves a log.
type logKey struct {
	pattern bool
	mapFrom int64
}

// afterLog returns the history of a fresh arena that has served the request's log, or nil if that is too long to follow.
func (s *session) afterLog(ctx context.Context, r target.Request) (*history, error) {
	m, log, key := &s.run.logs, r.Traffic.Log, logKey{s.pattern, s.mapFrom}
	m.mu.Lock()
	if len(m.log) != len(log) || &m.log[0] != &log[0] || !slices.Equal(m.binding, r.Binding) {
		m.log, m.binding = log, r.Binding
		m.replays = map[logKey]func() (*history, error){}
	}
	if m.replays[key] == nil {
		m.replays[key] = sync.OnceValues(func() (*history, error) { return s.replayLog(ctx, r.Traffic) })
	}
	replay := m.replays[key]
	m.mu.Unlock()

	h, err := replay()
	if err != nil { // the next caller may have more time
		m.mu.Lock()
		delete(m.replays, key)
		m.mu.Unlock()
	}
	return h, err
}

// replayLog replays one caller's requests in their order. It returns nil if they are too many.
//
// Between runs an arena is empty, so a run goes the same way whenever it finds the same regions and the same pattern.
// Such a run touches nothing new, and is skipped. A long log has few others, unless its sizes seldom repeat.
func (s *session) replayLog(ctx context.Context, t target.Traffic) (*history, error) {
	h := s.resume(nil)
	a := h.allocator.(*arena)
	done := map[string]bool{} // the requests that have run since the arena last grew
	var name []byte
	events := 0
	for i, values := range t.Log {
		name = name[:0]
		for _, value := range values {
			name = binary.AppendVarint(name, value)
		}
		if done[string(name)] && h.presents == nil {
			continue
		}
		if events += len(s.run.events) + bindingEvents; events > maxLogEvents {
			return nil, nil
		}
		if err := context.Cause(ctx); err != nil {
			return nil, err
		}

		d, err := s.demandOf(t.Bind(values), 1)
		if err != nil {
			return nil, err
		}
		// A request with a past goes on from the one before it, as in a conversation.
		feedsBack := s.run.presents != nil && i+1 < len(t.Log) && t.Bind(t.Log[i+1]).Range(s.run.pasts).Hi > 0
		alone := h.presents == nil && !feedsBack
		recorded := h.patterns[d.key] != nil || !s.pattern
		regions := len(a.regions)
		s.replay(h, d, 1, feedsBack)

		if len(a.regions) != regions {
			clear(done)
		} else if recorded && alone {
			done[string(name)] = true
		}
	}
	return h, nil
}

// bindingEvents is what finding a request's sizes costs, as so many calls to the allocator.
const bindingEvents = 32

// frontier returns the requests of a log that no other equals or passes in every dimension.
// If there are many, it returns one request with the largest of each dimension.
func frontier(t target.Traffic) [][]int64 {
	covers := func(a, b []int64) bool {
		for i := range a {
			if a[i] < b[i] {
				return false
			}
		}
		return true
	}
	var front [][]int64
	for _, values := range t.Log {
		if slices.ContainsFunc(front, func(other []int64) bool { return covers(other, values) }) {
			continue
		}
		front = slices.DeleteFunc(front, func(other []int64) bool { return covers(values, other) })
		front = append(front, values)
		if len(front) > maxFrontier {
			return [][]int64{largest(t.Dims)}
		}
	}
	return front
}

func largest(dims []target.Varying) []int64 {
	values := make([]int64, len(dims))
	for i, d := range dims {
		values[i] = d.Largest
	}
	return values
}
