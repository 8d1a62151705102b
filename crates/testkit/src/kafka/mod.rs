//! A private Apache Kafka of one node.

mod home;
mod topics;

use std::fs;
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use anyhow::Result;
use rdkafka::ClientConfig;
use rdkafka::consumer::{BaseConsumer, Consumer};

pub(crate) use self::home::Home;
pub use self::topics::{Message, Transaction};
use crate::install::output;
use crate::port::Port;
use crate::server::Server;
use crate::{ADMIN_PASSWORD, ADMIN_USER, or_panic};

/// Of every store in [`Kafka::stores`].
pub const STORE_PASSWORD: &str = "store-secret";

/// For a quick start and little memory, at the cost of top speed.
const SMALL_JVM: &[&str] = &["-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData"];

const SETTINGS: &str = "
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,MUTUAL:SSL,MISNAMED:SSL,\
SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
log.dirs=data
offsets.topic.replication.factor=1
offsets.topic.num.partitions=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1
transaction.state.log.num.partitions=1
group.initial.rebalance.delay.ms=0
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=3000
num.network.threads=1
num.io.threads=4
log.retention.ms=-1
log.index.size.max.bytes=1048576
log.cleaner.dedupe.buffer.size=4194304
log.cleaner.backoff.ms=500
log.initial.task.delay.ms=500
sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
ssl.keystore.type=PEM
ssl.truststore.type=PEM
listener.name.mutual.ssl.client.auth=required
";

/// A way into the broker. SASL takes [`ADMIN_USER`] by PLAIN, SCRAM-SHA-256 or SCRAM-SHA-512.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Listener {
    Plaintext,
    Ssl,
    /// TLS that demands a client's certificate.
    Mutual,
    /// TLS at a loopback address that the broker's certificate does not name.
    Misnamed,
    SaslPlaintext,
    SaslSsl,
}

impl Listener {
    pub const ALL: [Self; 6] =
        [Self::Plaintext, Self::Ssl, Self::Mutual, Self::Misnamed, Self::SaslPlaintext, Self::SaslSsl];

    pub fn name(self) -> &'static str {
        ["PLAINTEXT", "SSL", "MUTUAL", "MISNAMED", "SASL_PLAINTEXT", "SASL_SSL"][self as usize]
    }
}

/// Kafka 4.1 on loopback ports. It creates a topic that a producer asks for, and keeps messages for ever.
pub struct Kafka {
    server: Server,
    /// In the order of [`Listener::ALL`]. The server's own port is the controller's.
    ports: Vec<Port>,
    home: Home,
    jvm_options: Vec<String>,
}

impl Kafka {
    /// Starts a broker of one's own. Each of `extra_args` is a setting, such as `auto.create.topics.enable=false`, or
    /// an option for Java, such as `-Xmx1g`. Any such option replaces all those that keep the broker small and slow.
    #[track_caller]
    pub fn start(extra_args: &[&str]) -> Self {
        or_panic(Self::try_start(extra_args))
    }

    /// The one broker that this process's tests share. Give each test its own topics and groups.
    pub fn shared() -> &'static Self {
        static BROKER: OnceLock<Kafka> = OnceLock::new();
        BROKER.get_or_init(|| Self::start(&[]))
    }

    pub fn try_start(extra_args: &[&str]) -> Result<Self> {
        let (jvm_options, settings): (Vec<&str>, Vec<&str>) = extra_args.iter().partition(|arg| arg.starts_with('-'));
        let jvm_options = if jvm_options.is_empty() { SMALL_JVM } else { &jvm_options };
        let this = Self {
            home: Home::install()?,
            server: Server::new("kafka", "KILL")?,
            ports: Listener::ALL.iter().map(|_| Port::reserve()).collect::<Result<_>>()?,
            jvm_options: jvm_options.iter().map(|&option| option.to_owned()).collect(),
        };
        output(Command::new("cp").arg("-R").arg(&this.home.data).arg(this.server.data_folder()))?;
        fs::write(this.server.folder().join("server.properties"), this.properties() + &settings.join("\n"))?;
        this.launch()?;
        Ok(this)
    }

    /// `host:port`, without TLS or a login.
    pub fn address(&self) -> String {
        self.address_of(Listener::Plaintext)
    }

    pub fn address_of(&self, listener: Listener) -> String {
        let host = if listener == Listener::Misnamed { "127.0.0.2" } else { "127.0.0.1" };
        format!("{host}:{}", self.ports[listener as usize].number)
    }

    /// A folder with the authority in `trust.jks`, `trust.p12` and `trust.pem`, and a key that the broker accepts in
    /// `key.jks`, `key.p12`, `key-java-8.p12` and `key.pem`. The key in `key.jks` has `key-` before its password.
    pub fn stores(&self) -> &Path {
        &self.home.stores
    }

    pub fn log(&self) -> String {
        self.server.log()
    }

    /// Sends SIGKILL, and waits until the broker has gone.
    pub fn kill(&self) {
        self.server.kill();
    }

    /// Kills the broker if it is running, and starts it again with the same data and ports.
    #[track_caller]
    pub fn restart(&self) {
        or_panic(self.launch());
    }

    /// The start of the settings of a client of one's own.
    pub fn client(&self) -> ClientConfig {
        let mut config = ClientConfig::new();
        config.set("bootstrap.servers", self.address()).set("retry.backoff.ms", "20");
        config
    }

    fn properties(&self) -> String {
        let listeners = Listener::ALL.map(|listener| format!("{}://{}", listener.name(), self.address_of(listener)));
        let (controller, stores) = (format!("127.0.0.1:{}", self.server.port()), self.stores().display());
        let mut lines = vec![
            format!("{}{SETTINGS}", home::NODE),
            format!("controller.quorum.voters=1@{controller}"),
            format!("listeners={},CONTROLLER://{controller}", listeners.join(",")),
            format!("ssl.keystore.location={stores}/key.pem"),
            format!("ssl.truststore.location={stores}/clients.pem"),
        ];
        let plain = format!("plain.PlainLoginModule required user_{ADMIN_USER}=\"{ADMIN_PASSWORD}\"");
        let scram = "scram.ScramLoginModule required";
        for listener in ["sasl_plaintext", "sasl_ssl"] {
            for (mechanism, login) in [("plain", plain.as_str()), ("scram-sha-256", scram), ("scram-sha-512", scram)] {
                let name = format!("listener.name.{listener}.{mechanism}.sasl.jaas.config");
                lines.push(format!("{name}=org.apache.kafka.common.security.{login};"));
            }
        }
        lines.join("\n") + "\n"
    }

    fn launch(&self) -> Result<()> {
        let mut command = self.home.java();
        command.args(&self.jvm_options).args(["kafka.Kafka", "server.properties"]);
        let probe: BaseConsumer = self.client().set("reconnect.backoff.max.ms", "200").create()?;
        self.server.launch(command, || {
            let metadata = probe.fetch_metadata(None, Duration::from_secs(1))?;
            anyhow::ensure!(!metadata.brokers().is_empty(), "the broker has not joined its cluster");
            Ok(())
        })
    }
}
