package bootstrap

import (
	"maps"
	"slices"
	"time"

	"github.com/potluck/potluck/internal/job"
	"github.com/potluck/potluck/internal/station"
	"github.com/potluck/potluck/internal/wire"
)

// A publisher knows the overlays of the current step, and when each last had a
// marker stored in its DHT.
type publisher struct {
	step    job.Scope
	servers map[job.Key][]job.Peer
	stored  map[job.Key]time.Duration
}

// publish stores a marker that was just sent in its overlay's DHT too, for those
// who lose touch with this node: one each heartbeat, and the seal.
func (n *Node) publish(m *wire.Marker, to []job.Peer, heartbeat time.Duration) {
	p, overlay, now := &n.markers, station.OverlayOf(m.Key), n.loop.Now()
	if step := (job.Scope{Job: m.Key.Job, Step: m.Key.Step}); step != p.step {
		*p = publisher{step: step, servers: map[job.Key][]job.Peer{}, stored: map[job.Key]time.Duration{}}
	}
	if at, ok := p.stored[overlay]; ok && now < at+heartbeat && m.Seal.IsZero() {
		return
	}
	servers := slices.DeleteFunc(slices.Clone(to), func(peer job.Peer) bool { return !n.reachable[peer] })
	if len(servers) == 0 {
		return
	}
	p.servers[overlay], p.stored[overlay] = servers, now
	n.station.Overlays.Enter(maps.Clone(p.servers))
	n.station.Overlays.Publish(m)
}
