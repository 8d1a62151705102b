//! A table's options beside its connection.

use rowtide_core::Error;
use rowtide_core::options::OptionReader;
use rowtide_database::{Lookup, Partitions, Strategy};

/// A row is written as soon as the sink is free, so no bound on its delay can be missed.
pub fn modern(options: &mut OptionReader<'_>) -> Lookup {
    options.parse("sink.buffer-flush.max-rows", Lookup::integer);
    options.duration("sink.buffer-flush.interval");
    options.choice("filter.handling.policy", &[("always", ()), ("never", ())]);
    options.only("compatible-mode", &["mysql"], "of OceanBase's modes only MySQL's is spoken");
    options.tuning(&[
        "scan.fetch-size",
        "scan.auto-commit",
        "sink.max-retries",
        "sink.parallelism",
        "connection.max-retry-timeout",
    ]);
    let lookup = Lookup::default().read(options);
    let bounds = [["scan.partition.lower-bound", "scan.partition.upper-bound"]];
    partitioned(lookup, options, ["scan.partition.column", "scan.partition.num"], &bounds)
}

pub fn legacy(options: &mut OptionReader<'_>) -> Lookup {
    options.parse("connector.write.flush.max-rows", Lookup::integer);
    options.duration("connector.write.flush.interval");
    options.number::<u8>("connector.property-version", 1, 1);
    options.tuning(&["connector.read.fetch-size", "connector.write.max-retries"]);
    let max_rows = Lookup::read_max_rows(options, "connector.lookup.cache.max-rows");
    let ttl = options.duration("connector.lookup.cache.ttl");
    let implied = if max_rows.is_some() && ttl.is_some() { Strategy::Partial } else { Strategy::None };
    let strategy = options.choice("connector.lookup.cache.strategy", Strategy::OLDER_NAMES);
    if strategy.is_none() && max_rows.is_some() != ttl.is_some() {
        options.warn(
            "no lookup is cached, as that takes both `connector.lookup.cache.max-rows` and `ttl`, or a `strategy`"
                .into(),
        );
    }
    // This one counts the first try too.
    let retries = Lookup::read_retries(options, "connector.lookup.max-retries").unwrap_or(3).saturating_sub(1);
    let lookup = Lookup { strategy: strategy.unwrap_or(implied), max_rows, ttl, retries, ..Lookup::default() };
    let bounds = [
        ["connector.read.partition.lower-bound", "connector.read.partition.upper-bound"],
        ["connector.read.max-partition.lower-bound", "connector.read.max-partition.upper-bound"],
    ];
    partitioned(lookup, options, ["connector.read.partition.column", "connector.read.partition.num"], &bounds)
}

/// `bounds` has each spelling of the lower and the upper one.
fn partitioned(
    mut lookup: Lookup,
    options: &mut OptionReader<'_>,
    [column, count]: [&'static str; 2],
    bounds: &[[&'static str; 2]],
) -> Lookup {
    let mut bound =
        |side: usize| bounds.iter().fold(None, |found, names| found.or(options.parse(names[side], Lookup::integer)));
    let (lower, upper) = (bound(0), bound(1));
    match (options.text(column), options.number(count, 1, i32::MAX as u64), lower, upper) {
        (None, None, None, None) => {}
        (Some(column), Some(count), Some(lower), Some(upper))
            if lower <= upper && lookup.strategy == Strategy::Full =>
        {
            lookup.partitions =
                Some(Partitions { column: column.trim_matches(['`', '"']).into(), count, lower, upper });
        }
        (Some(_), Some(_), Some(lower), Some(upper)) if lower <= upper => {
            options.warn(format!(
                "`{column}` is not needed: one query reads the whole table, and the rows outside the bounds too"
            ));
        }
        _ => options.reject(
            column,
            Error::job("a partitioned scan needs a column, a number, and a lower bound that is not above the upper")
                .remedy("give all four, or none"),
        ),
    }
    lookup
}
