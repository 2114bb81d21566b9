// Command embed counts words as `potluck run` would, from Go.
//
//	go run . OUTPUT INPUT...
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"

	"github.com/potluck/potluck/bootstrap"
	"github.com/potluck/potluck/node"
	"github.com/potluck/potluck/tasks"
)

func main() {
	node.Init() // first: tasks run in copies of this program
	if len(os.Args) < 3 {
		log.Fatal("usage: embed OUTPUT INPUT...")
	}
	err := run(tasks.Job{
		Input:  os.Args[2:],
		Output: os.Args[1],
		Rounds: []tasks.Round{{Map: "tr -s ' ' '\\n' | sed '/^$/d'", Reduce: "@count"}},
	})
	if err != nil {
		log.Fatal(err)
	}
}

func run(job tasks.Job) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()

	owner, err := bootstrap.Start(ctx, bootstrap.Config{Closed: true})
	if err != nil {
		return err
	}
	defer owner.Close()

	slots, err := node.Start(ctx, node.Config{Beside: owner})
	if err != nil {
		return err
	}
	defer func() {
		slots.Leave()
		_ = slots.Wait() // only a volunteer with an invite can be turned away
	}()

	id, err := owner.Submit(ctx, job)
	if err != nil {
		return err
	}
	report, err := owner.Wait(ctx, id)
	if err != nil {
		return err
	}
	if report.State != "succeeded" {
		return fmt.Errorf("the job %s: %s", report.State, report.Error)
	}
	fmt.Printf("read %d files, and wrote %d bytes to %s\n", report.InputFiles, report.OutputBytes, job.Output)
	return nil
}
