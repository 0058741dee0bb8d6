package memplan

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/memstat/memstat/memplan/pack"
)

// Options configure a [Control]. The zero value plans real memory as OpenVINO does.
type Options struct {
	// Allocator supplies every block. The default is [Heap].
	Allocator Allocator
	// Pack places the regions of known size. The default is [pack.LargestFirst].
	Pack pack.Rule
	// Repack, if set, puts the regions of unknown size in one arena, and places
	// them anew when they outgrow their places. See [Control.Commit].
	Repack pack.Rule
	// Unit is the number of bytes that sizes in an arena are rounded up to a
	// multiple of. The default is OpenVINO's 32; TFLite Micro has 16.
	Unit int64
	// Arena names a control that is one arena, as most runtimes have. Statistics then give
	// the static manager this name, and leave out the others while they are empty.
	Arena string
	// Statistics records what [Inspect] needs. Without it nothing is recorded.
	Statistics bool
}

// A Control plans and holds the memory of one graph on one stream. Insert the
// regions, solve and allocate; then resize, commit, release and allocate at will.
// It is not safe for concurrent use, and neither are its blocks.
type Control struct {
	id         string
	options    Options
	static     *staticManager
	dynamic    manager
	io         *ioManager
	syncPoints []int
	inserted   int
	blocks     []Block // by region; nil until solved
}

var errNotSolved = errors.New("the regions have no blocks yet: call Solve first")

// NewControl returns an empty control. Reports show its id; OpenVINO's is "main".
func NewControl(id string, options Options) *Control {
	options.Unit = cmp.Or(options.Unit, 32)
	if options.Pack == nil {
		options.Pack = pack.LargestFirst
	}
	m := members{Options: options}
	c := &Control{
		id:      id,
		options: options,
		static:  &staticManager{members: m},
		dynamic: &setsManager{members: m},
		io:      &ioManager{members: m},
	}
	if options.Repack != nil {
		c.dynamic = &repackManager{members: m}
	}
	return c
}

// Insert adds regions, which are numbered from 0 in the order of insertion.
// If one is invalid, none is added.
//
// Sync points are the steps whose sizes are known only once the steps before
// them have run. The runtime may resize blocks before the first step, and just
// before and just after a sync point; live data survives that.
func (c *Control) Insert(regions []Region, syncPoints ...int) error {
	if c.blocks != nil {
		return errors.New("cannot insert regions after Solve: make a new control")
	}
	entries := make([]entry, len(regions))
	for i, r := range regions {
		entries[i] = entry{Region: r, id: c.inserted + i}
		if err := r.check(); err != nil {
			return fmt.Errorf("%v: %w", &entries[i], err)
		}
	}
	for i, r := range regions {
		c.managerOf(r).insert(&entries[i])
	}
	c.inserted += len(regions)
	c.syncPoints = append(c.syncPoints, syncPoints...)
	return nil
}

func (c *Control) managerOf(r Region) manager {
	switch {
	case r.Kind != Variable:
		return c.io
	case r.Size == Unknown:
		return c.dynamic
	}
	return c.static
}

func (c *Control) managers() []manager { return []manager{c.static, c.dynamic, c.io} }

// Solve returns the block of each region, in the order of insertion. It takes no
// memory yet, and a second call changes nothing.
//
// The block of a Variable region of known size is a fixed window on the arena:
// resizing it does nothing. Every other block is empty until it is resized or
// has a buffer attached, whatever its region's Size.
func (c *Control) Solve() ([]Block, error) {
	if c.blocks != nil {
		return c.blocks, nil
	}
	if c.options.Unit < 0 {
		return nil, fmt.Errorf("the unit of %d bytes is negative", c.options.Unit)
	}
	slices.Sort(c.syncPoints)
	blocks := make([]Block, c.inserted)
	assign := func(e *entry, b Block) {
		if c.options.Statistics && e.Size == Unknown {
			b = &proxy{Block: b}
		}
		e.block, blocks[e.id] = b, b
	}
	for _, m := range c.managers() {
		if err := m.solve(c.syncPoints, assign); err != nil {
			return nil, err
		}
	}
	c.blocks = blocks
	return blocks, nil
}

// Allocate takes the memory for the regions of known size, unless it is held already.
func (c *Control) Allocate() error {
	if c.blocks == nil {
		return errNotSolved
	}
	return c.static.allocate()
}

// Commit ends a batch of resizes, made when step is the next to run: 0 at the
// start of a request. Ask the blocks for their bytes after it.
//
// Under [Options.Repack] this is when the resizes take effect. If a region has
// outgrown its place, all may move, and those that started before step and have
// not ended take their contents along. Otherwise Commit does nothing.
func (c *Control) Commit(step int) error {
	if c.blocks == nil {
		return errNotSolved
	}
	if m, ok := c.dynamic.(*repackManager); ok {
		return m.commit(step)
	}
	return nil
}

// Release frees the memory of the Variable regions and keeps the plan.
// Before the next run, allocate and resize again.
func (c *Control) Release() {
	if c.blocks == nil {
		return
	}
	for _, m := range c.managers() {
		m.release()
	}
}
