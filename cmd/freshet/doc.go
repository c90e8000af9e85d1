// Command freshet is the tool that comes with the Freshet library. Run "freshet
// help" for its commands.
//
// # Rights
//
//   - status: Describe on the group and on the topics that it reads.
//   - state: Describe on the group; Read on the app's record and the store's topic. To write, the app's own
//     rights and those that exactly-once needs.
//   - reset: Read on the group and on the topics that it reads; Delete on the internal topics; Read and Write
//     on the app's record; Describe on the groups and topics of apps with a similar id and Read on their
//     records, or it cannot see them.
//
// # Status
//
// An active task may still be restoring. The lag runs from the commit, or from the first record that is kept
// if that is later, to the high watermark. Global tables are read outside the group, and are not shown.
// WARMING UP lists the tasks that move to a member once its copy has caught up.
//
// # The lines of a dump
//
//	{"key":"light","start":"2026-03-01T09:00:00Z","end":"2026-03-01T10:00:00Z","value":42,"time":"2026-03-01T09:58:07.5Z"}
//
// The fields are:
//
//   - key, value: JSON, for the built-in serdes. JSON Schema, and Avro if the settings have
//     schema.registry.url, are {"schema_id":7,"data":...}.
//   - key_base64, value_base64: the bytes instead, for other serdes or where JSON would change them. On the
//     command line, add --base64 key or --base64 value.
//   - start, end, time: the window, and the row's time. They may also be Unix milliseconds.
//   - "deleted":true: in place of a value. A versioned store's dump has a line for each version, deletes too.
//   - headers: only in an operator's own store, such as a join's, whose lines are its changelog's records.
//   - partition, partitions: only if the keys are not where Java's partitioner would put them.
//
// A file may be UTF-8, or UTF-16 with a byte order mark.
//
// # Reset
//
// An offset outside a partition becomes its nearer end. A time selects the first record at or after it, or
// else the end. A reset waits for a killed instance's transaction, if that holds offsets. It clears the
// metadata of every commit, and deletes the record's copies of the offsets that it replaces, so start the app
// before the new ones expire.
//
// State directories need no cleaning. A store remembers its changelog's topic ID, and is wiped when the topic
// has been created anew. A store without a changelog is tied to a mark in the commits' metadata, so it starts
// empty too, however late its instance returns.
//
// With --keep-state, event time stays where it is, and the offsets also go into the app's record, so they do
// not expire. --input-topics may then name repartition topics too. A store with no changelog starts empty if
// its offsets move back.
//
// # Apps with similar ids
//
// A reset deletes the topics that the app's record lists, and none that another app's record lists. A topic
// that is in both is unclear. One that the app gave up before it had a record is kept, unless you name it in
// --delete-topics.
//
// The rest of this section is for an app that has no record, because only Java or release 6c079aa has run it.
// A topic counts as internal if its name is <id>-<name> followed by -changelog, -repartition,
// -subscription-registration-topic or -subscription-response-topic, or is one that Java generates. If an
// output topic has such a name, pass it to --keep-topics. An internal topic that was given another name is not
// found; delete it yourself.
//
// A name does not say which app made a topic. shop-eu-counts-changelog may be the store eu-counts of shop, or
// the store counts of shop-eu. The first rule that applies decides:
//
//   - A name that Java generated, such as KSTREAM-AGGREGATE-STATE-STORE-0000000003, follows an id: delete if
//     it is this app's id, else keep.
//   - A group whose id fits the name has commits for the topic, or for the repartition topic named like this
//     changelog: delete if it is this app's group, keep if another's, unclear if both.
//   - A group with a longer id fits the name: keep.
//   - <name> has a hyphen, so an app with a longer id could have made it before its group expired: unclear.
//   - The app's id has a hyphen, so an app with a shorter id could have made it: unclear.
//   - None of these: delete.
//
// While any topic is unclear, --execute changes nothing and lists those topics. --delete-topics overrules the
// rules, except that a topic which one of the first two keeps is never deleted.
package main
