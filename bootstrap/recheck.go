package bootstrap

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/potluck/potluck/internal/engine"
	"github.com/potluck/potluck/internal/job"
	"github.com/potluck/potluck/internal/owner"
	"github.com/potluck/potluck/internal/sandbox"
	"github.com/potluck/potluck/internal/wire"
	"github.com/potluck/potluck/internal/worker"
)

// A referee runs tasks on the owner's machine to verify them. Most jobs never need one.
type referee struct {
	hiring sync.Once
	worker *worker.Worker
	err    error
}

func (r *referee) close() error {
	if r.worker == nil {
		return nil
	}
	return r.worker.Close()
}

func (n *Node) hireReferee() (*worker.Worker, error) {
	r := &n.referee
	r.hiring.Do(func() {
		var box *sandbox.Sandbox
		dir := n.path("spool", "referee")
		if box, r.err = sandbox.New(sandbox.Config{Mode: sandbox.Unconfined}); r.err == nil {
			r.worker = worker.New(n.station, engine.Config{Sandbox: box, Dir: dir, Name: localName, Slots: 2})
		}
	})
	return r.worker, r.err
}

// recheck runs a task twice, to tell a wrong result from a program that never gives
// the same one.
func (n *Node) recheck(ctx context.Context, spec *job.Spec, c owner.Recheck) owner.Rechecked {
	done := owner.Rechecked{Recheck: c}
	w, err := n.hireReferee()
	var stage *worker.Stage
	if err == nil {
		stage, err = w.Prepare(ctx, spec, c.Step, c.Input, nil)
	}
	if done.Err = err; err != nil {
		return done
	}
	note := wire.Note{Task: c.Number, Fresh: true, Cuts: c.Cuts}
	if done.Missing = stage.Fetch(ctx, []wire.Note{note}, c.From).Tasks[0].Missing; len(done.Missing) > 0 {
		return done
	}
	for i := range done.Runs {
		switch f := stage.Start(ctx, note, worker.Hooks{}).Finish(); {
		case f.Receipt != nil:
			done.Runs[i] = *f.Receipt
		case f.Failure != nil:
			done.Err = errors.New(f.Failure.Reason)
		default:
			done.Err = errors.New(cmp.Or(f.Decline, f.Trouble, "its input could not be read"))
		}
	}
	if !n.station.Wants(job.Inputs(spec.ID)) {
		n.station.Sweep()
	}
	return done
}
