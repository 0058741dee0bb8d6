package engine

import (
	"fmt"
	"os"
	"strings"
)

// PeakResidentBytes returns the most memory that this process has had, or 0 where there is no /proc.
// Getrusage would not do: it counts the memory of the process that started this one.
func PeakResidentBytes() int64 { return kibibytes("/proc/self/status", "VmHWM") }

// MachineBytes returns the machine's memory with its swap, or 0 where there is no /proc.
func MachineBytes() int64 {
	return kibibytes("/proc/meminfo", "MemTotal") + kibibytes("/proc/meminfo", "SwapTotal")
}

// kibibytes returns the bytes in a line such as "VmHWM: 1024 kB", or 0.
func kibibytes(path, field string) (n int64) {
	text, err := os.ReadFile(path)
	if _, rest, found := strings.Cut(string(text), field+":"); err == nil && found {
		_, _ = fmt.Sscan(rest, &n)
	}
	return n << 10
}
