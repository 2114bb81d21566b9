package checkpoint_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"reflect"
	"testing"

	"github.com/potluck/potluck/checkpoint"
	"github.com/potluck/potluck/internal/job"
)

// A memory is a store that fails after a number of writes, unless that is negative.
type memory struct {
	blobs  map[checkpoint.Ref][]byte
	writes int
}

func newMemory() *memory { return &memory{map[checkpoint.Ref][]byte{}, -1} }

func (m *memory) Put(data []byte) (checkpoint.Ref, error) {
	if m.writes--; m.writes == -1 {
		return checkpoint.Ref{}, errors.New("the disk is full")
	}
	m.blobs[job.RefOf(data)] = data
	return job.RefOf(data), nil
}

func (m *memory) Open(ref checkpoint.Ref) (io.ReadCloser, error) {
	if job.RefOf(m.blobs[ref]) != ref {
		return nil, errors.New("missing or damaged")
	}
	return io.NopCloser(bytes.NewReader(m.blobs[ref])), nil
}

func saved(t testing.TB) (*memory, checkpoint.Checkpoint, checkpoint.Ref) {
	t.Helper()
	store := newMemory()
	a, _ := store.Put([]byte("first"))
	b, _ := store.Put([]byte("second"))
	c := checkpoint.Checkpoint{Task: "task 7", State: []byte("line 12"), Blobs: []checkpoint.Ref{a, b}}
	ref, err := c.Save(store)
	if err != nil {
		t.Fatal(err)
	}
	return store, c, ref
}

func Example() {
	store := newMemory()
	output, _ := store.Put([]byte("the output of the first 12 lines"))
	ref, _ := checkpoint.Checkpoint{Task: "task 7", State: []byte("line 12"), Blobs: []checkpoint.Ref{output}}.Save(store)

	c, _ := checkpoint.Load(store, ref, "task 7")
	fmt.Printf("%s, %d bytes\n", c.State, c.Blobs[0].Size)
	_, err := checkpoint.Load(store, ref, "task 8")
	fmt.Println(err)
	// Output:
	// line 12, 32 bytes
	// the checkpoint cannot be used: it belongs to another task or input
}

func TestLosingAnyBlobIsNoticed(t *testing.T) {
	store, want, ref := saved(t)
	if got, err := checkpoint.Load(store, ref, want.Task); err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("Load = %+v, %v; want %+v", got, err, want)
	}
	for lost := range store.blobs {
		rest := &memory{blobs: maps.Clone(store.blobs)}
		delete(rest.blobs, lost)
		if _, err := checkpoint.Load(rest, ref, want.Task); !errors.Is(err, checkpoint.ErrCorrupt) {
			t.Errorf("without %q, Load = %v", store.blobs[lost], err)
		}
	}
}

func TestAFailedSaveLeavesTheOldCheckpoint(t *testing.T) {
	for writes := range 2 {
		store, old, ref := saved(t)
		store.writes = writes
		if _, err := (checkpoint.Checkpoint{Task: old.Task, State: []byte("line 24")}).Save(store); err == nil {
			t.Errorf("Save succeeded with %d writes", writes)
		}
		if got, err := checkpoint.Load(store, ref, old.Task); err != nil || !reflect.DeepEqual(got, old) {
			t.Errorf("after %d writes, Load = %+v, %v", writes, got, err)
		}
	}
}

func TestSaveRefusesWhatLoadWould(t *testing.T) {
	if _, err := (checkpoint.Checkpoint{State: make([]byte, job.MaxIndex)}).Save(newMemory()); err == nil {
		t.Error("a state past the limit was saved")
	}
}

// manifest is format 1, which every later build must read.
const manifest = "\x82\x01\xa2\x01\x46task 7\x02\x47line 12"

func withManifest(data []byte) (*memory, checkpoint.Ref) {
	store := newMemory()
	first, _ := store.Put(data)
	ref, _ := store.Put(job.Bundle{Pieces: []job.Ref{first}}.Encode())
	return store, ref
}

func TestFormats(t *testing.T) {
	store, ref := withManifest([]byte(manifest))
	if c, err := checkpoint.Load(store, ref, "task 7"); err != nil || string(c.State) != "line 12" {
		t.Errorf("format 1: %+v, %v", c, err)
	}
	store, ref = withManifest([]byte("\x82\x02" + manifest[2:]))
	if _, err := checkpoint.Load(store, ref, "task 7"); !errors.Is(err, job.ErrVersion) {
		t.Errorf("format 2: %v", err)
	}
}

// FuzzLoad offers the same bytes as a manifest and as a list of blobs.
func FuzzLoad(f *testing.F) {
	store, _, ref := saved(f)
	f.Add(store.blobs[ref])
	f.Add([]byte(manifest))
	f.Add(job.Bundle{}.Encode())
	f.Add(job.Bundle{Pieces: []job.Ref{{Size: 1 << 40}}}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		store, list := withManifest(data)
		for _, ref := range []checkpoint.Ref{list, job.RefOf(data)} {
			c, err := checkpoint.Load(store, ref, "task 7")
			if err != nil {
				if !errors.Is(err, checkpoint.ErrCorrupt) {
					t.Fatal(err)
				}
				continue
			}
			again, _ := c.Save(store)
			if second, err := checkpoint.Load(store, again, "task 7"); err != nil || !reflect.DeepEqual(c, second) {
				t.Fatalf("%+v came back as %+v, %v", c, second, err)
			}
		}
	})
}
