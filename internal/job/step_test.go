package job

import "testing"

func TestEveryPieceHasOneReader(t *testing.T) {
	spec := Spec{Blocks: 7, Rounds: []Round{{Reducers: 3, Groups: 2}, {}, {Reducers: 4}}}
	steps := spec.Steps()
	for i, step := range steps[1:] {
		before, read := steps[i], 0
		for task := range step.Tasks {
			producers, piece := step.Sources(task)
			for producer := range producers.Set().All() {
				if read++; before.Consumer(producer)+piece != task {
					t.Errorf("step %d, task %d reads piece %d of task %d, which is meant for another", step.Number, task, piece, producer)
				}
			}
		}
		if want := before.Tasks * before.Pieces(); read != want {
			t.Errorf("step %d reads %d pieces, of %d", step.Number, read, want)
		}
	}
}
