//go:build !linux

package engine

// Machine returns the process's peak resident bytes, and the machine's memory with its swap. Each is 0 if unknown.
func Machine() (peak, total int64) { return 0, 0 }
