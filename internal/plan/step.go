package plan

import (
	"slices"

	"github.com/potluck/potluck/internal/job"
)

// A stage is one step of the job as its strategy lays it out.
type stage struct {
	round         int
	kind          job.Kind
	tasks         int
	load          float64 // one task's time on tier 1
	input, output float64 // of one task, in blocks
	consumers     int     // reduce tasks that share the output; 0 if there is no shuffle
	width         int     // overlays
	keep          int     // the most members that it wants, the fastest first
	helping       bool    // members take tasks from any overlay
}

// A step is the stage in progress.
type step struct {
	stage
	overlays  []overlay
	spares    queue // by rank
	members   int
	rate      float64 // the members' rates, summed
	waiting   int     // entries in the overlays' lists
	remaining int     // tasks whose output is not stored
	stored    float64 // when the latest output is

	start, counted float64 // counted is the time up to which present is summed
	most           int
	present        float64 // members times time
	computed       float64 // slots times time
}

type overlay struct {
	fresh   int       // tasks that nobody has claimed yet
	freed   []float64 // what is left of each task that was given back
	members int
	rate    float64 // its members' rates, summed
	waiting queue   // members that found no task, by rank
}

func (o *overlay) unclaimed() int { return o.fresh + len(o.freed) }

// firstRound returns the steps of the job as it was given, with so many map
// overlays. Everyone works on both.
func (w *world) firstRound(width int) []stage {
	reducers := w.reducers()
	stages := []stage{{
		round: 1, kind: job.Map, tasks: w.Tasks, load: w.MapLoad, input: 1, output: w.ReduceRatio,
		consumers: reducers, width: min(width, w.Tasks), keep: w.Volunteers,
	}}
	if reducers == 0 {
		return stages
	}
	input := w.shuffled() / float64(reducers)
	return append(stages, stage{
		round: 1, kind: job.Reduce, tasks: reducers, load: w.reduceLoad(), input: input, output: input * w.ReduceRatio,
		width: 1, keep: w.Volunteers,
	})
}

// open starts the next stage with the fastest of those present, and releases the rest.
func (w *world) open() {
	before := w.step.members
	next := w.stages[len(w.result.Steps)]
	w.step = step{stage: next, remaining: next.tasks, start: w.now, counted: w.now, overlays: make([]overlay, next.width)}
	for i, tasks := range w.rules.share() {
		w.step.overlays[i].fresh = tasks
	}
	for _, v := range w.ranked {
		v.overlay = 0
		if v.present() {
			w.admit(v)
		}
	}
	if kept := w.step.members; kept < before {
		w.result.Releases = append(w.result.Releases, Release{Time: w.now, Volunteers: before - kept, Kept: kept})
	}
}

// seal ends the step unless output was lost meanwhile, and reports whether the job is over.
func (w *world) seal() bool {
	s := &w.step
	if s.remaining > 0 || w.now < s.stored {
		return false
	}
	w.countMembers(0)
	record := Step{Round: s.round, Kind: s.kind, Tasks: s.tasks, Overlays: s.width, Volunteers: s.most, Start: s.start, End: w.now}
	if s.present > 0 {
		record.Computing = s.computed / s.present / float64(w.Slots)
	}
	w.rules.closed(&record)
	w.result.Steps = append(w.result.Steps, record)
	if len(w.result.Steps) == len(w.stages) {
		return true
	}
	w.open()
	return false
}

// admit makes v a member if the step wants more, and else a spare.
func (w *world) admit(v *volunteer) {
	if w.step.members == w.step.keep {
		v.presence = spare
		w.step.spares.push(entry{key: float64(v.rank), who: v.id})
		return
	}
	v.presence, v.waiting, v.asks = member, false, w.now
	w.countMembers(+1)
	w.enter(v, w.rules.place(v))
	w.wake(v, w.now)
}

// recall fills a vacancy with the fastest spare.
func (w *world) recall() {
	for w.step.members < w.step.keep && len(w.step.spares) > 0 {
		if v := &w.crowd[w.step.spares.pop().who]; v.presence == spare {
			w.admit(v)
		}
	}
}

func (w *world) dismiss(v *volunteer) {
	w.countMembers(-1)
	w.exit(v)
}

func (w *world) countMembers(change int) {
	s := &w.step
	s.present += float64(s.members) * (w.now - s.counted)
	s.members, s.counted = s.members+change, w.now
	s.most = max(s.most, s.members)
}

func (w *world) enter(v *volunteer, i int) {
	v.overlay = int32(i)
	o := &w.step.overlays[i]
	o.members++
	o.rate += v.rate()
	w.step.rate += v.rate()
}

func (w *world) exit(v *volunteer) {
	o := &w.step.overlays[v.overlay]
	o.members--
	o.rate -= v.rate()
	w.step.rate -= v.rate()
}

// move takes a member to another overlay.
func (w *world) move(v *volunteer, i int) {
	w.exit(v)
	w.enter(v, i)
}

// take claims a task of v's overlay, preferring one that was given back.
func (w *world) take(v *volunteer) run {
	o := &w.step.overlays[v.overlay]
	r := run{left: 1, overlay: v.overlay}
	if last := len(o.freed) - 1; last >= 0 {
		r.left, o.freed = o.freed[last], o.freed[:last]
	} else {
		o.fresh--
	}
	if r.left < 1 {
		w.result.Resumed++
	}
	return r
}

// waitingList returns the list that a member of the given overlay waits on.
func (s *step) waitingList(i int) *queue {
	if s.helping {
		i = 0
	}
	return &s.overlays[i].waiting
}

func (w *world) wait(v *volunteer) {
	if !v.waiting {
		v.waiting = true
		w.step.waiting++
		w.step.waitingList(int(v.overlay)).push(entry{key: float64(v.rank), who: v.id})
	}
}

// rouse gives the fastest waiting member another turn, from the given overlay if
// it has one. If that member finds work it rouses the next, so all work is found
// without waking everyone.
func (w *world) rouse(i int) {
	for w.step.waiting > 0 {
		if len(*w.step.waitingList(i)) == 0 {
			i = slices.IndexFunc(w.step.overlays, func(o overlay) bool { return len(o.waiting) > 0 })
		}
		v := &w.crowd[w.step.waitingList(i).pop().who]
		v.waiting = false
		w.step.waiting--
		if v.presence == member && v.asks <= w.now {
			w.wake(v, w.now)
			return
		}
	}
}
