// This program finds anagrams. With the argument "map" it prints each word under
// its sorted letters. With "reduce" it prints the words that share their letters.
package main

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
)

func main() {
	in, out := bufio.NewScanner(os.Stdin), bufio.NewWriter(os.Stdout)
	var err error
	switch strings.Join(os.Args[1:], " ") {
	case "map":
		mapWords(in, out)
	case "reduce":
		reduceGroups(in, out)
	default:
		err = errors.New("the argument must be map or reduce")
	}
	if err := errors.Join(err, in.Err(), out.Flush()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func mapWords(in *bufio.Scanner, out io.Writer) {
	in.Split(bufio.ScanWords)
	for in.Scan() {
		word := strings.ToLower(in.Text())
		letters := []rune(word)
		slices.Sort(letters)
		fmt.Fprintf(out, "%s\t%s\n", string(letters), word)
	}
}

// reduceGroups relies on equal keys coming one after another.
func reduceGroups(in *bufio.Scanner, out io.Writer) {
	var letters string
	var words []string
	flush := func() {
		if len(words) > 1 {
			fmt.Fprintln(out, strings.Join(words, " "))
		}
		words = nil
	}
	for in.Scan() {
		key, word, _ := strings.Cut(in.Text(), "\t")
		if key != letters {
			flush()
		}
		if letters = key; !slices.Contains(words, word) {
			words = append(words, word)
		}
	}
	flush()
}
