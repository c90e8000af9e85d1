package monitor

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
)

// Instances prove to each other that they know the token, by HMAC-SHA256 with the token as its key:
//
//	Authorization: Freshet-HMAC ENDPOINT TIME NONCE DIGEST SIGNATURE
//	Freshet-Signature: TIME SIGNATURE
//
// A request's signature covers its method, its route, the endpoint that it is for, the time in
// microseconds on that endpoint's clock, a nonce, and the SHA-256 digest of its body. An answer's
// covers the request's signature, the status, the time, and the digest of its own body.
const (
	peerScheme   = "Freshet-HMAC"
	answerHeader = "Freshet-Signature"
)

// signer returns the signature of some fields. As a function, it cannot print the token by accident.
type signer func(fields ...string) string

func newSigner(token string) signer {
	return func(fields ...string) string {
		mac := hmac.New(sha256.New, []byte(token))
		for _, field := range fields {
			fmt.Fprintf(mac, "%d:%s", len(field), field)
		}
		return hex.EncodeToString(mac.Sum(nil))
	}
}

func digest(body []byte) string {
	sum := sha256.Sum256(body)
	return hex.EncodeToString(sum[:])
}

// proof is the Authorization header of a query.
type proof struct {
	endpoint                 string
	time                     int64
	nonce, digest, signature string
}

func (sign signer) request(method, route string, p proof) string {
	return sign("request", method, route, p.endpoint, strconv.FormatInt(p.time, 10), p.nonce, p.digest)
}

func (sign signer) answer(p proof, status int, time string, body []byte) string {
	return sign("answer", p.signature, strconv.Itoa(status), time, digest(body))
}

// prove signs a query for an endpoint.
func (sign signer) prove(r *http.Request, route, endpoint string, body []byte, time int64) proof {
	p := proof{endpoint: endpoint, time: time, nonce: rand.Text(), digest: digest(body)}
	p.signature = sign.request(r.Method, route, p)
	r.Header.Set("Authorization", fmt.Sprint(peerScheme, " ", p.endpoint, " ", p.time, " ", p.nonce, " ", p.digest, " ", p.signature))
	return p
}

// proofOf returns a query's proof, if it was made with the token. The rest is still to be checked.
func (sign signer) proofOf(r *http.Request, route string) (proof, bool) {
	f := strings.Split(r.Header.Get("Authorization"), " ")
	if sign == nil || len(f) != 6 || f[0] != peerScheme {
		return proof{}, false
	}
	time, err := strconv.ParseInt(f[2], 10, 64)
	p := proof{f[1], time, f[3], f[4], f[5]}
	return p, err == nil && hmac.Equal([]byte(p.signature), []byte(sign.request(r.Method, route, p)))
}

// seal signs the answer to the query with the proof p.
func (sign signer) seal(h http.Header, p proof, status int, body []byte, now int64) {
	time := strconv.FormatInt(now, 10)
	h.Set(answerHeader, time+" "+sign.answer(p, status, time, body))
}

// sealedAt returns the time of an answer, if it was signed for the query with the proof p.
func (sign signer) sealedAt(h http.Header, p proof, status int, body []byte) (int64, bool) {
	time, signature, _ := strings.Cut(h.Get(answerHeader), " ")
	at, err := strconv.ParseInt(time, 10, 64)
	return at, err == nil && hmac.Equal([]byte(signature), []byte(sign.answer(p, status, time, body)))
}
