package cost

// Potluck is the control traffic of potluck's own protocol, in bytes.
type Potluck struct {
	// Task and Beat are what a volunteer sends, to its replicas and the bootstrap
	// node, for each task and in each heartbeat.
	Task, Beat float64
	// Member is what the bootstrap node sends to each volunteer in a heartbeat, and
	// Pair what each member of that volunteer's overlay adds to it: a marker lists
	// the runs of tasks that are done and taken, and every member starts its own.
	Member, Pair float64
}

// Measured is the traffic of real runs, from `scripts/bench crowd traffic`.
var Measured = Potluck{Task: 3000, Beat: 1500, Member: 600, Pair: 12}

// Bootstrap returns what the bootstrap node sends in one heartbeat. Pairs is the
// sum, over all overlays, of the square of their members.
func (p Potluck) Bootstrap(members, pairs float64) float64 { return p.Member*members + p.Pair*pairs }

// Volunteer returns what a volunteer sends for a task that takes so many heartbeats.
func (p Potluck) Volunteer(heartbeats float64) float64 { return p.Task + p.Beat*heartbeats }
