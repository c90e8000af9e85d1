// Package state_test checks that state is never silently lost, revived or misread. It is apart from
// the tests of package streams, which are slow to compile.
package state_test

import (
	"testing"

	"github.com/freshet-go/freshet/internal/kafkatest"
)

func TestMain(m *testing.M) { kafkatest.Main(m) }
