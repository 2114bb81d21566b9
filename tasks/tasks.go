// Package tasks describes jobs for a bootstrap node to run.
//
// A [Job] holds what the flags of `potluck run` hold, under the same names, and
// a zero field takes the flag's default. Nothing is checked against the disk
// until the job is submitted.
package tasks

import "github.com/potluck/potluck/internal/jobfile"

// A Job names the input, the rounds that transform it, and the output folder.
type Job = jobfile.Job

// A Round is one map step and, unless it has 0 reducers, one reduce step.
type Round = jobfile.Round

// A UsageError says that a job cannot start as described: a setting, an input
// file or the output folder is wrong. No work was done.
type UsageError = jobfile.UsageError

// Load reads a TOML job file. Paths in it are relative to the file's folder,
// which becomes the job's Dir. Its report key is for the command line, and is
// ignored. Every error is a [*UsageError].
func Load(path string) (Job, error) {
	j, _, err := jobfile.Read(path)
	return j, err
}
