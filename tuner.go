package memstat

import (
	"context"
	"sync"

	"github.com/memstat/memstat/internal/process"
	"github.com/memstat/memstat/internal/report"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// A tuner measures one compiled model under other settings. It compiles again only where the runtime must.
type tuner struct {
	*Compiled
	pinned map[string]string

	mu       sync.Mutex
	compiled []*sized // the first has no changes
}

// fresh returns the model at these sizes in a process that has served no others, with its totals.
func (c *Compiled) fresh(s *sized) (_ *sized, err error) {
	if s.before != nil {
		s = s.on(nil)
	}
	if s.totals == nil {
		_, err = c.report(s, true)
	}
	return s, err
}

// largeNodes is the size of model above which memory matters more than time.
const largeNodes = 20_000

// isLarge reports whether trials should run one at a time, and few be kept.
func (t *tuner) isLarge() bool { return t.model.graph != nil && t.model.graph.SourceNodes > largeNodes }

// measure returns the RAM with some changes, or nil if the runtime would not load the model so.
func (t *tuner) measure(ctx context.Context, changes []tune.Change) (*stats.RAM, error) {
	how := t.now.how
	how.Given = withChanges(t.pinned, changes)
	if lowered, like := t.retune(how); lowered != nil {
		streams := len(like.totals.Streams)
		usage, err := lowered.Serve(ctx, target.Request{Binding: like.binding, Streams: streams, Held: report.Held(like.totals)})
		return new(process.RAMOf(usage.Bill, streams)), err
	}
	if t.isLarge() && len(changes) > 1 {
		return nil, nil // it combines changes only with the program that it has kept
	}
	s, err := t.resize(ctx, &sized{how: how}, nil)
	if err != nil {
		return nil, err
	}
	made, err := t.fresh(s)
	if err != nil || !*made.totals.Loads {
		return nil, err
	}
	t.keep(made)
	return made.totals.RAM, nil
}

// keep saves a compiled model for later trials. Of a large one it keeps, beside the first, only the best that beats it.
func (t *tuner) keep(made *sized) {
	t.mu.Lock()
	defer t.mu.Unlock()
	best := t.compiled[len(t.compiled)-1]
	switch {
	case !t.isLarge():
		t.compiled = append(t.compiled, made)
	case made.totals.RAM.Bytes < best.totals.RAM.Bytes:
		t.compiled = append(t.compiled[:1], made)
	}
}

// retune returns the model under other settings, and the compiled one that it was made from, if any can take them.
func (t *tuner) retune(how target.Options) (target.Lowered, *sized) {
	settings, err := how.Runtime.Settle(how.Given, t.model.graph)
	if err != nil {
		return nil, nil // compiling will say why
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, like := range t.compiled {
		if retuner, ok := like.program.Lowered.(target.Retuner); ok {
			if lowered, ok := retuner.Retune(settings); ok {
				return lowered, like
			}
		}
	}
	return nil, nil
}
