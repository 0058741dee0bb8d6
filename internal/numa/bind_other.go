//go:build !linux

package numa

// bind has nothing to do where the machine counts as one node.
func bind([]byte, int) error { return nil }
