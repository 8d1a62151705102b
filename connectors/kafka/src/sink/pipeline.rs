//! The options of a pipeline's sink, and the messages of its tables.

use rowtide_core::error::Findings;
use rowtide_core::options::Options;
use rowtide_core::selector::Selector;
use rowtide_core::{Column, DataType, Error, Result, Table};
use rowtide_formats::PipelineFormats;

use super::delivery::Delivery;
use super::outlet::{Outlet, Part, Placing, Topic, Updates};
use crate::client::Properties;
use crate::config::{Guarantee, Topics, topic_name};

pub struct Pipeline {
    formats: PipelineFormats,
    topic: Option<String>,
    mapping: Vec<(Selector, String)>,
    hashes_keys: bool,
    names_table: bool,
    headers: Vec<(String, String)>,
}

impl Pipeline {
    pub fn read(options: &Options, findings: &mut Findings) -> Option<(Self, Delivery)> {
        let (mut rest, problems) = (options.clone(), findings.problems.len());
        let formats = PipelineFormats::take(&mut rest, findings);
        let mut reader = rest.reader("the kafka sink", findings);
        let properties = Properties::read(&mut reader);
        let guarantee = reader.choice("sink.delivery-guarantee", &Guarantee::NAMES);
        let id_prefix = reader.text("sink.transactional-id-prefix");
        let topic =
            reader.parse("topic", |name| Some(name.trim()).filter(|it| !it.is_empty()).map(topic_name).transpose());
        let mapping = reader.parse("sink.tableId-to-topic.mapping", |text| {
            let rule = |(tables, topic): (String, String)| Ok((Selector::parse(&tables)?, topic_name(&topic)?));
            pairs(text, |pair| pair.rsplit_once(':'), "shop.orders:orders;shop.\\.*:rest")?
                .into_iter()
                .map(rule)
                .collect()
        });
        let hashes_keys = reader.choice("partition.strategy", &[("all-to-zero", false), ("hash-by-key", true)]);
        let names_table = reader.flag("sink.add-tableId-to-header-enabled");
        let headers = reader.parse("sink.custom-header", |text| pairs(text, |pair| pair.split_once(':'), "a:1;b:2"));
        reader.finish();
        let delivery = Delivery::new(&properties?, guarantee, id_prefix);
        let delivery = findings.note(delivery.map_err(|error| error.at(options.span.clone())))?;
        let pipeline = Self {
            formats: formats?,
            topic: topic.flatten(),
            mapping: mapping.unwrap_or_default(),
            hashes_keys: hashes_keys.unwrap_or(false),
            names_table: names_table.unwrap_or(false),
            headers: headers.unwrap_or_default(),
        };
        (findings.problems.len() == problems).then_some((pipeline, delivery))
    }

    pub fn outlet(&self, table: &Table) -> Result<Outlet> {
        let id = &table.id;
        let mapped = || self.mapping.iter().find(|(tables, _)| tables.matches(id)).map(|(_, topic)| topic);
        let topic = match self.topic.as_ref().or_else(mapped) {
            Some(topic) => topic.clone(),
            None => topic_name(&id.to_string())
                .map_err(|error| error.remedy("give the table a topic in `sink.tableId-to-topic.mapping`"))?,
        };
        let key_columns =
            [Column::new("TableId", DataType::String, false)].into_iter().chain(table.key_columns().cloned());
        let key = self.formats.key.encoder(&Table::new(id.clone(), key_columns.collect(), Vec::new()))?;
        let names = [
            ("namespace", id.namespace.as_deref()),
            ("schemaName", id.schema.as_deref()),
            ("tableName", Some(&id.name)),
        ];
        let names = names.map(|(header, name)| (header.to_owned(), name.unwrap_or_default().to_owned()));
        Ok(Outlet {
            topic: Topic { allowed: Topics::Named(vec![topic]), column: None },
            key: Some(Part { constant: Some(id.to_string()), columns: table.key.clone(), encoder: key }),
            value: Part {
                constant: None,
                columns: (0..table.columns.len()).collect(),
                encoder: self.formats.value_encoder(table)?,
            },
            updates: Updates::Joined,
            placing: if self.hashes_keys { Placing::ByKey } else { Placing::First },
            headers: names.into_iter().filter(|_| self.names_table).chain(self.headers.clone()).collect(),
            header_columns: Vec::new(),
            time_column: None,
        })
    }
}

fn pairs(text: &str, split: fn(&str) -> Option<(&str, &str)>, example: &str) -> Result<Vec<(String, String)>> {
    let pair = |pair: &str| {
        let (left, right) = split(pair).ok_or_else(|| {
            Error::job(format!("`{}` has no `:`", pair.trim())).remedy(format!("write it like `{example}`"))
        })?;
        Ok((left.trim().to_owned(), right.trim().to_owned()))
    };
    text.split(';').filter(|pair| !pair.trim().is_empty()).map(pair).collect()
}
