package owner

import (
	"fmt"
	"slices"

	"github.com/potluck/potluck/internal/job"
	"github.com/potluck/potluck/internal/ledger"
	"github.com/potluck/potluck/internal/status"
	"github.com/potluck/potluck/internal/wire"
)

// sampleShare is the share of a vetted volunteer's results that is verified.
const sampleShare = 0.03

// BarredReason is why a volunteer is expelled after a [Bar].
const BarredReason = "it gave a wrong result"

// standing decides whether a task's first receipt needs a second. A step cannot
// be sealed while one is awaited, so a newcomer's other receipts need not wait.
func (m *Machine) standing(e ledger.Entry) ledger.Standing {
	r, s := m.run, m.run.steps[e.Step]
	strangers := slices.DeleteFunc(e.Authors(), func(p job.Peer) bool { return p == m.config.Self })
	newcomer := func(p job.Peer) bool { return !s.vetted[p] && !r.underCheck(s, p) }
	if r.distrust && len(strangers) > 0 &&
		(r.spec.Verify == job.VerifyAll || slices.ContainsFunc(strangers, newcomer) || m.config.Rand.Float64() < sampleShare) {
		return ledger.Doubted
	}
	return ledger.Accepted
}

// underCheck reports whether some work of a peer awaits its second run.
func (r *run) underCheck(s *step, peer job.Peer) bool {
	for task := range s.troubles {
		if e, ok := r.ledger.Entry(s.Number, task); ok && slices.Contains(e.Authors(), peer) {
			return true
		}
	}
	return false
}

// compare takes in a second run of a doubted task.
func (m *Machine) compare(first, second ledger.Entry) {
	t := m.run.steps[first.Step].trouble(first.Task)
	switch {
	case slices.ContainsFunc(second.Authors(), func(p job.Peer) bool { return slices.Contains(first.Authors(), p) }):
	case first.Receipt.Output == second.Receipt.Output:
		first.Standing = ledger.Checked
		m.enter(first)
	case slices.Equal(first.Cuts(), second.Cuts()):
		t.rival = &second
	}
}

// recheck has the owner run a doubted task: to break a tie, or because no other
// volunteer can give a second opinion.
func (m *Machine) recheck(e ledger.Entry, t *trouble) {
	r := m.run
	if t.rechecking || r.rechecks >= maxRechecks {
		return
	}
	t.rechecking = true
	r.rechecks++
	m.do(Recheck{
		Job: r.spec.ID, Task: Task{Step: e.Step, Number: e.Task}, Input: r.ledger.Input(e.Step), Cuts: e.Cuts(),
		From: peersOf(m.those(func(v *member) bool { return v.present && v.Peer != m.config.Self })), Epoch: r.epoch,
	})
}

// maxRechecks bounds the tasks that the owner's machine runs at once.
const maxRechecks = 2

func (e Rechecked) apply(m *Machine) {
	r := m.run
	if r == nil || r.spec.ID != e.Job {
		return
	}
	r.rechecks--
	m.dirty = true
	s := r.steps[e.Step]
	first, known := r.ledger.Entry(e.Step, e.Number)
	t := s.troubles[e.Number]
	if t == nil || !t.rechecking {
		return
	}
	t.rechecking = false
	switch {
	case !known || first.Input != e.Input.Hash || !slices.Equal(first.Cuts(), e.Cuts):
	case len(e.Missing) > 0:
		m.takeMissing(e.Step-1, wire.Missing{Tasks: e.Missing, Epoch: e.Epoch})
	case e.Err != nil:
		m.end(status.Failed, fmt.Sprintf("%s could not be verified on this machine: %v; "+
			"make the job's programs run here, or use --verify off", r.name(s, e.Number), e.Err), 0)
	case e.Runs[0].Output != e.Runs[1].Output:
		r.notice("results are not verified: %s gives different output each time that it runs", r.name(s, e.Number))
		m.trustAll()
	default:
		m.rule(first, t.rival, e.Runs[0])
	}
}

// rule settles a doubted task by the owner's own run.
func (m *Machine) rule(first ledger.Entry, rival *ledger.Entry, own wire.Receipt) {
	truth := ledger.Entry{Step: first.Step, Task: first.Task, Input: first.Input, Author: m.config.Self, Receipt: own}
	guilty := ledger.Blame(first, truth)
	kept := first
	if guilty != nil {
		kept = truth
	}
	if rival != nil {
		guilty = append(guilty, ledger.Blame(*rival, truth)...)
	}
	kept.Standing = ledger.Checked
	m.enter(kept)
	for _, peer := range guilty {
		if v := m.byPeer[peer]; v != nil && peer != m.config.Self && !m.barred(peer) {
			m.run.notice("volunteer %s is barred: it gave a wrong result for %s; its other work is redone",
				v.Name, m.run.name(m.run.steps[first.Step], first.Task))
			m.bar(v)
		}
	}
}

// bar expels a volunteer, and reopens all that it had a hand in and that was not
// verified. A checkpoint does not show its authors, so all are dropped.
func (m *Machine) bar(v *member) {
	r := m.run
	m.expel(v, BarredReason)
	m.do(Bar{Peer: v.Peer})
	var tainted []Task
	for _, s := range r.steps {
		for e := range r.ledger.Entries(s.Number) {
			if e.Standing != ledger.Checked && slices.Contains(e.Authors(), v.Peer) {
				tainted = append(tainted, Task{Step: e.Step, Number: e.Task})
			}
		}
		for _, t := range s.troubles {
			if t.saved != nil {
				t.distrustCheckpoints()
			}
			if t.rival != nil && t.rival.Author == v.Peer {
				t.rival = nil
			}
		}
	}
	m.reopen(tainted)
}

func (m *Machine) barred(peer job.Peer) bool {
	return m.byPeer[peer] != nil && m.byPeer[peer].expelled == BarredReason
}

// trustAll stops verifying a job whose runs cannot be compared.
func (m *Machine) trustAll() {
	r := m.run
	r.distrust = false
	for _, s := range r.steps {
		for e := range r.ledger.Entries(s.Number) {
			// Sealing one step may have dropped entries of the next.
			if _, still := r.ledger.Entry(e.Step, e.Task); still && e.Standing == ledger.Doubted {
				e.Standing = ledger.Accepted
				m.enter(e)
			}
		}
	}
}
