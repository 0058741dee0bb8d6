package engine

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/internal/bytesize"
	"github.com/memstat/memstat/internal/graph"
	"github.com/memstat/memstat/internal/graph/kernel"
	"github.com/memstat/memstat/internal/graph/ops"
	"github.com/memstat/memstat/internal/source"
	"github.com/memstat/memstat/internal/target"
	"github.com/memstat/memstat/trace"
)

// A loader finds the contents of constants for one stream. It is dropped
// afterwards, and with it whatever only served to compute them.
type loader struct {
	*stream
	ctx     context.Context
	x       *executable
	objects map[*graph.Value][]target.Cached
	known   map[*graph.Value]graph.Tensor
	room    *int64 // bytes left for what it computes, which no prediction counts in full
}

var loading = trace.NewDomain("Graph_LT")

// load gives the stream the constants that x reads, and a hold on each object of its weights cache.
func (s *stream) load(ctx context.Context, x *executable) error {
	if s.loaded == x {
		return nil
	}
	defer loading.On(s.lane).BeginNamed("ExecuteConstantNodesOnly").End()
	s.unload()
	l := loader{
		stream:  s,
		ctx:     ctx,
		x:       x,
		objects: map[*graph.Value][]target.Cached{},
		known:   map[*graph.Value]graph.Tensor{},
		room:    new(cmp.Or(MachineBytes(), 1<<40)),
	}
	wanted := slices.Clone(x.Graph.Outputs)
	for _, object := range x.objects {
		l.objects[object.Value] = append(l.objects[object.Value], object)
		wanted = append(wanted, object.Value)
	}
	for _, step := range x.allSteps {
		if stacks(step.node) {
			wanted = append(wanted, step.node.Bodies[0].Outputs...)
		}
		for _, c := range step.calls {
			wanted = append(wanted, c.node.Inputs...)
		}
	}
	s.constants = map[*graph.Value]graph.Tensor{}
	for _, v := range wanted {
		if v != nil && v.Kind == graph.Constant {
			var err error
			if s.constants[v], err = l.contents(v); err != nil {
				return err
			}
		}
	}
	s.loaded = x
	return nil
}

func (s *stream) unload() {
	for _, w := range s.weights {
		w.Release()
	}
	s.loaded, s.constants, s.weights = nil, nil, nil
}

// contents returns v's elements.
func (l loader) contents(v *graph.Value) (x graph.Tensor, err error) {
	if x, ok := l.known[v]; ok || v == nil {
		return x, nil
	}
	x = l.shaped(v)
	switch {
	case l.objects[v] != nil:
		x.Data, err = l.cached(v, x.Bytes())
	case v.Weight != nil:
		x, err = l.x.inPlace(v)
	default:
		x.Data, err = l.produce(v)
	}
	l.known[v] = x
	return x, err
}

// cached takes hold of v's objects in the cache. Of a socket's streams, only the first to ask fills them.
func (l loader) cached(v *graph.Value, size int64) (data []byte, err error) {
	for _, object := range l.objects[v] {
		objectSize := max(l.binding.Range(object.Size).Hi, size)
		w, err := l.cache.FindOrCreate(l.x.serial+object.Key, objectSize, func(space []byte) error {
			made, err := l.produce(v)
			copy(space, made)
			return err
		})
		if err != nil {
			return nil, cmp.Or(errors.Unwrap(err), err) // the key means nothing to a user
		}
		l.weights = append(l.weights, w)
		data = w.Bytes()[:size]
	}
	return data, nil
}

// produce loads v, or runs the node that makes it.
func (l loader) produce(v *graph.Value) ([]byte, error) {
	if err := context.Cause(l.ctx); err != nil {
		return nil, err
	}
	switch {
	case v.Weight != nil:
		x, err := loadCopy(v)
		return x.Data, err
	case v.Producer == nil:
		return nil, fmt.Errorf("a constant depends on %q, which has no contents", v.Name)
	case ops.Lookup(v.Producer.Op).Storage == ops.View && v == v.Producer.Outputs[0]:
		x, err := l.contents(v.Producer.Input(0))
		return x.Data, err
	}
	n := v.Producer
	c := &ops.Context{
		Node:    n,
		In:      make([]graph.Tensor, len(n.Inputs)),
		Out:     make([]graph.Tensor, len(n.Outputs)),
		Scratch: func(size int) []byte { return make([]byte, size) },
	}
	for i, in := range n.Inputs {
		var err error
		if in != nil && !kernel.ReadsData(n.Op) {
			c.In[i] = l.shaped(in)
		} else if c.In[i], err = l.contents(in); err != nil {
			return nil, err
		}
	}
	for i, out := range n.Outputs {
		if out == nil {
			continue
		}
		x := l.shaped(out)
		if x.Bytes() > *l.room {
			const refusal = "%v: the constant %q takes %s, more than this machine has left; a dry run skips it"
			return nil, fmt.Errorf(refusal, n, out.Name, bytesize.Format(x.Bytes()))
		}
		*l.room -= x.Bytes()
		c.Out[i] = graph.NewTensor(out.Type, x.Shape...)
	}
	k := l.x.choose(n).kernel
	if k == nil {
		return nil, &MissingError{[]string{n.String()}}
	}
	if err := c.Do(k); err != nil {
		return nil, fmt.Errorf("%v: %w", n, err)
	}
	return c.Out[slices.Index(n.Outputs, v)].Data, nil
}

// loadCopy returns stored weights in memory of their own. Kernels must not read a mapped file:
// it need not align them, and if it were cut short, a library's own goroutines would kill the process.
func loadCopy(v *graph.Value) (x graph.Tensor, err error) {
	err = source.Guard(func() error {
		x, err = v.Load()
		x.Data = bytes.Clone(x.Data)
		return err
	})
	if err != nil {
		return graph.Tensor{}, err // x may still point into the file
	}
	return x, nil
}

// inPlace returns the stored weights that kernels use as they are, which all streams share.
func (x *executable) inPlace(v *graph.Value) (graph.Tensor, error) {
	x.mu.Lock()
	defer x.mu.Unlock()
	if stored, ok := x.stored[v]; ok {
		return stored, nil
	}
	stored, err := loadCopy(v)
	if err != nil {
		return stored, err
	}
	x.stored[v] = stored
	return stored, nil
}
