package cost

import "github.com/potluck/potluck/internal/job"

// A Crowd is what the owner's node knows when a round starts.
type Crowd struct {
	Volunteers int // able members
	Slots      int // their slots, summed
	Tasks      int // map tasks
	Reducers   int // reduce tasks; 0 for a round that only maps
}

// overlaySize is the most members that one map overlay should have.
const overlaySize = 250

// Choose picks the arrangement for --strategy auto.
func Choose(c Crowd) (strategy job.Strategy, overlays, reduceVolunteers int) {
	overlays = min(ceilDiv(c.Volunteers, overlaySize), c.Tasks, job.MaxOverlays)
	if overlays < 2 {
		return job.Plain, 1, c.Volunteers
	}
	slotsEach := max(c.Slots/c.Volunteers, 1)
	return job.MultiOverlay, overlays, min(max(ceilDiv(c.Reducers, slotsEach), job.MaxReplicas), c.Volunteers)
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
