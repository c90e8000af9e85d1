package ledger_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/freshet-go/freshet/examples/bank/ledger"
	"github.com/freshet-go/freshet/streams"
	"github.com/freshet-go/freshet/testutil"
)

func start(t *testing.T) *testutil.Driver {
	b := streams.NewBuilder()
	ledger.Add(b)
	topology, err := b.Build()
	require.NoError(t, err)
	d, err := testutil.NewDriver(topology)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, d.Close()) })
	return d
}

func TestARepeatIsBookedOnceEvenAfterARestart(t *testing.T) {
	d := start(t)
	in := testutil.Input(d, ledger.Transfers)
	rent := ledger.Transfer{ID: "rent", From: "ada", To: "bo", Cents: 700}
	require.NoError(t, in.Send("ada", rent))
	require.NoError(t, in.Send("ada", rent))
	require.NoError(t, d.Restart())
	require.NoError(t, in.Send("ada", rent))
	require.NoError(t, in.Send("bo", ledger.Transfer{ID: "lunch", From: "bo", To: "cy", Cents: 200}))

	latest, err := testutil.Latest(d, ledger.Statements)
	require.NoError(t, err)
	line := func(id string, cents, balance, postings int64) ledger.Line {
		return ledger.Line{Posting: ledger.Posting{Transfer: id, Cents: cents}, Account: ledger.Account{Balance: balance, Postings: postings}}
	}
	require.Equal(t, map[string]ledger.Line{
		"ada": line("rent", -700, -700, 1),
		"bo":  line("lunch", -200, 500, 2),
		"cy":  line("lunch", 200, 200, 1),
	}, latest)
}

func TestMalformedTransfersMoveNothing(t *testing.T) {
	d := start(t)
	for _, transfer := range []ledger.Transfer{
		{From: "ada", To: "bo", Cents: 1},
		{ID: "keyed by another account", From: "cy", To: "bo", Cents: 1},
		{ID: "to nobody", From: "ada", Cents: 1},
		{ID: "backwards", From: "ada", To: "bo", Cents: -1},
	} {
		require.NoError(t, testutil.Input(d, ledger.Transfers).Send("ada", transfer))
	}
	accounts, err := testutil.Entries(d, ledger.Accounts)
	require.NoError(t, err)
	require.Empty(t, accounts)
}
