package memplan

import (
	"errors"
	"fmt"
	"sync"
)

// A WeightsCache shares computed constants, such as repacked weights, among the
// streams of one CPU socket. It is safe for concurrent use. It keeps nothing
// alive: an object is freed when its last user releases it.
type WeightsCache struct {
	node      int
	allocator Allocator

	mu      sync.Mutex
	objects map[string]*object
}

type object struct {
	key   string
	size  int64
	users int // guarded by the cache's mutex

	built chan struct{} // closed once block and err are final
	block Block
	err   error
}

// Weights is one user's hold on an object in a [WeightsCache].
type Weights struct {
	cache  *WeightsCache
	object *object // nil once released
}

// NewWeightsCache returns an empty cache whose blocks are made for a NUMA node,
// or for [AnyNode]. A nil allocator means [Heap].
func NewWeightsCache(node int, allocator Allocator) *WeightsCache {
	return &WeightsCache{node: node, allocator: allocator, objects: map[string]*object{}}
}

// FindOrCreate returns the object with this key. If there is none, it makes one
// of size bytes and calls fill on them, unless fill is nil or the block only
// counts. Other callers with the same key wait for that, and share its error.
func (c *WeightsCache) FindOrCreate(key string, size int64, fill func([]byte) error) (*Weights, error) {
	c.mu.Lock()
	o, found := c.objects[key]
	if !found {
		o = &object{key: key, size: size, built: make(chan struct{})}
		c.objects[key] = o
	}
	if o.size != size {
		c.mu.Unlock()
		return nil, fmt.Errorf("weights %q are cached with %d bytes, not %d: give each its own key", key, o.size, size)
	}
	o.users++
	c.mu.Unlock()

	if !found {
		c.build(o, fill)
	}
	return c.await(o)
}

// Find returns the object with this key, or an error if none is alive.
func (c *WeightsCache) Find(key string) (*Weights, error) {
	c.mu.Lock()
	o, found := c.objects[key]
	if found {
		o.users++
	}
	c.mu.Unlock()
	if !found {
		return nil, fmt.Errorf("weights %q are not in the cache", key)
	}
	return c.await(o)
}

func (c *WeightsCache) build(o *object, fill func([]byte) error) {
	o.err = errors.New("the function that fills them did not return")
	defer func() {
		if o.err != nil { // forget the failure, so that a later call can try again
			c.mu.Lock()
			delete(c.objects, o.key)
			c.mu.Unlock()
			o.block.Free()
		}
		close(o.built)
	}()
	o.block = c.allocator.block(c.node)
	_, err := o.block.Resize(o.size)
	if data := o.block.Bytes(); err == nil && fill != nil && int64(len(data)) >= o.size {
		err = fill(data[:o.size])
	}
	o.err = err
}

func (c *WeightsCache) await(o *object) (*Weights, error) {
	<-o.built
	if o.err != nil {
		return nil, fmt.Errorf("weights %q: %w", o.key, o.err)
	}
	return &Weights{c, o}, nil
}

// Bytes returns the shared memory, which must not be changed. It is nil after
// Release, and if the block only counts.
func (w *Weights) Bytes() []byte {
	if w.object == nil {
		return nil
	}
	return (&window{arena: w.object.block, size: w.object.size}).Bytes()
}

// Release gives up the hold. A second call does nothing.
func (w *Weights) Release() {
	w.cache.mu.Lock()
	defer w.cache.mu.Unlock()
	o := w.object
	if o == nil {
		return
	}
	w.object = nil
	if o.users--; o.users == 0 {
		delete(w.cache.objects, o.key)
		o.block.Free()
	}
}
