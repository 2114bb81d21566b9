package job

// A Kind is "map" or "reduce".
type Kind string

// The kinds of step.
const (
	Map    Kind = "map"
	Reduce Kind = "reduce"
)

// A Step is one stage of a job. Its tasks are numbered from 0.
type Step struct {
	Number int // position among all of the job's steps
	Round  int // index into Spec.Rounds
	Kind   Kind
	Tasks  int
	// Partitions is the number of reducers that a map task feeds. It is 0 for a
	// step whose tasks each write one piece of plain lines.
	Partitions int
	// Groups is the number of parallel rounds that the step is part of, at least 1.
	Groups int
	// Producers and Consumers count the tasks of the steps before and after. Both
	// are 0 where there is no such step.
	Producers, Consumers int
	Last                 bool
}

// Steps lists the job's steps in order.
func (s *Spec) Steps() []Step {
	var steps []Step
	tasks := s.Blocks
	add := func(step Step) {
		step.Number = len(steps)
		if step.Number > 0 {
			before := &steps[step.Number-1]
			before.Consumers, before.Last = step.Tasks, false
			step.Producers = before.Tasks
		}
		step.Last = true
		steps, tasks = append(steps, step), step.Tasks
	}
	for i, r := range s.Rounds {
		groups := max(r.Groups, 1)
		add(Step{Round: i, Kind: Map, Tasks: tasks, Partitions: r.Reducers, Groups: groups})
		if r.Reducers > 0 {
			add(Step{Round: i, Kind: Reduce, Tasks: groups * r.Reducers, Groups: groups})
		}
	}
	return steps
}

// Pieces returns the number of pieces in the output of each task.
func (s Step) Pieces() int { return max(s.Partitions, 1) }

// Consumer returns the task of the next step that reads a task's first piece.
// Its other pieces go to the tasks that follow.
func (s Step) Consumer(task int) int {
	if s.Partitions == 0 {
		return task
	}
	return task * s.Groups / s.Tasks * s.Partitions
}

// Sources returns what a task of a later step reads: the given piece of each
// task in the span, which lies in the step before.
func (s Step) Sources(task int) (producers Span, piece int) {
	if s.Kind == Map {
		return Span{From: task, To: task + 1}, 0
	}
	reducers := s.Tasks / s.Groups
	return Share(s.Producers, s.Groups, task/reducers), task % reducers
}

// Share returns the i-th of n nearly equal runs of the given number of tasks.
// Task t lies in run t*n/tasks.
func Share(tasks, n, i int) Span {
	return Span{From: (i*tasks + n - 1) / n, To: ((i+1)*tasks + n - 1) / n}
}
