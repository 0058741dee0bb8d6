package numa

import (
	"math/bits"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// From linux/mempolicy.h.
const (
	mpolPreferred = 1      // unlike MPOL_BIND, falls back to other nodes when this one is full
	mpolMove      = 1 << 1 // also move the pages that were touched already
)

// bind puts the whole pages of data on a node. The pages at its edges may hold
// other objects, and stay where they are. The memory is Go's own, so that a stale
// slice can never fault; the preference outlives it, which is harmless.
func bind(data []byte, node int) error {
	page := os.Getpagesize()
	skip := int(-uintptr(unsafe.Pointer(unsafe.SliceData(data))) % uintptr(page))
	length := (len(data) - skip) / page * page
	if length <= 0 {
		return nil
	}
	mask := make([]uint, node/bits.UintSize+1)
	mask[node/bits.UintSize] = 1 << (node % bits.UintSize)
	maskBits := len(mask)*bits.UintSize + 1 // the kernel reads one bit fewer than it is told
	_, _, errno := unix.Syscall6(unix.SYS_MBIND, uintptr(unsafe.Pointer(&data[skip])), uintptr(length),
		mpolPreferred, uintptr(unsafe.Pointer(&mask[0])), uintptr(maskBits), mpolMove)
	if errno != 0 {
		return os.NewSyscallError("mbind", errno)
	}
	return nil
}
