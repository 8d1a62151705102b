//! The options that go with `connector.type`, from before Flink 1.11, under today's names.
//! `format.type` and `format.*` are the formats' own business.

use rowtide_core::Error;
use rowtide_core::error::Findings;
use rowtide_core::options::{Options, Setting};

const RENAMED: &[(&str, &str)] = &[
    ("connector.topic", "topic"),
    ("connector.startup-mode", "scan.startup.mode"),
    ("connector.specific-offsets", "scan.startup.specific-offsets"),
    ("connector.startup-timestamp-millis", "scan.startup.timestamp-millis"),
    ("connector.sink-partitioner", "sink.partitioner"),
];

pub fn modernized(given: &Options, findings: &mut Findings) -> Options {
    let is_legacy = |setting: &mut Setting| {
        let name = setting.name.to_lowercase();
        name.starts_with("connector.") || name == "update-mode"
    };
    let mut options = given.clone();
    let mut legacy =
        Options { settings: options.settings.extract_if(.., is_legacy).collect(), span: given.span.clone() };
    if legacy.settings.is_empty() {
        return options;
    }
    let mut renamed = Vec::new();
    for [key, value] in indexed(&mut legacy, "connector.properties", ["key", "value"]) {
        renamed.push(Setting { name: format!("properties.{}", key.value.trim()), name_span: key.value_span, ..value });
    }
    let offsets = indexed(&mut legacy, "connector.specific-offsets", ["partition", "offset"]);
    if let Some([first, _]) = offsets.first() {
        let pairs =
            offsets.iter().map(|[partition, offset]| format!("partition:{},offset:{};", partition.value, offset.value));
        renamed.push(Setting::implied(
            "scan.startup.specific-offsets",
            pairs.collect::<String>(),
            first.value_span.clone(),
        ));
    }
    let is_property = |setting: &mut Setting| setting.name.to_lowercase().starts_with("connector.properties.");
    for setting in legacy.settings.extract_if(.., is_property) {
        renamed.push(Setting { name: setting.name.split_once('.').unwrap_or_default().1.to_owned(), ..setting });
    }

    let mut reader = legacy.reader("the kafka connector", findings);
    for &(old, name) in RENAMED {
        reader.parse(old, |_| Ok(()));
        renamed.extend(legacy.get(old).map(|setting| Setting { name: name.into(), ..setting.clone() }));
    }
    reader.choice("connector.version", &["universal", "0.11", "0.10"].map(|version| (version, ())));
    reader.only("connector.property-version", &["1"], "there was no other version");
    reader.only("update-mode", &["append"], "these options know only inserts");
    reader.refuse_rest("connector.sink-partitioner-class", "rowtide runs no Java classes");
    reader.finish();

    for setting in renamed {
        if options.get(&setting.name).is_some() {
            let twice = Error::job(format!("`{}` is given twice, under an old name and a new one", setting.name));
            findings.problems.push(twice.remedy("remove one of them").at(setting.name_span.clone()));
        }
        options.set(setting);
    }
    options
}

/// Takes `list.0.a` and `list.0.b`, `list.1.a` and `list.1.b`, and so on.
fn indexed(options: &mut Options, list: &str, parts: [&str; 2]) -> Vec<[Setting; 2]> {
    let mut pairs = Vec::new();
    for index in 0..options.settings.len() {
        let names = parts.map(|part| format!("{list}.{index}.{part}"));
        if names.iter().all(|name| options.get(name).is_some())
            && let [Some(first), Some(second)] = names.map(|name| options.take(&name))
        {
            pairs.push([first, second]);
        }
    }
    pairs
}
