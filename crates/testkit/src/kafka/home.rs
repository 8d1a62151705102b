//! What all brokers share, made once: Kafka's jars, a formatted data folder, and Java's key and trust stores.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::Result;

use super::STORE_PASSWORD;
use crate::install::{self, output};
use crate::tls::Certificates;
use crate::{ADMIN_PASSWORD, ADMIN_USER, cache};

const POM: &str = include_str!("pom.xml");

/// The settings that a data folder is formatted with.
pub(super) const NODE: &str = "process.roles=broker,controller\nnode.id=1\ncontroller.listener.names=CONTROLLER\n";

pub(crate) struct Home {
    java: PathBuf,
    jars: PathBuf,
    pub data: PathBuf,
    pub stores: PathBuf,
}

impl Home {
    pub fn install() -> Result<Self> {
        let java = install::java("java")?;
        let jars = install::jars("kafka", POM)?;
        let mut home = Self { java, jars, data: PathBuf::new(), stores: PathBuf::new() };
        home.data = cache::entry("templates/kafka-4.1", |folder| home.format(folder))?.join("data");
        let certificates = Certificates::cached()?;
        let name = format!("kafka-stores/{:08x}", crc32fast::hash(&fs::read(&certificates.ca)?));
        home.stores = cache::entry(&name, |folder| make_stores(folder, &certificates))?;
        Ok(home)
    }

    pub fn java(&self) -> Command {
        let mut command = Command::new(&self.java);
        command.arg("-cp").arg(self.jars.join("*")).arg("-Dorg.slf4j.simpleLogger.defaultLogLevel=warn");
        command
    }

    fn format(&self, folder: &Path) -> Result<()> {
        fs::create_dir(folder)?;
        let addresses =
            "controller.quorum.voters=1@127.0.0.1:2\nlisteners=PLAINTEXT://127.0.0.1:1,CONTROLLER://127.0.0.1:2";
        fs::write(folder.join("server.properties"), format!("{NODE}{addresses}\nlog.dirs=data\n"))?;
        let mut format = self.java();
        format.args(["kafka.tools.StorageTool", "format", "-t", "rowtideTestingKafka00A", "-c", "server.properties"]);
        for mechanism in ["SCRAM-SHA-256", "SCRAM-SHA-512"] {
            format.arg("--add-scram").arg(format!("{mechanism}=[name={ADMIN_USER},password={ADMIN_PASSWORD}]"));
        }
        output(format.current_dir(folder)).map(drop)
    }
}

/// Java's own tool makes them, as it has made those that users have.
fn make_stores(folder: &Path, certificates: &Certificates) -> Result<()> {
    fs::create_dir(folder)?;
    let join = |name: &str, parts: &[&Path]| -> Result<()> {
        let parts: Result<String, _> = parts.iter().map(fs::read_to_string).collect();
        Ok(fs::write(folder.join(name), parts?)?)
    };
    join("trust.pem", &[&certificates.ca])?;
    join("key.pem", &[&certificates.key, &certificates.certificate])?;
    let keytool = install::java("keytool")?;
    for arguments in [
        "-importcert -alias ca -file trust.pem -keystore trust.jks -storetype JKS -storepass {}",
        "-importcert -alias ca -file trust.pem -keystore trust.p12 -storetype PKCS12 -storepass {}",
        "-genkeypair -alias client -keyalg RSA -dname CN=client -validity 36500 -keystore key.p12 -storepass {}",
        "-exportcert -alias client -rfc -file client.pem -keystore key.p12 -storepass {}",
        "-importkeystore -srckeystore key.p12 -srcstorepass {} -srcalias client \
         -destkeystore key.jks -deststoretype JKS -deststorepass {} -destkeypass key-{}",
        "-J-Dkeystore.pkcs12.legacy -importkeystore -srckeystore key.p12 -srcstorepass {} \
         -destkeystore key-java-8.p12 -deststoretype PKCS12 -deststorepass {}",
    ] {
        let arguments = arguments.replace("{}", STORE_PASSWORD);
        output(Command::new(&keytool).args(arguments.split_whitespace()).arg("-noprompt").current_dir(folder))?;
    }
    join("clients.pem", &[&certificates.ca, &folder.join("client.pem")])
}
