package job

import "strings"

// A Program is a mapper, combiner or reducer as the owner wrote it.
type Program string

// A Runtime is what it takes to run a [Program].
type Runtime int

// The runtimes, in order of the trust that they need.
const (
	Builtin Runtime = iota // "@name [args]", or no program at all
	WASM                   // "FILE.wasm [args]"
	Shell                  // anything else
)

// Runtime classifies p by its first word.
func (p Program) Runtime() Runtime {
	words := strings.Fields(string(p))
	switch {
	case len(words) == 0 || strings.HasPrefix(words[0], "@"):
		return Builtin
	case strings.HasSuffix(words[0], ".wasm"):
		return WASM
	default:
		return Shell
	}
}

// Runtime returns the most demanding runtime among the job's programs.
func (s *Spec) Runtime() Runtime {
	need := Program(s.Check).Runtime()
	for _, r := range s.Rounds {
		need = max(need, r.Map.Runtime(), r.Combine.Runtime(), r.Reduce.Runtime())
	}
	return need
}
