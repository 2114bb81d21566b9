package job

import (
	"errors"
	"reflect"
	"testing"
)

func TestAManifestIsPaged(t *testing.T) {
	blocks := make([]Block, pageSize+1)
	for i := range blocks {
		blocks[i] = Block{Path: "not UTF-8: \xff", Offset: int64(i)}
	}
	name, blobs := Manifest(blocks)
	root, err := DecodeBundle(blobs[len(blobs)-1])
	if err != nil || name != RefOf(blobs[len(blobs)-1]) || len(root.Pieces) != 2 {
		t.Fatalf("the root is %+v, %v", root, err)
	}
	var got []Block
	for i, ref := range root.Pieces {
		page, err := DecodePage(blobs[i])
		if err != nil || ref != RefOf(blobs[i]) {
			t.Fatalf("page %d: %v", i, err)
		}
		got = append(got, page...)
	}
	if !reflect.DeepEqual(got, blocks) {
		t.Error("the pages differ from the blocks")
	}
}

func TestAnotherVersionIsNamed(t *testing.T) {
	if _, err := DecodeBundle(Encode(indexVersion+1, "anything")); !errors.Is(err, ErrVersion) {
		t.Errorf("the error is %v", err)
	}
}

func FuzzIndex(f *testing.F) {
	_, blobs := Manifest([]Block{{Ref: RefOf([]byte("a")), Path: "a", Header: []byte("h\n")}})
	f.Add(blobs[0])
	f.Add(Bundle{Pieces: []Ref{{}, {Size: -1}}}.Encode())
	f.Add(Bundle{Pieces: []Ref{RefOf(blobs[0])}, Files: []File{{Name: "a/b"}}}.Encode())
	f.Fuzz(func(t *testing.T, data []byte) {
		_, _ = DecodePage(data)
		b, err := DecodeBundle(data)
		for _, ref := range b.Refs() {
			if err == nil && ref.Size < 0 {
				t.Errorf("%+v was accepted", ref)
			}
		}
	})
}
