// Package checkpoint saves a task's progress so that any volunteer can resume it.
//
// A checkpoint is a flat list of blobs: a manifest, and then all that the
// manifest names. [Checkpoint.Save] stores the list last, so a crash leaves the
// old checkpoint or the new one. [Load] reads every byte before it vouches for
// any, and refuses a checkpoint of another task.
//
// A hash shows that bytes are unchanged, not that they were computed honestly;
// that is why each segment names its author. The package uses no network and no
// clock.
package checkpoint

import (
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/potluck/potluck/internal/job"
)

const version = 1

// ErrCorrupt reports a checkpoint that is damaged, incomplete or of another
// task. The task should start from its beginning.
var ErrCorrupt = errors.New("the checkpoint cannot be used")

// A Store keeps blobs under their hashes.
type Store interface {
	Put(data []byte) (job.Ref, error)
	// Open's reader must fail if the blob does not match its hash.
	Open(job.Ref) (io.ReadCloser, error)
}

// A Checkpoint is all that a task has done so far.
type Checkpoint struct {
	// Task stands for the job, step, task and input that the progress belongs to.
	Task     job.Hash     `cbor:"1,keyasint"`
	Segments []Segment    `cbor:"2,keyasint,omitempty"`
	Counters job.Counters `cbor:"3,keyasint,omitempty"`

	// Folder is what a program that saves its own state has saved, and Saves is how
	// many times that has been stored. Such a task has no segments.
	Folder []job.File `cbor:"4,keyasint,omitempty"`
	Saves  int64      `cbor:"5,keyasint,omitempty"`
}

// A Segment is what one process made of one stretch of the input.
type Segment struct {
	End    int64      `cbor:"1,keyasint"` // bytes of a mapper's input, or records of a reducer's
	Author job.Peer   `cbor:"2,keyasint"`
	Output job.Ref    `cbor:"3,keyasint"` // before any combiner
	Files  []job.File `cbor:"4,keyasint,omitempty"`
}

// Save stores c, whose blobs must be in s already, and returns its name.
func (c *Checkpoint) Save(s Store) (job.Ref, error) {
	manifest, err := s.Put(job.Encode(version, c))
	if err != nil {
		return job.Ref{}, err
	}
	return s.Put(job.Bundle{Pieces: append([]job.Ref{manifest}, c.blobs()...)}.Encode())
}

// Load returns the checkpoint of the given task that ref names. Every error is
// an [ErrCorrupt].
func Load(s Store, ref job.Ref, task job.Hash) (Checkpoint, error) {
	c, err := load(s, ref, task)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	return c, nil
}

func load(s Store, ref job.Ref, task job.Hash) (c Checkpoint, _ error) {
	data, err := read(s, ref)
	if err != nil {
		return c, err
	}
	list, err := job.DecodeBundle(data)
	if err != nil {
		return c, err
	}
	if len(list.Pieces) == 0 {
		return c, errors.New("it has no manifest")
	}
	if data, err = read(s, list.Pieces[0]); err != nil {
		return c, err
	}
	if c, err = job.Decode[Checkpoint](version, data); err != nil {
		return c, err
	}
	switch {
	case c.Task != task:
		return c, errors.New("it belongs to another task or input")
	case !c.valid() || !slices.Equal(list.Pieces[1:], c.blobs()):
		return c, errors.New("its manifest is inconsistent")
	}
	for _, ref := range list.Pieces[1:] {
		if err := verify(s, ref); err != nil {
			return c, err
		}
	}
	return c, nil
}

func (c *Checkpoint) valid() bool {
	var end int64
	for _, s := range c.Segments {
		if s.End <= end {
			return false
		}
		end = s.End
	}
	return len(c.Segments) < job.MaxCuts && c.Saves >= 0
}

func (c *Checkpoint) blobs() []job.Ref {
	refs := job.Bundle{Files: c.Folder}.Refs()
	for _, s := range c.Segments {
		refs = append(refs, job.Bundle{Pieces: []job.Ref{s.Output}, Files: s.Files}.Refs()...)
	}
	return slices.DeleteFunc(refs, job.Ref.IsZero)
}

func read(s Store, ref job.Ref) ([]byte, error) {
	if ref.Size > job.MaxIndex {
		return nil, errors.New("its manifest is too large")
	}
	r, err := s.Open(ref)
	if err != nil {
		return nil, err
	}
	defer r.Close()
	return io.ReadAll(r)
}

func verify(s Store, ref job.Ref) error {
	r, err := s.Open(ref)
	if err != nil {
		return err
	}
	defer r.Close()
	_, err = io.Copy(io.Discard, r)
	return err
}
