package config

import "strings"

var (
	mechanism = kind{allowed: "a SASL mechanism's name", parse: func(s string) (string, bool) {
		return strings.ToUpper(s), legalMechanism.MatchString(s)
	}}
	protocols   = oneOf("PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL")
	storeType   = optional(oneOf("JKS", "PKCS12", "PEM"))
	tlsVersions = listOf("TLSv1.2, TLSv1.3 or both", oneOf("TLSv1.3", "TLSv1.2", "TLSv1.1", "TLSv1").parse)
	strategy    = class(TopicNameStrategy, RecordNameStrategy, TopicRecordNameStrategy)
)

var loginSettings = []definition{
	{SASLMechanism, kafka, mechanism, "GSSAPI", "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 and OAUTHBEARER are built in. Any other, Java's default included, must be passed as an option."},
	{SASLJAASConfig, kafka, secret, "", "One JAAS login module with its options."},
	{SASLUsername, kafka, text, "", "The user for PLAIN and SCRAM, in place of a JAAS string."},
	{SASLPassword, kafka, secret, "", "The password for PLAIN and SCRAM, in place of a JAAS string."},
	{"sasl.login.callback.handler.class", kafka, text, "", "Kafka's and Strimzi's OAuth handlers are understood. Any other needs a mechanism passed as an option."},
	{"sasl.client.callback.handler.class", kafka, text, "", "A handler, such as MSK IAM's, needs a mechanism passed as an option."},
	{"sasl.oauthbearer.token.endpoint.url", kafka, optional(urlOf("https", "http", "file")), "", "Where tokens come from: an OAuth server (client credentials grant), or a file that is read at each login."},
	{"sasl.oauthbearer.client.credentials.client.id", kafka, text, "", "The OAuth client, in place of the JAAS option `clientId`."},
	{"sasl.oauthbearer.client.credentials.client.secret", kafka, secret, "", "The OAuth secret, in place of the JAAS option `clientSecret`."},
	{"sasl.oauthbearer.scope", kafka, text, "", "The scope to ask for, in place of the JAAS option `scope`."},
	{"sasl.oauthbearer.extensions", kafka, text, "", "SASL extensions as `name=value` pairs separated by commas, beside the JAAS options `extension_*`."},
	{"sasl.login.read.timeout.ms", kafka, millis(1, maxInt32), "10000", "How long one request for a token may take."},
}

var tlsSettings = []definition{
	{SSLTruststoreLocation, kafka | registry, text, "", "A JKS, PKCS12 or PEM file of trusted certificates. Without any, the system's are trusted."},
	{SSLTruststorePassword, kafka | registry, secret, "", "The trust store's password."},
	{"ssl.truststore.type", kafka | registry, storeType, "", "Optional: the file's content decides."},
	{"ssl.truststore.certificates", kafka | registry, text, "", "Trusted certificates as inline PEM."},
	{"ssl.ca.location", kafka | registry, text, "", "A PEM file of trusted certificates, a directory of them, or `probe` for the system's."},
	{SSLKeystoreLocation, kafka | registry, text, "", "A JKS, PKCS12 or PEM file with the client's key and certificate chain."},
	{SSLKeystorePassword, kafka | registry, secret, "", "The key store's password."},
	{"ssl.keystore.type", kafka | registry, storeType, "", "Optional: the file's content decides."},
	{"ssl.keystore.key", kafka | registry, secret, "", "The client's key as inline PEM."},
	{"ssl.keystore.certificate.chain", kafka | registry, text, "", "The client's certificate chain as inline PEM."},
	{"ssl.key.location", kafka | registry, text, "", "A PEM file with the client's key."},
	{"ssl.certificate.location", kafka | registry, text, "", "A PEM file with the client's certificate chain."},
	{SSLKeyPassword, kafka | registry, secret, "", "The password of an encrypted PEM key, or of a JKS key if it differs from the store's."},
	{"ssl.endpoint.identification.algorithm", kafka | registry, optional(oneOf("https", "none")), "https", "Empty or `none` turns off the host name check. The chain is still verified."},
	{"enable.ssl.certificate.verification", kafka | registry, boolean, "true", "False accepts any server certificate, which lets anyone on the network pose as the server."},
	{"ssl.enabled.protocols", kafka | registry, tlsVersions, "TLSv1.2,TLSv1.3", "TLS versions to offer. Older ones in the list are never used."},
	{"ssl.protocol", kafka | registry, oneOf("TLSv1.3", "TLSv1.2", "TLS"), "TLSv1.3", "The newest TLS version to offer."},
	{"ssl.cipher.suites", kafka | registry, text, "", "TLS 1.2 cipher suites by IANA name, separated by commas. Go does not let TLS 1.3's be chosen: a list with none of them turns TLS 1.3 off, and a list with any allows all."},
}

var registrySettings = []definition{
	{SchemaRegistryURL, registry, optional(httpURLs), "", "The registry's addresses."},
	{BasicAuthCredentialsSource, registry, oneOf("URL", "USER_INFO", "SASL_INHERIT"), "URL", "Where the registry's user and password come from: the URL, `basic.auth.user.info`, or the SASL login. The default is USER_INFO when that key is set."},
	{BasicAuthUserInfo, registry, secret, "", "`user:password` for the registry."},
	{"bearer.auth.credentials.source", registry, oneOf("STATIC_TOKEN"), "STATIC_TOKEN", "Where the registry's bearer token comes from."},
	{BearerAuthToken, registry, secret, "", "A bearer token for the registry."},
	{AutoRegisterSchemas, registry, boolean, "true", "Whether a writer registers its schema. If not, the schema must be there already."},
	{NormalizeSchemas, registry, boolean, "false", "Whether the registry normalises a writer's schema and its references, so that other spellings of them get the same id."},
	{UseLatestVersion, registry, boolean, "false", "Whether a writer that does not register uses its subject's latest schema."},
	{KeySubjectNameStrategy, registry, strategy, TopicNameStrategy, "How a key schema's subject is named."},
	{ValueSubjectNameStrategy, registry, strategy, TopicNameStrategy, "How a value schema's subject is named."},
}
