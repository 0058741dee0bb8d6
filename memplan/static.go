package memplan

import "errors"

// A staticManager packs regions of known size into one arena, once.
type staticManager struct {
	members
	arena   Block
	size    int64 // as planned, whether or not it is held
	windows []window
}

func (m *staticManager) solve(_ []int, assign func(*entry, Block)) error {
	regions, err := m.packable(func(i int) int64 { return m.entries[i].Size })
	if err != nil {
		return err
	}
	plan, err := m.place(m.Pack, regions)
	if err != nil {
		return err
	}
	m.arena, m.size = m.Allocator.block(AnyNode), plan.Size
	m.windows = make([]window, len(m.entries))
	for i, e := range m.entries {
		m.windows[i] = window{m.arena, plan.Offsets[i], e.Size}
		assign(e, &m.windows[i])
	}
	return nil
}

func (m *staticManager) allocate() error {
	_, err := m.arena.Resize(m.size)
	return err
}

func (m *staticManager) release() { m.arena.Free() }

// A window is one region's part of an arena.
type window struct {
	arena        Block
	offset, size int64
}

func (w *window) Bytes() []byte {
	data, end := w.arena.Bytes(), w.offset+w.size
	if int64(len(data)) < end {
		return nil // not allocated, or only counted
	}
	return data[w.offset:end:end]
}

func (w *window) Size() int64                  { return w.size }
func (w *window) Resize(n int64) (bool, error) { return false, checkSize(n) }
func (w *window) Free()                        {}

func (w *window) Attach([]byte) error {
	return errors.New("cannot attach a buffer to a region in an arena: make it an input or an output")
}
