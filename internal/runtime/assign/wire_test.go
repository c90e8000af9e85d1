package assign

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// These bytes are frozen: releases that share a group must read each other's.
const (
	claimV1 = `{"version":1,"process":"p","endpoint":"h:1","rack":"r","threads":2,"active":["0_1"],"standby":["0_2"],` +
		`"positions":{"0_1":9007199254740993},"shape":["s"],"caughtUp":["0_2"]}`
	grantV1 = `{"version":1,"active":["0_1"],"standby":["0_2"],"warmup":["0_3"],"error":"e","partitions":{"t":4},` +
		`"hosts":[{"process":"p","endpoint":"h:1","active":["0_1"],"standby":["0_2"]}]}`
)

func TestVersionOneBytes(t *testing.T) {
	claim := Claim{
		Process: "p", Endpoint: "h:1", Rack: "r", Threads: 2, Active: ids(1), Standby: ids(2),
		Positions: lags(1, 1<<53+1), Shape: []string{"s"}, CaughtUp: ids(2),
	}
	assert.Equal(t, claimV1, string(claim.Marshal()))
	gotClaim, err := ParseClaim([]byte(claimV1))
	require.NoError(t, err)
	claim.Version = 1
	assert.Equal(t, claim, gotClaim)

	grant := Grant{
		Share: Share{Active: ids(1), Standby: ids(2), Warmup: ids(3)}, Error: "e", Partitions: map[string]int32{"t": 4},
		Hosts: []Host{{Process: "p", Endpoint: "h:1", Active: ids(1), Standby: ids(2)}},
	}
	assert.Equal(t, grantV1, string(grant.Marshal()))
	gotGrant, err := ParseGrant([]byte(grantV1))
	require.NoError(t, err)
	grant.Version = 1
	assert.Equal(t, grant, gotGrant)
}

func TestLaterVersionsAreRead(t *testing.T) {
	data := []byte(`{"version":7,"active":["0_1"],"later":{"x":[1]}}`)
	claim, err := ParseClaim(data)
	require.NoError(t, err)
	assert.Equal(t, Claim{Version: 7, Active: ids(1)}, claim)
	grant, err := ParseGrant(data)
	require.NoError(t, err)
	assert.Equal(t, Grant{Version: 7, Share: Share{Active: ids(1)}}, grant)
}

func TestForeignBytesAreRefused(t *testing.T) {
	for _, data := range []string{"", "null", "{}", "\x00\x00\x00\x0b", `{"version":1,"active":["-1_0"]}`, `{"version":1,"active":["0_2147483648"]}`} {
		_, err := ParseClaim([]byte(data))
		assert.ErrorContains(t, err, "not a Freshet", data)
		_, err = ParseGrant([]byte(data))
		assert.ErrorContains(t, err, "not a Freshet", data)
	}
}

func FuzzWire(f *testing.F) {
	f.Add([]byte(claimV1))
	f.Add([]byte(grantV1))
	f.Fuzz(func(t *testing.T, data []byte) {
		if grant, err := ParseGrant(data); err == nil {
			again, err := ParseGrant(grant.Marshal())
			require.NoError(t, err)
			require.Equal(t, grant.Marshal(), again.Marshal())
		}
		if claim, err := ParseClaim(data); err == nil {
			again, err := ParseClaim(claim.Marshal())
			require.NoError(t, err)
			require.Equal(t, claim.Marshal(), again.Marshal())
			// Whatever a member claims, the leader survives it.
			odd := Member{ID: "odd", Threads: claim.Threads, Active: claim.Active, Standby: claim.Standby, Lag: claim.Positions}
			require.Len(t, Assign(subTopology(0, 4, 100), []Member{odd, {ID: "plain"}}, Settings{Standbys: 1}), 2)
		}
	})
}
