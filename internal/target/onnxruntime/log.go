package onnxruntime

import (
	"context"
	"encoding/binary"
	"slices"

	"github.com/memstat/memstat/internal/target"
)

const (
	// maxLogEvents bounds the calls to the allocator that a log's replay follows. They take about half a second.
	maxLogEvents = 4 << 20
	// maxFrontier bounds the requests of a log that are judged one by one as its largest.
	maxFrontier = 64
)

// A logKey is a log, and the options that change how an arena serves it.
type logKey struct {
	first    *[]int64
	requests int
	largest  uint64 // stands for the sizes that the log does not give
	pattern  bool
	mapFrom  int64
}

// afterLog returns the history of a fresh arena that has served the request's log, or nil if that is too long to follow.
func (v *service) afterLog(ctx context.Context) (*history, error) {
	log := v.Traffic.Log
	key := logKey{&log[0], len(log), v.largest.hash(), v.pattern, v.mapFrom}
	return v.run.logs.get(key, func() (*history, error) { return v.replayLog(ctx, v.Traffic) })
}

// replayLog replays one caller's requests in their order. It returns nil if they are too many.
// A run that would only repeat an earlier one is skipped. A long log has few others, unless its sizes seldom repeat.
func (s *session) replayLog(ctx context.Context, t target.Traffic) (*history, error) {
	h := s.resume(nil)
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
		if grew, wouldRepeat := s.replayOnce(h, d, 1, feedsBack); grew {
			clear(done)
		} else if wouldRepeat {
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
