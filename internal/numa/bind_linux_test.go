package numa

import (
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"
)

func TestKernelSeesTheBinding(t *testing.T) {
	b := Allocator(System()[0][0])
	if _, err := b.Resize(1 << 20); err != nil {
		t.Fatal(err)
	}
	const ofAddress = 1 << 1 // MPOL_F_ADDR
	var policy int32
	_, _, errno := unix.Syscall6(unix.SYS_GET_MEMPOLICY, uintptr(unsafe.Pointer(&policy)), 0, 0,
		uintptr(unsafe.Pointer(&b.Bytes()[1<<19])), ofAddress, 0)
	if errno != 0 {
		t.Skipf("this kernel or container has no memory policies: %v", errno)
	}
	if policy != mpolPreferred {
		t.Errorf("the policy is %d, want %d", policy, mpolPreferred)
	}
}
