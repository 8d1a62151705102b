//! TLS and SASL.

use rdkafka::ClientConfig;
use rowtide_core::options::OptionReader;
use rowtide_core::{Error, Result};
use secrecy::ExposeSecret;

use super::jaas::{self, Account};
use super::stores::Stores;

const PROTOCOL: &str = "properties.security.protocol";
const MECHANISM: &str = "properties.sasl.mechanism";
const JAAS: &str = "properties.sasl.jaas.config";

#[derive(Clone)]
pub struct Security {
    protocol: &'static str,
    login: Option<(&'static str, Account)>,
    stores: Stores,
    checks_host: bool,
}

impl Security {
    pub fn read(options: &mut OptionReader<'_>) -> Self {
        let protocols = ["PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"].map(|name| (name, name));
        let protocol = options.choice(PROTOCOL, &protocols).unwrap_or("PLAINTEXT");
        let login = match protocol.starts_with("SASL") {
            true => options.require(MECHANISM, mechanism).zip(options.require(JAAS, jaas::account)),
            false => {
                options.parse(MECHANISM, |_| Ok(()));
                if options.parse(JAAS, |_| Ok(())).is_some() {
                    options.warn(format!("`{JAAS}` is not used, as `{PROTOCOL}` is {protocol}"));
                }
                None
            }
        };
        let stores = Stores::read(options);
        if stores.is_given() && !protocol.ends_with("SSL") {
            options.warn(format!("the connection to Kafka is not encrypted, as `{PROTOCOL}` is {protocol}"));
        }
        let checks_host = options.parse("properties.ssl.endpoint.identification.algorithm", |text| {
            match text.trim().to_lowercase().as_str() {
                "https" => Ok(true),
                "" => Ok(false),
                _ => Err(Error::job(format!("unknown algorithm `{text}`"))
                    .remedy("write `https`, or nothing so as not to check the broker's name")),
            }
        });
        let versions = "TLS 1.2 and 1.3 are both offered";
        options.only("properties.ssl.protocol", &["TLS", "TLSv1.2", "TLSv1.3"], versions);
        options.parse("properties.ssl.enabled.protocols", |text| {
            match text.split(',').any(|it| it.trim() == "TLSv1.2") {
                true => Ok(()),
                false => Err(Error::job(format!("`{text}` is not supported: {versions}"))
                    .remedy("remove the option, and set the lowest version at the broker")),
            }
        });
        Self { protocol, login, stores, checks_host: checks_host.unwrap_or(true) }
    }

    pub fn apply(&self, config: &mut ClientConfig) -> Result<()> {
        config.set("security.protocol", self.protocol);
        if let Some((mechanism, Account { user, password })) = &self.login {
            config.set("sasl.mechanism", *mechanism).set("sasl.username", user);
            config.set("sasl.password", password.expose_secret());
        }
        if self.protocol.ends_with("SSL") {
            config.set("ssl.endpoint.identification.algorithm", if self.checks_host { "https" } else { "none" });
            self.stores.apply(config)?;
        }
        Ok(())
    }
}

fn mechanism(text: &str) -> Result<&'static str> {
    const KNOWN: [&str; 3] = ["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"];
    KNOWN.into_iter().find(|known| known.eq_ignore_ascii_case(text.trim())).ok_or_else(|| {
        Error::job(format!("the mechanism `{text}` is not supported"))
            .remedy(format!("supported: {}", KNOWN.join(", ")))
    })
}
