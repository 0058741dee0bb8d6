package memstat

import (
	"context"
	"sync"

	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/internal/tune"
	"github.com/memstat/memstat/stats"
)

// A tuner measures one compiled model under other settings. It compiles again only where the runtime must.
type tuner struct {
	*Compiled
	pinned map[string]string

	mu       sync.Mutex
	compiled []trial // the first has no changes
}

// A trial is the model under one set of settings, with its totals in a fresh process.
type trial struct {
	*sized
	totals *stats.Report
}

func (c *Compiled) newTrial(s *sized) (trial, error) {
	fresh := s
	if s.before != nil {
		fresh = s.on(nil)
	}
	totals, err := c.report(fresh, true)
	return trial{fresh, totals}, err
}

// largeNodes is the size of model above which memory matters more than time.
const largeNodes = 20_000

// isLarge reports whether trials should run one at a time, and be dropped afterwards.
func (t *tuner) isLarge() bool { return t.model.graph != nil && t.model.graph.SourceNodes > largeNodes }

// measure returns the RAM with some changes, or nil if the runtime would not load the model so.
func (t *tuner) measure(ctx context.Context, changes []tune.Change) (*stats.RAM, error) {
	how := t.now.how
	how.Given = withChanges(t.pinned, changes)
	if lowered, like := t.retune(how); lowered != nil {
		process, err := lowered.Serve(ctx, target.Request{Binding: like.binding, Report: like.totals, Quick: true})
		return &process.RAM, err
	}
	s, err := t.resize(ctx, &sized{how: how}, nil)
	if err != nil {
		return nil, err
	}
	made, err := t.newTrial(s)
	if err != nil || !*made.totals.Loads {
		return nil, err
	}
	if !t.isLarge() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.compiled = append(t.compiled, made)
	}
	return made.totals.RAM, nil
}

// retune returns the model under other settings, and the trial that it was made from, if any can take them.
func (t *tuner) retune(how target.Options) (target.Lowered, trial) {
	settings, err := how.Runtime.Settle(how.Given, t.model.graph)
	if err != nil {
		return nil, trial{} // compiling will say why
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
	return nil, trial{}
}
