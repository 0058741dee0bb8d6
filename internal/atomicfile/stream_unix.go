//go:build unix

package atomicfile

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// openStream opens a destination that cannot be replaced. One of the process's own
// descriptors is duplicated, so that whoever writes to it next goes on after this.
func (d destination) openStream() (*os.File, error) {
	own := strings.HasPrefix(d.path, "/dev/fd/") || strings.HasPrefix(d.path, fmt.Sprintf("/proc/%d/", os.Getpid()))
	number, err := strconv.Atoi(filepath.Base(d.path))
	if !own || err != nil {
		return os.OpenFile(d.path, os.O_WRONLY|os.O_APPEND, 0)
	}
	duplicate, err := syscall.Dup(number)
	if err != nil {
		return nil, refusal("%w", err)
	}
	return os.NewFile(uintptr(duplicate), d.path), nil
}
