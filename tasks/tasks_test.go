package tasks_test

import (
	"errors"
	"fmt"
	"log"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/potluck/potluck/tasks"
)

func ExampleLoad() {
	job, err := tasks.Load("../examples/layouts/two-rounds.toml")
	if err != nil {
		log.Fatal(err)
	}
	for _, round := range job.Rounds {
		fmt.Println(round.Reduce, *round.Reducers, round.Overlays)
	}
	// Output:
	// @sum 2 [a b]
	// @sum 2 [c]
}

func TestMissingFileIsAUsageError(t *testing.T) {
	_, err := tasks.Load("absent.toml")
	if _, usage := errors.AsType[*tasks.UsageError](err); !usage || !errors.Is(err, os.ErrNotExist) {
		t.Errorf("got %v", err)
	}
}

// The types are defined in an internal package, where adding a field or a method
// would otherwise make a promise unnoticed.
func TestExportsAreThoseDocumented(t *testing.T) {
	source, err := os.ReadFile("tasks.go")
	if err != nil {
		t.Fatal(err)
	}
	documented := map[string]bool{}
	for _, row := range regexp.MustCompile(`(?m)^//\t(\w+(?:, \w+)*) +(\S+)`).FindAllStringSubmatch(string(source), -1) {
		for name := range strings.SplitSeq(row[1], ", ") {
			documented[name+" "+row[2]] = true
		}
	}
	exported := map[string]bool{}
	for _, typ := range []reflect.Type{reflect.TypeFor[tasks.Job](), reflect.TypeFor[tasks.Round]()} {
		for field := range typ.Fields() {
			exported[field.Name+" "+strings.Replace(field.Type.String(), "jobfile.Round", "Round", 1)] = true
		}
		for method := range reflect.PointerTo(typ).Methods() {
			exported[method.Name+"()"] = true
		}
	}
	if !reflect.DeepEqual(exported, documented) {
		t.Errorf("exported   %v\ndocumented %v", exported, documented)
	}
}
