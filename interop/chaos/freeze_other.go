//go:build !unix

package main

import (
	"errors"
	"os"
)

func freeze(*os.Process) error { return errors.New("pausing a process needs a Unix system") }
func thaw(*os.Process) error   { return nil }
