//! A job's statements all run at once, so one that reads a table a single time would see some of what another writes.

use std::collections::HashSet;
use std::path::PathBuf;

use rowtide_core::{Error, Result};

use crate::{Endpoint, Path};

#[derive(PartialEq, Eq, Hash)]
enum Address {
    Folder(PathBuf),
    Table([String; 2]),
}

pub fn refuse(paths: &[Path]) -> Result<()> {
    let written: HashSet<_> = paths.iter().filter_map(|path| address(&path.sink)).collect();
    let inputs = paths.iter().flat_map(|path| &path.stateful).flat_map(|it| &it.inputs).map(|(source, _)| source);
    let mut read_once = paths
        .iter()
        .map(|path| &path.source)
        .chain(inputs)
        .filter(|source| source.options.get("source.monitor-interval").is_none());
    match read_once.find(|source| address(source).is_some_and(|address| written.contains(&address))) {
        Some(source) => Err(Error::job("reading a table that the same job writes is not supported")
            .remedy("a job's statements all run at once: read it in a second job, or share the query through a view")
            .at(source.span.clone())),
        None => Ok(()),
    }
}

fn address(Endpoint { connector, options, in_catalog, .. }: &Endpoint) -> Option<Address> {
    let option = |names: &[&str]| names.iter().find_map(|name| options.get(name)).map(|found| found.value.trim());
    Some(match (connector.value.as_str(), in_catalog) {
        ("filesystem", _) => Address::Folder(std::path::absolute(option(&["path"])?.trim_start_matches("file:")).ok()?),
        ("jdbc", None) => {
            let (url, table) = (option(&["url", "connector.url"])?, option(&["table-name", "connector.table"])?);
            Address::Table([url.split('?').next()?.into(), table.into()])
        }
        ("jdbc", Some(name)) => {
            let server = option(&["base-url"])?.trim_end_matches('/');
            Address::Table([format!("{server}/{}", name.database), name.table.clone()])
        }
        _ => return None,
    })
}
