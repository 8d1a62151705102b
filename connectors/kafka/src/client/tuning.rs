//! The properties that rowtide has no use for.

use rowtide_core::options::OptionReader;

/// They change how Java's client goes about its work, but not what is read or written.
const TUNING: &[&str] = &[
    "properties.allow.auto.create.topics",
    "properties.auto.commit.enable",
    "properties.auto.commit.interval.ms",
    "properties.auto.include.jmx.reporter",
    "properties.batch.size",
    "properties.buffer.memory",
    "properties.check.crcs",
    "properties.client.dns.lookup",
    "properties.compression.gzip.level",
    "properties.compression.lz4.level",
    "properties.compression.zstd.level",
    "properties.connections.max.idle.ms",
    "properties.default.api.timeout.ms",
    "properties.enable.auto.commit",
    "properties.enable.metrics.push",
    "properties.fetch.*",
    "properties.flink.disable-metrics",
    "properties.flink.poll-timeout",
    "properties.group.instance.id",
    "properties.group.protocol",
    "properties.group.remote.assignor",
    "properties.heartbeat.interval.ms",
    "properties.linger.ms",
    "properties.max.block.ms",
    "properties.max.in.flight.requests.per.connection",
    "properties.max.partition.fetch.bytes",
    "properties.max.poll.*",
    "properties.metadata.*",
    "properties.metric.reporters",
    "properties.metrics.*",
    "properties.partition.assignment.strategy",
    "properties.partitioner.adaptive.partitioning.enable",
    "properties.partitioner.availability.timeout.ms",
    "properties.receive.buffer.bytes",
    "properties.reconnect.backoff.*",
    "properties.register.consumer.metrics",
    "properties.register.producer.metrics",
    "properties.request.timeout.ms",
    "properties.retries",
    "properties.retry.backoff.*",
    "properties.sasl.kerberos.*",
    "properties.sasl.login.connect.timeout.ms",
    "properties.sasl.login.read.timeout.ms",
    "properties.sasl.login.refresh.*",
    "properties.sasl.login.retry.*",
    "properties.security.providers",
    "properties.send.buffer.bytes",
    "properties.session.timeout.ms",
    "properties.socket.connection.setup.*",
    "properties.ssl.keymanager.algorithm",
    "properties.ssl.provider",
    "properties.ssl.secure.random.implementation",
    "properties.ssl.trustmanager.algorithm",
];

const JAVA_CODE: &[&str] = &[
    "properties.config.providers",
    "properties.interceptor.classes",
    "properties.partitioner.class",
    "properties.sasl.client.callback.handler.class",
    "properties.sasl.login.callback.handler.class",
    "properties.sasl.login.class",
    "properties.ssl.engine.factory.class",
];

pub fn read(options: &mut OptionReader<'_>) {
    options.tuning(TUNING);
    let codecs = [
        "properties.key.deserializer",
        "properties.key.serializer",
        "properties.value.deserializer",
        "properties.value.serializer",
    ];
    // In Flink too, the table's formats take their place.
    options.tuning(&codecs);
    options.only("properties.partitioner.ignore.keys", &["false"], "a key decides its partition");
    options.only("properties.exclude.internal.topics", &["true"], "a pattern leaves out Kafka's own topics");
    JAVA_CODE.iter().for_each(|name| options.refuse_rest(name, "rowtide runs no Java classes"));
    options.refuse_rest("properties.ssl.cipher.suites", "OpenSSL's configuration chooses the ciphers");
    options.refuse_rest("properties.sasl.oauthbearer.", "the mechanisms are PLAIN and SCRAM");
}
