package main

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"os"
)

// recorded is one line of a recording, which is gzipped JSON.
type recorded struct {
	Case testCase `json:"case"`
	Java result   `json:"java"`
}

// record saves the suite's cases with Java's answers. Freshet has no part in it.
func record(file string, s suite, chosen []topology) error {
	var data bytes.Buffer
	zip, err := gzip.NewWriterLevel(&data, gzip.BestCompression)
	if err != nil {
		return err
	}
	for _, t := range chosen {
		for i := range s.cases {
			line := recorded{Case: generate(t, s.seed, i)}
			if line.Java, err = s.ask(t, line.Case); err != nil {
				return err
			}
			if err := json.NewEncoder(zip).Encode(line); err != nil {
				return err
			}
		}
	}
	fmt.Fprintf(s.out, "recording %d cases in %s\n", len(chosen)*s.cases, file)
	return errors.Join(zip.Close(), os.WriteFile(file, data.Bytes(), 0o644))
}
