//go:build !linux

package sandbox

import (
	"time"

	"github.com/shirou/gopsutil/v4/process"
)

func newCensus() census { return fullCensus() }

// measure returns a process's CPU time and resident memory. Both are zero if it
// has gone.
func measure(pid int) (cpu time.Duration, resident int64) {
	p := &process.Process{Pid: int32(pid)}
	if times, err := p.Times(); err == nil {
		cpu = time.Duration((times.User + times.System) * float64(time.Second))
	}
	if memory, err := p.MemoryInfo(); err == nil {
		resident = int64(memory.RSS)
	}
	return cpu, resident
}

// proportional counts shared pages in full, for want of a better figure.
func proportional(pid int) int64 {
	_, resident := measure(pid)
	return resident
}

// unlinkedBytes cannot see deleted files here. The floor of free disk still holds.
func unlinkedBytes([]int) int64 { return 0 }
