package memplan

// An ioManager gives each region a block of its own, because the runtime's
// caller uses those bytes before and after the run.
type ioManager struct{ members }

func (m *ioManager) solve(_ []int, assign func(*entry, Block)) error {
	for _, e := range m.entries {
		assign(e, m.Allocator.block(AnyNode))
	}
	return nil
}

func (m *ioManager) release() {}
