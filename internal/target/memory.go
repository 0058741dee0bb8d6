package target

import (
	"slices"

	"github.com/memstat/memstat/internal/graph/dim"
	"github.com/memstat/memstat/memplan"
)

// Memory is all that a compiled model holds: its streams, and a weights cache for each socket.
type Memory struct {
	Streams []*Stream
	Caches  []*memplan.WeightsCache

	weights []*memplan.Weights
}

// NewMemory spreads streams over sockets in turn, for [Memory.Predict]. Each socket is taken to be one
// NUMA node. The streams on a socket will all hold the same, so one [Stream] stands for them.
func NewMemory(streams, sockets int, o MemoryOptions) *Memory {
	m := &Memory{}
	for socket := range sockets {
		m.Caches = append(m.Caches, memplan.NewWeightsCache(socket, o.Allocator))
	}
	for i := range streams {
		if i < sockets {
			o.Nodes, o.Node = sockets, i
			m.Streams = append(m.Streams, NewStream(o))
		} else {
			m.Streams = append(m.Streams, m.Streams[i%sockets])
		}
	}
	return m
}

// Objects returns what p puts in the weights cache of each socket that has a stream.
func (m *Memory) Objects(p *Program) []Cached {
	if len(m.Caches) > 1 && len(m.Streams) > 1 {
		return slices.Concat(p.Cached, p.Replicated)
	}
	return p.Cached
}

// Predict makes every stream hold what one request at the sizes b would leave, without running it.
func (m *Memory) Predict(p *Program, b dim.Binding) error {
	used := min(len(m.Caches), len(m.Streams))
	for _, s := range m.Streams[:used] {
		if err := s.Hold(p, b); err != nil {
			return err
		}
		if _, err := s.Scratchpad().Resize(b.Range(p.Scratch).Hi); err != nil {
			return err
		}
	}
	for _, w := range m.weights {
		w.Release()
	}
	m.weights = m.weights[:0]
	objects := m.Objects(p)
	for _, cache := range m.Caches[:used] {
		for _, c := range objects {
			w, err := cache.FindOrCreate(c.Key, b.Range(c.Size).Hi, nil)
			if err != nil {
				return err
			}
			m.weights = append(m.weights, w)
		}
	}
	return nil
}
