package main

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
)

func main() {
	c := campaign{out: os.Stdout}
	flag.Uint64Var(&c.seed, "seed", rand.Uint64N(1e9), "decides the apps, their input and the faults; random if left out")
	flag.IntVar(&c.faults, "faults", 20_000, "go on until this many faults have struck")
	flag.IntVar(&c.only, "run", -1, "repeat only the run of this number")
	plant := flag.Bool("defects", false, "plant each of several defects in turn, and fail unless all are caught")
	flag.StringVar(&c.world, "world", "", "a binary of ./internal/simulation/world to use, instead of building one")
	flag.Parse()
	if flag.NArg() > 0 || c.faults < 1 || (*plant && c.world != "") {
		flag.Usage()
		os.Exit(2)
	}
	fmt.Printf("seed=%d\n", c.seed)
	do := c.simulate
	if *plant {
		do = c.catchDefects
	}
	passed, err := do()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
	}
	if !passed {
		os.Exit(1)
	}
}
