package onnxruntime

import (
	"context"
	"slices"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/sat"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/stats"
)

// A service is a session under one request's traffic.
type service struct {
	*session
	target.Request
	callers int64
	largest demand
	keys    keys
	// tablesRead and tablesAround are what the largest request maps of the external tables: see tablePages.
	tablesRead, tablesAround int64
	history                  *history // not to be changed once it is known, since others may share it
	// varies says that the runs differ in size, and known that the history has followed them all the same.
	varies, known bool
}

// Serve implements [target.Lowered]. Each stream is a caller of the one session.
func (s *session) Serve(ctx context.Context, r target.Request) (target.Usage, error) {
	v := &service{session: s, Request: r, callers: int64(max(r.Streams, 1))}
	if err := v.follow(ctx); err != nil {
		return target.Usage{}, err
	}
	allowances, err := v.allowances(ctx)
	if err != nil {
		return target.Usage{}, err
	}
	usage := target.Usage{Kept: v.history, Bill: process.Bill{
		Charges:       v.charges(),
		Allowances:    allowances,
		Accuracy:      stats.Estimate,
		MarginPercent: marginPercent,
		MarginBytes:   marginBytes,
		HostBytes:     idlePythonBytes,
	}}
	// Blocks of varied sizes that go back to glibc break up its heap, and the holes stay resident.
	if v.varies && !s.keepsRegions() && s.mapFrom == highestThreshold {
		usage.NotCounted = []string{
			"malloc's heap, which keeps growing when runs of varied sizes give their memory back (set malloc=mmap)",
		}
	}
	if a, ok := v.history.allocator.(*arena); ok {
		record := a.record()
		record.TotalBytes = uint64(v.ofAllCallers(int64(record.TotalBytes)))
		record.OptimalBytes = uint64(v.ofAllCallers(v.history.mostLive))
		usage.Records = []stats.Manager{record}
	}
	return usage, nil
}

// follow replays the log if it can, and else the largest request until the memory has settled.
func (v *service) follow(ctx context.Context) (err error) {
	if v.largest, err = v.demandOf(v.Binding, v.callers); err != nil {
		return err
	}
	v.tablesRead, v.tablesAround = v.weights.tablePages(v.Binding)
	open := v.run.dataDecides(v.Binding)
	v.varies = open || slices.ContainsFunc(v.Traffic.Dims, func(d target.Varying) bool { return d.Count() > 1 })

	v.keys = v.keysOf(v.Traffic)
	v.keys.collide = v.keys.collide || open

	// A log does not say how the requests of several callers overlap, nor what their data will decide.
	// Its order matters only to an arena that is kept.
	if len(v.Traffic.Log) > 0 && v.callers == 1 && !open && v.keepsRegions() && v.Before == nil {
		if v.history, err = v.afterLog(ctx); err != nil || v.history != nil {
			v.known = true
			return err
		}
	}
	if v.Before == nil {
		v.history, err = v.settledAlone(ctx, v.largest)
		return err
	}
	v.history = v.resume(v.Before)
	return v.settle(ctx, v.history, v.largest, v.replayedCallers())
}

// A settledKey is a demand, and all else that changes how a fresh session serves it.
type settledKey struct {
	demand                 uint64
	callers                int
	arena, pattern, shrink bool
	mapFrom                int64
}

// settledAlone returns the history of a fresh session that has served only one demand.
func (v *service) settledAlone(ctx context.Context, d demand) (*history, error) {
	key := settledKey{d.hash(), v.replayedCallers(), v.arena, v.pattern, v.shrink, v.mapFrom}
	return v.run.settled.get(key, func() (*history, error) {
		h := v.resume(nil)
		return h, v.settle(ctx, h, d, key.callers)
	})
}

func (v *service) replayedCallers() int { return int(min(v.callers, maxReplayedCallers)) }

// ofAllCallers scales a figure of the callers that were replayed.
func (v *service) ofAllCallers(bytes int64) int64 {
	if v.callers <= maxReplayedCallers {
		return bytes
	}
	return sat.Mul(bytes/maxReplayedCallers, v.callers)
}

// allowances returns what the traffic may add to the history.
func (v *service) allowances(ctx context.Context) ([]process.Allowance, error) {
	if !v.varies && v.callers == 1 {
		return nil, nil
	}
	most, err := v.mostHeldUnderTraffic(ctx)
	if err != nil {
		return nil, err
	}
	more := max(most-v.ofAllCallers(v.history.peak.total()), 0)
	if !v.varies {
		return []process.Allowance{{Name: "callers out of step", Bytes: more, Narrow: "--streams 1"}}, nil
	}

	// The caller's own inputs leave holes in the heap, if they are small enough to lie there.
	// A bound on the arena leaves room for that, unless the inputs are most of what a request takes.
	more = max(more, sat.Mul(min(v.history.inputs, v.mapFrom), v.callers))
	mix := process.Allowance{Name: "any mix of sizes", Bytes: more, Narrow: "--traffic fixed"}
	switch {
	case v.known:
		mix.Name = "changes of size"
	case v.keys.body == 1: // the inputs have one size
		mix.Name = "sizes that the data decides"
		mix.Narrow = ""
	}
	allowances := []process.Allowance{mix}
	if v.pattern && !v.known {
		bytes := v.run.patternBytes(v.keys.top, v.keys.body) - v.patternsHeld()
		allowances = append(allowances, process.Allowance{
			Name: "a pattern for every size", Bytes: max(bytes, 0), Narrow: "--set pattern=off",
		})
	}
	// Varied requests read varied rows, until a whole table is mapped.
	unread := v.weights.tableBytes() - v.tablesRead - v.tablesAround
	return append(allowances, process.Allowance{
		Name: "the other rows of embedding tables", Bytes: max(unread, 0), Narrow: "--traffic fixed",
	}), nil
}

// mostHeldUnderTraffic returns the most that the runs may keep resident.
func (v *service) mostHeldUnderTraffic(ctx context.Context) (int64, error) {
	t := v.Traffic
	switch {
	case v.known:
		return sat.Percent(v.history.peak.total(), loggedPercent), nil
	case t.Log != nil && v.varies:
		return v.mostHeldOfAny(ctx, frontier(t))
	}
	most, err := v.mostHeld(ctx, v.largest)
	smaller := runnersUp(t.Dims)
	if err != nil || smaller == nil || v.callers > 1 || !v.keepsRegions() || v.run.dataDecides(v.Binding) {
		return most, err
	}
	// Where all the other sizes are far smaller, they fill only regions of their own, which the largest adds to.
	others, err := v.mostHeldOfAny(ctx, smaller)
	return min(most, sat.Sum(others, v.history.peak.total())), err
}

// patternsHeld returns the bytes of the patterns that the history has recorded.
func (v *service) patternsHeld() int64 {
	keys := int64(len(v.history.patterns))
	return v.run.patternBytes(keys, keys)
}
