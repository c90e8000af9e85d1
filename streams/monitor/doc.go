// Package monitor is an app's HTTP side: health checks, Prometheus metrics, a live page, and the
// routes by which instances answer each other's queries. It opens no port: serve a [Monitor] at
// the address in application.server.
//
//	/          the page
//	/healthz   200 until the app has stopped or failed, or has been stuck for max.poll.interval.ms
//	/readyz    200 while it has its tasks, and none is restoring
//	/metrics   Prometheus metrics
//
// The routes under /api/ serve the page, and those under /peer/ the other instances. Their JSON may
// gain fields.
//
// The contents of stores, and the text of errors, are served only to requests that [Token] or
// [Authorize] admits. All else is open to whoever reaches the port.
//
// An instance never sends the token. Each query is signed with HMAC-SHA256 for one instance and one use, and
// each answer for its query. The instances' clocks need not agree. Queries go only to addresses in the group's
// assignment, never through a proxy or a redirect. Any client that may join the group can put an address there
// and see the keys asked for, so limit that with an ACL.
//
// The route /api/entries?store=NAME reads a store. With position=TOPIC/PARTITION/OFFSET it first waits for
// that record, as [streams.Query.After] does. With versions=KEY it lists a key's versions, between since and
// until in Unix milliseconds.
//
// Counters never fall while the process lives. An instance without application.server is judged silent by its
// commits alone, after 5 s or three commit intervals.
package monitor
