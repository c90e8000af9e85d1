// Package ledger is the bank example's topology: it books each transfer once, however often it was
// sent. It is a package of its own so that `make chaos` can run the very same code.
package ledger

import (
	"github.com/freshet-go/freshet/serde"
	"github.com/freshet-go/freshet/streams"
)

// Transfer moves money. A sender that is unsure whether one arrived sends it again, with the same ID.
type Transfer struct {
	ID    string `json:"id"`
	From  string `json:"from"`
	To    string `json:"to"`
	Cents int64  `json:"cents"`
}

// Posting is one side of a transfer: negative for the debit, and positive for the credit.
type Posting struct {
	Transfer string `json:"transfer"`
	Cents    int64  `json:"cents"`
}

// Account starts empty, and may be overdrawn.
type Account struct {
	Balance  int64 `json:"balance"`
	Postings int64 `json:"postings"`
}

// Line is a line of a statement: a posting, and the account after it.
type Line struct {
	Posting
	Account
}

var (
	// Transfers is keyed by the paying account, so that a repeat reaches the same task.
	Transfers = serde.NewTopic("transfers", serde.String(), serde.JSON[Transfer]())
	// Statements is keyed by account.
	Statements = serde.NewTopic("statements", serde.String(), serde.JSON[Line]())

	// Booked has the amount of every transfer so far, by ID.
	Booked = streams.NewStore("booked", serde.String(), serde.JSON[int64]())
	// Accounts has every account, by name.
	Accounts = streams.NewStore("accounts", serde.String(), serde.JSON[Account]())
)

// Add adds the ledger to a topology.
func Add(b *streams.Builder) {
	valid := streams.From(b, Transfers).Filter(func(payer string, t Transfer) bool {
		return t.ID != "" && t.From == payer && t.From != "" && t.To != "" && t.Cents > 0
	})
	fresh := streams.Process(valid, "deduplicate", deduplicate, streams.UseStore(Booked), streams.KeyUnchanged())
	postings := streams.FlatMap(fresh, func(_ string, t Transfer, emit func(string, Posting)) error {
		emit(t.From, Posting{t.ID, -t.Cents})
		emit(t.To, Posting{t.ID, t.Cents})
		return nil
	}).Repartition("postings", streams.ValueSerde(serde.JSON[Posting]()))
	streams.Process(postings, "post", post, streams.UseStore(Accounts), streams.KeyUnchanged()).To(Statements)
}

func deduplicate(task *streams.Task, forward func(streams.Record[string, Transfer])) (streams.Processor[string, Transfer], error) {
	booked, err := Booked.Open(task)
	return func(r streams.Record[string, Transfer]) error {
		if _, repeat, err := booked.Get(r.Value.ID); repeat || err != nil {
			return err
		}
		forward(r)
		return booked.Put(r.Value.ID, r.Value.Cents)
	}, err
}

func post(task *streams.Task, forward func(streams.Record[string, Line])) (streams.Processor[string, Posting], error) {
	accounts, err := Accounts.Open(task)
	return func(r streams.Record[string, Posting]) error {
		account, _, err := accounts.Get(r.Key)
		if err != nil {
			return err
		}
		account.Balance += r.Value.Cents
		account.Postings++
		forward(streams.Record[string, Line]{Key: r.Key, Value: Line{r.Value, account}})
		return accounts.Put(r.Key, account)
	}, err
}
