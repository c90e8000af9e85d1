package main

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestEachTransferIsBookedOnceAndMoneyIsConserved(t *testing.T) {
	var stdout, stderr strings.Builder
	code := command().Execute(t.Context(), []string{"--transfers", "200"}, &stdout, &stderr)
	require.Zero(t, code, stderr.String())
	require.Contains(t, stdout.String(), "total\t0\t400 postings\n")
}
