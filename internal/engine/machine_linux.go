package engine

import "golang.org/x/sys/unix"

// Machine returns the process's peak resident bytes, and the machine's memory with its swap. Each is 0 if unknown.
func Machine() (peak, total int64) {
	var usage unix.Rusage
	var system unix.Sysinfo_t
	if unix.Getrusage(unix.RUSAGE_SELF, &usage) != nil || unix.Sysinfo(&system) != nil {
		return 0, 0
	}
	return int64(usage.Maxrss) << 10, (int64(system.Totalram) + int64(system.Totalswap)) * int64(system.Unit)
}
