package cost

import (
	"math"

	"github.com/potluck/potluck/internal/job"
)

// A Crowd is what the owner's node knows when a round starts.
type Crowd struct {
	Volunteers int // able members
	Slots      int // their slots, summed
	Tasks      int // map tasks
	Reducers   int // reduce tasks; 0 for a round that only maps
}

// budget is the bytes in a heartbeat that one overlay's growth may cost the
// bootstrap node before it is split: a tenth of a 10 Mbit/s uplink, at the
// default heartbeat of three seconds.
const budget = 375_000

// Choose picks the arrangement for --strategy auto. It stays plain until markers,
// which grow with the square of an overlay, would crowd out blocks. Then it splits
// the map step until they no longer do, and keeps only those for the reduce step
// that it has tasks for.
//
// It never picks balanced, since volunteers that pull their work are balanced
// already, nor multi-round, which needs the owner's word about the reducer.
func Choose(c Crowd) (strategy job.Strategy, overlays, reduceVolunteers int) {
	n := float64(c.Volunteers)
	// Only a member with a task adds to the markers.
	growth := Measured.Pair * n * min(n, float64(c.Tasks))
	// Beyond this, what is left to save is less than the fixed part of a marker.
	useful := growth / Measured.Bootstrap(max(n, 1), 0)
	overlays = int(math.Ceil(min(growth/budget, useful, job.MaxOverlays)))
	if overlays < 2 {
		return job.Plain, 1, c.Volunteers
	}
	slotsEach := max(c.Slots/c.Volunteers, 1)
	busy := (c.Reducers + slotsEach - 1) / slotsEach
	return job.MultiOverlay, overlays, min(max(busy, job.MaxReplicas), c.Volunteers)
}
