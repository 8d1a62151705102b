//! Java's key and trust stores, as the PEM text that librdkafka takes. A file's content tells its type.

use std::fmt::Display;
use std::io::Read;
use std::sync::OnceLock;

use openssl::pkcs12::Pkcs12;
use openssl::pkey::{PKey, Private};
use openssl::provider::Provider;
use openssl::x509::X509;
use rdkafka::ClientConfig;
use rowtide_core::options::OptionReader;
use rowtide_core::{Error, Result};
use secrecy::{ExposeSecret, SecretString};

const JKS_MAGIC: [u8; 4] = [0xfe, 0xed, 0xfe, 0xed];
const LARGEST_FILE: u64 = 16 << 20;

#[derive(Clone)]
pub struct Stores {
    trust: Option<Store>,
    key: Option<Store>,
    key_password: SecretString,
}

#[derive(Clone)]
struct Store {
    /// `truststore` or `keystore`.
    role: &'static str,
    place: Place,
    password: SecretString,
}

#[derive(Clone)]
enum Place {
    File(String),
    Text(SecretString),
}

#[derive(Default)]
struct Contents {
    key: Option<PKey<Private>>,
    /// With a key, its own comes first.
    certificates: Vec<X509>,
}

impl Stores {
    pub fn read(options: &mut OptionReader<'_>) -> Self {
        let types = [("JKS", ()), ("PKCS12", ()), ("PEM", ())];
        options.choice("properties.ssl.truststore.type", &types);
        options.choice("properties.ssl.keystore.type", &types);
        let mut store = |role, location, password, texts: &[&'static str]| {
            let texts: Vec<_> = texts.iter().map(|name| options.secret(name).expose_secret().to_owned()).collect();
            let text = Some(texts.concat()).filter(|text| !text.is_empty());
            let (file, password) = (options.text(location), options.secret(password));
            if file.is_some() && text.is_some() {
                options.reject(
                    location,
                    Error::job(format!("the {role} is given both as a file and as text")).remedy("remove one"),
                );
            }
            let place = file.map(Place::File).or(text.map(|text| Place::Text(text.into())))?;
            Some(Store { role, place, password })
        };
        let trust = store(
            "truststore",
            "properties.ssl.truststore.location",
            "properties.ssl.truststore.password",
            &["properties.ssl.truststore.certificates"],
        );
        let key = store(
            "keystore",
            "properties.ssl.keystore.location",
            "properties.ssl.keystore.password",
            &["properties.ssl.keystore.key", "properties.ssl.keystore.certificate.chain"],
        );
        Self { trust, key, key_password: options.secret("properties.ssl.key.password") }
    }

    pub fn is_given(&self) -> bool {
        self.trust.is_some() || self.key.is_some()
    }

    pub fn apply(&self, config: &mut ClientConfig) -> Result<()> {
        if let Some(store) = &self.trust {
            config.set("ssl.ca.pem", store.pem(&store.open(None)?.certificates)?);
        }
        if let Some(store) = &self.key {
            let password = Some(self.key_password.expose_secret()).filter(|password| !password.is_empty());
            let Contents { key, certificates } = store.open(password.or(Some(store.password.expose_secret())))?;
            let key = key.ok_or_else(|| store.unusable("it has no private key"))?;
            let key = key.private_key_to_pem_pkcs8().map_err(|cause| store.unusable(cause))?;
            config.set("ssl.key.pem", String::from_utf8_lossy(&key));
            config.set("ssl.certificate.pem", store.pem(&certificates)?);
        }
        Ok(())
    }
}

impl Store {
    /// Reads a key only if it is given a password for one.
    fn open(&self, key_password: Option<&str>) -> Result<Contents> {
        let mut bytes = Vec::new();
        match &self.place {
            Place::Text(text) => return self.open_pem(text.expose_secret(), key_password),
            Place::File(path) => std::fs::File::open(path)
                .and_then(|file| file.take(LARGEST_FILE).read_to_end(&mut bytes))
                .map_err(|cause| self.unusable(cause))?,
        };
        match str::from_utf8(&bytes) {
            _ if bytes.starts_with(&JKS_MAGIC) => self.open_jks(&bytes, key_password),
            Ok(text) if text.contains("-----BEGIN") => self.open_pem(text, key_password),
            _ => self.open_pkcs12(&bytes),
        }
    }

    fn open_jks(&self, bytes: &[u8], key_password: Option<&str>) -> Result<Contents> {
        // The library widens each byte to one of Java's characters.
        let narrow = |password: &str| password.chars().map(|c| c as u8).collect::<Vec<_>>();
        let (mut store, password) = (jks::KeyStore::new(), self.password.expose_secret());
        match store.load(bytes, &narrow(password)) {
            Ok(()) => {}
            // Java too reads certificates unchecked if it has no password.
            Err(jks::KeyStoreError::InvalidDigest) if password.is_empty() && key_password.is_none() => {}
            Err(jks::KeyStoreError::InvalidDigest) => return Err(self.unusable("its password is wrong")),
            Err(cause) => return Err(self.unusable(format_args!("it is damaged: {cause}"))),
        }
        let (mut aliases, mut contents, mut chain) = (store.aliases(), Contents::default(), Vec::new());
        aliases.sort();
        match (key_password, aliases.iter().find(|alias| store.is_private_key_entry(alias))) {
            (Some(password), Some(alias)) => {
                let entry = store.get_private_key_entry(alias, &narrow(password)).map_err(|_| self.locked_key())?;
                contents.key = PKey::private_key_from_pkcs8(&entry.private_key).ok();
                chain = entry.certificate_chain;
            }
            _ => chain.extend(aliases.iter().filter_map(|alias| match store.get_trusted_certificate_entry(alias) {
                Ok(entry) => Some(entry.certificate),
                Err(_) => store.get_private_key_entry_certificate_chain(alias).ok()?.into_iter().next(),
            })),
        }
        let certificates = chain.iter().map(|certificate| X509::from_der(&certificate.content));
        contents.certificates = certificates.collect::<Result<_, _>>().map_err(|cause| self.unusable(cause))?;
        Ok(contents)
    }

    fn open_pkcs12(&self, bytes: &[u8]) -> Result<Contents> {
        static LEGACY: OnceLock<Option<Provider>> = OnceLock::new();
        let store = Pkcs12::from_der(bytes).map_err(|_| self.unusable("it is not JKS, PKCS12 or PEM"))?;
        let parse = || store.parse2(self.password.expose_secret());
        let parsed = parse().or_else(|_| {
            // Older Javas encrypt with RC2, which OpenSSL 3 keeps apart.
            LEGACY.get_or_init(|| Provider::try_load(None, "legacy", true).ok());
            parse()
        });
        let parsed = parsed.map_err(|_| self.unusable("its password is wrong, or OpenSSL lacks its cipher"))?;
        let certificates = parsed.cert.into_iter().chain(parsed.ca.into_iter().flatten()).collect();
        Ok(Contents { key: parsed.pkey, certificates })
    }

    fn open_pem(&self, text: &str, key_password: Option<&str>) -> Result<Contents> {
        let mut contents = Contents::default();
        for block in text.split("-----BEGIN ").skip(1) {
            let Some((label, body)) = block.split_once("-----") else { continue };
            // Java takes any blanks between the lines, which lets a whole block stand on one.
            let lines: Vec<_> = body.split("-----").next().unwrap_or_default().split_whitespace().collect();
            let block = format!("-----BEGIN {label}-----\n{}\n-----END {label}-----\n", lines.join("\n"));
            if label == "CERTIFICATE" {
                let certificate = X509::from_pem(block.as_bytes());
                contents.certificates.push(certificate.map_err(|_| self.unusable("a certificate is damaged"))?);
            } else if let Some(password) = key_password.filter(|_| label.ends_with("PRIVATE KEY")) {
                let key = PKey::private_key_from_pem_callback(block.as_bytes(), |mut room| {
                    Ok(std::io::Write::write(&mut room, password.as_bytes()).unwrap_or(0))
                });
                contents.key = Some(key.map_err(|_| self.locked_key())?);
            }
        }
        Ok(contents)
    }

    fn pem(&self, certificates: &[X509]) -> Result<String> {
        if certificates.is_empty() {
            return Err(self.unusable("it has no certificate"));
        }
        let blocks: Result<Vec<_>, _> = certificates.iter().map(|certificate| certificate.to_pem()).collect();
        Ok(String::from_utf8_lossy(&blocks.map_err(|cause| self.unusable(cause))?.concat()).into_owned())
    }

    fn locked_key(&self) -> Error {
        self.unusable("its key is damaged, or has another password").remedy("check `properties.ssl.key.password`")
    }

    fn unusable(&self, cause: impl Display) -> Error {
        let (role, file) = (self.role, if let Place::File(path) = &self.place { path } else { "in the options" });
        Error::lasting(format!("cannot use the {role} {file}: {cause}"))
            .remedy(format!("check the `properties.ssl.{role}.*` options"))
    }
}

/// A job's text with the keys in it starred out, and every offset as it was. Unlike other secrets, they span lines.
pub fn hide_private_keys(text: &str) -> String {
    let hidden = |piece: &str| {
        let (key, rest) = piece.split_at(piece.find("-----END").or(piece.find(['\'', '"'])).unwrap_or(piece.len()));
        key.bytes().map(|byte| if byte.is_ascii_whitespace() { byte.into() } else { '*' }).collect::<String>() + rest
    };
    let mut pieces = text.split_inclusive("PRIVATE KEY-----");
    let mut shown = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let is_within = shown.rsplit("-----").nth(1).is_some_and(|label| label.starts_with("BEGIN"));
        shown += &if is_within { hidden(piece) } else { piece.to_owned() };
    }
    shown
}
